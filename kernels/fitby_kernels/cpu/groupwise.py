"""Kernels that take one state at a time: to statistics, to a line, and to robust errors."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from fitby_kernels import line
from fitby_kernels.arithmetic.finish import finish_group, statistic_slots
from fitby_kernels.arithmetic.measure import draw_line
from fitby_kernels.arithmetic.robust import sandwich as sandwich_group
from fitby_kernels.cpu.compiler.instructions import FLOATS_IN_A_LINE, prefetch
from fitby_kernels.cpu.compiler.jit import Floats, Ints, Matrix, OutCube, OutMatrix, inline, kernel
from fitby_kernels.cpu.compiler.lane_states import InLanes, into_lanes
from fitby_kernels.cpu.compiler.lanes import LANES
from fitby_kernels.host import Host
from fitby_kernels.protocol import Groups
from fitby_kernels.state import ROWS, WIDTH

REMEMBERED_CRITICAL_VALUES = 1 << 12
AHEAD = 8

# States are finished in lanes, from a tile of so many slots.
TILE_SLOTS = 16


def new_memo(groups: int) -> Matrix:
    return np.zeros((min(1 << groups.bit_length(), REMEMBERED_CRITICAL_VALUES), 2))


@inline
def _copy_fields(rows: Matrix, first: int, start: int, tile: OutCube) -> None:
    """Into the tile's first slot, from field `start` on. Lanes beyond the last row repeat it."""
    for field in range(start, min(rows.shape[1], tile.shape[1])):
        for lane in range(LANES):
            tile[0, field, lane] = rows[np.uint64(min(first + lane, len(rows) - 1)), field]


@kernel
def _finish(
    states: Matrix, robust: Matrix, settings: Floats, slots: Ints, memo: OutMatrix,
    tile: OutCube, robust_tile: OutCube, out: OutCube,
) -> None:  # fmt: skip
    tile = tile.reshape((TILE_SLOTS, ROWS + 1, LANES))  # as it is, but now the compiler knows
    for first in range(0, out.shape[1], TILE_SLOTS):
        for g in range(min(TILE_SLOTS, out.shape[1] - first)):
            row = (first + g) * LANES
            is_full = row + LANES <= len(states)
            if is_full:
                into_lanes(tile[g:], states, row)
            _copy_fields(states, row, WIDTH * is_full, tile[g:])
            _copy_fields(robust, row, 0, robust_tile[g:])
        lanes: Any = InLanes(tile), InLanes(robust_tile), InLanes(out[:, first:])
        for g in range(min(TILE_SLOTS, out.shape[1] - first)):
            coming = (first + TILE_SLOTS + g) * LANES * states.shape[1]
            for field in range(0, LANES * WIDTH, FLOATS_IN_A_LINE):
                prefetch(states, coming + field)
            finish_group(lanes[0], lanes[1], g, settings, slots, memo, -1, lanes[2])


def finish(
    states: Matrix, robust: Matrix, settings: Floats, names: Sequence[str], host: Host
) -> Matrix:
    """Each row of the result is contiguous."""
    out = host.empty((len(names), -(-len(states) // LANES), LANES))
    tiles = (np.empty((TILE_SLOTS, fields, LANES)) for fields in (ROWS + 1, line.ROBUST_WIDTH))
    _finish(states, robust, settings, statistic_slots(names), new_memo(len(states)), *tiles, out)  # type: ignore[call-arg]
    return out.reshape(len(names), out.shape[1] * LANES)[:, : len(states)]


@kernel
def _draw(
    states: Matrix, robust: Matrix, settings: Floats, memo: OutMatrix, out: OutMatrix
) -> None:
    for g in range(len(states)):
        draw_line(states, robust, g, settings, memo, -1, out)


def lines(parts: Sequence[tuple[Matrix, Matrix]], settings: Floats, host: Host) -> Matrix:
    edges = [0, *accumulate(len(states) for states, _ in parts)]
    out = host.empty((edges[-1] + 1, line.WIDTH))
    out[-1] = np.nan

    def draw(part: int) -> None:
        own = out[edges[part] : edges[part + 1]]
        _draw(*parts[part], settings, new_memo(len(own)), own)

    host.map(draw, range(len(parts)))
    return out


@kernel
def _sandwich(scores: Matrix, positions: Ints, out: OutMatrix) -> None:
    for i in range(len(scores)):
        prefetch(out, positions[min(i + AHEAD, len(scores) - 1)] * line.ROBUST_WIDTH)
        sandwich_group(scores, i, out, positions[i])


def sandwich(scores: Sequence[Groups], groups: int, host: Host) -> Matrix:
    out = host.empty((groups, line.ROBUST_WIDTH))
    out.fill(np.nan)
    host.map(lambda each: _sandwich(each.states, each.keys, out), scores)
    return out
