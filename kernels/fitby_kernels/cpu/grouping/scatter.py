"""Kernels that move rows into partitions by key, and results back into row order."""

import numpy as np

from fitby_kernels.arithmetic.hashing import mix
from fitby_kernels.cpu.compiler.instructions import prefetch
from fitby_kernels.cpu.compiler.jit import (
    Floats,
    Homes,
    Ints,
    Matrix,
    MaybeFloats,
    OutHomes,
    OutInts,
    OutMatrix,
    given,
    inline,
    kernel,
)
from fitby_kernels.state import WIDTH

# Each partition is a stream of writes, and more would not fit in the first-level cache.
MOST_PARTITION_BITS = 9

# The processor follows a dozen streams by itself, not hundreds; fetch two cache lines ahead.
AHEAD = 16


@inline
def _count(homes: OutHomes, sizes: OutInts) -> None:
    # In a loop of its own, so that the one before it can be vectorised.
    for row in range(len(homes)):
        sizes[homes[row]] += 1


@kernel
def assign_by_hash(keys: Ints, bits: int, homes: OutHomes, sizes: OutInts) -> None:
    for row in range(len(keys)):
        homes[row] = (mix(np.uint64(keys[row])) >> np.uint64(32)) >> np.uint64(32 - bits)
    _count(homes, sizes)


@kernel
def assign_by_range(
    keys: Ints, lowest: int, highest: int, shift: int, homes: OutHomes, sizes: OutInts
) -> None:
    """Keys beyond `lowest` and `highest` join the first and the last partition."""
    for row in range(len(keys)):
        homes[row] = (min(max(keys[row], lowest), highest) - lowest) >> shift
    _count(homes, sizes)


@kernel
def scatter(values: Ints, homes: Homes, cursors: OutInts, out: OutInts) -> None:
    for row in range(len(homes)):
        place = cursors[homes[row]]
        cursors[homes[row]] = place + 1
        prefetch(out, place + AHEAD)
        out[np.uint64(place)] = values[row]


@kernel
def scatter_rows(
    a: Floats, b: Floats, c: MaybeFloats, d: MaybeFloats, e: MaybeFloats,
    homes: Homes, cursors: OutInts, out: OutMatrix,
) -> None:  # fmt: skip
    """A row's values go side by side, which takes a third less time than column by column."""
    (cs, has_c), (ds, has_d), (es, has_e) = given(c, a), given(d, a), given(e, a)
    width = 2 + int(has_c) + int(has_d) + int(has_e)
    flat = out.reshape(out.size)
    for row in range(len(homes)):
        place = cursors[homes[row]]
        cursors[homes[row]] = place + 1
        prefetch(flat, place * width + AHEAD)
        values = a[row], b[row], cs[row], ds[row], es[row]
        for column in range(width):
            flat[np.uint64(place * width + column)] = values[column]


@kernel
def scatter_states(states: Matrix, homes: Homes, cursors: OutInts, out: OutMatrix) -> None:
    width = states.shape[1]
    for row in range(len(homes)):
        place = cursors[homes[row]]
        cursors[homes[row]] = place + 1
        prefetch(out, (place + 2) * width)
        prefetch(out, (place + 2) * width + WIDTH // 2)
        for field in range(WIDTH):  # a constant length is unrolled
            out[place, field] = states[row, field]
        out[place, width - 1] = states[row, width - 1]


@kernel
def gather(values: Ints, homes: Homes, cursors: OutInts, out: OutInts) -> None:
    """The inverse of `scatter`."""
    for row in range(len(homes)):
        place = cursors[homes[row]]
        cursors[homes[row]] = place + 1
        prefetch(values, place + AHEAD)
        out[row] = values[np.uint64(place)]
