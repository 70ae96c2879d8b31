"""The `dense` workload from every kind of source, through every method, and on fewer threads."""

import statistics
import time

import duckdb
import polars as pl
import pytest

import fitby
from fitby.bench.tasks import STATISTICS
from fitby.bench.workloads import WORKLOADS

MODEL = {"y": "y", "x": "x", "by": "k0"}


@pytest.fixture
def timed(race, results):
    def timed(name, call):
        seconds = []
        for _ in range(race.rounds + 1):
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
        results["other"][f"{name}, ms"] = median = 1000 * statistics.median(seconds[1:])
        return median

    return timed


def fitted(data, **options):
    return fitby.fit(data, **MODEL, **options).table(*STATISTICS, sort=False)


def test_sources(race, timed):
    rows = WORKLOADS["dense"].table(race.scale, race.seed)
    frame, connection = pl.from_arrow(rows), duckdb.connect()
    connection.from_arrow(rows).create("t")
    sources = {
        "Arrow": rows, "pandas": rows.to_pandas(), "Polars": frame, "lazy Polars": frame.lazy(),
        "DuckDB": connection.table("t"),
    }  # fmt: skip
    for name, data in sources.items():
        assert len(fitted(data)) == len(rows["k0"].unique())
        timed(f"from {name}", lambda data=data: fitted(data, threads=race.threads))


def test_methods(race, timed, tmp_path):
    rows = WORKLOADS["dense"].table(race.scale, race.seed)
    fit, saved = fitby.fit(rows, **MODEL, threads=race.threads), tmp_path / "fit.parquet"
    methods = {
        "table": fit.table,
        "to_pandas": fit.to_pandas,
        "to_polars": fit.to_polars,
        "repr": lambda: repr(fit),
        "write Parquet": lambda: fit.write(tmp_path / "fits.parquet"),
        "write CSV": lambda: fit.write(tmp_path / "fits.csv"),
        "save": lambda: fit.save(saved),
        "load": lambda: fitby.load(saved),
        "merge": lambda: fit.merge(fit),
        "rollup": fit.rollup,
        "update": lambda: fit.update(rows),
        "predict": lambda: fit.predict(rows),
        "augment": lambda: fit.augment(rows),
        "score": lambda: fit.score(rows),
        "diagnose": lambda: fit.diagnose(rows),
        "solve": lambda: fit.solve(0),
        "summary": fit.summary,
        "plot": fit.plot,
    }
    for name, call in methods.items():
        timed(name, call)
    assert fitby.load(saved).table().equals(fit.table())


@pytest.mark.parametrize("row", ["few", "sorted", "dense", "text"])
def test_threads(row, race, results, timed):
    rows = WORKLOADS[row].table(race.scale, race.seed)
    one, two = (timed(f"{row} on {n}", lambda n=n: fitted(rows, threads=n)) for n in (1, 2))
    results["other"][f"{row}, two threads against one"] = one / two
    assert fitted(rows, threads=1).num_rows == fitted(rows, threads=2).num_rows
