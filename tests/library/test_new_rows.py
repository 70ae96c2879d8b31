"""How `predict` and `augment` read rows that are stored otherwise than the fitted ones."""

import datetime
import math
import pickle
from decimal import Decimal
from unittest import mock

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fitby
from fitby import FitbyError
from fitby.rows import batching
from fitby.sources.text import reader

MODEL = {"y": "y", "x": "x", "by": "k"}
DAY = datetime.date(2024, 3, 1)
PRICES = [Decimal("19.99"), Decimal("0.35")]
SHORT_TENTH = float(np.float32(0.1))
MIDNIGHT = datetime.datetime(2024, 3, 1)


def numbered(keys):
    """A fit in which each key's line is flat, at the key's place in the list."""
    places = np.repeat(np.arange(len(keys)), 2)
    return fitby.fit({"k": keys.take(places), "x": np.arange(len(places)), "y": places}, **MODEL)


@pytest.fixture
def in_small_batches():
    sizes = (
        "PIECE_ROWS",
        "SHORTEST_WAVE_ROWS",
        "LONGEST_WAVE_ROWS",
        "SHORTEST_WAVE_ROWS_IN_MEMORY",
    )
    with (
        mock.patch.multiple(batching, **dict.fromkeys(sizes, 8), SHORTEST_PIECE_ROWS=4),
        mock.patch.object(reader, "BLOCK_BYTES", 128),
    ):
        yield


@pytest.mark.parametrize(
    ("known", "asked", "expected"),
    [
        (pa.array([5, -1], pa.int32()), pa.array([-1, 2**32 + 5, 5, None]), [1, None, 0, None]),
        (pa.array([5, -1, None]), pa.array([None, -1], pa.int8()), [2, 1]),
        (pa.array([5, -1]), pa.array([2**64 - 1, 5], pa.uint64()), [None, 0]),
        (pa.array([2**53 + 1, 5, None]), pa.array([2.0**53, 5, 5.5, math.nan]), [None, 1, None, 2]),
        (pa.array([2.0**53, 5.0]), pa.array([2**53 + 1, 5]), [None, 1]),
        (pa.array([math.nan, 0.0], pa.float32()), pa.array([-0.0, math.nan, 1e-60]), [1, 0, None]),
        (pa.array([Decimal("1.50"), Decimal(2)]), pa.array([2, 1]), [1, None]),
        (pa.array([Decimal("1.5")]), pa.array([Decimal("1.500"), Decimal("1.501")]), [0, None]),
        (pa.array(PRICES), pa.array([0.35, 19.99, 0.351]), [1, 0, None]),
        (pa.array([19.99, 0.57]), pa.array([Decimal("0.57"), Decimal("19.99")]), [1, 0]),
        (pa.array([0.1], pa.float32()), pa.array([0.1, SHORT_TENTH, 0.100000001]), [0, 0, None]),
        (pa.array([0.3, 0.1]), pa.array([0.1], pa.float32()), [1]),
        (pa.array([SHORT_TENTH]), pa.array([0.1], pa.float32()), [0]),
        (pa.array([False, True]), pa.array([1, 2, 0]), [1, None, 0]),
        (pa.array(["a", "b"]), pa.array(["b", "c", "a"]).dictionary_encode(), [1, None, 0]),
        (pa.array(["", None]).dictionary_encode(), pa.array([None, ""], pa.string_view()), [1, 0]),
        (pa.array([7, 8]).dictionary_encode(), pa.array([8], pa.int16()).dictionary_encode(), [1]),
        (pa.array([DAY]), pa.array([MIDNIGHT, MIDNIGHT.replace(hour=1)]), [0, None]),
        (pa.array([MIDNIGHT], pa.timestamp("ns")), pa.array([MIDNIGHT], pa.timestamp("s")), [0]),
        (pa.array(["a", None]), pa.nulls(1), [1]),
        (pa.nulls(1), pa.array(["a", None]), [None, 0]),
    ],
)  # fmt: skip
def test_keys_that_differ_only_in_storage_find_their_group(known, asked, expected):
    rows = {"k": asked, "x": np.zeros(len(asked))}
    assert numbered(known).predict(rows)["fitted"].to_pylist() == expected


