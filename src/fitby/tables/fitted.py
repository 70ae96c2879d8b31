"""The fit of one y on one x: its partitions of states, and what gives them meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fitby import dispatch
from fitby.columns.times import Clock
from fitby.keys.codes import working_type
from fitby.keys.order import sort_order
from fitby.keys.output import Key
from fitby.options import DEFAULT_LEVEL, Execution, Model
from fitby.states.reduction import Partition, count_groups
from fitby_kernels.host import Host
from fitby_kernels.protocol import Backend, Estimator, Floats, Ints, to_host

# Threads are not worth waking for fewer groups.
PARALLEL_GROUPS = 1 << 12


@dataclass(frozen=True)
class Fitted:
    """Partitions with disjoint keys, each of which can be finished alone."""

    keys: Sequence[Key]
    partitions: Sequence[Partition]
    estimator: Estimator
    backend: Backend
    host: Host
    model: Model
    execution: Execution
    clock: Clock
    x_type: pa.DataType  # whose unit the states count in
    y_type: pa.DataType
    x_name: str
    y_name: str

    def __len__(self) -> int:
        return count_groups(self.partitions)

    @property
    def workers(self) -> Host:
        return dispatch.workers(self.backend, self.host) if len(self) >= PARALLEL_GROUPS else Host()

    def finish(self, partition: int, names: Sequence[str], level: float) -> Floats:
        own = self.partitions[partition]
        return self.backend.finish(own.states, own.robust, self.estimator, names, level)

    def statistics(self, names: Sequence[str]) -> Floats:
        """A row for each, through all partitions."""
        turns = range(len(self.partitions))
        parts = self.workers.map(lambda turn: self.finish(turn, names, DEFAULT_LEVEL), turns)
        return np.concatenate([np.empty((len(names), 0)), *parts], axis=1)

    def lines(self, level: float) -> Floats:
        parts = [(partition.states, partition.robust) for partition in self.partitions]
        return self.backend.lines(parts, self.estimator, level)

    def key_columns(self) -> list[pa.ChunkedArray]:
        return [
            pa.chunked_array([p.keys[i] for p in self.partitions], working_type(key.field.type))
            for i, key in enumerate(self.keys)
        ]

    def joined_keys(self) -> list[Any]:
        """One array for each key, through all partitions."""
        if len(self.partitions) == 1:
            return list(self.partitions[0].keys)
        return [column.combine_chunks() for column in self.key_columns()]

    def order(self) -> Ints | None:
        if len(self) < 2:
            return None
        columns = zip(self.keys, self.key_columns(), strict=True)
        return sort_order([array for key, column in columns for array in key.sortable(column)])

    def with_keys(self, keys: Sequence[Key], arrays: Sequence[Sequence[pa.Array]]) -> Self:
        """`arrays` has an entry for each partition."""
        partitions = [replace(p, keys=own) for p, own in zip(self.partitions, arrays, strict=True)]
        return replace(self, keys=keys, partitions=partitions)

    def with_host(self, host: Host) -> Self:
        return replace(self, host=host, backend=dispatch.BACKENDS[self.backend.name](host))

    def on_host(self) -> Self:
        if not isinstance(self.backend, dispatch.GuardedGpu):
            return self
        copies = [Partition(p.keys, to_host(p.states), to_host(p.robust)) for p in self.partitions]
        return replace(self, partitions=copies, backend=dispatch.BACKENDS["cpu"](self.host))
