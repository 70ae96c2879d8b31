"""The service, from the first byte sent to the last received."""

import statistics
import time

import pytest

from benchmarks.server import as_stream, serving
from fitby.bench.workloads import WORKLOADS


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service")) as server:
        yield server


def median_seconds(server, body, rounds):
    seconds = []
    for _ in range(rounds + 1):
        started = time.perf_counter()
        assert server.post("/v1/fit?y=y&x=x&by=k0", body).status == 200
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


@pytest.mark.parametrize("row", ["mid", "dense"])
def test_upload(row, server, race, results):
    body = as_stream(WORKLOADS[row].table(race.scale, race.seed))
    rate = len(body) / median_seconds(server, body, race.rounds) / 1e6
    results["other"][f"service, `{row}` as Arrow, MB/s"] = rate


def test_small_request(server, race, results):
    body = as_stream(WORKLOADS["small"].table(1, race.seed))
    seconds = median_seconds(server, body, 50 * race.rounds)
    results["other"]["service, 1,000 rows, ms"] = 1e3 * seconds


def test_start(race, results, tmp_path):
    for name, environment in {
        "": {},
        ", with no compile cache": {"NUMBA_CACHE_DIR": str(tmp_path)},
    }.items():
        started = time.perf_counter()
        with serving(tmp_path, **environment):
            results["other"][f"service, until ready{name}, s"] = time.perf_counter() - started
