"""The choice between CPU and GPU, as far as it needs no GPU."""

import subprocess
import sys

import pytest

import fitby
from fitby import FitbyError
from fitby.dispatch import Job, costs
from tests.library.samples import MODEL, assert_fits, sample


@pytest.fixture
def without_cupy(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("fitby_kernels.gpu")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def proven(monkeypatch):
    monkeypatch.setattr(costs, "GPU_IS_PROVEN", True)


def job(rows, groups):
    return Job(rows_in_memory=rows, groups=lambda: groups)


def test_host_data_stays_on_the_cpu_until_the_gpu_is_proven():
    wins, reason = costs.weigh(job(10**9, 10**6), threads=1, gpu_is_warm=True)
    assert (wins, "not been proven" in reason) == (costs.GPU_IS_PROVEN, not costs.GPU_IS_PROVEN)
    assert costs.weigh(Job(on_device=True), threads=64, gpu_is_warm=False)[0]


@pytest.mark.usefixtures("proven")
@pytest.mark.parametrize(
    ("work", "threads", "warm", "wins"),
    [
        (job(10**8, 10**6), 2, True, True),
        (job(10**8, 10**6), 2, False, False),
        (job(10**9, 10**6), 2, False, True),
        (job(10**8, 10**6), 64, True, False),
        (job(10**8, 100), 16, True, False),
        (job(10**8, 10**6), 16, True, False),
        (job(10**8, 100), 8, True, False),
        (job(10**8, 10**6), 8, True, True),
        (job(1000, 10), 1, True, False),
        (Job(), 1, True, False),
    ],
)
def test_the_cost_model(work, threads, warm, wins):
    assert costs.weigh(work, threads, warm)[0] == wins


@pytest.mark.usefixtures("without_cupy")
def test_a_named_gpu_without_cupy_says_what_to_install():
    with pytest.raises(FitbyError, match=r"CuPy, which is not installed.*cuda12 or cuda13"):
        fitby.fit(sample(), **MODEL, backend="gpu")


@pytest.mark.usefixtures("without_cupy", "proven")
def test_auto_without_cupy_takes_the_cpu_and_says_why(monkeypatch):
    monkeypatch.setattr(costs, "CPU_ROW_NS", (1e9, 1e9))
    fit = fitby.fit(sample(), **MODEL, threads=1)
    assert fit.plan.backend == "cpu"
    assert "the CPU should take 600,000 ms" in fit.plan.reason
    assert "not installed" in fit.plan.reason
    assert_fits(fit, sample())


def test_the_cpu_path_never_imports_cupy():
    code = "import fitby; fitby.fit({'x': [1.0, 2.0]}, y='x', x='x').table()"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True
    )
    assert "fitby_kernels.cpu" in done.stderr
    assert "cupy" not in done.stderr
