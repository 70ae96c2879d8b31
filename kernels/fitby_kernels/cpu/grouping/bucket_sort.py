"""A counting sort of a bucket's rows by group, into the layout that folding takes.

A row's x and y lie side by side, and so fill one line of the cache rather than two. A long group's
rows follow one another. Short groups take turns, `LANES` of them together, so that each is folded
in a lane of its own. Both are padded with NaN to whole vectors.
"""

import math

import numpy as np

from fitby_kernels.arithmetic.block import Columns
from fitby_kernels.cpu.compiler.instructions import prefetch, store_pair
from fitby_kernels.cpu.compiler.jit import Labels, OutFloats, OutLabels, OutMatrix, inline
from fitby_kernels.cpu.compiler.lanes import LANES, spread, store_lanes

# Longer groups drift apart as they are sorted, and so would write to more lines of the cache.
LONGEST_SHORT_GROUP = 32
MOST_PADDING = 12  # rows a group, on average
AHEAD = 256
# A longer bucket outgrows the second-level cache, so each row's place is fetched in advance.
CACHED_ROWS, PLACES_AHEAD = 1 << 16, 32


def sorted_size(rows: int, groups: int) -> int:
    """The floats that two sorted columns of a bucket may take, in whole vectors."""
    return 2 * ((rows + max(MOST_PADDING, LANES) * groups + LANES) & -LANES)


@inline
def depth_of(counts: Labels, first: int) -> int:
    """The rows that the next `LANES` groups take side by side, or 0 if they go one by one."""
    if first + LANES > len(counts):
        return 0
    longest = rows = 0
    for lane in range(LANES):
        count = int(np.int64(counts[np.uint64(first + lane)]))
        longest, rows = max(longest, count), rows + count
    suits = longest <= LONGEST_SHORT_GROUP and LANES * (longest - MOST_PADDING) <= rows
    return longest if suits else 0


@inline
def _blank(out: OutFloats, start: int, vectors: int) -> None:
    for vector in range(vectors):
        store_lanes(out, start + vector * LANES, spread(math.nan))


@inline
def _lay_out(counts: Labels, cursors: OutLabels, out: OutFloats) -> bool:
    """Where each group starts, plus 1 if it lies beside others; and whether any does."""
    end, any_beside = 0, False
    for first in range(0, len(counts), LANES):
        depth = depth_of(counts, first)
        if depth:
            for lane in range(LANES):
                cursors[np.uint64(first + lane)] = end + 2 * lane + 1
            _blank(out, end, 2 * depth)
            end, any_beside = end + 2 * LANES * depth, True
            continue
        for g in range(first, min(first + LANES, len(counts))):
            cursors[g] = end
            end += 2 * ((counts[g] + LANES - 1) & -LANES)
            _blank(out, end - 2 * LANES, 2)
    return any_beside


@inline
def _place(
    columns: Columns, labels: Labels, cursors: OutLabels, mask: int, room: OutMatrix
) -> None:
    x, y, x_low, y_low, w, wide, weighted = columns
    high, low, heft = room[0], room[int(wide)], room[len(room) - 1]
    is_far = len(labels) > CACHED_ROWS
    for row in range(len(labels)):
        label, x_row, y_row = labels[row], x[row], y[row]
        cursor = np.int64(cursors[label])
        beside = cursor & mask
        cursors[label] = cursor + (2 * LANES if beside else 2)
        store_pair(high, cursor - beside, x_row, y_row)
        if wide:
            store_pair(low, cursor - beside, x_low[row], y_low[row])
        if weighted:
            heft[np.uint64(cursor - beside)] = w[row]
        if is_far:
            prefetch(high, cursors[labels[np.uint64(min(row + PLACES_AHEAD, len(labels) - 1))]])
        if mask:  # short groups come from partitions, which are no longer in cache
            prefetch(x, (row + AHEAD) * (x.strides[0] >> 3))


@inline
def sort_bucket(
    columns: Columns, labels: Labels, counts: Labels, cursors: OutLabels, room: OutMatrix
) -> None:
    """`room` has a row for each two columns that are given. Only the first is padded."""
    if _lay_out(counts, cursors, room[0]):
        _place(columns, labels, cursors, 1, room)
    else:  # a constant mask of 0 leaves a shorter loop
        _place(columns, labels, cursors, 0, room)
