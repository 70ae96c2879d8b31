"""Inside other people's processes, and on their machines."""

import functools
import multiprocessing
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import fitby
from benchmarks import processes
from benchmarks.server import until
from fitby import FitbyError
from tests.exact import assert_promise_kept, from_sums
from tests.library.samples import MODEL, MODELS, ROBUST_MODELS, assert_same_fit, panel

pytestmark = pytest.mark.slow
FITBY = [sys.executable, "-m", "fitby"]


def work(path, model):
    fit = fitby.fit(path, **model, threads=3)
    return fit, fit.table(), fit.augment(path), fitby.rolling(path, **MODEL, order="t", window=5)


@pytest.fixture
def path(tmp_path):
    pq.write_table(panel(200_000, 40_000), tmp_path / "rows.parquet", row_group_size=50_000)
    return tmp_path / "rows.parquet"


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("pool", [ThreadPoolExecutor, multiprocessing.get_context("fork").Pool])
def test_many_threads_and_forked_children_get_the_same_bits(path, pool):
    models = list((MODELS | ROBUST_MODELS).values())
    expected = [work(path, model) for model in models]
    with pool(8) as workers:
        found = list(workers.map(functools.partial(work, path), 2 * models))
    for (fit, *tables), (_, *wanted) in zip(found, 2 * expected, strict=True):
        assert [fit.table(), *tables] == [wanted[0], *wanted]


def test_a_spilled_fit_is_pickled_whole(path):
    fit = fitby.fit(path, **MODEL, memory_limit="1MB")
    assert_same_fit(pickle.loads(pickle.dumps(fit)), fit)


def test_processes_fill_a_cold_cache_at_once(path, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [*FITBY, "fit", path, "--y", "y", "--x", "x", "--by", "k"]

    def run(_):
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    with ThreadPoolExecutor(4) as pool:
        answers = {*pool.map(run, range(4)), run("from the cache")}
    assert [answer.count(b"\n") for answer in answers] == [len(fitby.fit(path, **MODEL)) + 1]


@pytest.mark.parametrize("phase", ["reading", "writing"])
def test_ctrl_c_stops_a_long_fit_and_leaves_nothing(tmp_path, phase):
    (tmp_path / "data").mkdir()
    processes.write_rows(first := tmp_path / "data/0.parquet", 10_000_000, 10_000_000)
    for copy in range(1, 500 if phase == "reading" else 2):
        first.with_stem(str(copy)).hardlink_to(first)
    command = [*FITBY, *processes.fit_arguments(tmp_path / "data", 2)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        if phase == "reading":
            time.sleep(4)
        else:
            until(lambda: any(each.stat().st_size for each in tmp_path.glob(".fitby-*")))
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"")
    assert os.listdir(tmp_path) == ["data"]


@pytest.mark.parametrize("name", ["fits.parquet", "fits.csv", "fits.arrow", "parts/"])
def test_a_full_disk_leaves_no_half_of_a_file(path, tmp_path, name):
    fit, limits = fitby.fit(path, **MODEL), resource.getrlimit(resource.RLIMIT_FSIZE)
    fit.table()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(FitbyError, match=r"cannot write.*too large"):
            fit.write(f"{tmp_path}/{name}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == [path.name]


def test_more_rows_than_32_bits_count():
    x = np.arange(2**20)
    y, copies = 3 * x + x * x % 1009, 2**11 + 1
    batch = pa.record_batch({"k": np.zeros_like(x), "x": x.astype(float), "y": y.astype(float)})
    (row,) = fitby.fit(pa.Table.from_batches([batch] * copies), **MODEL).table().to_pylist()
    xs, ys = x.astype(object), y.astype(object)
    sums = (copies * each.sum() for each in (xs, ys, xs * xs, xs * ys, ys * ys))
    assert row["n"] == copies * len(x) > 2**31
    assert_promise_kept(row, from_sums(row["n"], *sums))


def test_more_than_2_gib_of_key_text():
    groups, chunk = 2_200_000, 200_000
    numbers = [np.arange(start, start + chunk) for start in range(0, groups, chunk)]
    keys = [pc.utf8_lpad(pa.array(own).cast(pa.string()), 1000, "0") for own in numbers]
    rows = {
        "k": pa.chunked_array(2 * keys[::-1]),
        "x": np.repeat([0, 1], groups),
        "y": np.concatenate([np.zeros(groups), *numbers[::-1]]),
    }
    table = fitby.fit(pa.table(rows), **MODEL).table("slope")
    assert table["k"].equals(pa.chunked_array(keys))
    assert np.array_equal(table["slope"], np.arange(groups))
