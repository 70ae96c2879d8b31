"""The promised digits, against exact fractions."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from fitby.tables.columns import ALL
from tests import exact

EVERYTHING = [name for name in ALL if not name.endswith(("_p", "_q", "_low", "_high"))]
WITHOUT_INTERCEPT = [name for name in EVERYTHING if "intercept" not in name]


def rechunked(table, random):
    """Each column cut at its own places."""
    columns = {}
    for name in table.column_names:
        cuts = [0, *sorted(random.integers(0, len(table) + 1, random.integers(0, 5))), len(table)]
        whole = table[name].combine_chunks()
        columns[name] = pa.chunked_array([whole[a:b] for a, b in zip(cuts, cuts[1:])])  # noqa: B905, RUF007
    return pa.table(columns)


@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.integers(3, 40), min_size=1, max_size=4),
    offsets=st.tuples(*[st.sampled_from([0.0, 1.0, -1e4, 1.7e9])] * 2),
    units=st.tuples(*[st.sampled_from([1e-60, 1e-9, 1.0, 1e7, 1e60])] * 2),
    noise=st.sampled_from([10.0, 1.0, 0.1, 1e-2, 2e-3, 2e-6, 2e-8]),
    shuffled=st.booleans(),
    intercept=st.booleans(),
    threads=st.integers(1, 5),
)
def test_any_offset_unit_order_chunking_and_threads(
    engine, seed, sizes, offsets, units, noise, shuffled, intercept, threads
):
    random = np.random.default_rng(seed)
    keys = np.repeat(random.choice(50, len(sizes), replace=False), sizes)
    keys = random.permutation(keys) if shuffled else keys
    u = random.normal(size=len(keys))
    x = (u + offsets[0]) * units[0]
    y = (0.7 * u + noise * random.normal(size=len(keys)) + offsets[1]) * units[1]
    table = rechunked(pa.table({"k": keys, "x": x, "y": y}), random)

    columns = EVERYTHING if intercept else WITHOUT_INTERCEPT
    rows = engine.rows(table, *columns, y="y", x="x", by="k", intercept=intercept, threads=threads)

    assert [row["k"] for row in rows] == sorted(set(keys))
    for row in rows:
        own = keys == row["k"]
        exact.assert_promise_kept(row, exact.line(x[own], y[own], intercept))
        assert 0 <= row["r2"] <= 1


@given(st.lists(st.tuples(*[st.floats(-1e100, 1e100)] * 2), min_size=3, max_size=12))
@example([(0.0, 0.0)] * 7 + [(66364878.0, 0.0), (0.0, 0.0), (7e-149, 1.0)])
@example([(0.0, 0.0), (1e-150, 1e100), (1e100, 0.0), (1e100, 1.0)] * 2)
def test_any_floats(engine, points):
    x, y = map(np.array, zip(*points, strict=True))
    (row,) = engine.rows({"x": x, "y": y}, *EVERYTHING, y="y", x="x")
    assume(np.ptp(x) > max(1e-120, 1e-14 * abs(x).max()) and np.ptp(y) > 1e-120)
    assert row["status"] == "ok"
    exact.assert_promise_kept(row, exact.line(x, y))


@pytest.mark.parametrize(
    ("kind", "base"),
    [
        (pa.int64(), 1_700_000_000_000_000_123),
        (pa.int64(), 2**63 - 1000),
        (pa.int64(), -(2**63)),
        (pa.uint64(), 2**64 - 1000),
        (pa.decimal64(18, 3), 10**17 + 1),
        (pa.decimal128(38, 10), 10**30 + 12345),
        (pa.decimal128(38, 10), -(10**25) - 7),
        (pa.decimal256(50, 2), 10**28 + 1),
        (pa.decimal32(9, 2), 10**8),
    ],
    ids=str,
)
@pytest.mark.parametrize("noise", [1.0, 1e-6])
def test_wide_numbers_differ_exactly(engine, kind, base, noise):
    random = np.random.default_rng(0)
    steps = [*random.integers(0, 20, 30).tolist(), 999]
    scale = getattr(kind, "scale", 0)
    wide = [Decimal(f"{base + step}e-{scale}") if scale else base + step for step in steps]
    narrow = 0.3 * np.array(steps) + noise * 10 * random.normal(size=len(steps))
    table = pa.table({"wide": pa.array([None, *wide], kind), "narrow": [1.0, *narrow]})

    (row,) = engine.rows(table, *EVERYTHING, y="narrow", x="wide")
    exact.assert_promise_kept(row, exact.line(wide, narrow))
    (row,) = engine.rows(table, *EVERYTHING, y="wide", x="narrow")
    exact.assert_promise_kept(row, exact.line(narrow, wide))


def test_differences_that_overflow_int64(engine):
    x, y = [-(2**63), 2**63 - 1, 5, 2**62], [1.0, 4.0, 2.0, 2.5]
    (row,) = engine.rows(pa.table({"x": x, "y": y}), *EVERYTHING, y="y", x="x")
    exact.assert_promise_kept(row, exact.line(x, y))


def exact_dot(a, b):
    """Of integers below 2**48, in limbs whose products add up without overflow."""
    limbs = [[(v >> shift) & 0xFFFF for shift in (0, 16, 32)] for v in (a, b)]
    return sum(
        int(p @ q) << 16 * (i + j) for i, p in enumerate(limbs[0]) for j, q in enumerate(limbs[1])
    )


@pytest.fixture(scope="module", params=[2**38, 2**14], ids=["loose", "tight"])
def long_trend(request):
    """Ten million readings a minute apart. y is a whole number of 2**-20, so the sums are exact."""
    rows = 10_000_000 if request.config.option.gpu in (None, "device") else 500_000  # if emulated
    x = 1_700_000_000 + 60 * np.arange(rows)
    y = (
        2**44
        + 123_457 * np.arange(rows)
        + np.random.default_rng(0).integers(0, request.param, rows)
    )
    unit = Fraction(1, 2**20)
    sums = (
        int(x.sum()),
        exact_dot(y, np.ones_like(y)) * unit,
        exact_dot(x, x),
        exact_dot(x, y) * unit,
    )
    truth = exact.from_sums(rows, *sums, exact_dot(y, y) * unit**2)
    return {"x": x.astype(float), "y": y * float(unit)}, truth


def test_one_long_trend(engine, long_trend):
    data, truth = long_trend
    assert exact.promised_digits(truth)
    (row,) = engine.rows(data, *EVERYTHING, y="y", x="x")
    exact.assert_promise_kept(row, truth)


def test_two_values_repeated_through_a_long_group(engine):
    """Adding the same number again and again rounds the same way each time."""
    repeats = 50_000
    x, y = np.array([0.1, 0.7, 0.1, 0.7]), np.array([1.1, 2.3, 1.3, 2.9])
    xs, ys = list(map(Fraction, x)), list(map(Fraction, y))
    sums = sum(xs), sum(ys), np.dot(xs, xs), np.dot(xs, ys), np.dot(ys, ys)
    (row,) = engine.rows(
        {"x": np.tile(x, repeats), "y": np.tile(y, repeats)}, *EVERYTHING, y="y", x="x"
    )
    exact.assert_promise_kept(row, exact.from_sums(4 * repeats, *(repeats * s for s in sums)))
