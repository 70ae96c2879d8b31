"""Short, regular strings as numbers, which needs no dictionary and no comparing of strings.

Identifiers use few bytes in each place: only digits, say, or always the same letter. So each place
is a digit, whose radix is the range of its bytes, and the string's length is the last digit.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fitby_kernels.cpu.compiler.instructions import load_word, store_word
from fitby_kernels.cpu.compiler.jit import AnyInts, Bytes, Ints, OutBytes, OutInts, inline, kernel
from fitby_kernels.cpu.strings import WORD, first_bytes, mask_of
from fitby_kernels.host import Host
from fitby_kernels.protocol import Numbering, Text

PLACES = 4 * WORD
LENGTH = PLACES  # where the length lies among the digits
MOST_NUMBERS = 1 << 62

# So many strings are cut into words, of which the compiler then takes several at a time.
BLOCK_ROWS = 256
SAMPLE_ROWS = 8 * BLOCK_ROWS


@inline
def _load_words(offsets: AnyInts, data: Bytes, skipped: int, words: OutInts) -> None:
    """The word that starts so far into each string, with whatever follows the string."""
    if offsets[len(words)] + PLACES <= len(data):
        for row in range(len(words)):
            words[row] = load_word(data, np.int64(offsets[row]) + skipped)
        return
    for row in range(len(words)):
        start = min(int(np.int64(offsets[row])) + skipped, len(data))
        words[row] = first_bytes(data, start, min(len(data) - start, WORD))


@inline
def _trim(lengths: OutInts, skipped: int, words: OutInts, complements: OutInts) -> None:
    """Past a string's end, both are zero."""
    for row in range(len(words)):
        mask = np.int64(mask_of(min(max(lengths[row] - skipped, 0), WORD)))
        words[row], complements[row] = words[row] & mask, ~words[row] & mask


@inline
def _widen(own: OutBytes, greatest: OutBytes) -> None:
    for i in range(len(own)):
        greatest[i] = own[i] if own[i] > greatest[i] else greatest[i]


@inline
def _add_digits(words: OutInts, place: int, least: int, worth: int, out: OutInts) -> None:
    """A place past a string's end counts as the least byte."""
    for row in range(len(out)):
        digit = max(((words[row] >> 8 * (place % WORD)) & 0xFF) - least, 0)
        out[row] = np.uint64(out[row]) + np.uint64(digit) * np.uint64(worth)


@kernel
def _number(
    offsets: AnyInts, data: Bytes, least: Ints, worth: Ints, scratch: OutInts, seen: OutBytes,
    out: OutInts,
) -> tuple[int, int]:  # fmt: skip
    """Returns the least and the greatest length, and notes the bytes that it has `seen`.

    For each word, `seen` has a block of the greatest bytes and one of the greatest complements.
    """
    shortest, longest, least_length = PLACES, 0, least[LENGTH]
    for first in range(0, len(out), BLOCK_ROWS):
        own, starts, ends = out[first : first + BLOCK_ROWS], offsets[first:], offsets[first + 1 :]
        rows = len(own)
        lengths, words, complements = scratch[:rows], scratch[rows : 2 * rows], scratch[-rows:]
        for row in range(rows):
            lengths[row] = length = int(np.int64(ends[row]) - np.int64(starts[row]))
            shortest, longest = min(shortest, length), max(longest, length)
            own[row] = length - least_length
        if longest > PLACES:
            break
        for skipped in range(0, longest, WORD):
            _load_words(starts, data, skipped, words)
            _trim(lengths, skipped, words, complements)
            _widen(words.view(np.uint8), seen[BLOCK_ROWS * 2 * skipped :])
            _widen(complements.view(np.uint8), seen[BLOCK_ROWS * (2 * skipped + WORD) :])
            for place in range(skipped, skipped + WORD):
                if worth[place]:
                    _add_digits(words, place, least[place], worth[place], own)
    return shortest, longest


@kernel
def _spell(
    numbers: Ints, least: Ints, radix: Ints, varying: Ints, plain: Ints, offsets: OutInts,
    out: OutBytes,
) -> None:  # fmt: skip
    """`plain` is the words of the least bytes. `varying` has the places from the last back."""
    offsets[0] = start = 0
    for row in range(len(numbers)):
        for word in range(len(plain)):
            store_word(out, start + WORD * word, plain[word])
        rest, extra = divmod(np.uint64(numbers[row]), np.uint64(radix[LENGTH]))
        for place in varying:
            rest, digit = divmod(rest, np.uint64(radix[np.uint64(place)]))
            out[np.uint64(start + place)] = np.uint64(least[np.uint64(place)]) + digit
        offsets[row + 1] = start = start + least[LENGTH] + np.int64(extra)


