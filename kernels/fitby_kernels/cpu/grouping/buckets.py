"""Cutting rows into buckets that are grouped one at a time, in cache.

With few groups a bucket is any stretch of rows, and many buckets hold the same keys. With many,
the rows are first moved into partitions by key, and a bucket is a partition.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fitby_kernels.cpu.grouping import label
from fitby_kernels.cpu.tuning import Tuning
from fitby_kernels.host import Host
from fitby_kernels.protocol import Ints


@dataclass(frozen=True)
class Task:
    """One thread's turn: consecutive buckets of one piece."""

    piece: int
    rows: slice
    edges: Ints  # of the buckets, counted from the task's first row
    shares_keys: bool  # whether its keys may also occur in other buckets


@dataclass(frozen=True)
class Labelled:
    """A task's rows, numbered by group within each bucket."""

    labels: NDArray[np.uint32]
    keys: Ints
    counts: NDArray[np.uint32]  # only if they were asked for
    edges: Ints
    group_edges: Ints
    hashed_rows: int

    def name_rows(self, names: Ints, out: Ints) -> Ints:
        """Give each row the name of its group."""
        label.relabel(self.labels, self.edges, self.group_edges, names, out)
        return out


def label_task(
    keys: Ints, task: Task, host: Host, tuning: Tuning, *, counted: bool = False
) -> Labelled:
    keys = keys[task.rows]
    table = host.empty(label.table_size(longest(task.edges)), np.uint32)
    labels, counts = host.empty((2, len(keys)), np.uint32)
    distinct = host.empty(len(keys), np.int64)
    group_edges = np.empty_like(task.edges)
    hashed = label.label_buckets(
        keys,
        task.edges,
        tuning.direct_slots_per_row,
        int(counted),
        table,
        labels,
        distinct,
        counts,
        group_edges,
    )
    groups = group_edges[-1]
    return Labelled(
        labels, host.copy(distinct[:groups]), counts[:groups], task.edges, group_edges, hashed
    )


def longest(edges: Ints) -> int:
    marks = edges.tolist()
    return int(max(map(operator.sub, marks[1:], marks)))  # they are too few for NumPy


def whole(rows: int) -> Task:
    """One bucket of all rows."""
    return Task(0, slice(0, rows), np.array([0, rows]), shares_keys=False)


def stretch(piece: int, start: int, stop: int, bucket_rows: int, shares_keys: bool) -> Task:
    buckets = -(-(stop - start) // bucket_rows)
    edges = np.arange(buckets + 1) * (stop - start) // buckets
    return Task(piece, slice(start, stop), edges, shares_keys)


def stretches(sizes: Sequence[int], groups: int, tuning: Tuning) -> list[Task]:
    """Buckets of the pieces as they lie."""
    bucket_rows = max(tuning.bucket_rows, groups * tuning.rows_per_merge)
    shares_keys = len(sizes) > 1 or sizes[0] > min(bucket_rows, tuning.task_rows)
    return [
        stretch(piece, start, min(start + tuning.task_rows, size), bucket_rows, shares_keys)
        for piece, size in enumerate(sizes)
        for start in range(0, size, tuning.task_rows)
    ]
