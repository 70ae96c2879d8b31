"""The windows of all rows, on all threads. Any stretch of rows can be done alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitby_kernels.arithmetic.block import BLOCK_ROWS
from fitby_kernels.arithmetic.finish import statistic_slots
from fitby_kernels.arithmetic.settings import settings_of
from fitby_kernels.cpu import groupwise, rowwise
from fitby_kernels.cpu.compiler.lanes import LANES
from fitby_kernels.cpu.rolling import chains, segments, tree
from fitby_kernels.cpu.rolling.states import FIELDS
from fitby_kernels.cpu.tuning import Tuning
from fitby_kernels.host import Host
from fitby_kernels.protocol import (
    MEASURES,
    NOT_ROBUST,
    Estimator,
    Floats,
    Ints,
    Rows,
    Window,
    all_five,
    value_columns,
)

_NONE = np.empty(0, np.int64)


def roll(
    rows: Rows, edges: Ints, window: Window, estimator: Estimator, names: Sequence[str],
    level: float, host: Host, tuning: Tuning,
) -> Floats:  # fmt: skip
    length, settings = len(rows.keys), settings_of(estimator, level)
    times = None
    if window.halflife:
        times = rows.keys if window.fades_by_time else np.arange(length)
    rate = 1 / window.halflife if window.halflife else 0.0
    decay = np.array([rate, estimator.weight_kind == "frequency"])
    values: list[Any] = [*all_five(value_columns([rows])[0], None), times, decay]
    if rows.weights is not None and not rows.weights.min() > 0:
        values[1] = np.where(rows.weights > 0, rows.y.high, np.nan)
    longest = min(window.rows or length, int(np.diff(edges).max()))
    nodes = _tree(values, length // tree.LEAF_ROWS * (longest > BLOCK_ROWS), host, tuning)
    reaches = _NONE if window.reaches is None else window.reaches
    measures = [name for name in names if name in MEASURES]
    statistics, out = names[: len(names) - len(measures)], host.empty((len(names), length))
    slots = statistic_slots(statistics)

    def roll_stretch(first: int) -> None:
        stop = min(first + tuning.rolling_rows, length)
        groups = edges[
            np.searchsorted(edges, first, "right") - 1 : np.searchsorted(edges, stop) + 1
        ]
        bounds = host.empty((2, stop - first), np.int64)
        planned = host.empty((stop - first) * segments.FIELDS, np.int64)
        shape = rows.keys, reaches, window.rows, window.lag
        filled = segments.plan(groups, first, *shape, *bounds, planned)  # type: ignore[call-arg]
        planned = planned[:filled].reshape(-1, segments.FIELDS)
        work = host.empty((chains.SLOTS, FIELDS, LANES))
        work.fill(0.0)  # the last turn may leave lanes idle, and those are finished too
        finished = host.empty((len(statistics), chains.BACKWARD, LANES))
        states = host.empty(((stop - first) * bool(measures), FIELDS))
        asked = settings, slots, groupwise.new_memo(stop - first)
        outputs = work, finished, first, out, states
        chains.slide(*values, nodes, planned, *bounds, *asked, *_scratch(), *outputs)  # type: ignore[call-arg]
        if measures:
            lines = groupwise.lines([(states, NOT_ROBUST)], settings_of(estimator, 0.0), host)
            own = Rows(np.arange(stop - first), rows.x[first:stop], rows.y[first:stop])
            out[len(statistics) :, first:stop] = rowwise.measure(
                lines, own, settings, measures, host
            )

    host.map(roll_stretch, range(0, length, tuning.rolling_rows))
    if window.reaches is not None:
        _share_among_ties(out[: len(statistics)], rows.keys, edges, host)
    return out


def _share_among_ties(statistics: Floats, order: Ints, edges: Ints, host: Host) -> None:
    """Tied rows that fell into two segments would differ in their last bits."""
    is_first = np.append(True, order[1:] != order[:-1])
    is_first[edges[:-1]] = True
    if not is_first.all():
        firsts = np.flatnonzero(is_first)
        firsts = firsts.repeat(np.diff(firsts, append=len(order)))
        for values in statistics:
            values[:] = host.take(values, firsts)


def _scratch() -> tuple[Floats, Floats]:
    return np.empty(BLOCK_ROWS), np.empty((tree.SCRATCH_STATES, FIELDS))


def _tree(values: list[Any], leaves: int, host: Host, tuning: Tuning) -> Floats:
    nodes, share = np.zeros((2 * leaves, FIELDS)), max(tuning.task_rows // tree.LEAF_ROWS, 1)

    def fold_share(first: int) -> None:
        own = nodes[leaves + first : leaves + first + share]
        tree.fold_leaves(*values, first, np.empty(BLOCK_ROWS), own)  # type: ignore[call-arg]

    if leaves:
        host.map(fold_share, range(0, leaves, share))
        *_, weights, times, decay = values
        tree.join_nodes(nodes, decay, times, int(weights is not None), _scratch()[1])
    return nodes
