"""Kernels over byte strings, eight bytes at a time."""

import numpy as np

from fitby_kernels.arithmetic.hashing import GOLDEN, ODD, mix
from fitby_kernels.cpu.compiler.instructions import (
    folded_product,
    load_word,
    prefetch,
    store_word,
    stream,
)
from fitby_kernels.cpu.compiler.jit import (
    AnyInts,
    Bytes,
    Homes,
    Ints,
    Labels,
    OutBytes,
    OutInts,
    inline,
    kernel,
)
from fitby_kernels.cpu.grouping.scatter import AHEAD

WORD = 8
# The processor does not follow a stream of strings from one page into the next.
BYTES_AHEAD = 2048


@inline
def _extent(offsets: AnyInts, row: int) -> tuple[int, int]:
    """Where a string starts, and its length."""
    start = int(np.int64(offsets[np.uint64(row)]))
    return start, int(np.int64(offsets[np.uint64(row + 1)])) - start


@inline
def mask_of(length: int) -> np.uint64:
    """Of a word's first bytes. A single shift could not reach all eight."""
    return np.uint64(
        (np.uint64(1) << np.uint64(4 * length) << np.uint64(4 * length)) - np.uint64(1)
    )


@inline
def first_bytes(data: Bytes, start: int, length: int) -> np.uint64:
    """Up to eight bytes as a little-endian integer."""
    if start + WORD <= len(data):
        return np.uint64(load_word(data, start) & mask_of(length))
    word = np.uint64(0)
    for byte in range(length):
        word |= np.uint64(data[start + byte]) << np.uint64(8 * byte)
    return word


@inline
def _copy(data: Bytes, start: int, length: int, out: OutBytes, place: int) -> None:
    """Writes no byte beyond the string, since the next may be another thread's."""
    if length < WORD:
        for byte in range(length):
            out[np.uint64(place + byte)] = data[np.uint64(start + byte)]
        return
    store_word(out, place, load_word(data, start))
    if length > 2 * WORD:
        for done in range(WORD, length - WORD, WORD):
            store_word(out, place + done, load_word(data, start + done))
    store_word(out, place + length - WORD, load_word(data, start + length - WORD))


@inline
def _differ(data: Bytes, start: int, length: int, other: OutBytes, place: int) -> bool:
    if length < WORD:
        return bool(first_bytes(data, start, length) != first_bytes(other, place, length))
    bits = load_word(data, start + length - WORD) ^ load_word(other, place + length - WORD)
    bits |= load_word(data, start) ^ load_word(other, place)
    if length > 2 * WORD:
        for done in range(WORD, length - WORD, WORD):
            bits |= load_word(data, start + done) ^ load_word(other, place + done)
    return bool(bits != 0)


@kernel
def fingerprint(offsets: AnyInts, data: Bytes, seed: int, out: OutInts) -> int:
    """Returns the greatest length. Strings shorter than a word never share a fingerprint."""
    longest, first_digest = 0, mix(np.uint64(seed))
    for row in range(len(out)):
        start, length = _extent(offsets, row)
        longest = max(longest, length)
        digest = first_digest
        prefetch(data, start + BYTES_AHEAD)
        while length >= WORD:
            digest = folded_product(digest ^ load_word(data, start), GOLDEN) + ODD
            start += WORD
            length -= WORD
        last = first_bytes(data, start, length) | (np.uint64(length) << np.uint64(56))
        stream(out, row, np.int64(digest ^ last))
    return longest


@kernel
def count_bytes(offsets: AnyInts, homes: Homes, sizes: OutInts) -> None:
    for row in range(len(homes)):
        sizes[homes[row]] += _extent(offsets, row)[1]


@kernel
def scatter_strings(
    offsets: AnyInts, data: Bytes, homes: Homes, cursors: OutInts, byte_cursors: OutInts,
    out_offsets: OutInts, out: OutBytes,
) -> None:  # fmt: skip
    for row in range(len(homes)):
        start, length = _extent(offsets, row)
        home = homes[row]
        turn, place = cursors[home], byte_cursors[home]
        cursors[home], byte_cursors[home] = turn + 1, place + length
        prefetch(data, start + BYTES_AHEAD)
        prefetch(out_offsets, turn + AHEAD)
        prefetch(out, place + AHEAD * WORD)
        out_offsets[np.uint64(turn)] = place
        _copy(data, start, length, out, place)


@inline
def _copy_firsts(
    offsets: AnyInts, data: Bytes, labels: Labels, firsts: OutInts, entries: OutInts, out: OutBytes
) -> None:
    unseen = groups = len(entries) - 1
    for g in range(groups):
        firsts[g] = -1
    row = 0
    while unseen:
        is_new = firsts[labels[row]] < 0
        firsts[labels[row]] = row  # any row will do, and a branch would be mispredicted
        unseen -= int(is_new)
        row += 1
    for g in range(groups):
        start, length = _extent(offsets, firsts[g])
        _copy(data, start, length, out, entries[g])
        entries[g + 1] = entries[g] + length


@kernel
def collect_entries(
    offsets: AnyInts, data: Bytes, labels: Labels, edges: Ints, group_edges: Ints, verify: int,
    firsts: OutInts, entries: OutInts, out: OutBytes,
) -> bool:  # fmt: skip
    """One string for each group of the labelled buckets. False if a group holds different ones."""
    entries[0] = 0
    for bucket in range(len(edges) - 1):
        own_offsets, own_labels = (
            offsets[edges[bucket] :],
            labels[edges[bucket] : edges[bucket + 1]],
        )
        own_entries = entries[group_edges[bucket] : group_edges[bucket + 1] + 1]
        _copy_firsts(own_offsets, data, own_labels, firsts, own_entries, out)
        for row in range(len(own_labels) if verify else 0):
            start, length = _extent(own_offsets, row)
            prefetch(data, start + BYTES_AHEAD)
            place, expected = _extent(own_entries, own_labels[row])
            if length != expected or _differ(data, start, length, out, place):
                return False
    return True
