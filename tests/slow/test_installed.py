"""The built wheel, in a fresh environment outside the checkout."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[2]
QUICK = "not reference and not long_trend"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def install(folder, *requirements):
    run(sys.executable, "-m", "venv", folder / "env")
    run(folder / "env/bin/python", "-m", "pip", "install", "--no-compile", *requirements)
    return folder / "env/bin/python", folder / "env/bin/fitby"


def pass_in_bounds(python, cache, *tests, **environment):
    """The tests of the kernels and these others, with every index checked."""
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache), "FITBY_EXAMPLES": "10"}
    suite = ["tests/backends", "tests/kernels/test_routes.py", *tests, "-k", QUICK]
    environment = os.environ | checked | environment
    assert " passed" in run(python, "-m", "pytest", "-qx", *suite, cwd=CHECKOUT, env=environment)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this is no git checkout")
def test_a_git_url_installs_and_runs_where_nothing_can_be_written(tmp_path):
    _, fitby = install(tmp_path, f"git+{CHECKOUT.as_uri()}")
    # Permissions would not stop root, but a file in each cache folder's place does.
    for source in tmp_path.glob("env/lib/*/site-packages/fitby*/**/__init__.py"):
        source.with_name("__pycache__").touch()
    homeless = {"HOME": os.devnull, "PATH": os.defpath}
    shown = run(fitby, "demo", "--rows", "1000", "--groups", "10", cwd=tmp_path, env=homeless)
    assert "Fitted 10 lines" in shown
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_lowest_declared_versions_pass_on_the_plainest_processor(wheel, tmp_path):
    """That has half as many lanes as the widest, and no fused multiply-add."""
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    needed = declared["project"]["dependencies"]
    lowest = [each.replace(">=", "==") for each in needed if each.startswith(("num", "pyarrow"))]
    python, _ = install(tmp_path, wheel, *lowest, *declared["dependency-groups"]["test"])
    pass_in_bounds(python, tmp_path, "tests/library", NUMBA_CPU_NAME="generic")


def test_the_wheel_runs_the_demo_names_its_extras_and_never_runs_stale_kernels(wheel, tmp_path):
    python, fitby = install(tmp_path, wheel)
    assert "Fitted 1,000,000 lines to 10,000,000 rows" in run(fitby, "demo", cwd=tmp_path)

    (tmp_path / "rows.csv").write_text("x\n1\n")
    fit = ["rows.csv", "--y", "x", "--x", "x"]
    for extra, command in {
        "plot": [fitby, "plot", *fit, "-o", "plot.png"],
        "service": [fitby, "serve"],
        "dask": [fitby, "fit", *fit, "--scheduler", "tcp://127.0.0.1:1"],
        "cuda12": [fitby, "fit", *fit, "--backend", "gpu"],
        "spark": [python, "-c", "import fitby; fitby.spark.fit(None, y='x', x='x')"],
    }.items():
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert f"fitby with its extra {extra}" in done.stderr.splitlines()[-1]

    # An edit to a helper, as an upgrade makes, must reach the kernels that inlined it.
    (helper,) = tmp_path.glob("env/lib/*/site-packages/fitby_kernels/arithmetic/finish.py")
    helper.write_text(helper.read_text().replace("COUNT, g, n)", "COUNT, g, 10.0 * n)"))
    count = "import fitby; print(fitby.fit({'x': [1.0]}, y='x', x='x').table()['n'][0])"
    assert run(python, "-c", count, cwd=tmp_path) == "10\n"


def test_the_kernels_stay_in_bounds(tmp_path):
    library = [f"tests/library/test_{name}.py" for name in ("rolling", "dependent_errors")]
    pass_in_bounds(sys.executable, tmp_path, *library)
