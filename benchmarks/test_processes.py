"""Start-up, the command line from end to end, and peak memory."""

import os
import statistics

import pytest

from benchmarks import processes


def median_seconds(arguments, rounds):
    processes.seconds(arguments)
    return statistics.median(processes.seconds(arguments) for _ in range(rounds))


def test_help(race, results):
    results["other"]["fitby --help, s"] = median_seconds(["--help"], race.rounds)


@pytest.mark.parametrize(("rows", "groups"), [(1000, 100), (10_000_000, 1_000_000)])
def test_command_line(rows, groups, race, results, tmp_path):
    rows, groups = (max(int(count * race.scale), 100) for count in (rows, groups))
    processes.write_rows(tmp_path / "rows.parquet", rows, groups, race.seed)
    arguments = processes.fit_arguments(tmp_path / "rows.parquet", race.threads)
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    name = f"fitby fit, {rows:,} rows in {groups:,} groups"
    results["other"][f"{name}, s"] = median_seconds(arguments, race.rounds)
    results["other"][f"{name}, with no compile cache, s"] = processes.seconds(arguments, cold)


@pytest.mark.parametrize("rows", [10_000_000, 100_000_000])
def test_peak_memory(rows, race, results, tmp_path):
    rows, path = int(rows * race.scale), tmp_path / "rows.parquet"
    processes.write_rows(path, rows, 100_000, race.seed)
    arguments = processes.fit_arguments(path, race.threads)
    processes.seconds(arguments)
    results["other"][f"peak memory, {rows:,} rows, MB"] = processes.peak_megabytes(arguments)
    path.unlink()
