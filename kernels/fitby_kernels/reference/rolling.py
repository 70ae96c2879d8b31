"""Rolling windows, each fitted afresh from its own rows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fitby_kernels import state as s
from fitby_kernels.protocol import Estimator, Floats, Ints, Rows, Window
from fitby_kernels.reference.pooling import one_state_per_row, pool

# So many rows of windows are spelt out at a time.
MOST_MEMBERS = 1 << 20


def _bounds(order: Ints, window: Window, reaches: Ints) -> tuple[Ints, Ints]:
    """Of one group's windows."""
    if window.reaches is None:
        ends = np.maximum(np.arange(len(order)) + 1 - window.lag, 0)
        return np.maximum(ends - (window.rows or len(order)), 0), ends
    latest, times = np.searchsorted(order, order) - window.lag, order.astype(object)
    starts = np.searchsorted(times, times - reaches.view(np.uint64).astype(object), "right")
    ends = np.searchsorted(order, order, "right")
    starts, ends = np.where(latest < 0, 0, np.take([starts, ends], latest, 1, mode="clip"))
    return starts, ends


def window_states(
    rows: Rows, edges: Ints, window: Window, estimator: Estimator
) -> Iterator[Floats]:
    """In order, some at a time."""
    reaches = np.broadcast_to(0 if window.reaches is None else window.reaches, len(rows.keys))
    groups = [
        a + np.array(_bounds(rows.keys[a:b], window, reaches[a:b])) for a, b in pairwise(edges)
    ]
    starts, ends = np.concatenate(groups, axis=1)
    weights = np.ones(len(starts)) if rows.weights is None else rows.weights
    singles = one_state_per_row(Rows(rows.keys, rows.x, rows.y, weights)).states
    singles[~(weights > 0)] = 0
    times = rows.keys if window.fades_by_time else np.arange(len(starts))
    step = max(MOST_MEMBERS // int((ends - starts).max() + 1), 1)
    for first in range(0, len(starts), step):
        # Each window runs back from its end, and has one blank row more, so that none is empty.
        sizes = (ends - starts)[first : first + step] + 1
        heads, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        back = np.arange(sizes.sum()) - heads[owners]
        members = ends[first + owners] - 1 - back
        parts = np.where((back < sizes[owners] - 1)[:, None], singles[members], 0.0)
        order = np.lexsort((parts[:, s.ROWS] == 0, owners))  # the latest usable row comes first
        parts, ages = parts[order], times[members[order]]
        if window.halflife:
            ages = (ages[heads][owners] - ages).view(np.uint64) * (parts[:, s.ROWS] > 0)
            parts = _faded(parts, 0.5 ** (ages / window.halflife), heads, owners, estimator)
        states = pool(parts.T, heads, sizes)
        if window.halflife:
            flat = states[:, s.SXX] == 0
            states[flat, s.X_MIN] = states[flat, s.X_MAX]
        yield states


def _faded(
    parts: Floats, shares: Floats, heads: Ints, owners: Ints, estimator: Estimator
) -> Floats:
    copies = parts[:, s.WEIGHT if estimator.weight_kind == "frequency" else s.ROWS].copy()
    total, squares = (np.add.reduceat(copies * shares**power, heads) for power in (1, 2))
    shares = np.where(copies > 0, shares * (total / squares)[owners], 0.0)
    parts[:, s.WEIGHT] *= shares
    return np.column_stack([parts[:, : s.ROWS], copies, copies * shares])
