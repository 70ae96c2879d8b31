"""`fitby demo`: a table with a known line in every group, and how fitby does on it."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rich.console import Console

import fitby
from fitby.cli import show
from fitby.columns import buffers
from fitby.errors import explaining
from fitby.options import DEFAULT_LEVEL, Execution
from fitby_kernels.protocol import Floats

ROW_GROUP_ROWS = 1 << 20
SHOWN_ROWS = 10
SHOWN_STATISTICS = ("n", "slope", "intercept", "slope_se", "slope_p", "r2", "status")
SCHEMA = pa.schema({"device": pa.int64(), "load": pa.float64(), "watts": pa.float64()})


def run(rows: int, groups: int, threads: int | None) -> None:
    Execution(threads=threads)
    remarks = Console(stderr=True, highlight=False, soft_wrap=True)
    with tempfile.TemporaryDirectory(prefix="fitby-demo-") as folder:
        path = Path(folder, "readings.parquet")
        remarks.print(f"Writing {rows:,} shuffled readings of {groups:,} devices as Parquet.")
        with explaining("cannot write the demo's table", OSError):
            true_slopes = _generate(path, rows, groups)
        remarks.print("Fitting once to load the kernels; the very first run also compiles them.")
        _fit(path, threads)
        remarks.print("Timing: fitby fit readings.parquet --y watts --x load --by device\n")
        fit, seconds = _fit(path, threads)

    show.groups(fit, SHOWN_STATISTICS, DEFAULT_LEVEL, sort=True, rows=SHOWN_ROWS)
    print(
        f"\nFitted {len(fit):,} lines to {rows:,} rows in {seconds:.2f} s, from the file to the"
        f" sorted table: {len(fit) / seconds:,.0f} lines a second on {fit.plan.threads} thread(s)."
    )
    bounds = fit.table("slope_low", "slope_high", sort=False).drop_null()
    if len(bounds):
        device, low, high = (buffers.stored(column.combine_chunks()) for column in bounds.columns)
        covered = np.mean((low <= true_slopes[device]) & (true_slopes[device] <= high))
        print(f"The 95% intervals hold the true slope for {covered:.2%} of the devices.")
    sys.stdout.flush()


def _fit(path: Path, threads: int | None) -> tuple[fitby.Fit, float]:
    started = time.perf_counter()
    fit = fitby.fit(path, y="watts", x="load", by="device", threads=threads)
    fit.table()
    return fit, time.perf_counter() - started


def _generate(path: Path, rows: int, groups: int) -> Floats:
    """Write the table, and return each device's true slope."""
    random = np.random.default_rng(0)
    slopes, intercepts = random.normal(2, 0.5, groups), random.normal(40, 5, groups)
    shuffled = random.permutation(groups)
    with pq.ParquetWriter(path, SCHEMA, use_dictionary=False) as writer:
        for start in range(0, rows, ROW_GROUP_ROWS):
            turns = np.arange(start, min(start + ROW_GROUP_ROWS, rows))
            device = random.permutation(shuffled[turns % groups])
            load = random.uniform(0, 100, len(device))
            watts = intercepts[device] + slopes[device] * load + random.normal(0, 20, len(device))
            arrays = list(map(buffers.wrap, (device, load, watts), SCHEMA.types))
            writer.write_batch(pa.record_batch(arrays, schema=SCHEMA))
    return slopes
