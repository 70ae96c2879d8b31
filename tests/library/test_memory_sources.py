import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import fitby
from fitby import FitbyError
from fitby.columns.times import Clock
from fitby.columns.values import to_values
from fitby_kernels.host import Host
from tests.library.samples import MODEL, assert_fits, sample


class OnlyAStream:
    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


SOURCES = {
    "record batch": lambda table: table.to_batches()[0],
    "small chunks": lambda table: pa.Table.from_batches(table.to_batches(7)),
    "reader": lambda table: table.to_reader(50),
    "any stream": OnlyAStream,
    "dataset": ds.dataset,
    "pandas": lambda table: table.to_pandas().assign(unreadable=object()),
    "pandas index": lambda table: table.to_pandas().set_index(["k", "x"]),
    "pandas objects": lambda table: table.to_pandas().astype(object),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda table: table.to_pandas().astype({"k": "category"}),
    "polars": lambda table: pl.from_arrow(table).with_columns(
        unreadable=pl.Series([object()] * len(table))
    ),
    "polars categorical": lambda table: pl.from_arrow(table).cast({"k": pl.Categorical}),
    "polars enum": lambda table: pl.from_arrow(table).cast({"k": pl.Enum(["NA", "a", "b"])}),
    "polars lazy": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": lambda table: duckdb.from_arrow(table).project("*, error('never read') AS unused"),
    "lists": pa.Table.to_pydict,
    "series": lambda table: dict(table.to_pandas().items()),
    "polars series": lambda table: pl.from_arrow(table).to_dict(),
    "strided and big-endian": lambda table: {
        "k": table["k"].to_numpy().astype("U2"),
        "x": np.repeat(table["x"].to_numpy(), 2)[::2],
        "y": table["y"].to_numpy().astype(">f8"),
    },
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_lines(make):
    assert_fits(fitby.fit(make(sample()), **MODEL), sample())


@pytest.mark.parametrize(
    "name", ["reader", "dataset", "pandas", "polars lazy", "polars categorical", "duckdb"]
)
def test_an_empty_source_gives_no_rows(name):
    table = fitby.fit(SOURCES[name](sample()[:0]), **MODEL).table()
    assert table.shape == (0, 11)


def test_float_columns_reach_the_kernels_without_a_copy():
    x = np.arange(9.0)
    assert np.shares_memory(to_values(pa.array(x)[2:], Clock("day"), Host()).high, x)


def test_the_input_is_left_as_it_was():
    x, keys = np.array([1.0, 2.0, 3.0, 5.0]), np.array([-0.0, 0.0, 7.0, 0.0])
    data = {
        "k": np.ma.array(keys, mask=[0, 0, 1, 0]),
        "x": np.ma.array(x, mask=[0, 1, 0, 0]),
        "y": x,
    }
    assert fitby.fit(data, **MODEL).table("n").to_pydict() == {"k": [0.0, None], "n": [2, 1]}
    assert (str(x), str(keys)) == ("[1. 2. 3. 5.]", "[-0.  0.  7.  0.]")


@pytest.mark.parametrize("unit", ["M", "D", "h", "ns"])
def test_numpy_times_of_any_unit(unit):
    x = np.array(["2024-01", "NaT", "2024-02", "2024-03"], "M8[M]").astype(f"M8[{unit}]")
    (row,) = fitby.fit({"x": x, "y": [0, 5, 31, 60]}, y="y", x="x").table().to_pylist()
    assert (row["n"], row["slope"]) == (3, pytest.approx(1, rel=1e-14))


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP"])
@pytest.mark.parametrize(
    ("x", "statuses"),
    [
        ("t", ["non_finite", "non_finite", "ok"]),
        ("t - '1970-01-01'", ["non_finite", "non_finite", "ok"]),
        ("t > '2024-01-02'", ["ok", "ok", "ok"]),
    ],
)
def test_an_infinite_date_is_not_a_large_number(kind, x, statuses):
    rows = duckdb.sql(f"""
        SELECT k, coalesce(t, last)::{kind} AS t, y
        FROM (VALUES (1, 'infinity'), (2, '-infinity'), (3, '2024-02-01')) AS groups(k, last),
             (VALUES ('2024-01-01', 1), ('2024-01-03', 2), (NULL, 4)) AS points(t, y)
    """)
    assert fitby.fit(rows, y="y", x=x, by="k").table()["status"].to_pylist() == statuses


def test_a_missing_pandas_key_is_null():
    frame = pd.DataFrame({"k": [1.0, np.nan], 0: [1, 2], "y": [1, 2]})
    assert fitby.fit(frame, y="y", x="0", by="k").table()["k"].to_pylist() == [1.0, None]


def failing_stream():
    yield from sample().to_batches()
    raise OSError("the line went dead")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "data of type NoneType"),
        (np.ones((3, 2)), "data of type ndarray"),
        (pa.chunked_array([[1]]), "as a table"),
        ([], "list of paths is empty"),
        ({"k": [1], "x": [1, 2], "y": [1]}, "differ in length: .*'x' has 2"),
        ({"k": [1], "x": np.ones((1, 2)), "y": [1]}, "column 'x': it has 2 dimensions"),
        ({"k": [1, "a"], "x": [1, 2], "y": [1, 2]}, "column 'k'"),
        (pl.DataFrame({"k": [object()], "x": [1], "y": [1]}), "'k': it holds Python objects"),
        (
            pl.DataFrame({"k": [object()], "x": [1], "y": [1]}).lazy(),
            "'k': it holds Python objects",
        ),
        (pl.scan_parquet("absent.parquet"), "absent.parquet"),
        (pl.from_arrow(sample()).lazy().cast({"k": pl.Int8}), "conversion from `str`"),
        (duckdb.from_arrow(sample()).project("k::INT AS k, x, y"), "Could not convert"),
        (
            {"k": [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 12)], "x": [1, 2], "y": [1, 2]},
            "mixes dates",
        ),
        (
            pd.DataFrame({"k": 1, "x": pd.period_range("2020-01", periods=3, freq="M"), "y": 1}),
            "periods",
        ),
        ({"k": "ab", "x": [1, 2], "y": [1, 2]}, "not an array"),
        ({"k": [[1]], "x": [1], "y": [1]}, "flat type"),
        ({"key": [1], "K": [1], "x": [1], "y": [1]}, "by: no column 'k'; did you mean 'K'"),
        (pa.table([[1]] * 4, names=["k", "x", "x", "y"]), "more than one column named 'x'"),
        (
            pa.RecordBatchReader.from_batches(sample().schema, failing_stream()),
            "the line went dead",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused_by_its_cause(data, cause):
    with pytest.raises(FitbyError, match=cause):
        fitby.fit(data, **MODEL)
