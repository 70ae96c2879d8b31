"""Rows to one state per key, by the route that suits the keys, on all threads.

The keys are partitioned and labelled once, however many pairs of x and y there are.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fitby_kernels.cpu import fold
from fitby_kernels.cpu.grouping import buckets, label
from fitby_kernels.cpu.grouping.buckets import Labelled, Task
from fitby_kernels.cpu.grouping.partitioning import Partitioning
from fitby_kernels.cpu.merging import merge, merge_few
from fitby_kernels.cpu.tuning import Tuning
from fitby_kernels.host import Host
from fitby_kernels.protocol import Floats, Groups, Ints, Reduction, Rows, value_columns
from fitby_kernels.survey import Survey, survey

Columns = Sequence[Sequence[Floats]]  # of one pair: the `value_columns` of each piece


def accumulate(pairs: Sequence[Sequence[Rows]], host: Host, tuning: Tuning) -> Reduction:
    keys = [piece.keys for piece in pairs[0]]
    columns: Iterable[Columns] = (every := [value_columns(pieces) for pieces in pairs])
    sizes, prefix = [len(piece) for piece in keys], ""
    if sum(sizes) <= tuning.bucket_rows:
        tasks, reason = buckets.stretches(sizes, 1, tuning), "the rows fit in cache"
    elif _has_runs(found := survey(keys), tuning):
        reason = "the keys ascend" if found.ascending else "equal keys lie together"
        return Reduction(_fold_runs(keys, every, host, tuning), "runs", reason)
    elif found.most_groups <= tuning.few_groups:
        tasks = buckets.stretches(sizes, found.groups, tuning)
        reason = f"a sample suggests {found.groups:,} groups, whose states fit in cache"
    else:
        partitioning = Partitioning(keys, found, host, tuning)
        tasks, prefix = partitioning.tasks(split_heavy=True), "partitioned "
        keys = [partitioning.move(keys)]
        columns = (_moved(*pair, partitioning) for pair in zip(pairs, every, strict=True))
        reason = f"a sample suggests {found.most_groups:,} groups, too many for the cache"
    partitions, route = _fold_buckets(keys, columns, len(pairs), tasks, host, tuning)
    return Reduction(partitions, prefix + route, reason)


def _has_runs(found: Survey, tuning: Tuning) -> bool:
    return tuning.shortest_run > 0 and (found.ascending or found.run_length >= tuning.shortest_run)


def _moved(pieces: Sequence[Rows], columns: Columns, partitioning: Partitioning) -> Columns:
    """Beside a wide x, the low parts of y are all zero, and need no moving; and so for a wide y."""
    narrow = [all(p.x.low is None for p in pieces), all(p.y.low is None for p in pieces)]
    if narrow[0] == narrow[1]:
        return [list(partitioning.move_rows(columns).T)]
    zero = 2 + narrow.index(True)
    moved = list(partitioning.move_rows([[*own[:zero], *own[zero + 1 :]] for own in columns]).T)
    return [[*moved[:zero], np.broadcast_to(0.0, len(moved[0])), *moved[zero:]]]


def _once[Found](group: Callable[[Task], Found], pairs: int) -> Callable[[Task], Found]:
    """Remember each task's grouping, if there is another pair to use it."""
    known: dict[int, Found] = {}

    def remembering(task: Task) -> Found:
        if id(task) not in known:
            known[id(task)] = group(task)
        return known[id(task)]

    return remembering if pairs > 1 else group


def _fold_buckets(
    keys: Sequence[Ints], pairs: Iterable[Columns], count: int, tasks: list[Task], host: Host,
    tuning: Tuning,
) -> tuple[list[list[Groups]], str]:  # fmt: skip
    """Each pair's partitions, and how most rows found their group."""
    hashed_rows = []

    def label_task(task: Task) -> Labelled:
        found = buckets.label_task(keys[task.piece], task, host, tuning, counted=True)
        hashed_rows.append(found.hashed_rows)
        return found

    def fold_task(task: Task, columns: Sequence[Floats]) -> Groups:
        found = labelled(task)
        groups = Groups(found.keys, fold.fold_buckets([c[task.rows] for c in columns], found, host))
        repeats_keys = task.shares_keys and len(task.edges) > 2
        return merge_few([groups], host, tuning) if repeats_keys else groups

    def fold_pair(columns: Columns) -> list[Groups]:
        folded = host.map(lambda task: fold_task(task, columns[task.piece]), tasks)
        own = [groups for groups, task in zip(folded, tasks, strict=True) if not task.shares_keys]
        shared = [groups for groups, task in zip(folded, tasks, strict=True) if task.shares_keys]
        return own + (merge(shared, host, tuning) if shared else [])

    labelled = _once(label_task, count)
    partitions = list(map(fold_pair, pairs))
    return partitions, "hashed" if 2 * sum(hashed_rows) > sum(map(len, keys)) else "direct"


def _fold_runs(
    keys: Sequence[Ints], pairs: Sequence[Columns], host: Host, tuning: Tuning
) -> list[list[Groups]]:
    def find_runs(task: Task) -> tuple[Ints, Any]:
        own = keys[task.piece][task.rows]
        distinct, counts = host.empty(len(own), np.int64), host.empty(len(own), np.uint32)
        found = label.find_runs(own, distinct, counts)
        return host.copy(distinct[:found]), counts[:found]

    def fold_task(task: Task, columns: Sequence[Floats]) -> Groups:
        distinct, counts = runs(task)
        return Groups(distinct, fold.fold_runs([c[task.rows] for c in columns], counts, host))

    def fold_pair(columns: Columns) -> list[Groups]:
        return merge(host.map(lambda t: fold_task(t, columns[t.piece]), tasks), host, tuning)

    runs = _once(find_runs, len(pairs))
    tasks = buckets.stretches([len(piece) for piece in keys], 1, tuning)
    return list(map(fold_pair, pairs))
