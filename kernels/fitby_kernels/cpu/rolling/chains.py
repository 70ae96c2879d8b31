"""The kernel that turns segments into the states of their windows, a segment in each lane."""

import math
from typing import Any

import numpy as np

from fitby_kernels import state
from fitby_kernels.arithmetic.block import Columns
from fitby_kernels.arithmetic.finish import finish_group
from fitby_kernels.arithmetic.merge import choose
from fitby_kernels.cpu.compiler.jit import (
    Floats,
    IntMatrix,
    Ints,
    MaybeFloats,
    MaybeInts,
    OutCube,
    OutFloats,
    OutMatrix,
    inline,
    kernel,
)
from fitby_kernels.cpu.compiler.lane_states import InLanes
from fitby_kernels.cpu.compiler.lanes import LANES
from fitby_kernels.cpu.rolling import tree as blocks
from fitby_kernels.cpu.rolling.segments import COUNT, FIRST, FLOOR, SEED, SEGMENT_ROWS
from fitby_kernels.cpu.rolling.states import (
    FIELDS,
    SHARES,
    SQUARED_SHARES,
    TIME_HIGH,
    TIME_LOW,
    Fading,
    join,
    settle,
    split,
)

# The slots of the work space: a few single states, the windows, and the two chains.
ROW, SPARE, PICKED_EARLY, PICKED_LATE, WINDOWS = range(5)
BACKWARD = WINDOWS + SEGMENT_ROWS
FORWARD = BACKWARD + SEGMENT_ROWS + 1
SLOTS = FORWARD + SEGMENT_ROWS + 1


@inline
def _fields(columns: Columns, fading: Fading) -> int:
    return FIELDS if fading[0] else state.WIDTH + columns[6]


@inline
def _stage(
    columns: Columns, fading: Fading, start: int, stop: int, floor: int,
    work: OutCube, slot: int, slots: int, lane: int,
) -> None:  # fmt: skip
    """Put rows into a lane of so many slots. Those before `floor`, and the rest, are missing."""
    x, y, x_low, y_low, w, wide, weighted = columns
    for step in range(slots):
        place, row = np.uint64(slot + step), np.uint64(min(max(start + step, 0), len(x) - 1))
        work[place, state.X_ORIGIN, lane] = x[row] if floor <= start + step < stop else math.nan
        work[place, state.Y_ORIGIN, lane] = y[row]
        if wide:
            work[place, state.X_LOW, lane], work[place, state.Y_LOW, lane] = x_low[row], y_low[row]
        if weighted:
            work[place, state.WEIGHT, lane] = w[row]
        if fading[0]:
            work[place, TIME_HIGH, lane], work[place, TIME_LOW, lane] = split(fading[1][row])


@inline
def _as_state(columns: Columns, fading: Fading, work: Any, slot: int) -> None:
    """Set the slot `ROW` to the states of the rows that are staged in `slot`."""
    wide, weighted = columns[5:]
    x, y = work[slot, state.X_ORIGIN], work[slot, state.Y_ORIGIN]
    usable = (x == x) & (y == y)
    x, y, one = choose(usable, x, 0.0), choose(usable, y, 0.0), choose(usable, 1.0, 0.0)
    weight = choose(usable, work[slot, state.WEIGHT], 0.0) if weighted else one
    x_low = choose(usable, work[slot, state.X_LOW], 0.0)
    y_low = choose(usable, work[slot, state.Y_LOW], 0.0)
    if fading[0]:
        work[ROW, TIME_HIGH], work[ROW, TIME_LOW] = work[slot, TIME_HIGH], work[slot, TIME_LOW]
        one = weight if fading[3] else one
        work[ROW, SHARES] = work[ROW, SQUARED_SHARES] = one
    for field in range(state.WIDTH):
        work[ROW, field] = 0.0
    if wide:
        work[ROW, state.X_LOW], work[ROW, state.Y_LOW] = x_low, y_low
    work[ROW, state.X_ORIGIN] = work[ROW, state.X_MIN] = work[ROW, state.X_MAX] = x
    work[ROW, state.Y_ORIGIN], work[ROW, state.WEIGHT], work[ROW, state.ROWS] = y, weight, one


