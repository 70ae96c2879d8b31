"""How each peer takes its data and runs a task.

A peer is a context manager. It loads the data into its own format, untimed, and yields the call to
time and a call that gives its answer as an Arrow table.
"""

import glob
import importlib.util
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from fitby.system import extras
from fitby_kernels.host import Host

Calls = tuple[Callable[[], Any], Callable[[], Any] | None]

PACKAGES = {"clickhouse": "chdb", "polars": "polars", "duckdb": "duckdb", "polars_told": "polars"}


def _literal(path: str) -> str:
    return "'" + path.replace("'", "''") + "'"


@contextmanager
def clickhouse(task: Any) -> Iterator[Calls]:
    with extras.require("chdb.session").Session() as session:
        session.query(f"SET max_threads = {task.threads}")
        session.query("SET output_format_arrow_compression_method = 'none'")
        if task.path:
            session.query(f"SET schema_inference_make_columns_nullable = {int(task.has_nulls)}")
            session.query("SET input_format_try_infer_exponent_floats = 1")  # or 1e-7 is text
        else:
            arrow = task.data
            # Nullable columns are slower, so they are used only where there are nulls.
            columns = ", ".join(
                name if arrow[name].null_count else f"assumeNotNull({name}) AS {name}"
                for name in arrow.column_names
            )
            session.query(
                f"CREATE OR REPLACE TABLE t ENGINE = Memory AS SELECT {columns} FROM Python(arrow)"
            )
        query = task.clickhouse(f"file({_literal(task.path)})" if task.path else "t")

        def timed() -> Any:
            found = session.query(query, "ArrowTable" if task.needs_arrow else "Native")
            return task.finished(found)

        def answer() -> Any:
            # Copied, as chdb's own table of 50 million rows can come back as zeros.
            found = pa.ipc.open_file(session.query(query, "Arrow").bytes()).read_all()
            return task.finished(found)

        yield timed, answer
        session.query("DROP TABLE IF EXISTS t")


@contextmanager
def polars(task: Any, form: str = "polars") -> Iterator[Calls]:
    """It takes its threads from POLARS_MAX_THREADS, as it is imported."""
    pl = extras.require("polars")
    if task.path:
        rows = pl.scan_csv(task.path) if task.path.endswith("csv") else pl.scan_parquet(task.path)
    else:
        rows = pl.from_arrow(task.data).lazy()
    query = getattr(task, form)(pl, rows)

    def answer() -> Any:
        return task.finished(query.collect().to_arrow())

    yield answer if task.needs_arrow else query.collect, answer


@contextmanager
def duckdb(task: Any) -> Iterator[Calls]:
    with extras.require("duckdb").connect(config={"threads": task.threads}) as connection:
        if not task.path:
            connection.from_arrow(task.data).create("t")
        query = task.duckdb(_literal(task.path) if task.path else "t")

        def run() -> Any:
            return task.finished(connection.sql(query).to_arrow_table())

        yield run, run


@contextmanager
def numpy(task: Any) -> Iterator[Calls]:
    yield task.numpy, task.numpy


@contextmanager
def floor(task: Any) -> Iterator[Calls]:
    """One read of the columns; or, for files, Arrow's decoding alone."""
    host = Host(task.threads)
    if task.path:
        read = pyarrow.csv.read_csv if task.path.endswith("csv") else pq.read_table
        yield partial(host.map, read, glob.glob(task.path)), None
        return
    whole = task.data.combine_chunks().columns if isinstance(task.data, pa.Table) else None
    buffers = (
        [task.data]
        if whole is None
        else [b for c in whole for a in c.chunks for b in a.buffers() if b]
    )
    shares = [s for b in buffers for s in np.array_split(np.frombuffer(b, np.uint8), task.threads)]
    yield partial(host.map, partial(np.max, initial=0), shares), None


PEERS: dict[str, Callable[[Any], AbstractContextManager[Calls]]] = {
    "clickhouse": clickhouse,
    "polars": polars,
    "duckdb": duckdb,
    "numpy": numpy,
    "polars_told": partial(polars, form="polars_told"),
    "floor": floor,
}

# One is given a fact about the rows that fitby must find out, and the other fits nothing.
NO_RIVALS = ("polars_told", "floor")


def installed() -> list[str]:
    return [name for name in PEERS if importlib.util.find_spec(PACKAGES.get(name, "numpy"))]
