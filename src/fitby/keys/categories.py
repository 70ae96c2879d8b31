"""The order of an ordered dictionary, which decoding its values would lose."""

import contextlib
import graphlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitby.columns import buffers
from fitby.keys.codes import working_type
from fitby_kernels.protocol import Ints

_ENTRIES = 1 << 31  # a step from entry a to entry b is the number a * _ENTRIES + b


@dataclass(frozen=True)
class Ranking:
    """What some dictionaries say together. Each may lack entries that another has."""

    entries: pa.Array  # as they first appeared
    steps: Ints  # between entries that are neighbours in some dictionary

    @classmethod
    def of(cls, dictionary: pa.Array) -> Self:
        entries = pc.unique(dictionary.drop_null())
        return cls(entries, np.arange(len(entries) - 1) * (_ENTRIES + 1) + 1)

    def joined(self, later: "Ranking") -> "Ranking":
        if not len(self.entries):
            return later
        entries = pc.unique(pa.concat_arrays([self.entries, later.entries]))
        places = buffers.stored(pc.index_in(later.entries, entries)).astype(np.int64)
        before, after = (places[end] for end in np.divmod(later.steps, _ENTRIES))
        return Ranking(entries, np.union1d(self.steps, before * _ENTRIES + after))

    def in_order(self) -> pa.Array:
        """An order that suits every dictionary, or else that in which the entries appeared."""
        return self.entries.take(buffers.wrap(self._order(), pa.int64()))

    @property
    def is_certain(self) -> bool:
        """Whether exactly one order suits them all."""
        ranks = self._order().argsort()
        before, after = (ranks[end] for end in np.divmod(self.steps, _ENTRIES))
        neighbours = np.count_nonzero(after - before == 1)
        return bool((before < after).all() and neighbours >= len(ranks) - 1)

    def _order(self) -> Ints:
        before, after = np.divmod(self.steps, _ENTRIES)
        if (before > after).any():
            sorter = graphlib.TopologicalSorter[int](dict.fromkeys(range(len(self.entries)), ()))
            for earlier, later in zip(before.tolist(), after.tolist(), strict=True):
                sorter.add(later, earlier)
            with contextlib.suppress(graphlib.CycleError):
                return np.fromiter(sorter.static_order(), np.int64)
        return np.arange(len(self.entries))


class Categories:
    """Collects the rankings of those fields that are ordered dictionaries."""

    def __init__(self, fields: Sequence[pa.Field]) -> None:
        ordered = [f for f in fields if pa.types.is_dictionary(f.type) and f.type.ordered]
        self.rankings = {f.name: Ranking.of(pa.nulls(0, working_type(f.type))) for f in ordered}
        self._latest: dict[str, pa.Array] = {}

    def notice(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, known in self.rankings.items():
            entries = batch.column(name).dictionary
            if name not in self._latest or not entries.equals(self._latest[name]):
                self._latest[name] = entries
                own = Ranking.of(buffers.plain(entries).cast(known.entries.type))
                self.rankings[name] = known.joined(own)
        return batch

    def absorb(self, later: "Categories") -> None:
        self.rankings = {n: own.joined(later.rankings[n]) for n, own in self.rankings.items()}

    def in_order(self, name: str) -> pa.Array | None:
        return self.rankings[name].in_order() if name in self.rankings else None
