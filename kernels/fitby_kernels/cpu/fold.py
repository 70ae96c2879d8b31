"""The rows of each group to its state.

`x_low` and `y_low` are both None unless the values are too wide for one float.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitby_kernels.arithmetic.block import BLOCK_ROWS, Columns, Sums, fold_block, pilot_sums
from fitby_kernels.arithmetic.merge import merge
from fitby_kernels.cpu.compiler.instructions import FLOATS_IN_A_LINE, prefetch
from fitby_kernels.cpu.compiler.jit import (
    Floats,
    Ints,
    Labels,
    MaybeFloats,
    MaybeSpaced,
    OutCube,
    OutLabels,
    OutMatrix,
    Spaced,
    given,
    inline,
    kernel,
    replaces,
)
from fitby_kernels.cpu.compiler.lane_states import InLanes, Xs, Ys, out_of_lanes
from fitby_kernels.cpu.compiler.lanes import (
    LANES,
    blank_missing,
    greater,
    greatest,
    if_present,
    least,
    lesser,
    load_rows,
    multiply_add,
    spread,
    total,
)
from fitby_kernels.cpu.grouping.bucket_sort import depth_of, sort_bucket, sorted_size
from fitby_kernels.cpu.grouping.buckets import Labelled, longest
from fitby_kernels.host import Host
from fitby_kernels.protocol import all_five
from fitby_kernels.state import ROWS, WIDTH, width_of


@replaces(pilot_sums)
def _pilot_sums_in_lanes(
    x: Floats, y: Floats, x_low: Floats, y_low: Floats, w: Floats, wide: bool, weighted: bool,
    start: int, stop: int,
    x0: float, x0_low: float, x0_offset: float, y0: float, y0_low: float, y0_offset: float,
    slope: float,
) -> Sums:  # fmt: skip
    n = sw = su = sr = suu = sur = srr = spread(0.0)
    x_min, x_max = spread(math.inf), spread(-math.inf)
    for row in range(start, stop, LANES):
        xs, ys = load_rows(x, y, row, stop)
        prefetch(x, row + BLOCK_ROWS)  # or the memory idles while this block is centred and merged
        prefetch(y, row + BLOCK_ROWS)
        u, v = xs - spread(x0), ys - spread(y0)
        if wide:
            x_lows, y_lows = load_rows(x_low, y_low, row, stop)
            u, v = u + (x_lows - spread(x0_low)), v + (y_lows - spread(y0_low))
        u = if_present(xs, ys, u - spread(x0_offset))
        r = if_present(xs, ys, v - spread(y0_offset))
        if slope != 0.0:
            r = multiply_add(spread(-slope), u, r)
        wu, wr = u, r
        if weighted:
            ws = if_present(xs, ys, load_rows(w, w, row, stop)[0])
            sw, wu, wr = sw + ws, ws * u, ws * r
        n, su, sr = n + if_present(xs, ys, spread(1.0)), su + wu, sr + wr
        suu, sur, srr = multiply_add(wu, u, suu), multiply_add(wu, r, sur), multiply_add(wr, r, srr)
        xs = blank_missing(xs, ys)
        x_min, x_max = lesser(x_min, xs), greater(x_max, xs)
    counts, x_range = (total(n), total(sw if weighted else n)), (least(x_min), greatest(x_max))
    return *counts, total(su), total(sr), total(suu), total(sur), total(srr), *x_range


@inline
def _fold_each(
    columns: Columns, start: int, counts: Labels, alignment: int, states: OutMatrix,
    spare: OutMatrix,
) -> int:  # fmt: skip
    """Each run starts at the next multiple of `alignment`, a power of two. Returns the last end."""
    for g in range(len(counts)):
        first, stop = start, start + counts[g]
        while start < stop:
            end = min(start + BLOCK_ROWS, stop)
            target, row = (states, g) if start == first else (spare, 0)
            fold_block(*columns, start, end, target, row)
            if start != first:
                merge(states, g, spare, 0)
            start = end
        start = (stop + alignment - 1) & -alignment
    return start


@kernel
def _fold_runs(
    x: Floats, y: Floats, x_low: MaybeFloats, y_low: MaybeFloats, w: MaybeFloats,
    counts: Labels, states: OutMatrix, spare: OutMatrix,
) -> None:  # fmt: skip
    (x_lows, wide), (y_lows, _), (weights, weighted) = given(x_low, x), given(y_low, y), given(w, x)
    _fold_each((x, y, x_lows, y_lows, weights, wide, weighted), 0, counts, 1, states, spare)


@inline
def _fold_sorted(
    room: OutMatrix, wide: bool, weighted: bool, counts: Labels, states: OutMatrix,
    spare: OutMatrix, tile: OutCube,
) -> None:  # fmt: skip
    high, low, heft = room[0], room[int(wide)], room[len(room) - 1]
    runs = high[::2], high[1::2], low[::2], low[1::2], heft[::2], wide, weighted
    beside: Any = Xs(high), Ys(high), Xs(low), Ys(low), Xs(heft), wide, weighted
    lanes: Any = InLanes(tile)
    start = 0
    for first in range(0, len(counts), LANES):
        groups = slice(first, first + LANES)
        for field in range(0, LANES * WIDTH, FLOATS_IN_A_LINE):
            prefetch(states, (first + 4 * LANES) * states.shape[1] + field)
        depth = depth_of(counts, first)
        if depth:
            fold_block(*beside, start // LANES, start // LANES + depth, lanes, 0)  # type: ignore[call-arg]
            out_of_lanes(tile, states, first)
            for lane in range(LANES if weighted else 0):
                states[first + lane, ROWS] = tile[0, ROWS, lane]
            start += LANES * depth
        else:
            start = _fold_each(runs, start, counts[groups], LANES, states[groups], spare)


@kernel
def _fold_buckets(
    x: Spaced, y: Spaced, x_low: MaybeSpaced, y_low: MaybeSpaced, w: MaybeSpaced,
    labels: Labels, counts: Labels, edges: Ints, group_edges: Ints,
    cursors: OutLabels, room: OutMatrix, states: OutMatrix, spare: OutMatrix, tile: OutCube,
) -> None:  # fmt: skip
    (x_lows, wide), (y_lows, _), (weights, weighted) = given(x_low, x), given(y_low, y), given(w, x)
    tile = tile.reshape((1, ROWS + 1, LANES))  # as it is, but now the compiler knows
    for bucket in range(len(edges) - 1):
        rows = slice(edges[bucket], edges[bucket + 1])
        groups = slice(group_edges[bucket], group_edges[bucket + 1])
        own = x[rows], y[rows], x_lows[rows], y_lows[rows], weights[rows], wide, weighted
        sort_bucket(own, labels[rows], counts[groups], cursors, room)
        _fold_sorted(room, wide, weighted, counts[groups], states[groups], spare, tile)


def fold_runs(columns: Sequence[Floats], counts: Labels, host: Host) -> Floats:
    """Group g is the next `counts[g]` rows of these `value_columns`."""
    values: list[Any] = all_five(columns, None)
    states, spare = _blank_states(len(counts), values, host)
    _fold_runs(*values, counts, states, spare)  # type: ignore[call-arg]
    return states


def fold_buckets(columns: Sequence[Floats], found: Labelled, host: Host) -> Floats:
    """Sort each bucket of these `value_columns` by group, in cache, and fold the groups."""
    values: list[Any] = all_five(columns, None)
    states, spare = _blank_states(len(found.keys), values, host)
    groups = longest(found.group_edges)
    room = host.empty(((len(columns) + 1) // 2, sorted_size(longest(found.edges), groups)))
    labels = found.labels, found.counts, found.edges, found.group_edges
    cursors, tile = host.empty(groups, np.uint32), np.empty((1, ROWS + 1, LANES))
    _fold_buckets(*values, *labels, cursors, room, states, spare, tile)  # type: ignore[call-arg]
    return states


def _blank_states(groups: int, values: list[Any], host: Host) -> tuple[Floats, Floats]:
    """For the groups, and a spare one."""
    width = width_of(weighted=values[-1] is not None)
    return host.empty((groups, width)), np.empty((1, width))
