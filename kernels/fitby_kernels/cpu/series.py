"""The kernel that folds each row of a matrix, whatever its strides, into a state."""

import numpy as np

from fitby_kernels.arithmetic.block import BLOCK_ROWS, fold_block
from fitby_kernels.arithmetic.merge import merge
from fitby_kernels.cpu.compiler.instructions import FLOATS_IN_A_LINE, prefetch
from fitby_kernels.cpu.compiler.jit import (
    MaybeStrided,
    OutCube,
    OutMatrix,
    Strided,
    given,
    inline,
    kernel,
)
from fitby_kernels.host import Host
from fitby_kernels.protocol import Floats, all_five
from fitby_kernels.state import width_of

# Series are copied into cache so many at a time: whole lines of it, if they lie side by side.
TILE_SERIES = 32
# The rows of a tile are spaced so that they do not all compete for one set of the cache.
TILE_STEPS = BLOCK_ROWS + FLOATS_IN_A_LINE


@inline
def _copy(
    values: Strided, first: int, series: int, start: int, steps: int, tile: OutMatrix
) -> None:
    across, along = values.strides[0] // 8, values.strides[1] // 8
    if abs(across) >= abs(along) or across == 0:
        for s in range(series if across else 1):
            for step in range(steps):
                tile[s, step] = values[np.uint64(first + s), np.uint64(start + step)]
        return
    for step in range(steps):
        # The processor cannot follow a stream for every step by itself.
        for s in range(first + series, first + 2 * series, FLOATS_IN_A_LINE):
            prefetch(values, s * across + (start + step) * along)
        for s in range(series):
            tile[s, step] = values[np.uint64(first + s), np.uint64(start + step)]


@inline
def _row(values: Strided, s: int) -> int:
    """A series that all share is copied only once."""
    return s if values.strides[0] else 0


@kernel
def _fold_series(
    x: Strided, y: Strided, x_low: MaybeStrided, y_low: MaybeStrided, w: MaybeStrided,
    tiles: OutCube, states: OutMatrix, spare: OutMatrix,
) -> None:  # fmt: skip
    (x_lows, wide), (y_lows, _), (weights, weighted) = given(x_low, x), given(y_low, y), given(w, x)
    for first in range(0, len(states), TILE_SERIES):
        series = min(TILE_SERIES, len(states) - first)
        for start in range(0, x.shape[1], BLOCK_ROWS):
            steps = min(BLOCK_ROWS, x.shape[1] - start)
            for column, values in enumerate((x, y, x_lows, y_lows, weights)):
                if column < 2 or (weighted if column == 4 else wide):
                    _copy(values, first, series, start, steps, tiles[column])
            for s in range(series):
                own = tiles[0, _row(x, s)], tiles[1, _row(y, s)]
                rest = (
                    tiles[2, _row(x_lows, s)],
                    tiles[3, _row(y_lows, s)],
                    tiles[4, _row(weights, s)],
                )
                target, g = (spare, 0) if start else (states, first + s)
                fold_block(*own, *rest, wide, weighted, 0, steps, target, g)
                if start:
                    merge(states, first + s, spare, 0)


def fold_series(columns: list[Floats], host: Host) -> Floats:
    shape = np.broadcast_shapes(*(column.shape for column in columns))
    values = all_five([np.broadcast_to(column, shape) for column in columns], None)
    width = width_of(weighted=values[-1] is not None)
    states = host.empty((shape[0], width))
    tiles = host.empty((len(values), TILE_SERIES, TILE_STEPS))
    _fold_series(*values, tiles, states, np.empty((1, width)))  # type: ignore[arg-type,call-arg]
    return states
