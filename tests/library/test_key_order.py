"""The order of groups, against Python's own sort."""

import math

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import fitby

BYTES = st.lists(
    st.sampled_from([b"\0", b"a", b"\xff", b"\xff" * 8, b"shared prefix"]), max_size=4
).map(b"".join)
COLUMNS = st.sampled_from([
    (pa.binary(), BYTES),
    (pa.binary(), BYTES.map(lambda tail: b"all of them start so" + tail)),
    (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    (pa.int32(), st.sampled_from([-(2**22), 0, 2**22])),
    (pa.float64(), st.sampled_from([-math.inf, -1.0, 2.0, math.inf, math.nan])),
    (pa.bool_(), st.booleans()),
    (pa.null(), st.none()),
])  # fmt: skip


def rank(value):
    return (2,) if value is None else (1,) if value != value else (0, value)


@given(
    st.data(),
    st.lists(COLUMNS, min_size=1, max_size=2) | st.lists(COLUMNS, min_size=3, max_size=5),
    st.booleans(),
)
def test_any_keys_sort_by_value_then_nan_then_null(data, columns, nullable):
    row = st.tuples(*(values | st.none() if nullable else values for _, values in columns))
    rows = data.draw(st.lists(row, min_size=2, max_size=25))
    keys = {
        f"k{i}": pa.array([row[i] for row in rows], kind) for i, (kind, _) in enumerate(columns)
    }

    table = fitby.fit(keys | {"x": [1] * len(rows)}, y="x", x="x", by=list(keys)).table()

    found = [tuple(map(rank, row.values())) for row in table.select(list(keys)).to_pylist()]
    assert found == sorted({tuple(map(rank, row)) for row in rows})


def test_keys_whose_ranges_overflow_one_integer():
    keys = {name: [2**23, -1, 2**23] for name in "abc"} | {"d": [1, 5, 0]}
    table = fitby.fit(keys, y="d", x="d", by=list(keys)).table()
    assert table["d"].to_pylist() == [5, 0, 1]
