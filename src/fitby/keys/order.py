"""Sorting groups by key: by value, then NaN, then null.

Sorting integers is many times quicker than comparing text or several columns, so keys are first
reduced to one integer that keeps their order.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitby.columns import buffers
from fitby_kernels.protocol import Ints

WORD = 8

# An integer column with a wider range is numbered instead, to leave room for the other keys.
WIDEST_RANGE = 1 << 24


def sort_order(arrays: Sequence[pa.Array]) -> Ints | None:
    """The order of rows that are all distinct; None if they are known to be in it already."""
    if len(arrays) > 1:
        ranks, counts = zip(*map(ranks_of, arrays), strict=True)
        if math.prod(counts) >= 2**63:
            return np.lexsort(ranks[::-1])
        return _number_order(np.ravel_multi_index(ranks, counts))
    (array,) = arrays
    if array.null_count == 0 and pa.types.is_primitive(array.type):
        return _number_order(buffers.stored(array))
    if array.null_count < len(array) and array.type in (pa.large_string(), pa.large_binary()):
        return _text_order(array)
    return _compared_order(array)


def _number_order(values: NDArray[Any]) -> Ints | None:
    return None if (values[:-1] < values[1:]).all() else np.argsort(values)


def _compared_order(array: pa.Array) -> Ints:
    return buffers.stored(pc.array_sort_indices(array)).view(np.int64)


def ranks_of(array: pa.Array) -> tuple[Ints, int]:
    """Numbers in the order of the values, and a bound on them."""
    if array.null_count == 0 and pa.types.is_signed_integer(array.type):
        values = buffers.stored(array).astype(np.int64)
        if (span := int(values.max()) - int(values.min())) < WIDEST_RANGE:
            return values - values.min(), span + 1
    coded = array.dictionary_encode(null_encoding="encode")
    ranks = np.arange(len(coded.dictionary))
    if (order := sort_order([coded.dictionary])) is not None:
        ranks[order] = ranks.copy()
    return ranks[buffers.stored(coded.indices)], len(ranks)


def _text_order(array: pa.Array) -> Ints:
    """By the first eight bytes in which strings differ; only those that tie there are compared."""
    extremes = pc.min_max(array.view(pa.large_binary())).as_py().values()
    shared = len(list(itertools.takewhile(bool, map(operator.eq, *extremes))))
    offsets = buffers.view(array, np.int64, extra=1)
    data = np.append(
        np.frombuffer(array.buffers()[2] or b"", np.uint8), np.zeros(shared + WORD, np.uint8)
    )
    words = np.ndarray(len(data) - WORD + 1, ">u8", data, strides=1)[offsets[:-1] + shared]
    excess = (8 * (WORD - np.clip(np.diff(offsets) - shared, 0, WORD))).astype(np.uint64)
    words = words >> excess << excess
    if (missing := buffers.nulls(array)) is not None:
        words[missing] = np.iinfo(np.uint64).max

    order = np.argsort(words)
    equal = np.diff(words[order]) == 0
    tied = np.flatnonzero(np.append(equal, False) | np.append(False, equal))
    rows = order[tied]
    order[tied] = rows[_compared_order(array.take(buffers.wrap(rows, pa.int64())))]
    return order
