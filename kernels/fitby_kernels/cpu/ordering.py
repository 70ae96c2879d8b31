"""Kernels that put each group's rows in order, and that slide over them."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitby_kernels.cpu.compiler.jit import Floats, Ints, OutInts, OutMatrix, inline, kernel
from fitby_kernels.cpu.encode import encode
from fitby_kernels.cpu.grouping import label
from fitby_kernels.cpu.tuning import Tuning
from fitby_kernels.host import Host
from fitby_kernels.protocol import Arrangement
from fitby_kernels.survey import survey

# The rows of one group that are moved together: a cache line of them.
BAND = 8


@kernel
def _find_starts(keys: Ints, order: Ints, first: int, starts: OutInts) -> int:
    """How many runs of one key start in the rows from `first` on; -1 if one is out of order."""
    count, descents = np.uint64(0), 0
    for row in range(np.uint64(first), np.uint64(first + len(starts))):
        before = row - np.uint64(1)
        starts[count], is_new = row, keys[row] != keys[before]
        count += np.uint64(is_new)
        descents += (order[row] < order[before]) & (not is_new)
    return -1 if descents else int(np.int64(count))


@kernel
def _count(keys: Ints, lowest: int, counts: OutInts) -> None:
    for row in range(len(keys)):
        counts[np.uint64(keys[row] - lowest)] += 1


@kernel
def _place(keys: Ints, lowest: int, cursors: OutInts, places: OutInts) -> None:
    for row in range(len(keys)):
        slot = np.uint64(keys[row] - lowest)
        places[row] = cursors[slot]
        cursors[slot] += 1


@inline
def _merge_runs(
    order: OutInts, rows: OutInts, length: int, run: int, out_order: OutInts, out_rows: OutInts
) -> None:
    for start in range(0, length, 2 * run):
        left, middle, stop = start, min(start + run, length), min(start + 2 * run, length)
        right = middle
        for place in range(start, stop):
            # Without a branch, which unsorted rows would mispredict half of the time.
            ahead = order[min(right, stop - 1)] < order[min(left, stop - 1)]
            takes_right = (left == middle) | ((right < stop) & ahead)
            source = right if takes_right else left
            out_order[place], out_rows[place] = order[source], rows[source]
            right += takes_right
            left += 1 - takes_right


@kernel
def _sort_groups(
    order: OutInts, edges: Ints, ranks: OutInts, rows: OutInts, spare: OutInts, spare_rows: OutInts
) -> None:
    """Where each row goes, by a merge sort of its group. The last three are scratch space."""
    for g in range(len(edges) - 1):
        own, length, ascends = order[edges[g] : edges[g + 1]], edges[g + 1] - edges[g], True
        for i in range(length):
            rows[i] = edges[g] + i
            ascends &= own[max(i - 1, 0)] <= own[i]
        run = length if ascends else 1
        while run < length:
            _merge_runs(own, rows, length, run, spare, spare_rows)
            _merge_runs(spare, spare_rows, length, 2 * run, own, rows)
            run *= 4
        for i in range(length):
            ranks[rows[i]] = edges[g] + i


@kernel
def _move(
    values: Ints, places: Ints, period: int, first: int, stop: int, back: int, out: OutInts
) -> None:
    """Rows a period apart go together: in a panel by date, they become neighbours."""
    band, column = divmod(first, period)
    for _ in range(first, stop):
        start = band * BAND * period + column
        for row in range(start, min(start + BAND * period, len(places)), period):
            here, there = np.uint64(row), np.uint64(places[row])
            out[here if back else there] = values[there if back else here]
        band, column = (band + 1, 0) if column + 1 == period else (band, column + 1)


def move(
    values: NDArray[Any], arranged: Arrangement, host: Host, tuning: Tuning, *, back: bool = False
) -> NDArray[Any]:
    if (places := arranged.places) is None:
        return values
    out, period = host.empty(len(places), np.int64), len(arranged.keys)
    steps, share = -(-len(places) // (BAND * period)) * period, max(tuning.task_rows // BAND, 1)

    def move_share(first: int) -> None:
        _move(values.view(np.int64), places, period, first, min(first + share, steps), back, out)

    host.map(move_share, range(0, steps, share))
    return out.view(values.dtype)


def shares(edges: Ints, host: Host, tuning: Tuning) -> list[Ints]:
    """The edges of whole groups, in stretches that are worth one thread's turn."""
    rows = min(tuning.task_rows, max(int(edges[-1]) // (4 * host.threads), tuning.bucket_rows))
    cuts = np.searchsorted(edges, np.arange(0, edges[-1], rows))
    return [edges[a : b + 1] for a, b in pairwise(sorted({*cuts.tolist(), len(edges) - 1}))]


def arrange(keys: Ints, order: Ints, host: Host, tuning: Tuning) -> Arrangement:
    if (found := _as_they_lie(keys, order, host, tuning)) is not None:
        return found
    found = _by_key(keys, host, tuning)
    stretches = (
        order[i : i + tuning.task_rows + 1] for i in range(0, len(order), tuning.task_rows)
    )
    if all(host.map(lambda own: bool((own[:-1] <= own[1:]).all()), stretches)):
        return found
    moved, ranks = move(order, found, host, tuning), host.empty(len(keys), np.int64)

    def sort(own: Ints) -> None:
        _sort_groups(moved, own, ranks, *host.empty((3, int(np.diff(own).max())), np.int64))

    host.map(sort, shares(found.edges, host, tuning))
    return Arrangement(found.keys, found.edges, move(ranks, found, host, tuning, back=True))


def _as_they_lie(keys: Ints, order: Ints, host: Host, tuning: Tuning) -> Arrangement | None:
    def find_starts(first: int) -> Ints | None:
        starts = host.empty(min(tuning.task_rows, len(keys) - first), np.int64)
        count = _find_starts(keys, order, first, starts)
        return None if count < 0 else starts[:count].copy()

    sampled = survey([keys])
    if not sampled.ascending and sampled.run_length < 1.5:
        return None
    found = host.map(find_starts, range(1, len(keys), tuning.task_rows))
    if any(starts is None for starts in found):
        return None
    edges = np.concatenate([[0], *found, [len(keys)]])
    runs = keys[edges[:-1]]
    distinct = (runs[:-1] < runs[1:]).all() or len(encode([runs], host, tuning)[1]) == len(runs)
    return Arrangement(runs, edges, None) if distinct else None


def _by_key(keys: Ints, host: Host, tuning: Tuning) -> Arrangement:
    """A counting sort."""
    pieces = [keys[i : i + tuning.task_rows] for i in range(0, len(keys), tuning.task_rows)]
    extremes = np.array(host.map(label.bounds, pieces))
    lowest, span = int(extremes.min()), int(extremes.max()) - int(extremes.min()) + 1
    if span <= len(keys) * min(tuning.direct_slots_per_row, 1):
        names = np.arange(span) + lowest
    else:
        codes, names = encode(pieces, host, tuning)
        keys, lowest, span = host.join(codes), 0, len(names)
    # Each stretch has a counter for every key, so there are few where the keys are many.
    count = max(1, min(host.threads, len(keys) // max(span, tuning.bucket_rows)))
    cuts = [slice(len(keys) * i // count, len(keys) * (i + 1) // count) for i in range(count)]
    counts, places = np.zeros((count, span), np.int64), host.empty(len(keys), np.int64)
    host.map(lambda i: _count(keys[cuts[i]], lowest, counts[i]), range(count))
    sizes = counts.sum(axis=0)
    cursors = (sizes.cumsum() - sizes) + (counts.cumsum(axis=0) - counts)
    host.map(lambda i: _place(keys[cuts[i]], lowest, cursors[i], places[cuts[i]]), range(count))
    return Arrangement(names[sizes > 0], np.append(0, sizes[sizes > 0].cumsum()), places)


@kernel
def _window_sums(values: Floats, edges: Ints, lags: int, out: OutMatrix) -> None:
    for g in range(len(edges) - 1):
        start, stop, total = edges[g], edges[g + 1], 0.0
        for row in range(start, stop):
            total += values[row] - (values[row - lags - 1] if row - start > lags else 0.0)
            out[0, row] = total
        total = 0.0
        for row in range(stop - 1, start - 1, -1):
            total += values[row]
            out[1, row] = total if stop - row <= lags else math.nan


def window_sums(values: Floats, edges: Ints, lags: int, host: Host, tuning: Tuning) -> Floats:
    out = host.empty((2, len(values)))
    host.map(lambda own: _window_sums(values, own, lags, out), shares(edges, host, tuning))
    return out
