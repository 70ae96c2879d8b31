"""Machine instructions that Numba has no word for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

FLOATS_IN_A_LINE = 8  # of the cache


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """The address `index` elements past the array's first, whatever its strides."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def check_bounds(context: Any, builder: Any, kind: Any, array: Any, *indices: Any) -> None:
    """Only under NUMBA_BOUNDSCHECK, as for ordinary indexing."""
    if context.enable_boundscheck:
        size = context.make_array(kind)(context, builder, array).nitems
        for index in indices:
            cgutils.do_boundscheck(context, builder, index, size)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of `array[index]`. An index out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, *arguments), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, flag(0), flag(3), flag(1)])  # read, keep close, data

    return types.void(array, types.int64), generate


def _word_at(context: Any, builder: Any, kind: Any, arguments: Any) -> Any:
    data, first = arguments[:2]
    check_bounds(context, builder, kind, data, first, builder.add(first, first.type(7)))
    return builder.bitcast(
        address(context, builder, kind, data, first), ir.IntType(64).as_pointer()
    )


@intrinsic
def load_word(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `array[index]` on, as one unsigned integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_at(context, builder, array, arguments), align=1)

    return types.uint64(array, types.int64), generate


@intrinsic
def stream(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, past the caches, so that the line need not be fetched first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, place, word = arguments
        check_bounds(context, builder, array, data, place)
        store = builder.store(word, address(context, builder, array, data, place), align=8)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.void(array, types.int64, types.int64), generate


@intrinsic
def store_word(typing: Any, array: Any, index: Any, word: Any) -> Any:
    """The inverse of `load_word`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _word_at(context, builder, array, arguments), align=1)

    return types.void(array, types.int64, types.uint64), generate


@intrinsic
def store_pair(typing: Any, array: Any, index: Any, a: Any, b: Any) -> Any:
    """`array[index : index + 2] = a, b` as one store, of which only so many can await the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, first, *values = arguments
        check_bounds(context, builder, array, data, first, builder.add(first, first.type(1)))
        pair = ir.VectorType(ir.DoubleType(), 2)(ir.Undefined)
        for place, value in enumerate(values):
            pair = builder.insert_element(pair, value, first.type(place))
        pointer = address(context, builder, array, data, first)
        builder.store(pair, builder.bitcast(pointer, pair.type.as_pointer()), align=8)

    return types.void(array, types.int64, types.float64, types.float64), generate


@intrinsic
def folded_product(typing: Any, a: Any, b: Any) -> Any:
    """The two halves of the 128-bit product, combined by exclusive or."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, wide = ir.IntType(64), ir.IntType(128)
        product = builder.mul(*(builder.zext(each, wide) for each in arguments))
        high = builder.lshr(product, wide(64))
        return builder.xor(builder.trunc(product, word), builder.trunc(high, word))

    return types.uint64(types.uint64, types.uint64), generate
