"""Kernels that tell which rows share a key, within stretches of rows that fit in cache."""

import numpy as np

from fitby_kernels.arithmetic.hashing import GOLDEN, ODD
from fitby_kernels.cpu.compiler.instructions import folded_product, stream
from fitby_kernels.cpu.compiler.jit import Ints, Labels, OutInts, OutLabels, inline, kernel

# About an eighth full at most: a probe that finds another key costs a mispredicted branch.
SLOTS_PER_GROUP = 8
FEWEST_SLOTS = 4096
# The table grows only between batches, so one batch must not be able to fill it.
BATCH_ROWS = 512
VACANT = np.uint32(0xFFFFFFFF)


def table_size(rows: int) -> int:
    """Slots enough for a bucket of that many rows."""
    return max(2 * SLOTS_PER_GROUP * rows, FEWEST_SLOTS)


@inline
def _home(key: np.int64, slots: int) -> np.uint64:
    # Not `mix`, whose top bits chose the partition and so are the same throughout a bucket.
    return np.uint64(folded_product(np.uint64(key) ^ ODD, GOLDEN) & np.uint64(slots - 1))


@inline
def _fill(table: OutLabels, slots: int, value: np.uint32) -> None:
    for slot in range(slots):
        table[slot] = value


@inline
def _bounds(keys: Ints, lowest: np.int64, highest: np.int64) -> tuple[np.int64, np.int64]:
    for row in range(len(keys)):
        lowest, highest = min(lowest, keys[row]), max(highest, keys[row])
    return lowest, highest


@inline
def _narrow_range(keys: Ints, widest: int) -> tuple[np.int64, int]:
    """The lowest key and the width of the keys' range, or 0 as soon as that proves too wide."""
    lowest = highest = keys[0]
    for start in range(0, len(keys), BATCH_ROWS):
        lowest, highest = _bounds(keys[start : start + BATCH_ROWS], lowest, highest)
        if np.uint64(highest) - np.uint64(lowest) >= np.uint64(widest):
            return lowest, 0
    return lowest, highest - lowest + 1


@inline
def _label_direct(
    keys: Ints, lowest: np.int64, span: int,
    table: OutLabels, labels: OutLabels, distinct: OutInts, counts: OutLabels,
) -> int:  # fmt: skip
    _fill(table, span, np.uint32(0))
    for row in range(len(keys)):
        slot = np.uint32(keys[row] - lowest)
        labels[row] = slot
        table[slot] += np.uint32(1)
    groups = 0
    for offset in range(span):
        count = table[offset]
        # The last slot is occupied, so the next group always overwrites a vacant one.
        distinct[groups], counts[groups], table[offset] = lowest + offset, count, groups
        groups += count > 0
    if groups < span:
        for row in range(len(keys)):
            labels[row] = table[labels[row]]
    return groups


@inline
def _probe(key: np.int64, table: OutLabels, slots: int, distinct: OutInts) -> np.uint64:
    """The slot that holds the key's group, or the vacant one that should."""
    slot = _home(key, slots)
    while table[slot] != VACANT and distinct[table[slot]] != key:
        slot = (slot + np.uint64(1)) & np.uint64(slots - 1)
    return slot


@inline
def _label_at_home(
    keys: Ints, table: OutLabels, slots: int, distinct: OutInts, groups: int,
    labels: OutLabels, strays: OutLabels,
) -> int:  # fmt: skip
    """Label the rows whose key is in its home slot, and list the others, all without a branch."""
    count = np.uint64(0)
    for row in range(len(keys)):
        group = min(table[_home(keys[row], slots)], np.uint32(groups - 1))
        labels[row], strays[count] = group, row
        count += np.uint64(distinct[group] != keys[row])
    return int(np.int64(count))


