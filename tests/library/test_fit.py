"""The options of `fit`, and what a `Fit` turns into."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fitby
from fitby import FitbyError
from fitby.system import machine
from fitby.tables.ensemble import Ensemble
from tests.library.samples import MODEL, assert_fits, sample

DEFAULT = [
    "n",
    "slope",
    "intercept",
    "slope_se",
    "intercept_se",
    "slope_t",
    "slope_p",
    "r2",
    "sigma",
    "status",
]


@pytest.fixture
def fit():
    return fitby.fit(sample(), **MODEL)


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(6)
    x, y = random.normal(size=(2, 300_000))
    return pa.table({"k": random.integers(0, 60_000, len(x)), "x": x, "y": y})


def test_default_columns(fit):
    assert fit.table().column_names == ["k", *DEFAULT]
    through_origin = fitby.fit(sample(), y="y", x="x", intercept=False).table()
    assert through_origin.column_names == [name for name in DEFAULT if "intercept" not in name]


def test_named_columns_come_in_the_order_asked(fit):
    assert fit.table("r2", "k", "n", "r2").column_names == ["k", "r2", "n"]


def test_a_key_keeps_its_name_and_ours_gives_way():
    fit = fitby.fit(
        {"n": [7], "fit_n": [8], "status": [9], "x": [1]}, y="x", x="x", by=["n", "fit_n", "status"]
    )
    expected = {"n": 7, "fit_n": 8, "status": 9, "fit_fit_n": 1, "fit_status": "too_few"}
    assert fit.table("n", "fit_status").to_pylist() == [expected]


def test_conversions(fit):
    assert len(fit) == 3
    assert_fits(fit.to_pandas(), sample())
    assert_fits(fit.to_polars(), sample())
    assert (
        pl.DataFrame(fit)["n"].sum() == duckdb.sql("SELECT sum(n) FROM fit").fetchall()[0][0] == 600
    )
    assert pickle.loads(pickle.dumps(fit)).table() == fit.table()


def test_long_integer_keys_stay_apart_in_pandas():
    keys = [2**60, 2**60 + 1, None]
    frame = fitby.fit({"k": keys, "x": [1] * 3}, y="x", x="x", by="k").to_pandas()
    assert pa.array(frame["k"]).to_pylist() == keys


def test_keys_that_a_library_cannot_hold_are_refused():
    fit = fitby.fit({"k": pa.array([1], pa.time64("ns")), "x": [1]}, y="x", x="x", by="k")
    with pytest.raises(FitbyError, match="pandas cannot hold"):
        fit.to_pandas()


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["b", "a", "NA"])], ids=str)
@pytest.mark.parametrize("ending", ["parquet", "csv", "arrow"])
def test_polars_keys_can_be_written(tmp_path, kind, ending):
    fit = fitby.fit(pl.from_arrow(sample()).cast({"k": kind}), **MODEL)
    fit.write(tmp_path / f"fits.{ending}")
    assert (
        READERS[ending](tmp_path / f"fits.{ending}")["k"].to_pylist()
        == fit.table()["k"].to_pylist()
    )


def test_a_missing_library_is_named(fit):
    with (
        mock.patch.dict("sys.modules", polars=None),
        pytest.raises(FitbyError, match="install polars"),
    ):
        fit.to_polars()


def test_repr_and_metadata_state_the_model():
    days = pa.array([0, 1, 2, 3, None, 5], pa.date32())
    data = {"k": [1, 1, 1, 2, 2, 3], "day": days, "units": [1, 3, 2, 1, 1, 0]}
    options = {"where": "units > 0", "time_unit": "week", "time_origin": "2020-01-06"}
    fit = fitby.fit(data, y="log(units)", x="day", by="k", **options)
    assert [line.strip() for line in repr(fit).splitlines()] == [
        "Fit: log(units) = intercept + slope * day, by k, where units > 0",
        "time: in weeks, from 2020-01-06T00:00:00Z",
        "rows: 4 used, 1 dropped as missing, 1 left out by where",
        "groups: 2 (1 ok, 1 too_few)",
    ]
    model = json.loads(fit.table().schema.metadata[b"fitby"])
    assert (model["time_unit"], model["time_origin"]) == ("week", "2020-01-06T00:00:00Z")


def test_html_shows_data_as_text():
    data = {"<b>": [f"<script>{n}" for n in range(12)], "x": range(12)}
    page = fitby.fit(data, y="x", x="x", by="<b>")._repr_html_()
    assert "&lt;script&gt;0" in page
    assert "and 2 more" in page
    assert "<script>" not in page
    assert "<b>" not in page


def test_plan_says_what_ran_and_why():
    chosen, named = (
        fitby.fit(sample(), **MODEL, backend=b, threads=3).plan for b in ("auto", "reference")
    )
    assert str(chosen).startswith("cpu back end, direct route, 3 threads: the CPU")
    assert (named.backend, named.reason.split(";")[0]) == (
        "reference",
        "the reference back end was asked for",
    )


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_progress_goes_to_stderr_when_asked(capsys, progress, shown):
    fitby.fit(sample(), **MODEL, progress=progress)
    out, err = capsys.readouterr()
    assert (out, "600 rows" in err) == ("", shown)


def test_the_same_call_gives_the_same_bits_from_any_thread(large):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(
            lambda _: fitby.fit(large, **MODEL, threads=3).table(sort=False), range(8)
        )
    assert all(other == first for other in others)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backend": "cuda"}, "no backend 'cuda'"),
        ({"threads": 0}, "threads must be a whole number from 1"),
        ({"min_n": 2.5}, "min_n must be a whole number"),
        ({"min_n": -1}, "min_n must be a whole number"),
        ({"intercept": "no"}, "intercept must be True or False"),
        ({"progress": 1}, "progress must be True or False"),
        ({"by": ["k", "k"]}, "twice"),
        ({"by": 0}, "by must be a column name"),
        ({"where": "i"}, "where='i'.*not true or false"),
        ({"time_unit": "days"}, "did you mean 'day'"),
        ({"time_unit": "year"}, "no term uses a date"),
        ({"time_origin": "2020-01-01"}, "no term uses a date"),
        ({"time_origin": "yesterday"}, "time_origin: 'yesterday' is not an ISO time"),
        ({"time_origin": 1952}, "time_origin must be a date"),
    ],
    ids=str,
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(FitbyError, match=cause):
        fitby.fit(sample(), **MODEL | options)


def test_bad_requests_are_refused(fit):
    with pytest.raises(FitbyError, match="did you mean 'slope_se'"):
        fit.table("slope_sd")
    with pytest.raises(FitbyError, match="argument of its own"):
        fit.table(["n", "slope"])
    with pytest.raises(FitbyError, match="level must lie between 0 and 1"):
        fit.table(level=95)
    with pytest.raises(FitbyError, match="through the origin has no 'intercept_se'"):
        fitby.fit(sample(), **MODEL, intercept=False).table("intercept_se")


READERS = {
    "parquet": pq.read_table,
    "arrow": lambda path: pa.ipc.open_file(path).read_all(),
    "csv": pyarrow.csv.read_csv,
    "csv.gz": pyarrow.csv.read_csv,
    "tsv": lambda path: pyarrow.csv.read_csv(
        path, parse_options=pyarrow.csv.ParseOptions(delimiter="\t")
    ),
}


@pytest.mark.parametrize("ending", READERS)
@pytest.mark.parametrize("keys", ["k", "k * 999999999", "k - k"])
def test_a_written_file_holds_the_table(large, tmp_path, ending, keys):
    table = pa.table(duckdb.sql(f"SELECT {keys} AS k, x, y FROM large"))
    fit, path = fitby.fit(table, **MODEL), tmp_path / f"fits.{ending}"
    fit.write(path, "n", "slope_low", "status", level=0.9)
    assert (
        READERS[ending](path).to_pydict()
        == fit.table("n", "slope_low", "status", level=0.9).to_pydict()
    )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("ending", READERS)
def test_an_empty_fit_writes_its_columns(tmp_path, ending):
    fitby.fit(sample()[:0], **MODEL).write(tmp_path / f"fits.{ending}")
    assert READERS[ending](tmp_path / f"fits.{ending}").column_names == ["k", *DEFAULT]


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError("disk full"), FitbyError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file(fit, tmp_path, failure, raised):
    def failing(*_, **__):
        yield fit.table()
        raise failure

    path = tmp_path / "fits.parquet"
    path.write_text("old")
    with mock.patch.object(Ensemble, "tables", failing), pytest.raises(raised):
        fit.write(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_replaced_file_keeps_its_permissions(fit, tmp_path):
    path = tmp_path / "fits.csv"
    path.touch(mode=0o600)
    fit.write(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_input_is_never_replaced(tmp_path):
    source = tmp_path / "in.parquet"
    pq.write_table(sample(), source)
    (tmp_path / "link.parquet").symlink_to(source)
    fit = fitby.fit(tmp_path, **MODEL)
    for name in ("in.parquet", "link.parquet", f"../{tmp_path.name}/in.parquet"):
        with pytest.raises(FitbyError, match="one of the inputs"):
            fit.write(tmp_path / name)
    assert pq.read_table(source) == sample()


@pytest.mark.parametrize(
    ("name", "cause"), [("fits.xlsx", "must end in"), ("no/fits.csv", "folder does not exist")]
)
def test_bad_destinations_are_refused(fit, tmp_path, name, cause):
    with pytest.raises(FitbyError, match=cause):
        fit.write(tmp_path / name)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 1.5),
        ({"cpu.max": "max 100000\n"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, np.inf),
        ({}, np.inf),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert machine.cpu_quota(tmp_path) == cores
