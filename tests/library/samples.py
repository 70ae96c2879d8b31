"""One small table, and what SciPy makes of it."""

import numpy as np
import pyarrow as pa
from scipy.stats import linregress

from tests.exact import assert_rows_match

MODEL = {"y": "y", "x": "x", "by": "k"}


def sample(rows=600):
    random = np.random.default_rng(5)
    x = random.normal(size=rows)
    keys = random.choice(["a", "b", "NA"], rows)
    return pa.table({"k": keys, "i": np.arange(rows), "x": x, "y": x + random.normal(size=rows)})


def assert_fits(fit, table):
    keys, x, y = (table[name].to_numpy() for name in ("k", "x", "y"))
    lines = {key: linregress(x[keys == key], y[keys == key]) for key in sorted(set(keys))}
    expected = [
        {"k": key, "n": int((keys == key).sum()), "slope": line.slope, "slope_se": line.stderr}
        for key, line in lines.items()
    ]
    assert_rows_match(pa.table(fit).to_pylist(), expected, 11)


def panel(rows=4000, groups=300, seed=6):
    """With a column for every option."""
    random = np.random.default_rng(seed)
    x, key = random.normal(size=rows), random.integers(0, groups, rows)
    return pa.table({
        "k": key,
        "name": pa.array([f"group {each % 7}" for each in key], mask=key % 7 == 3),
        "t": pa.array(1_700_000_000 * 10**9 + random.integers(0, 50, rows), pa.timestamp("ns")),
        "firm": random.integers(0, 5, rows),
        "w": random.integers(0, 4, rows),
        "x": x,
        "y": pa.array(key % 5 * x + random.normal(size=rows), mask=random.random(rows) < 0.05),
        "z": random.integers(2**60, 2**60 + 100, rows),
    })  # fmt: skip


MODELS = {
    "plain": {"y": "y", "x": "x", "by": "k"},
    "two keys": {"y": "y", "x": "t", "by": ["name", "k"], "time_unit": "nanosecond"},
    "no keys": {"y": "y", "x": "x", "where": "firm > 0", "intercept": False},
    "lists": {"y": ["y", "z"], "x": ["x", "t"], "by": "k", "weights": "w", "min_n": 8},
    # Two rows, however often repeated, lie on a line, whose errors are mere rounding.
    "frequency": MODEL | {"weights": "w", "weight_kind": "frequency", "min_n": 7},
}
ROBUST_MODELS = {
    "hc3": {"y": ["y", "z"], "x": "x", "by": "k", "se": "hc3", "weights": "w"},
    "cluster": {"y": "y", "x": "x", "by": "k", "se": "cluster", "cluster": "firm"},
    "hac": {"y": "y", "x": "x", "by": "name", "se": "hac", "lags": 3, "order": "t"},
}


def assert_same_table(actual, expected, tolerance=1e-10):
    """Each number to a share of itself, or of its column's median size if that is more."""
    assert actual.column_names == expected.column_names
    for name in expected.column_names:
        if expected[name].type != pa.float64():
            assert actual[name].to_pylist() == expected[name].to_pylist(), name
            continue
        got, wanted = (table[name].to_numpy() for table in (actual, expected))
        floor = tolerance * np.median(np.append(np.abs(wanted[np.isfinite(wanted)]), 0))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=floor, err_msg=name)


def assert_same_fit(actual, expected):
    assert actual.table().schema.equals(expected.table().schema, check_metadata=True)
    assert_same_table(actual.table(), expected.table())
    assert (repr(actual), len(actual)) == (repr(expected), len(expected))


def key_samples():
    """Keys of every flat type, each with a null and a repeat."""
    whole = pa.array([3, 0, None, 1, 3], pa.int64())
    text = pa.array(["b", "", None, "a long key, past a word", "b"])
    numbers = [pa.int8(), pa.uint64(), pa.float16(), pa.float32(), pa.bool_()]
    times = [pa.timestamp("s"), pa.timestamp("ns", "Asia/Tokyo"), pa.duration("s")]
    texts = [pa.large_string(), pa.string_view(), pa.binary()]
    decimals = [pa.decimal32(5, 2), pa.decimal128(30, 2), pa.decimal256(50, 2)]
    ranked = pa.DictionaryArray.from_arrays(whole.cast("int8"), ["z", "y", "x", "w"], ordered=True)
    return [
        *(whole.cast(kind) for kind in [*numbers, *times, pa.time64("ns")]),
        *(whole.cast(pa.int32()).cast(kind) for kind in (pa.date32(), pa.time32("s"))),
        whole.cast(pa.int32()).cast(pa.date32()).cast(pa.date64()),
        *(text.cast(kind) for kind in [pa.string(), *texts]),
        *(whole.cast(pa.string()).cast(kind) for kind in decimals),
        pa.array([0.0, -0.0, None, float("nan"), -float("nan")]),
        pa.array([(1, 2, 3), (0, 0, 0), None, (1, 2, 4), (1, 2, 3)], pa.month_day_nano_interval()),
        pa.array([b"a" * 16, b"b" * 16, None, b"c" * 16, b"a" * 16], pa.uuid()),
        text.dictionary_encode(),
        ranked,
        pa.nulls(5),
    ]


def keyed_by(keys, copies=8):
    rows = panel(copies * len(keys)).select(["x", "y", "firm"])
    return rows.append_column("k", pa.chunked_array([keys] * copies))
