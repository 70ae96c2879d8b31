"""Dictionary encoding, on all threads.

Text is grouped by a 64-bit fingerprint, as integers are by value. Every string is then compared
with its group's; should two share a fingerprint, the work is redone with another seed.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitby_kernels.cpu import strings
from fitby_kernels.cpu.grouping import buckets
from fitby_kernels.cpu.grouping.buckets import Labelled, Task
from fitby_kernels.cpu.grouping.partitioning import Partitioning
from fitby_kernels.cpu.tuning import Tuning
from fitby_kernels.host import Host
from fitby_kernels.protocol import Ints, Text
from fitby_kernels.survey import survey

_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class _Grouping:
    """Rows that are labelled bucket by bucket, after being partitioned if they had to be."""

    partitioning: Partitioning | None
    sizes: list[int]
    tasks: list[Task]
    labelled: list[Labelled]

    def turns(self, *, shared: bool) -> list[int]:
        return [turn for turn, task in enumerate(self.tasks) if task.shares_keys == shared]

    def codes(self, shared_names: Ints, shared_count: int, host: Host) -> list[Ints]:
        """The groups of the tasks that share keys come first, then the others' in turn."""
        names = {}
        for turn in self.turns(shared=True):
            size = len(self.labelled[turn].keys)
            names[turn], shared_names = shared_names[:size], shared_names[size:]
        count = shared_count
        for turn in self.turns(shared=False):
            names[turn] = np.arange(count, count := count + len(self.labelled[turn].keys))
        codes = [host.empty(size, np.int64) for size in self.sizes]

        def name_rows(turn: int) -> None:
            task = self.tasks[turn]
            self.labelled[turn].name_rows(names[turn], codes[task.piece][task.rows])

        host.map(name_rows, range(len(self.tasks)))
        return self.partitioning.move_back(codes[0]) if self.partitioning else codes


def _group(pieces: Sequence[Ints], host: Host, tuning: Tuning, may_share: bool) -> _Grouping:
    sizes = [len(piece) for piece in pieces]
    partitioning = None
    if len(sizes) == 1 and sizes[0] <= tuning.bucket_rows:
        tasks = [buckets.whole(sizes[0])]
    elif (found := survey(pieces)).most_groups <= tuning.few_groups and may_share:
        # Labelling keeps no rows in cache, so a bucket may be as long as a task.
        tasks = buckets.stretches(sizes, tuning.task_rows, tuning)
    else:
        partitioning = Partitioning(pieces, found, host, tuning)
        pieces, sizes = [partitioning.move(pieces)], [sum(sizes)]
        tasks = partitioning.tasks(split_heavy=may_share)
    labelled = host.map(lambda t: buckets.label_task(pieces[t.piece], t, host, tuning), tasks)
    return _Grouping(partitioning, sizes, tasks, labelled)


def encode(
    pieces: Sequence[Ints], host: Host, tuning: Tuning, *, may_share: bool = True
) -> tuple[list[Ints], Ints]:
    grouping = _group(pieces, host, tuning, may_share)
    shared, own = (
        [grouping.labelled[t].keys for t in grouping.turns(shared=s)] for s in (True, False)
    )
    if not shared:
        return grouping.codes(_NONE, 0, host), np.concatenate(own)
    (names,), once = encode([np.concatenate(shared)], host, tuning, may_share=False)
    return grouping.codes(names, len(once), host), np.concatenate([once, *own])


def encode_text(
    pieces: Sequence[Text], host: Host, tuning: Tuning, *, may_share: bool = True
) -> tuple[list[Ints], Text]:
    attempts = (_group_text(pieces, seed, host, tuning, may_share) for seed in itertools.count())
    grouping, entries = next(filter(None, attempts))
    shared, own = ([entries[turn] for turn in grouping.turns(shared=s)] for s in (True, False))
    if not shared:
        return grouping.codes(_NONE, 0, host), _joined(own, host)
    (names,), once = encode_text([_joined(shared, host)], host, tuning, may_share=False)
    return grouping.codes(names, len(once), host), _joined([once, *own], host)


def fingerprints(text: Text, seed: int, host: Host) -> tuple[Ints, int]:
    """And the greatest length."""
    out = host.empty(len(text), np.int64)
    return out, strings.fingerprint(text.offsets, text.data, seed, out)


def _group_text(
    pieces: Sequence[Text], seed: int, host: Host, tuning: Tuning, may_share: bool
) -> tuple[_Grouping, list[Text]] | None:
    """The grouping and each task's distinct strings, or None after a collision."""
    prints, lengths = zip(*host.map(lambda p: fingerprints(p, seed, host), pieces), strict=True)
    grouping = _group(prints, host, tuning, may_share)
    del prints
    texts = [grouping.partitioning.move_text(pieces)] if grouping.partitioning else pieces

    def collect(turn: int) -> Text | None:
        task, found = grouping.tasks[turn], grouping.labelled[turn]
        text, groups = texts[task.piece], len(found.keys)
        offsets = text.offsets[task.rows.start : task.rows.stop + 1]
        firsts, entries = host.empty((2, groups + 1), np.int64)
        data = host.empty(min(int(offsets[-1] - offsets[0]), groups * max(lengths)), np.uint8)
        agree = strings.collect_entries(
            offsets, text.data, found.labels, task.edges, found.group_edges,
            int(max(lengths) >= strings.WORD), firsts, entries, data,
        )  # fmt: skip
        return Text(entries, data[: entries[-1]]) if agree else None

    collected = host.map(collect, range(len(grouping.tasks)))
    entries = [text for text in collected if text is not None]
    return (grouping, entries) if len(entries) == len(collected) else None


def _joined(texts: list[Text], host: Host) -> Text:
    """Texts whose offsets start at 0 and end with their data, as one."""
    if len(texts) == 1:
        return texts[0]
    rows = [0, *itertools.accumulate(map(len, texts))]
    sizes = [0, *itertools.accumulate(len(text.data) for text in texts)]
    joined = Text(host.empty(rows[-1] + 1, np.int64), host.empty(sizes[-1], np.uint8))
    joined.offsets[-1] = sizes[-1]

    def place(i: int) -> None:
        np.add(texts[i].offsets[:-1], sizes[i], out=joined.offsets[rows[i] : rows[i + 1]])
        joined.data[sizes[i] : sizes[i + 1]] = texts[i].data

    host.map(place, range(len(texts)))
    return joined
