"""Where each row's window starts and ends, and which windows share a seed."""

import numpy as np

from fitby_kernels.cpu.compiler.jit import Ints, OutInts, inline, kernel

# No chain is longer, which keeps the chains in cache and their sums short.
SEGMENT_ROWS = 128

# A segment's first window, how many it has, where its seed starts, and its group's first row.
FIRST, COUNT, SEED, FLOOR, FIELDS = range(5)


@inline
def _bound_by_rows(
    first: int, floor: int, rows: int, lag: int, starts: OutInts, ends: OutInts
) -> None:
    """Windows reach past the group's first row, so that all of them move in step."""
    for i in range(len(starts)):
        ends[i] = first + i + 1 - lag
        starts[i] = ends[i] - rows if rows else floor - lag


@inline
def _is_within(order: Ints, row: int, latest: int, reach: int) -> bool:
    return row >= latest or np.uint64(order[latest]) - np.uint64(order[row]) < np.uint64(reach)  # type: ignore[return-value]


@inline
def _earliest_within(order: Ints, floor: int, latest: int, reach: int) -> int:
    beyond = latest
    while floor < beyond:
        middle = (floor + beyond) // 2
        floor, beyond = (
            (floor, middle) if _is_within(order, middle, latest, reach) else (middle + 1, beyond)
        )
    return floor


@inline
def _end_of_ties(order: Ints, row: int, ceiling: int) -> int:
    end, step = row + 1, 1
    while step:  # by leaps, as all rows may tie
        ties = end + step <= ceiling and order[end + step - 1] == order[row]
        end, step = (end + step, 2 * step) if ties else (end, step // 2)
    return end


@inline
def _bound_by_time(
    first: int, floor: int, ceiling: int, order: Ints, reaches: Ints, lag: int,
    starts: OutInts, ends: OutInts,
) -> None:  # fmt: skip
    """Tied rows share a window. A lag counts from the first of them, so that none sees another."""
    start = end = floor
    for i in range(len(starts)):
        row = first + i
        if i == 0 or order[row] != order[row - 1]:
            latest = (row if i else _earliest_within(order, floor, row, 1)) - lag
            if latest >= floor:
                reach, end = (
                    reaches[min(latest, len(reaches) - 1)],
                    _end_of_ties(order, latest, ceiling),
                )
                start = start if i else _earliest_within(order, floor, latest, reach)
                # The last days of a long month reach back to one day of a short one, each anew.
                while start > floor and _is_within(order, start - 1, latest, reach):
                    start -= 1
                while not _is_within(order, start, latest, reach):
                    start += 1
        starts[i], ends[i] = start, end


@inline
def _cut(starts: OutInts, ends: OutInts, i: int, stop: int, floor: int, out: OutInts) -> int:
    """Returns how much of `out` it has filled."""
    filled = 0
    while i < stop:
        first, seed = i, starts[i]
        latest_start, latest_end = min(ends[i], seed + SEGMENT_ROWS), ends[i] + SEGMENT_ROWS
        while i < min(stop, first + SEGMENT_ROWS):
            if starts[i] < starts[first] or starts[i] > latest_start or ends[i] > latest_end:
                break
            seed, i = max(seed, starts[i]), i + 1
        own = out[filled : filled + FIELDS]
        own[FIRST], own[COUNT], own[SEED], own[FLOOR] = first, i - first, seed, floor
        filled += FIELDS
    return filled


@kernel
def plan(
    edges: Ints, first: int, order: Ints, reaches: Ints, rows: int, lag: int,
    starts: OutInts, ends: OutInts, segments: OutInts,
) -> int:  # fmt: skip
    """For the rows from `first` on, in these groups. Returns how much of `segments` is filled.

    Windows go by time if there are `reaches`; else they have so many `rows`, or all if that is 0.
    """
    filled = 0
    for g in range(len(edges) - 1):
        floor, ceiling = edges[g], edges[g + 1]
        i, stop = max(floor - first, 0), min(ceiling - first, len(starts))
        if len(reaches):
            own = starts[i:stop], ends[i:stop]
            _bound_by_time(first + i, floor, ceiling, order, reaches, lag, *own)
        else:
            _bound_by_rows(first + i, floor, rows, lag, starts[i:stop], ends[i:stop])
        filled += _cut(starts, ends, i, stop, floor, segments[filled:])
    return filled
