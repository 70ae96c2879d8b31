"""A save that is cut short leaves the old file whole."""

import resource
import subprocess
import sys
import time

import pytest

import fitby
from benchmarks import processes
from tests.library.samples import MODEL

pytestmark = pytest.mark.slow


@pytest.fixture
def saved(tmp_path):
    processes.write_rows(tmp_path / "old.parquet", 1000, 10)
    processes.write_rows(tmp_path / "new.parquet", 3_000_000, 3_000_000)
    fitby.fit(tmp_path / "old.parquet", **MODEL).save(tmp_path / "fit.parquet")
    return tmp_path / "fit.parquet"


def update(saved):
    return [sys.executable, "-m", "fitby", "update", saved, saved.with_stem("new")]


def rows_in(saved):
    return fitby.load(saved).rollup().table()["n"][0].as_py()


def test_kill_9_and_then_a_retry(saved):
    with subprocess.Popen(update(saved)) as process:
        while not any(draft.stat().st_size > 1e6 for draft in saved.parent.glob(".fitby-*")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert rows_in(saved) == 1000
    subprocess.run(update(saved), check=True)
    assert rows_in(saved) == 3_001_000


def test_a_full_disk(saved):
    def shrink():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, 10**7))

    done = subprocess.run(update(saved), preexec_fn=shrink, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "cannot save to" in done.stderr
    assert rows_in(saved) == 1000
    assert not list(saved.parent.glob(".fitby-*"))
