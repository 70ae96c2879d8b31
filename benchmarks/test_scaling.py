"""Spilling against memory, and Spark against its own ways."""

import shutil
import statistics
import time
from collections import defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks import processes, spark
from fitby.system.machine import usable_memory


def test_spilling(race, results, tmp_path):
    groups, path = int(50_000_000 * race.scale), tmp_path / "rows.parquet"
    processes.write_rows(path, 3 * groups, groups, race.seed, order="scattered")
    for name, limit in {"all memory": usable_memory(), "limited": int(1e9 * race.scale)}.items():
        arguments = [*processes.fit_arguments(path, race.threads), "--memory-limit", str(limit)]
        started = time.perf_counter()
        results["other"][f"{groups:,} groups, {name}, peak MB"] = processes.peak_megabytes(
            arguments
        )
        results["other"][f"{groups:,} groups, {name}, s"] = time.perf_counter() - started
        assert pq.read_metadata(tmp_path / "fits.parquet").num_rows == groups
    shutil.rmtree(tmp_path)


@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java, which is not installed")
def test_spark(race, results, tmp_path):
    groups, path = int(100_000 * race.scale), tmp_path / "rows.parquet"
    processes.write_rows(path, 100 * groups, groups, race.seed)
    with spark.local_spark(race.threads, tmp_path) as session:
        rows = session.read.parquet(str(path)).cache()
        quick = (spark.with_fitby, spark.with_regr_slope, spark.only_handing_over)
        seconds, tables = defaultdict(list), {}
        for way in [*quick * (race.rounds + 1), spark.with_scipy]:
            started = time.perf_counter()
            tables[way] = way(rows).toArrow()
            seconds[way].append(time.perf_counter() - started)
    ours = tables[spark.with_fitby].sort_by("k")["slope"]
    for way in (spark.with_regr_slope, spark.with_scipy):
        assert np.allclose(tables[way].sort_by("k")["slope"], ours)
    for way, own in seconds.items():
        results["other"][f"Spark, {way.__name__}, s"] = statistics.median(own[1:] or own)
