"""Kernels that find each row's group in a finished fit, and measure the row against its line."""

from collections.abc import Sequence

import numpy as np

from fitby_kernels import line
from fitby_kernels.arithmetic.hashing import mix
from fitby_kernels.arithmetic.measure import ANY_BAND, measure_row, measure_slots
from fitby_kernels.cpu.compiler.instructions import prefetch
from fitby_kernels.cpu.compiler.jit import (
    Floats,
    Ints,
    Matrix,
    MaybeFloats,
    OutInts,
    OutMatrix,
    given,
    inline,
    kernel,
)
from fitby_kernels.cpu.grouping import label
from fitby_kernels.cpu.tuning import Tuning
from fitby_kernels.host import Host
from fitby_kernels.protocol import Rows, all_five, value_columns

# Rows come in any order, so what a row will need is fetched this many rows before.
AHEAD = 24


@kernel
def _index_directly(known: Ints, lowest: int, table: OutInts) -> None:
    for position in range(len(known)):
        table[known[position] - lowest] = position


@kernel
def _look_up_directly(keys: Ints, lowest: int, table: Ints, out: OutInts) -> None:
    """The last entry of the table is for the keys outside its range."""
    for row in range(len(keys)):
        out[row] = table[min(np.uint64(keys[row]) - np.uint64(lowest), np.uint64(len(table) - 1))]


@inline
def _home(key: np.int64, table: Ints) -> np.int64:
    """A slot is a key and its position, side by side."""
    return np.int64((mix(np.uint64(key)) >> np.uint64(20)) & np.uint64(len(table) - 2))


@inline
def _probe(keys: Ints, row: int, table: Ints, vacant: int) -> np.uint64:
    prefetch(table, _home(keys[min(row + AHEAD, len(keys) - 1)], table))
    slot = np.uint64(_home(keys[row], table))
    while table[slot] != keys[row] and table[slot + np.uint64(1)] != vacant:
        slot = (slot + np.uint64(2)) & np.uint64(len(table) - 2)
    return slot


@kernel
def _index_by_hash(known: Ints, table: OutInts) -> None:
    for position in range(len(known)):
        slot = _probe(known, position, table, len(known))
        table[slot], table[slot + np.uint64(1)] = known[position], position


@kernel
def _look_up_by_hash(keys: Ints, vacant: int, table: Ints, out: OutInts) -> None:
    for row in range(len(keys)):
        out[row] = table[_probe(keys, row, table, vacant) + np.uint64(1)]


def locate(known: Ints, pieces: Sequence[Ints], host: Host, tuning: Tuning) -> list[Ints]:
    lowest, highest = map(int, label.bounds(known))
    # A hash table takes four words a key or more, so a direct one may be that much sparser.
    direct = highest - lowest < 4 * tuning.direct_slots_per_row * len(known)
    size = highest - lowest + 2 if direct else 2 << (2 * len(known)).bit_length()
    table = host.empty(size, np.int64)
    table.fill(len(known))
    if direct:
        _index_directly(known, lowest, table)
    else:
        _index_by_hash(known, table)

    def look_up(keys: Ints) -> Ints:
        out = host.empty(len(keys), np.int64)
        if direct:
            _look_up_directly(keys, lowest, table, out)
        else:
            _look_up_by_hash(keys, len(known), table, out)
        return out

    return host.map(look_up, pieces)


@kernel
def _measure(
    lines: Matrix, positions: Ints, settings: Floats, slots: Ints, out: OutMatrix,
    x: Floats, y: Floats, x_low: MaybeFloats, y_low: MaybeFloats, w: MaybeFloats,
) -> None:  # fmt: skip
    (x_lows, wide), (y_lows, _), (weights, weighted) = given(x_low, x), given(y_low, y), given(w, x)
    for row in range(len(positions)):
        coming = positions[min(row + AHEAD, len(positions) - 1)] * line.WIDTH
        prefetch(lines, coming)
        if wide or slots[ANY_BAND] >= 0:
            prefetch(lines, coming + line.WIDTH // 2)
        x_rest, y_rest = (x_lows[row], y_lows[row]) if wide else (0.0, 0.0)
        values = x[row], y[row], x_rest, y_rest, weights[row] if weighted else 1.0
        measure_row(lines, positions[row], *values, wide, settings, slots, out, row)


def measure(
    lines: Matrix, rows: Rows, settings: Floats, names: Sequence[str], host: Host
) -> Matrix:
    out = host.empty((len(names), len(rows.keys)))
    values = all_five(value_columns([rows])[0], None)
    _measure(lines, rows.keys, settings, measure_slots(names), out, *values)  # type: ignore[arg-type]
    return out
