"""The tables that are timed. All are generated from a seed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from fitby.bench import tasks
from fitby_kernels.protocol import Floats, Ints

ROWS = 10_000_000

Make = Callable[[Generator, int], Any]  # of a number of rows
Change = Callable[[pa.Table, Generator], pa.Table]


@dataclass(frozen=True)
class Workload:
    make: Make
    rows: int = ROWS
    task: Callable[..., tasks.Task] = tasks.Fit
    files: int = 0  # from which the rows are read, if any
    ending: str = "parquet"

    def has(self, peer: str) -> bool:
        return peer == "floor" or hasattr(getattr(self.task, "func", self.task), peer)

    def table(self, scale: float, seed: int) -> Any:
        return self.make(np.random.default_rng(seed), max(int(self.rows * scale), 100))


def _keyed(*keys: Make, change: Change = lambda table, _: table) -> Make:
    def make(random: Generator, rows: int) -> pa.Table:
        columns = {f"k{position}": key(random, rows) for position, key in enumerate(keys)}
        x = random.normal(size=rows)
        return change(
            pa.table({**columns, "x": x, "y": 1 + 2 * x + random.normal(size=rows)}), random
        )

    return make


def _among(groups: int) -> Make:
    return lambda random, rows: random.integers(0, groups, rows)


def _as_text(key: Make, width: int) -> Make:
    def make(random: Generator, rows: int) -> pa.Array:
        digits = pc.utf8_lpad(pa.array(key(random, rows)).cast(pa.large_string()), width - 2, "0")
        return _narrowed(pc.binary_replace_slice(digits, 0, 0, "id"))

    return make


def _random_text(random: Generator, rows: int) -> pa.Array:
    """Too varied to spell a number."""
    letters = random.integers(ord("a"), ord("z") + 1, (max(rows // 10, 1), 14), np.uint8)
    words = pa.array(letters.view("S14").ravel(), pa.large_binary()).cast(pa.large_string())
    return _narrowed(words.take(_dense(random, rows)))


def _narrowed(text: pa.Array) -> pa.Array:
    return text.cast(pa.string()) if text.nbytes < 2**31 else text


def _dense(random: Generator, rows: int) -> Ints:
    return random.integers(0, max(rows // 10, 1), rows)


def _sparse(random: Generator, rows: int) -> Ints:
    return random.integers(0, 2**62, max(rows // 10, 1))[_dense(random, rows)]


def _skewed(random: Generator, rows: int) -> Ints:
    return np.where(random.random(rows) < 0.5, 7, _dense(random, rows))


def _zipf(random: Generator, rows: int) -> Ints:
    return np.asarray(random.zipf(1.2, rows) % max(rows // 10, 1))


def _nearly_sorted(random: Generator, rows: int) -> Ints:
    return np.where(random.random(rows) < 0.01, _dense(random, rows), np.sort(_dense(random, rows)))


def _with(table: pa.Table, **columns: Any) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def _with_nulls(table: pa.Table, random: Generator) -> pa.Table:
    x, y = (pa.array(table[n].to_numpy(), mask=random.random(len(table)) < 0.02) for n in "xy")
    return _with(table, x=x, y=y)


def _as_float32(table: pa.Table, _: Generator) -> pa.Table:
    return _with(table, x=table["x"].cast(pa.float32()), y=table["y"].cast(pa.float32()))


def _as_timestamps(table: pa.Table, _: Generator) -> pa.Table:
    nanoseconds = 1_700_000_000 * 10**9 + (table["x"].to_numpy() * 86_400e9).astype(np.int64)
    return _with(table, x=pa.array(nanoseconds, pa.timestamp("ns")))


def _in_small_chunks(table: pa.Table, _: Generator) -> pa.Table:
    return pa.Table.from_batches(table.to_batches(max_chunksize=2048))


def _series(random: Generator, rows: int, length: int, by_date: bool) -> pa.Table:
    """Groups that all have the same times."""
    length = min(length, rows // 2)
    groups = rows // length
    row = np.arange(groups * length)
    t, k = np.divmod(row, groups) if by_date else np.divmod(row, length)[::-1]
    x = random.normal(size=len(row))
    return pa.table({"k0": k, "t": t, "x": x, "y": 1 + 2 * x + random.normal(size=len(row))})


def _rolling(window: int, length: int = 500, by_date: bool = False) -> Workload:
    task = partial(tasks.Rolling if by_date else tasks.RollingInRuns, window=window)
    return Workload(partial(_series, length=length, by_date=by_date), ROWS // 2, task)


def _many_y(random: Generator, rows: int) -> pa.Table:
    x = random.normal(size=rows)
    ys = {f"y{i}": i * x + random.normal(size=rows) for i in range(20)}
    return pa.table({"k0": random.integers(0, max(rows // 100, 1), rows), "x": x, **ys})


def _pixels(random: Generator, values: int) -> Floats:
    """An array, and no table."""
    shape = 120, max(values // 120, 1)
    y = random.normal(size=shape) + np.arange(120)[:, None] / 50
    return np.where(random.random(shape) < 0.02, np.nan, y)


WORKLOADS = {
    "few": Workload(_keyed(_among(100))),
    "mid": Workload(_keyed(_among(10_000))),
    "q9": Workload(_keyed(_as_text(_among(100), 5), _among(100))),
    "sorted": Workload(_keyed(lambda random, rows: np.sort(_dense(random, rows)))),
    "dense": Workload(_keyed(_dense)),
    "sparse": Workload(_keyed(_sparse)),
    "text": Workload(_keyed(_as_text(_dense, 14))),
    "parquet": Workload(_keyed(_dense), files=1),
    "default_call": Workload(_keyed(_dense), task=tasks.DefaultCall),
    "skewed": Workload(_keyed(_skewed)),
    "zipf": Workload(_keyed(_zipf)),
    "one_group": Workload(_keyed(_among(1))),
    "tiny_groups": Workload(_keyed(lambda random, rows: random.permutation(rows) // 3)),
    "nearly_sorted": Workload(_keyed(_nearly_sorted)),
    "patterned": Workload(_keyed(lambda random, rows: _dense(random, rows) << 32)),
    "random_text": Workload(_keyed(_random_text)),
    "long_text": Workload(_keyed(_as_text(_dense, 64))),
    "two_text_keys": Workload(_keyed(*[_as_text(_among(1000), 10)] * 2)),
    "nulls": Workload(_keyed(_dense, change=_with_nulls)),
    "timestamp_x": Workload(_keyed(_dense, change=_as_timestamps)),
    "float32": Workload(_keyed(_dense, change=_as_float32)),
    "small_chunks": Workload(_keyed(_dense, change=_in_small_chunks)),
    "many_files": Workload(_keyed(_dense), files=1000),
    "csv": Workload(_keyed(_dense), ROWS // 2, files=1, ending="csv"),
    "small": Workload(_keyed(_among(100)), 1000),
    "residuals": Workload(_keyed(_dense), ROWS // 2, tasks.Residuals),
    "hc1": Workload(_keyed(_dense), ROWS // 2, tasks.Hc1),
    "rolling": _rolling(60),
    "rolling_5": _rolling(5),
    "rolling_5000": _rolling(5000, length=50_000),
    "rolling_by_date": _rolling(60, by_date=True),
    "many_y": Workload(_many_y, task=tasks.ManyY),
    "pixels": Workload(_pixels, 3 * ROWS, tasks.Pixels),
}
