"""Several states side by side, on which the shared arithmetic runs as it does on one.

`InLanes(array)[slot, field]` is that field of all those states, and lanes have all the operators
of a float. The array has the shape (slots, fields, LANES). `Xs(pairs)[row]` and `Ys(pairs)[row]`
are that row of as many groups, whose pairs of x and y take turns in a flat array.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from fitby_kernels.arithmetic.finish import p_if_tested, remembered_critical
from fitby_kernels.arithmetic.merge import anywhere, choose
from fitby_kernels.arithmetic.status import power_of_two_below
from fitby_kernels.cpu.compiler.instructions import check_bounds
from fitby_kernels.cpu.compiler.jit import OPTIONS
from fitby_kernels.cpu.compiler.lanes import (
    LANES,
    VECTOR,
    Vector,
    bind,
    broadcast,
    every_second,
    lanes_type,
)
from fitby_kernels.state import WIDTH


class InLanes(NamedTuple):
    array: Any


class Xs(NamedTuple):
    pairs: Any


class Ys(NamedTuple):
    pairs: Any


class _Mask(Vector):
    pass


_mask = _Mask("Mask")
register_model(_Mask)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), LANES))
)

_INLINED = {"jit_options": OPTIONS | {"forceinline": True}, "strict": False}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_FOUR = ir.VectorType(ir.DoubleType(), 4)
_EITHER = (lanes_type, types.float64)
_OPERANDS = [(a, b) for a in _EITHER for b in _EITHER if lanes_type in (a, b)]


def _lanes(builder: Any, value: Any) -> Any:
    return value if value.type == VECTOR else broadcast(builder, value)


def _mixed(method: str, *first: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, method)(
        *first, _lanes(builder, a), _lanes(builder, b)
    )


def _library(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind, whole = ir.FunctionType(VECTOR, [VECTOR]), f"llvm.{name}.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, whole), [value])

    return emit


def _select(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    return builder.select(mask, _lanes(builder, a), _lanes(builder, b))


def _any(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


for _function, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul"}.items():
    bind(getattr(operator, _function), _mixed(_method), *(lanes_type(*o) for o in _OPERANDS[1:]))
bind(operator.truediv, _mixed("fdiv"), *(lanes_type(*each) for each in _OPERANDS))
for _function, _sign in _COMPARISONS.items():
    _compare = _mixed("fcmp_unordered" if _sign == "!=" else "fcmp_ordered", _sign)
    bind(getattr(operator, _function), _compare, *(_mask(*each) for each in _OPERANDS))
bind(operator.iadd, _mixed("fadd"), lanes_type(lanes_type, lanes_type))
bind(operator.and_, ir.IRBuilder.and_, _mask(_mask, _mask))
bind(operator.or_, ir.IRBuilder.or_, _mask(_mask, _mask))
bind(math.sqrt, _library("sqrt"), lanes_type(lanes_type))
bind(abs, _library("fabs"), lanes_type(lanes_type))
bind(math.exp2, _library("exp2"), lanes_type(lanes_type))
bind(choose, _select, *(lanes_type(_mask, a, b) for a in _EITHER for b in _EITHER))
bind(anywhere, _any, types.boolean(_mask))


def _field_at(context: Any, builder: Any, kind: Any, array: Any, slot: Any, field: Any) -> Any:
    pointer = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, array),
        [slot, field, slot.type(0)], boundscheck=context.enable_boundscheck,
    )  # fmt: skip
    return builder.bitcast(pointer, VECTOR.as_pointer())


@intrinsic
def _load(typing: Any, array: Any, slot: Any, field: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_field_at(context, builder, array, *arguments), align=8)

    return lanes_type(array, types.int64, types.int64), generate


@intrinsic
def _store(typing: Any, array: Any, slot: Any, field: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _field_at(context, builder, array, *arguments[:3])
        builder.store(_lanes(builder, arguments[3]), place, align=8)

    return types.void(array, types.int64, types.int64, value), generate


def _blocks(
    context: Any, builder: Any, signature: Any, arguments: Any
) -> Iterator[tuple[list[Any], list[Any]]]:
    """For each four fields of each four lanes: where they lie in the slot, and in the rows."""

    def four_at(argument: int, *index: Any) -> Any:
        kind = signature.args[argument]
        array = context.make_array(kind)(context, builder, arguments[argument])
        pointer = cgutils.get_item_pointer(
            context, builder, kind, array, index, boundscheck=context.enable_boundscheck
        )
        return builder.bitcast(pointer, _FOUR.as_pointer())

    first, number = arguments[2], arguments[2].type
    for lane, field in itertools.product(range(0, LANES, 4), range(0, WIDTH, 4)):
        yield (
            [four_at(0, number(0), number(field + i), number(lane)) for i in range(4)],
            [four_at(1, builder.add(first, number(lane + i)), number(field)) for i in range(4)],
        )


def _transpose(builder: Any, sources: list[Any], targets: list[Any]) -> None:
    def mixed(a: Any, b: Any, *order: int) -> Any:
        return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), 4)(order))

    a, b, c, d = (builder.load(source, align=8) for source in sources)
    for odd in (0, 1):
        early, late = (mixed(p, q, odd, 4 + odd, 2 + odd, 6 + odd) for p, q in ((a, b), (c, d)))
        builder.store(mixed(early, late, 0, 1, 4, 5), targets[odd], align=8)
        builder.store(mixed(early, late, 2, 3, 6, 7), targets[2 + odd], align=8)


@intrinsic
def out_of_lanes(typing: Any, tile: Any, states: Any, first: Any) -> Any:
    """Copy the `WIDTH` fields of the tile's first slot to the states from `first` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for in_slot, in_rows in _blocks(context, builder, signature, arguments):
            _transpose(builder, in_slot, in_rows)

    return types.void(tile, states, types.int64), generate