@dataclass(frozen=True, eq=False)
class _Alphabet:
    """The range of each place's bytes, and of the length. An unused place has an empty one."""

    least: Ints
    greatest: Ints

    @classmethod
    def of(cls, seen: NDArray[np.uint8], shortest: int, longest: int) -> Self:
        found = np.zeros((2, PLACES + 1), np.int64)
        blocks = seen.reshape(-1, 2, BLOCK_ROWS, WORD)[: -(-longest // WORD)]
        extremes = np.ascontiguousarray(blocks.transpose(1, 0, 3, 2)).max(axis=3).reshape(2, -1)
        found[:, : extremes.shape[1]] = extremes
        least, greatest = 0xFF - found[1], found[0]
        least[LENGTH], greatest[LENGTH] = shortest, longest
        return cls(least, greatest)

    @classmethod
    def spanning(cls, alphabets: Sequence[Self]) -> Self:
        least = np.stack([each.least for each in alphabets]).min(axis=0)
        greatest = np.stack([each.greatest for each in alphabets]).max(axis=0)
        if least[LENGTH] < greatest[LENGTH]:  # a sample misses the few shortest of 1, 2, 3...
            least[LENGTH] = 0
        return cls(least, greatest)

    @property
    def radix(self) -> Ints:
        return np.maximum(self.greatest - self.least + 1, 1)

    @property
    def size(self) -> int:
        return math.prod(self.radix.tolist())

    @property
    def worth(self) -> Ints:
        """Of a unit in each place; and 0 where the bytes never vary."""
        radix = self.radix
        return np.asarray(radix[::-1].cumprod()[::-1] // radix * (radix > 1))

    def holds(self, other: Self) -> bool:
        return bool((self.least <= other.least).all() and (other.greatest <= self.greatest).all())

    def spell(self, numbers: Ints, host: Host) -> Text:
        radix, longest = self.radix, int(self.greatest[LENGTH])
        plain = self.least[: -(-longest // WORD) * WORD].astype(np.uint8).view(np.int64)
        varying = np.flatnonzero(radix[:PLACES] > 1)[::-1].copy()
        offsets = host.empty(len(numbers) + 1, np.int64)
        data = host.empty(len(numbers) * longest + WORD, np.uint8)
        _spell(numbers, self.least, radix, varying, plain, offsets, data)
        return Text(offsets, data[: offsets[-1]])


_NO_BYTES = _Alphabet(np.full(PLACES + 1, 0xFF), np.zeros(PLACES + 1, np.int64))


def number(pieces: Sequence[Text], host: Host) -> Numbering | None:
    """The alphabet is guessed from a sample. Should that prove too narrow, the work is redone."""
    sample = Text(pieces[0].offsets[: SAMPLE_ROWS + 1], pieces[0].data)
    _, alphabet = _attempt([sample], _NO_BYTES, host)
    while alphabet is not None and alphabet.size <= MOST_NUMBERS:
        numbers, seen = _attempt(pieces, alphabet, host)
        if seen is not None and alphabet.holds(seen):
            return Numbering(numbers, alphabet.size, functools.partial(alphabet.spell, host=host))
        alphabet = seen
    return None


def _attempt(
    pieces: Sequence[Text], alphabet: _Alphabet, host: Host
) -> tuple[list[Ints], _Alphabet | None]:
    """The numbers, and the alphabet that the strings turn out to have, unless one is too long."""
    worth = alphabet.worth

    def one(text: Text) -> tuple[Ints, _Alphabet | None]:
        scratch = np.empty(3 * BLOCK_ROWS, np.int64)
        seen, out = np.zeros(2 * BLOCK_ROWS * PLACES, np.uint8), host.empty(len(text), np.int64)
        lengths = _number(text.offsets, text.data, alphabet.least, worth, scratch, seen, out)
        return out, _Alphabet.of(seen, *lengths) if lengths[1] <= PLACES else None

    numbers, found = zip(*host.map(one, pieces), strict=True)
    return list(numbers), None if None in found else _Alphabet.spanning(found)