@inline
def _run_chains(columns: Columns, fading: Fading, work: Any, back: int, on: int) -> None:
    """Slot t of the backward chain starts t rows into the first window, and ends at the seed."""
    for field in range(_fields(columns, fading)):
        work[BACKWARD + back, field] = 0.0
    for step in range(max(back, on)):  # together, as each step of one waits for the one before
        if step < back:
            slot = BACKWARD + back - 1 - step
            _as_state(columns, fading, work, slot)
            join(work, ROW, work, slot + 1, work, slot, columns[6], fading, work, SPARE)
        if step < on:
            slot = FORWARD + 1 + step
            _as_state(columns, fading, work, slot)
            join(work, slot - 1, work, ROW, work, slot, columns[6], fading, work, SPARE)


@inline
def _links(own: Ints, starts: Ints, ends: Ints, step: int) -> tuple[int, int]:
    """The two slots that make up a segment's window."""
    first, window = np.uint64(own[FIRST]), np.uint64(own[FIRST] + step)
    return BACKWARD + starts[window] - starts[first], FORWARD + ends[window] - ends[first]


@inline
def _pick(
    some: IntMatrix, longest: int, starts: Ints, ends: Ints, step: int, fields: int, work: OutCube
) -> tuple[int, int]:
    """`_links` for all lanes. Where they differ, their states are first brought together."""
    links, in_step = _links(some[longest], starts, ends, step), True
    for own in some:
        in_step &= step >= own[COUNT] or _links(own, starts, ends, step) == links
    if in_step:
        return links
    for lane in range(len(some)):
        early, late = _links(some[lane], starts, ends, min(step, some[lane, COUNT] - 1))
        for field in range(fields):
            work[PICKED_EARLY, field, lane] = work[early, field, lane]
            work[PICKED_LATE, field, lane] = work[late, field, lane]
    return PICKED_EARLY, PICKED_LATE


@kernel
def slide(
    x: Floats, y: Floats, x_low: MaybeFloats, y_low: MaybeFloats, w: MaybeFloats,
    times: MaybeInts, decay: Floats, tree: OutMatrix, segments: IntMatrix, starts: Ints, ends: Ints,
    settings: Floats, slots: Ints, memo: OutMatrix, shares: OutFloats, scratch: OutMatrix,
    work: OutCube, finished: OutCube, first: int, out: OutMatrix, states: OutMatrix,
) -> None:  # fmt: skip
    """Window i's statistics go to `out[:, first + i]`, and its state to any `states[i]`."""
    work = work.reshape((SLOTS, FIELDS, LANES))  # as it is, but now the compiler knows
    columns, fading = blocks.bound(x, y, x_low, y_low, w, times, decay)
    lanes: Any = InLanes(work)
    results: Any = InLanes(finished)
    fields = _fields(columns, fading)
    for turn in range(0, len(segments), LANES):
        some, back, on, longest = segments[turn : turn + LANES], 0, 0, 0
        for lane, own in enumerate(some):
            back = max(back, own[SEED] - starts[own[FIRST]])
            on = max(on, ends[own[FIRST] + own[COUNT] - 1] - ends[own[FIRST]])
            longest = lane if own[COUNT] > some[longest, COUNT] else longest
        for lane, own in enumerate(some):
            start, seed, end, floor = starts[own[FIRST]], own[SEED], ends[own[FIRST]], own[FLOOR]
            _stage(columns, fading, start, seed, floor, work, BACKWARD, back, lane)
            _stage(columns, fading, end, len(x), floor, work, FORWARD + 1, on, lane)
            blocks.fold_range(columns, fading, tree, max(seed, floor), end, shares, scratch)
            for field in range(fields):
                work[FORWARD, field, lane] = scratch[blocks.EARLY, field]
        _run_chains(columns, fading, lanes, back, on)
        steps = some[longest, COUNT]
        for step in range(steps):
            early, late = _pick(some, longest, starts, ends, step, fields, work)
            join(lanes, early, lanes, late, lanes, WINDOWS + step, columns[6], fading, lanes, SPARE)
            if fading[0]:
                settle(lanes, WINDOWS + step)
        for step in range(steps):
            finish_group(lanes, lanes, WINDOWS + step, settings, slots, memo, -1, results)
        for lane, own in enumerate(some):
            for name in range(len(finished)):
                for step in range(own[COUNT]):
                    row = np.uint64(first + own[FIRST] + step)
                    out[name, row] = finished[name, WINDOWS + step, lane]
            for step in range(own[COUNT] if len(states) else 0):
                for field in range(fields):
                    states[own[FIRST] + step, field] = work[WINDOWS + step, field, lane]