@intrinsic
def into_lanes(typing: Any, tile: Any, states: Any, first: Any) -> Any:
    """The inverse of `out_of_lanes`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for in_slot, in_rows in _blocks(context, builder, signature, arguments):
            _transpose(builder, in_rows, in_slot)

    return types.void(tile, states, types.int64), generate


def _row_loader(odd: int) -> Callable[..., Any]:
    @intrinsic
    def load(typing: Any, pairs: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array, first = arguments[0], builder.mul(arguments[1], arguments[1].type(2 * LANES))
            last = builder.add(first, first.type(2 * LANES - 1))
            check_bounds(context, builder, pairs, array, first, last)
            return every_second(context, builder, pairs, array, first, odd)

        return lanes_type(pairs, types.int64), generate

    return lambda states, index: load(states.pairs, index)


_ROW_LOADERS: dict[Any, Any] = {Xs: _row_loader(0), Ys: _row_loader(1)}


def _is_in_lanes(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is InLanes


@overload(operator.getitem, **_INLINED)
def _getitem(states: Any, index: Any) -> Any:
    if _is_in_lanes(states) and isinstance(index, types.BaseTuple):
        return lambda states, index: _load(states.array, index[0], index[1])
    return _ROW_LOADERS.get(getattr(states, "instance_class", None))


@overload(operator.setitem, **_INLINED)
def _setitem(states: Any, index: Any, value: Any) -> Any:
    if _is_in_lanes(states):
        return lambda states, index, value: _store(states.array, index[0], index[1], value)
    return None


def _lane(lanes: Any, lane: int) -> Any:
    """One of them."""


def _with_lane(lanes: Any, lane: int, value: float) -> Any:
    """With one of them replaced."""


bind(_lane, ir.IRBuilder.extract_element, types.float64(lanes_type, types.int64))
bind(
    _with_lane,
    lambda builder, lanes, lane, value: builder.insert_element(lanes, value, lane),
    lanes_type(lanes_type, types.int64, types.float64),
)


@overload(power_of_two_below, **_INLINED)
def _power_of_two_below(size: Any) -> Any:
    def each(size: Any) -> Any:
        for lane in range(LANES):
            size = _with_lane(size, lane, power_of_two_below(_lane(size, lane)))
        return size

    return each if size == lanes_type else None


@overload(p_if_tested, **_INLINED)
def _p_if_tested(t: Any, df: Any) -> Any:
    def each(t: Any, df: Any) -> Any:
        for lane in range(LANES):
            t = _with_lane(t, lane, p_if_tested(_lane(t, lane), _lane(df, lane)))
        return t

    return each if df == lanes_type else None


@overload(remembered_critical, **_INLINED)
def _remembered_critical(memo: Any, row: Any, level: Any, df: Any) -> Any:
    def each(memo: Any, row: int, level: float, df: Any) -> Any:
        for lane in range(LANES):
            df = _with_lane(df, lane, remembered_critical(memo, row, level, _lane(df, lane)))
        return df

    return each if df == lanes_type else None
