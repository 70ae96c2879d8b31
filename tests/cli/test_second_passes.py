"""The commands that read the rows again, and the options for weights and errors."""

import io
import sys
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fitby
from fitby.cli import main
from tests import textbook
from tests.cli.test_commands import on_a_terminal
from tests.textbook import MODEL

DATA = pa.table(textbook.panel())
FITTED = ["in.parquet", "--y", "y", "--x", "x", "--by", "k"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Gives the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    pq.write_table(DATA, "in.parquet")

    def run(command, options=""):
        arguments = ["fitby", command, *FITTED, *options.split()]
        with mock.patch.object(sys, "argv", arguments), pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capfd.readouterr()

    return run


def printed(done):
    assert done[0] == 0, done[2]
    return pyarrow.csv.read_csv(io.BytesIO(done[1].encode())).to_pydict()


@pytest.mark.parametrize(
    "options",
    [
        textbook.options("hac") | {"weights": "w*w"},
        textbook.options("cluster") | {"weights": "copies", "weight_kind": "frequency"},
    ],
)
def test_the_options_reach_the_library(run, options):
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    done = run("fit", flags)
    assert printed(done) == fitby.fit(DATA, **MODEL, **options).table().to_pydict()
    assert f"weights: {options['weights']}" in done[2]


def test_augment(run):
    expected = fitby.fit(DATA, **MODEL).augment(DATA, "leverage", "cooks_d").to_pydict()
    assert printed(run("augment", "-c leverage,cooks_d")) == expected
    assert run("augment", "-c leverage -c cooks_d -o out.parquet")[:2] == (0, "")
    assert pq.read_table("out.parquet").to_pydict() == expected
    shown = on_a_terminal("augment", *FITTED, width=200)
    assert f"{expected['residual'][0]:.6g}" in shown
    assert "and more rows" in shown


def test_predict(run):
    Path("new.csv").write_text("note,k,x\nfar,10,99\nnew,5,1\n")
    rows = {"note": ["far", "new"], "k": [10, 5], "x": [99, 1]}
    expected = fitby.fit(DATA, **MODEL).predict(rows, "confidence", 0.5).to_pydict()
    assert (
        printed(run("predict", "--rows new.csv --interval confidence --level 0.5"))
        == rows | expected
    )


@pytest.mark.parametrize("options", ["", "--se hac --lags 1"])
def test_diagnose(run, options):
    expected = fitby.fit(DATA, **MODEL).diagnose(DATA, "t").to_pydict()
    assert printed(run("diagnose", f"--order t {options}")) == expected


@pytest.mark.parametrize(
    ("options", "title"),
    [("", "groups have a slope"), ("--panels", "n 700"), ("--by firm --group 30,1", "30, 1")],
)
def test_plot(run, options, title):
    assert run("plot", f"-o figure.svg {options}")[0] == 0
    assert title in Path("figure.svg").read_text()


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("fit", "--se hac --lags 2", "se 'hac' needs order"),
        ("fit", "--se cluster --cluster firm --cluster t", "--cluster takes one"),
        ("augment", "--weights x", "is negative"),
        ("augment", "-o in.parquet", "it is one of the inputs"),
        ("predict", "--rows none.csv", "no such file"),
        ("plot", "-o figure.png --group 7", "no group '7'"),
    ],
)
def test_bad_input_gets_one_line(run, command, options, message):
    status, out, error = run(command, options)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error


def test_rolling(run):
    options = {"order": "t", "window": 9, "halflife": 4.5, "lag": 1, "min_n": 5, "weights": "w"}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    expected = fitby.rolling(DATA, **MODEL, **options, columns=["slope", "fitted"]).to_pydict()
    assert printed(run("rolling", f"{flags} -c slope,fitted")) == expected
    assert run("rolling", f"{flags} -c slope -c fitted -o out.parquet")[:2] == (0, "")
    assert pq.read_table("out.parquet").to_pydict() == expected
    assert "rolling needs order" in run("rolling")[2]
    assert "--se" in run("rolling", "--order t --se hc1")[2]


def test_a_repeated_term_is_a_list(run):
    expected = fitby.fit(DATA, y=["y", "w"], x="x", by="k").table().to_pydict()
    assert printed(run("fit", "--y w")) == expected