def test_several_keys_must_all_match():
    data = {"a": list("ppqq"), "b": [1, 1, 2**60, 2**60], "x": [0, 1] * 2, "y": [3, 3, 4, 4]}
    rows = {"b": [2**60, 1, 1, -(2**62)], "a": list("qqpz"), "x": [0] * 4}
    fit = fitby.fit(data, y="y", x="x", by=["a", "b"])
    assert fit.predict(rows)["fitted"].to_pylist() == [4, None, 3, None]


@pytest.mark.parametrize(
    ("known", "spellings", "expected"),
    [
        ([1, 2], ["2", "01", "1.0", "x", ""], [1, None, 0, None, None]),
        (["01", "1", "NA"], ["1", "01", "NA"], [1, 0, 2]),
        ([1.5, None], ["1.50", ""], [0, 1]),
        ([DAY], ["2024-03-01", "2024-03-02"], [0, None]),
    ],
)
def test_keys_in_csv_are_read_as_the_fits(known, spellings, expected, tmp_path):
    (tmp_path / "rows.csv").write_text("k,x\n" + "".join(f"{k},0\n" for k in spellings))
    assert (
        numbered(pa.array(known)).predict(tmp_path / "rows.csv")["fitted"].to_pylist() == expected
    )


@pytest.mark.parametrize("text", ["note,x\na,1\n,\nc,3\n", 'x\n1\n""\n3\n', "x\n1\n\n3\n"])
def test_predictions_stay_in_step_with_blank_rows_of_csv(text, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    fit = fitby.fit({"x": [0, 1], "y": [0, 1]}, y="y", x="x")
    assert fit.predict(tmp_path / "rows.csv")["fitted"].to_pylist() == [1, None, 3]


def test_x_and_y_may_be_stored_in_other_units():
    start = 1_709_251_201 * 10**9
    times = pa.array(start + np.array([-3, 0, 4]), pa.timestamp("ns"))
    fit = fitby.fit({"x": times, "y": [Decimal(y) for y in ("0.70", "1.00", "1.40")]}, y="y", x="x")
    rows = {"x": pa.array([start // 10**9], pa.timestamp("s")), "y": [3]}
    (row,) = fit.augment(rows).select(["fitted", "residual"]).to_pylist()
    assert row == pytest.approx({"fitted": 1, "residual": 2}, rel=1e-13)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict({"k": [1], "z": [1]}), "x='x': no column 'x'"),
        (lambda fit: fit.predict({"x": [1]}), "by: no column 'k'"),
        (lambda fit: fit.augment({"k": [1], "x": [1]}), "y='y': no column 'y'"),
        (lambda fit: fit.score({"k": [1], "x": [1]}), "y='y': no column 'y'"),
        (lambda fit: fit.predict({"k": ["1"], "x": [1]}), "key 'k': it is text here, but .*int64"),
        (
            lambda fit: fit.predict({"k": [1], "x": [DAY]}),
            "timestamp here, but a number in the fit",
        ),
        (lambda fit: fit.predict({"k": [1], "x": [1]}, "predict"), "did you mean 'prediction'"),
        (lambda fit: fit.predict({"k": [1], "x": [1]}, level=0.5), "level was given, but no"),
        (lambda fit: fit.augment({}, "cooksd"), "did you mean 'cooks_d'"),
        (lambda fit: fit.diagnose({"k": [1], "x": [1], "y": [1]}, "t"), "order: no column 't'"),
    ],
)
def test_rows_that_cannot_be_answered_are_refused(ask, message):
    with pytest.raises(FitbyError, match=message):
        ask(numbered(pa.array([1])))


def test_predict_needs_neither_y_nor_weights_nor_what_where_uses():
    data = {"x": [0, 1, 2], "y": [1, 2, 3], "w": [1, 2, 1], "day": [DAY] * 3}
    fit = fitby.fit(data, y="y", x="x", weights="w", where="day - day < 1", time_unit="week")
    assert pickle.loads(pickle.dumps(fit)).predict({"x": [5]})["fitted"].to_pylist() == [6]


def test_no_rows_and_no_groups_give_the_full_schema():
    table = pa.table({"k": ["a"] * 3, "x": [0, 1, 2], "y": [1, 2, 4]})
    fit, empty = fitby.fit(table, **MODEL), fitby.fit(table[:0], **MODEL)
    assert fit.augment(table[:0]).schema == fit.augment(table).schema == empty.augment(table).schema
    assert empty.predict(table)["fitted"].to_pylist() == [None] * 3
    assert len(empty.score(table)) == len(empty.diagnose(table, "x")) == len(empty.solve(1)) == 0


def wide_table(rows=60):
    numbers = np.arange(rows)
    return pa.table({
        "fitted": pa.array([f"note {n}" for n in numbers]),
        "k": pa.array(np.array(list("abc"))[numbers % 3]).dictionary_encode(),
        "x": numbers,
        "y": numbers % 3 * numbers + 0.5,
        "tags": [[int(n)] * 2 for n in numbers],
    })  # fmt: skip


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.to_reader(7),
        pa.Table.to_pandas,
        pl.from_arrow,
        lambda t: pl.from_arrow(t).lazy(),
    ],
    ids=["stream", "pandas", "polars", "lazy"],
)
@pytest.mark.usefixtures("in_small_batches")
def test_augment_keeps_every_column_and_its_name(convert):
    table = wide_table()
    found = fitby.fit(table, **MODEL).augment(convert(table))
    assert found.column_names == [*table.column_names, "fit_fitted", "residual"]
    assert found.select(table.column_names).to_pydict() == table.to_pydict()
    assert found["fit_fitted"].to_pylist() == pytest.approx(table["y"].to_pylist())
    assert pa.types.is_dictionary(found["k"].type)