@inline
def _label_hashed(
    keys: Ints, expected: int,
    table: OutLabels, labels: OutLabels, distinct: OutInts, counts: OutLabels,
) -> int:  # fmt: skip
    distinct[0], groups, slots = keys[0], 1, 0
    for start in range(0, len(keys), BATCH_ROWS):
        batch, batch_labels = keys[start : start + BATCH_ROWS], labels[start : start + BATCH_ROWS]
        wanted = max(SLOTS_PER_GROUP * max(groups, min(expected, len(keys))), FEWEST_SLOTS)
        if slots < wanted:
            slots = FEWEST_SLOTS
            while slots < wanted:
                slots *= 2
            _fill(table, slots, VACANT)
            for group in range(groups):
                table[_probe(distinct[group], table, slots, distinct)] = group
        strays = counts  # which is not needed yet
        count = _label_at_home(batch, table, slots, distinct, groups, batch_labels, strays)
        for stray in range(count):
            row = strays[stray]
            slot = _probe(batch[row], table, slots, distinct)
            if table[slot] == VACANT:
                table[slot], distinct[groups] = groups, batch[row]
                groups += 1
            batch_labels[row] = table[slot]
    return groups


@inline
def _count(labels: OutLabels, groups: int, counts: OutLabels) -> None:
    _fill(counts, groups, np.uint32(0))
    for row in range(len(labels)):
        counts[labels[row]] += np.uint32(1)


@kernel
def label_buckets(
    keys: Ints, edges: Ints, direct_slots_per_row: int, counted: int,
    table: OutLabels, labels: OutLabels, distinct: OutInts, counts: OutLabels, group_edges: OutInts,
) -> int:  # fmt: skip
    """Number the keys of each bucket from 0, and return how many rows needed hashing.

    Bucket b is rows `edges[b]` to `edges[b + 1]`, at least one. Its groups' keys and sizes go
    to `distinct` and, if they are to be `counted`, to `counts`, from `group_edges[b]` on.
    """
    hashed = found = groups = group_edges[0] = 0
    for bucket in range(len(edges) - 1):
        rows = slice(edges[bucket], edges[bucket + 1])
        own = keys[rows]
        lowest, span = _narrow_range(own, direct_slots_per_row * len(own))
        outputs = table, labels[rows], distinct[groups:], counts[groups:]
        if span:
            found = _label_direct(own, lowest, span, *outputs)
        else:
            found = _label_hashed(own, found, *outputs)
            hashed += len(own)
            if counted:
                _count(labels[rows], found, counts[groups:])
        groups += found
        group_edges[bucket + 1] = groups
    return hashed


@kernel
def relabel(labels: Labels, edges: Ints, group_edges: Ints, names: Ints, out: OutInts) -> None:
    """Give each row of the labelled buckets the name of its group."""
    for bucket in range(len(edges) - 1):
        rows = slice(edges[bucket], edges[bucket + 1])
        own_labels, own_names, own_out = labels[rows], names[group_edges[bucket] :], out[rows]
        for row in range(len(own_labels)):
            stream(own_out, row, own_names[own_labels[row]])


# Within a long run, this many keys are compared at once.
STRETCH_ROWS = 256


@kernel
def find_runs(keys: Ints, distinct: OutInts, counts: OutLabels) -> int:
    """The key and the length of each run of equal keys; returns the number of runs."""
    run = np.uint64(0)
    distinct[0] = previous = keys[0]
    for first in range(0, len(keys), STRETCH_ROWS):
        stretch, differences = keys[first : first + STRETCH_ROWS], 0
        if stretch[-1] == previous:
            for row in range(len(stretch)):
                differences |= stretch[row] ^ previous
            if differences == 0:
                counts[run] = first + len(stretch)
                continue
        for row in range(len(stretch)):
            # Without a branch: the ends of short runs cannot be predicted.
            run += np.uint64(stretch[row] != previous)
            distinct[run] = previous = stretch[row]
            counts[run] = first + row + 1
    for later in range(np.int64(run), 0, -1):
        counts[later] -= counts[later - 1]
    return int(np.int64(run) + 1)


@kernel
def bounds(keys: Ints) -> tuple[np.int64, np.int64]:
    return _bounds(keys, keys[0], keys[0])


@kernel
def pack(major: Ints, minor: Ints, base: int, shift: int, out: OutInts) -> None:
    for row in range(len(out)):
        # Unsigned, because only that may wrap around.
        product = np.uint64(major[row]) * np.uint64(base)
        stream(out, row, np.int64(product + np.uint64(minor[row]) - np.uint64(shift)))
