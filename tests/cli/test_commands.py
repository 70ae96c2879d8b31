"""The installed command, in processes of its own."""

import io
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fitby
from tests.library.samples import assert_fits, sample

FITBY = [sys.executable, "-m", "fitby"]
FIT = ["fit", "in.parquet", "--y", "y", "--x", "x", "--by", "k"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(sample(), "in.parquet")
    return tmp_path


def run(*arguments):
    return subprocess.run([*FITBY, *arguments], capture_output=True, text=True)


def on_a_terminal(*arguments, width):
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": str(width), "TERM": "xterm"}
    shown = b""
    with subprocess.Popen([*FITBY, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while True:
                shown += screen.read(4096)
    return shown.decode()


def test_a_pipe_gets_csv_and_stderr_the_summary():
    done = run(*FIT)
    assert done.returncode == 0
    assert_fits(pyarrow.csv.read_csv(io.BytesIO(done.stdout.encode())), sample())
    assert "rows: 600 used" in done.stderr
    assert "groups: 3 (3 ok)" in done.stderr


def test_every_option_reaches_the_library():
    table = sample().append_column("day", pa.array(np.arange(600, dtype=np.int32), pa.date32()))
    pq.write_table(table, "in.parquet")
    options = {
        "y": "-y",
        "x": "day",
        "by": "k",
        "where": "i > 9",
        "min_n": 197,
        "time_unit": "week",
    }
    options |= {"time_origin": "1969-01-01", "backend": "reference", "threads": 1}
    flags = [
        part
        for name, value in options.items()
        for part in (f"--{name.replace('_', '-')}", str(value))
    ]
    more = [
        "--no-intercept",
        "--progress",
        "--no-sort",
        "--level",
        "0.5",
        "-c",
        "slope_low, n",
        "-c",
        "status",
    ]

    done = run("fit", "in.parquet", *flags, *more, "-o", "out.parquet")

    assert (done.returncode, done.stdout) == (0, "")
    assert "600 rows" in done.stderr
    assert "in weeks, from 1969-01-01" in done.stderr
    expected = fitby.fit(table, **options, intercept=False).table(
        "slope_low", "n", "status", level=0.5
    )
    assert set(expected["status"].to_pylist()) == {"ok", "too_few"}
    assert pq.read_table("out.parquet").to_pylist() == expected.to_pylist()


def test_a_terminal_gets_a_table_with_whole_numbers_and_inert_text():
    keys = ["\x1b]0;title\x07[bold]" if n < 15 else f"key {n % 40}" for n in range(600)]
    pq.write_table(sample().set_column(0, "k", [keys]), "in.parquet")
    shown = on_a_terminal(*FIT, width=70)
    first = fitby.fit("in.parquet", y="y", x="x", by="k").table().to_pylist()[0]
    assert all(f"{value:.6g}" in shown for value in first.values() if isinstance(value, float))
    assert r"\x1b]0;title\x07[bold]" in shown
    assert "\x1b]0" not in shown
    assert "11 more" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*FIT, "--by", "ii"], "no column 'ii'; did you mean 'i'"),
        ([*FIT[:4], "--x", "k"], "it is text"),
        ([*FIT, "--where", "i > 1", "--where", "i < 9"], "--where takes one value"),
        ([*FIT, "--by", "i,x"], "one by one"),
        ([*FIT[:3], "log(y", *FIT[4:]], "never closed"),
        ([*FIT, "absent.csv"], "no such file"),
        ([*FIT, "cut.parquet"], "cut.parquet"),
        ([*FIT, "-o", "in.parquet"], "one of the inputs"),
        (["fit", "in.*", *FIT[2:], "-o", "in.parquet"], "one of the inputs"),
        ([*FIT, "-o", "out.xlsx"], "must end in"),
        ([*FIT, "-c", "slop"], "did you mean 'slope'"),
        ([*FIT, "--min-n", "many"], "--min-n"),
        ([*FIT, "--backend", "tpu"], "--backend"),
        (["fit", "in.parquet"], "--y"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_one_line_and_status_2(folder, arguments, cause):
    before = (folder / "in.parquet").read_bytes()
    (folder / "cut.parquet").write_bytes(before[:-9])
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(f"fitby: error: .*{re.escape(cause)}.*\n", done.stderr)
    assert (folder / "in.parquet").read_bytes() == before


def test_a_closed_pipe_ends_the_command_quietly():
    pq.write_table(sample(50_000), "in.parquet")
    command = [*FITBY, *FIT, "--by", "i"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b'"k","i","n"')
        process.stdout.close()
        assert process.stderr.read() == b""


def test_demo_finds_the_lines_that_it_planted():
    done = run("demo", "--rows", "200000", "--groups", "20000")
    assert "Fitted 20,000 lines to 200,000 rows" in done.stdout
    assert 94 < float(re.search(r"for ([\d.]+)% of", done.stdout)[1]) < 96


def test_info():
    facts = dict(re.findall(r"(.+?)  +(.+)", run("info").stdout))
    assert (facts["fitby"], facts["pyarrow"]) == (fitby.__version__, pa.__version__)
    assert facts["cpu back end"] == "available"
    assert int(facts["threads"]) >= 1


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *FITBY[1:], "--help"], capture_output=True, text=True
    )
    assert "demo" in done.stdout
    assert not re.search("numpy|pyarrow|numba", done.stderr)