@pytest.mark.parametrize(
    ("ending", "read"),
    [("parquet", pq.read_table), ("arrow", lambda p: pa.ipc.open_file(p).read_all())],
)
@pytest.mark.usefixtures("in_small_batches")
def test_rows_are_written_batch_by_batch_and_never_over_an_input(ending, read, tmp_path):
    table, source, target = wide_table(), tmp_path / "in.parquet", tmp_path / f"out.{ending}"
    with pq.ParquetWriter(source, table.schema) as writer:
        for start in range(0, len(table), 10):  # each with a dictionary of its own
            keys = table["k"][start : start + 10].cast(pa.string()).dictionary_encode()
            writer.write_table(table[start : start + 10].set_column(1, "k", keys))
    fit = fitby.fit(table, **MODEL)
    with mock.patch("fitby.sources.parquet.STREAM_ROWS", 1):
        assert fit.augment(source, output=target) is None
    assert read(target).to_pydict() == fit.augment(table).to_pydict()
    with pytest.raises(FitbyError, match="it is one of the inputs"):
        fit.predict(source, output=source)


@pytest.mark.parametrize("output", [None, "out.parquet"])
@pytest.mark.usefixtures("in_small_batches")
def test_csv_columns_get_a_type_that_loses_nothing_in_any_row(output, tmp_path):
    late = {"k": "2", "x": "1.5", "y": "NA", "zip": "02134", "code": "n/k", "id": str(2**53 + 1)}
    frame = pd.DataFrame(
        [dict.fromkeys(late, str(n % 2 + 1)) | {"x": str(n)} for n in range(40)] + [late]
    )
    (tmp_path / "day=2024-03-01").mkdir()
    frame.to_csv(tmp_path / "day=2024-03-01/in.csv", index=False)
    source, target = tmp_path / "day=2024-03-01", output and tmp_path / output
    found = fitby.fit(source, **MODEL).augment(source, output=target)
    found = pq.read_table(target) if output else found
    assert found.to_pylist()[-1] == {
        "k": 2, "x": 1.5, "y": None, "zip": "02134", "code": "n/k", "id": 2**53 + 1, "day": DAY,
        "fitted": 2.0, "residual": None,
    }  # fmt: skip


