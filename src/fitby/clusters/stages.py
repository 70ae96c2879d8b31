"""What a worker does before the shuffle and after it, under any engine.

Between the two, the engine moves payloads: bytes, each bound for a shard. A shard's payloads must
arrive in the order of their rows, since rows that tie in time keep their order.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from fitby import dispatch
from fitby.fitting.first_pass import Call, FirstPass
from fitby.fitting.gathering import Gatherer
from fitby.keys.codes import Encoder
from fitby.sources import Scan
from fitby.sources.replay import Recording
from fitby.states import parcels
from fitby.states.parcels import Parcel
from fitby.storage import shelves
from fitby.tables.ensemble import Ensemble

# Unlike any with which a worker may split its shard again.
SALT = 1 << 20
# Unless `memory_limit` says otherwise. A machine runs many tasks at once.
TASK_MEMORY = "2GB"


@dataclass(frozen=True)
class Stages:
    first_pass: FirstPass
    backend: str

    @classmethod
    def of(cls, call: Call, scan: Scan, engine: str) -> Self:
        """The engine owns the cores, so a task takes one unless `threads` says otherwise."""
        backend, _ = call.choose_backend(dispatch.Job(cpu_only=engine))
        limit = call.execution.memory_limit or TASK_MEMORY
        execution = replace(call.execution, progress=False, memory_limit=limit)
        host = dispatch.make_host(execution.threads or 1, limit)
        return cls(FirstPass(replace(call, execution=execution, host=host), scan), backend.name)

    @functools.cached_property
    def gatherer(self) -> Gatherer:
        call = self.first_pass.call
        backend = dispatch.BACKENDS[self.backend](call.host)
        return Gatherer(Encoder(backend, call.host), call.model, call.budget)

    def blank(self) -> Ensemble:
        return self.first_pass.blank(self.gatherer.encoder.backend)

    def reduce(self, batches: Iterable[pa.RecordBatch]) -> Iterator[list[Parcel]]:
        """States; or rows, for errors that need all of a group's."""
        waves = self.first_pass.waves(batches, self.gatherer.encoder.backend)
        if self.first_pass.call.is_robust:
            return map(self.gatherer.packed, waves)
        return self.gatherer.condensed(waves)

    def payloads(self, given: Sequence[Parcel], shards: int) -> Iterator[tuple[int, pa.Buffer]]:
        for parcel in parcels.joined(given):
            split = parcels.by_hash([parcel], shards, SALT, self.first_pass.call.host)
            for shard, own in enumerate(split):
                for table in shelves.alike(own):
                    shelves.write(table, sink := pa.BufferOutputStream())
                    yield shard, sink.getvalue()

    def finish(self, payloads: Iterable[pa.Buffer]) -> Ensemble:
        gatherer, call = self.gatherer, self.first_pass.call
        given = (parcel for payload in payloads for parcel in pa.ipc.open_stream(payload))
        if not call.is_robust:
            return gatherer.collect(gatherer.shards(gatherer.loads(given)), self.blank)
        rows = Recording(given, call.budget.idle)
        shards = gatherer.robust_shards(
            lambda: gatherer.waves(rows.play()), self.blank, self.first_pass.order
        )
        return gatherer.collect(shards, self.blank)
