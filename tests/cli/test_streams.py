"""Standard input and output."""

import io
import os
import subprocess

import pyarrow.csv
import pytest

from tests.cli.test_commands import FITBY
from tests.library.samples import assert_fits, sample

MODEL = ["--y", "y", "--x", "x", "--by", "k"]


def as_csv(rows=600):
    options = pyarrow.csv.WriteOptions(delimiter=";")
    pyarrow.csv.write_csv(sample(rows), sink := io.BytesIO(), options)
    return sink.getvalue().replace(b".", b",")


def printed(*arguments, given):
    done = subprocess.run(
        [*FITBY, *arguments, *MODEL], input=given, capture_output=True, check=True
    )
    return pyarrow.csv.read_csv(io.BytesIO(done.stdout))


@pytest.mark.parametrize(("name", "rows"), [("-", 600), ("/dev/stdin", 100_000)])
def test_standard_input(name, rows):
    assert_fits(printed("fit", name, "--csv", "decimal=,", given=as_csv(rows)), sample(rows))


def test_standard_input_is_read_twice():
    assert printed("augment", "-", "--se", "hc1", given=as_csv())["x"].equals(sample()["x"])


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full")
def test_a_full_disk_behind_standard_output():
    with open("/dev/full", "wb") as full:
        command = [*FITBY, "fit", "-", *MODEL]
        done = subprocess.run(command, input=as_csv(), stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"No space left" in done.stderr