def test_predictions_can_keep_their_input_and_go_to_csv(tmp_path):
    rows = {"k": [2, 3], "x": [9, 1]}
    numbered(pa.array([1, 2])).predict(rows, keep_input=True, output=tmp_path / "out.csv")
    found = pyarrow.csv.read_csv(tmp_path / "out.csv").to_pydict()
    assert found == rows | {"fitted": [1, None], "extrapolated": [True, None]}


@pytest.mark.parametrize("ending", ["parquet", "arrow"])
@pytest.mark.usefixtures("in_small_batches")
def test_carried_categories_of_any_kind_can_be_read_back(ending, tmp_path):
    frames = [
        pd.DataFrame(
            {"x": range(100), "y": 1.0, "c": pd.Categorical([f"{j} {i}" for i in range(100)])}
        )
        for j in range(3)
    ]
    table = pa.concat_tables(map(pa.table, frames))
    read = {"parquet": pd.read_parquet, "arrow": pd.read_feather}[ending]
    fit, target = fitby.fit(table, y="y", x="x"), tmp_path / f"out.{ending}"
    for data in (table, pl.from_arrow(table)):
        fit.augment(data, output=target)
        assert read(target)["c"].tolist() == table["c"].to_pylist()
    fit.augment(frames[0].assign(c=pd.cut(range(100), [-1, 49, 99])), output=target)
    assert read(target)["c"][99] == {"left": 49, "right": 99}


@pytest.mark.parametrize("column", [[[1], [2]], pd.period_range("2020-01", periods=2, freq="M")])
def test_a_column_that_csv_cannot_hold_is_named(column, tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "y": [1, 2], "odd": column})
    with pytest.raises(FitbyError, match=r"column 'odd' is a .* which CSV cannot hold"):
        fitby.fit(frame, y="y", x="x").augment(frame, output=tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == []


def test_csv_keeps_its_spelling(tmp_path):
    lines = [
        ",x,y,land,phone,version,long",
        "0,1,2,NA,+44,1.10,0.1234567890123456789",
        "1,2,4.0,NA,+1,1.1,1",
    ]
    (source := tmp_path / "in.csv").write_text("\n".join([*lines, ",,,,,,"]))
    fit = fitby.fit(source, y="y", x="x")
    fit.augment(source, output=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[1:] == [f"{lines[1]},2,0", f"{lines[2]},4,0"]
    texts = {"land": "NA", "phone": "+44", "version": 1.1, "long": "0.1234567890123456789"}
    assert fit.augment(source).select(list(texts)).to_pylist()[0] == texts
    (tmp_path / "out.csv").unlink()
    with pytest.raises(FitbyError, match="it would become part of the data"):
        fit.augment(tmp_path, output=tmp_path / "again.csv")


def test_a_local_time_does_not_meet_a_zone():
    zoned = pd.date_range("2024-03-01", periods=3, tz="America/New_York")
    fit = fitby.fit({"x": zoned, "y": [0, 24, 48]}, y="y", x="x")
    assert fit.predict({"x": zoned.tz_convert("UTC")})["fitted"].to_pylist() == pytest.approx(
        [0, 24, 48]
    )
    with pytest.raises(FitbyError, match="but a timestamp with a time zone in the fit"):
        fit.predict({"x": [DAY]})
    with pytest.raises(FitbyError, match="key 'k'"):
        numbered(pa.array(zoned)).predict({"k": [DAY], "x": [0]})


def test_duckdb_columns_that_differ_only_in_case_keep_their_names():
    rows = duckdb.sql('SELECT 1 AS k, 2 AS x, 3 AS y, 4 AS "Z", 5 AS z')
    assert numbered(pa.array([1])).augment(rows).column_names[:5] == ["k", "x", "y", "Z", "z"]
