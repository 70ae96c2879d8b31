"""The state of any stretch of rows in few merges, from a binary tree of the states of blocks.

Node n covers nodes 2n and 2n + 1, and the second half of the nodes are the blocks. A node that
spans two groups is never used.
"""

import numpy as np

from fitby_kernels.arithmetic.block import BLOCK_ROWS, Columns
from fitby_kernels.cpu.compiler.jit import (
    Floats,
    MaybeFloats,
    MaybeInts,
    OutFloats,
    OutMatrix,
    given,
    inline,
    kernel,
)
from fitby_kernels.cpu.rolling.states import FIELDS, Fading, fold_stretch, join

LEAF_ROWS = BLOCK_ROWS // 2

# The rows of a matrix of scratch states.
EARLY, LATE, SPARE, SCRATCH_STATES = range(4)


@inline
def bound(
    x: Floats, y: Floats, x_low: MaybeFloats, y_low: MaybeFloats, w: MaybeFloats,
    times: MaybeInts, decay: Floats,
) -> tuple[Columns, Fading]:  # fmt: skip
    """A kernel's arguments as the two tuples that its helpers take."""
    (x_lows, wide), (y_lows, _), (weights, weighted) = given(x_low, x), given(y_low, y), given(w, x)
    ticks, fades = given(times, x.view(np.int64))
    return (x, y, x_lows, y_lows, weights, wide, weighted), (fades, ticks, decay[0], decay[1] != 0)


@kernel
def fold_leaves(
    x: Floats, y: Floats, x_low: MaybeFloats, y_low: MaybeFloats, w: MaybeFloats,
    times: MaybeInts, decay: Floats, first: int, shares: OutFloats, leaves: OutMatrix,
) -> None:  # fmt: skip
    columns, fading = bound(x, y, x_low, y_low, w, times, decay)
    for leaf in range(len(leaves)):
        start = (first + leaf) * LEAF_ROWS
        fold_stretch(columns, fading, start, start + LEAF_ROWS, shares, leaves, leaf)


@kernel
def join_nodes(
    tree: OutMatrix, decay: Floats, times: MaybeInts, weighted: int, scratch: OutMatrix
) -> None:
    ticks, fades = given(times, decay.view(np.int64))
    fading = fades, ticks, decay[0], False
    for node in range(len(tree) // 2 - 1, 0, -1):
        join(tree, 2 * node, tree, 2 * node + 1, tree, node, weighted != 0, fading, scratch, SPARE)


@inline
def fold_range(
    columns: Columns, fading: Fading, tree: OutMatrix, start: int, stop: int,
    shares: OutFloats, scratch: OutMatrix,
) -> None:  # fmt: skip
    """Set `scratch[EARLY]` to the state of these rows, which need the tree if they are many."""
    left, right, leaves = -(-start // LEAF_ROWS), stop // LEAF_ROWS, len(tree) // 2
    is_short = stop - start <= BLOCK_ROWS
    for side in range(2 - is_short):
        first = start if side == EARLY else right * LEAF_ROWS
        last = left * LEAF_ROWS if side == EARLY and not is_short else stop
        for field in range(FIELDS):
            scratch[side, field] = 0.0
        if first < last:
            fold_stretch(columns, fading, first, last, shares, scratch, side)
    left, right = left + leaves, right + leaves
    while not is_short:
        # The two ends grow inwards, a level at a time, until they meet.
        if left >= right:
            a, i, b, j, k, is_short = scratch, EARLY, scratch, LATE, EARLY, True
        elif left & 1:
            a, i, b, j, k, left = scratch, EARLY, tree, left, EARLY, left + 1
        elif right & 1:
            a, i, b, j, k, right = tree, right - 1, scratch, LATE, LATE, right - 1
        else:
            left, right = left >> 1, right >> 1
            continue
        join(a, i, b, j, scratch, k, columns[6], fading, scratch, SPARE)
