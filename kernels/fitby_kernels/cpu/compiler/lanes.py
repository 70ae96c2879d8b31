"""Several floats in one register, with `+`, `-`, `*` and the functions below.

LLVM vectorises a sum only if it may reorder all of the arithmetic, and its vector loops skip
short groups. With explicit lanes, a group of ten rows is vectorised too, in a fixed order.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fitby_kernels.cpu.compiler.instructions import address, check_bounds

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_LANE = ir.IntType(32)
_ORDER = ir.VectorType(_LANE, LANES)


class Vector(types.Type):  # type: ignore[misc]
    pass


class _Lanes(Vector):
    pass


lanes_type = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from a kernel."""

    def define(emit: Callable[..., Any]) -> Any:
        return bind(emit, emit, signature)

    return define


def bind(function: Any, emit: Callable[..., Any], *signatures: Any) -> Any:
    """Let a kernel call `function` with these types, which runs `emit(builder, *values)`."""
    known = {signature.args: signature for signature in signatures}

    def typed(*kinds: Any) -> Any:
        return known.get(tuple(map(types.unliteral, kinds)))

    typers = [lambda a: typed(a), lambda a, b: typed(a, b), lambda a, b, c: typed(a, b, c)]
    type_callable(function)(lambda context: typers[len(signatures[0].args) - 1])
    for kinds in known:
        lower_builtin(function, *kinds)(lambda _, builder, __, args: emit(builder, *args))
    return function


_BINARY = lanes_type(lanes_type, lanes_type)
_TERNARY = lanes_type(lanes_type, lanes_type, lanes_type)
_REDUCTION = types.float64(lanes_type)

bind(operator.add, ir.IRBuilder.fadd, _BINARY)
bind(operator.mul, ir.IRBuilder.fmul, _BINARY)
bind(operator.sub, ir.IRBuilder.fsub, _BINARY)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _ORDER(order))


def broadcast(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, _LANE(0)), [0] * LANES)


def _reduce(builder: Any, vector: Any, combine: Callable[[Any, Any, Any], Any]) -> Any:
    for bit in reversed(range(LANES.bit_length() - 1)):
        order = [lane ^ (1 << bit) for lane in range(LANES)]
        vector = combine(builder, vector, _shuffle(builder, vector, order))
    return builder.extract_element(vector, _LANE(0))


@_instruction(lanes_type(types.float64))
def spread(builder: Any, value: Any) -> Any:
    """`value` in every lane."""
    return broadcast(builder, value)


@_instruction(_TERNARY)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once where the processor can."""
    kind = ir.FunctionType(VECTOR, [VECTOR] * 3)
    name = f"llvm.fmuladd.v{LANES}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


@_instruction(_TERNARY)
def if_present(builder: Any, x: Any, y: Any, value: Any) -> Any:
    """`value` in the lanes where neither x nor y is NaN, and zero in the others."""
    return builder.select(builder.fcmp_ordered("ord", x, y), value, VECTOR([0.0] * LANES))


@_instruction(_BINARY)
def blank_missing(builder: Any, x: Any, y: Any) -> Any:
    """x, with NaN in the lanes where y is NaN."""
    return builder.select(builder.fcmp_ordered("ord", x, y), x, VECTOR([math.nan] * LANES))


@_instruction(_BINARY)
def lesser(builder: Any, best: Any, value: Any) -> Any:
    """A NaN in `value` leaves `best` as it is."""
    return builder.select(builder.fcmp_ordered("<", value, best), value, best)


@_instruction(_BINARY)
def greater(builder: Any, best: Any, value: Any) -> Any:
    """A NaN in `value` leaves `best` as it is."""
    return builder.select(builder.fcmp_ordered(">", value, best), value, best)


@_instruction(_REDUCTION)
def total(builder: Any, vector: Any) -> Any:
    return _reduce(builder, vector, ir.IRBuilder.fadd)


@_instruction(_REDUCTION)
def least(builder: Any, vector: Any) -> Any:
    return _reduce(builder, vector, lesser)


@_instruction(_REDUCTION)
def greatest(builder: Any, vector: Any) -> Any:
    return _reduce(builder, vector, greater)


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(address(context, builder, kind, array, index), VECTOR.as_pointer())


def _load_until(builder: Any, pointer: Any, count: Any) -> Any:
    lane = ir.VectorType(count.type, LANES)(list(range(LANES)))
    wanted = builder.icmp_signed("<", lane, broadcast(builder, count))
    kind = ir.FunctionType(VECTOR, [pointer.type, _LANE, wanted.type, VECTOR])
    name = f"llvm.masked.load.v{LANES}f64.p0"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [pointer, _LANE(8), wanted, VECTOR([math.nan] * LANES)])


@intrinsic
def store_lanes(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """From `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, first, value = arguments
        check_bounds(
            context, builder, array, data, first, builder.add(first, first.type(LANES - 1))
        )
        builder.store(value, _vector_at(context, builder, array, data, first), align=8)

    return types.void(array, types.int64, lanes_type), generate


def every_second(context: Any, builder: Any, kind: Any, array: Any, index: Any, odd: int) -> Any:
    """Of the two vectors from `array[index]` on, the even or the odd floats."""
    pointer = _vector_at(context, builder, kind, array, index)
    halves = [builder.load(builder.gep(pointer, [_LANE(i)]), align=8) for i in (0, 1)]
    return builder.shuffle_vector(*halves, _ORDER(list(range(odd, 2 * LANES, 2))))


@intrinsic
def load_rows(typing: Any, x: Any, y: Any, start: Any, stop: Any) -> Any:
    """The lanes of x and of y from row `start` on, with NaN for the rows from `stop` on.

    Strided x and y must be the two columns of one matrix, and hold those NaNs themselves.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        xs, ys, first, end = arguments
        last = builder.sub(end, end.type(1))
        check_bounds(context, builder, x, xs, first, last)
        check_bounds(context, builder, y, ys, first, last)
        if x.layout == "C":
            pointers = [_vector_at(context, builder, *each, first) for each in ((x, xs), (y, ys))]
            lanes = [_load_until(builder, each, builder.sub(end, first)) for each in pointers]
        else:
            check_bounds(context, builder, x, xs, builder.add(first, first.type(LANES - 1)))
            lanes = [
                every_second(context, builder, x, xs, builder.add(first, first), i) for i in (0, 1)
            ]
        return context.make_tuple(builder, signature.return_type, lanes)

    return types.UniTuple(lanes_type, 2)(x, y, types.int64, types.int64), generate
