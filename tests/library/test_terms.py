import datetime as dt
import math
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitby
from fitby import FitbyError
from tests.exact import assert_rows_match

NAN = math.nan
WIDE = 1_700_000_000_000_000_000
UTC_TIMES = [dt.datetime(2024, 1, 1, hour) for hour in (0, 6, 15, 18)]
TABLE = pa.table({
    "row": [0, 1, 2, 3],
    "i": pa.array([1, 2, None, 50_000], pa.int32()),
    "f": [0.5, NAN, 4.0, None],
    "f32": pa.array([0.1, 0.2, 0.3, 0.4], pa.float32()),
    "wide": [WIDE, WIDE + 1, WIDE + 2, WIDE + 3],
    "u": pa.array([0, 1, 2**64 - 2, 2**64 - 1], pa.uint64()),
    "price": pa.array([Decimal("0.10"), Decimal("1.99"), None, Decimal("-3.00")]),
    "flag": [True, False, None, True],
    "sex": ["F", "M", None, "F"],
    "coded": pa.array(["EU", "US", None, "EU"]).dictionary_encode(),
    "viewed": pa.array(["a", "b", None, "it's"], pa.string_view()),
    "day": [dt.date(2024, 1, 1), dt.date(2024, 1, 2), None, dt.date(2024, 3, 1)],
    "at": pa.array(UTC_TIMES, pa.timestamp("ms", "Asia/Tokyo")),
    "nanos": pa.array(UTC_TIMES, pa.timestamp("ns")),
    "grade": pa.array(["lo", "mid", "hi", "hi"], pa.dictionary(pa.int8(), pa.string(), True)),
    "lasted": pa.array([0, 43_200, 86_400, None], pa.duration("s")),
    "opens": [dt.time(9), dt.time(9, 30), dt.time(12), None],
    "i + 1": [7, 7, 7, 7],
    "unit price": [1, 2, 3, 4],
    "yield": [1, 2, 3, 4],
    "µ.x": [1, 2, 3, 4],
    "log": [1, 1, 1, 1],
    "nested": [[1], [2], [3], [4]],
})  # fmt: skip


def values(term, **options):
    """Each row is its own group, so the group's mean is the term's value."""
    fit = fitby.fit(TABLE, y=term, x="row", by="row", **options)
    rows = fit.table("y_mean", "status").to_pylist()
    return ["non_finite" if row["status"] == "non_finite" else row["y_mean"] for row in rows]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("i + 1", [7, 7, 7, 7]),
        ("i+1", [2, 3, None, 50_001]),
        ("i * i", [1, 4, None, 2.5e9]),
        ("i / 2", [0.5, 1, None, 25_000]),
        ("i ** -1", [1, 0.5, None, 2e-5]),
        ("-i ** 2 + 2 * (i - 1)", [-1, -2, None, -2.5e9 + 99_998]),
        ("abs(1 - i)", [0, 1, None, 49_999]),
        ("f ** 0", [1, None, 1, None]),
        ("sqrt(f) * exp(0)", [0.5**0.5, None, 2, None]),
        ("log1p(f - 0.5)", [0, None, math.log(4.5), None]),
        ("log(f - 1)", ["non_finite", None, math.log(3), None]),
        ("log(f - 1) > 0", ["non_finite", None, 1, None]),
        ("price * (log(f - 1) in [0])", ["non_finite", None, None, None]),
        ("row / row", ["non_finite", 1, 1, 1]),
        (f"wide - {WIDE}", [0, 1, 2, 3]),
        ("wide - 1.7e18", [0, 1, 2, 3]),
        ("wide * 100", [1.7e20] * 4),
        ("u - 18446744073709551613", [-(2.0**64), -(2.0**64), 1, 2]),
        ("price - 0.1", [0, 1.89, None, -3.1]),
        ("price * i", [0.1, 3.98, None, -150_000]),
        ("log(abs(price))", [math.log(0.1), math.log(1.99), None, math.log(3)]),
        ("flag", [1, 0, None, 1]),
        ("flag + flag", [2, 0, None, 2]),
        ("sex == 'F'", [1, 0, None, 1]),
        ("`unit price` * yield + µ.x", [2, 6, 12, 20]),
        ("log(log)", [0, 0, 0, 0]),
        ("day", [19723, 19724, None, 19783]),
        ("day - '2024-01-01'", [0, 1, None, 60]),
        ("at - '2024-01-01T00:00Z'", [0, 0.25, 0.625, 0.75]),
        ("lasted * 24", [0, 12, 24, None]),
        ("opens", [0.375, 9.5 / 24, 0.5, None]),
        (pc.field("i") + 1, [2, 3, None, 50_001]),
        (pc.ln(pc.field("f") - 1), ["non_finite", None, math.log(3), None]),
    ],
    ids=str,
)
def test_values(term, expected):
    assert_rows_match([{"v": v} for v in values(term)], [{"v": v} for v in expected], 15)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("flag", [0, 3]),
        ("not flag", [1]),
        ("flag == false", [1]),
        ("f != 4", [0]),
        ("not f > 1", [0]),
        ("1 < i <= 2", [1]),
        ("not log(f - 1) > 5", [2]),
        ("sex == sex", [0, 1, 3]),
        ("nanos < '9999-12-31' and nanos > '0001-01-01'", [0, 1, 2, 3]),
        ("i > 1.5", [1, 3]),
        ("f32 == 0.1", [0]),
        ("price == 1.99", [1]),
        (f"wide > {WIDE + 2}", [3]),
        ("u > 18446744073709551614", [3]),
        ("u > -1 and wide > f", [0, 2]),
        ("i > 1 and sex == 'F'", [3]),
        ("i > 1 or f > 1", [1, 2, 3]),
        ("coded != 'EU'", [1]),
        ("'EU' == coded", [0, 3]),
        ("coded in ('US', 'CN')", [1]),
        ("coded not in ['US']", [0, 3]),
        ("sex in ('F')", [0, 3]),
        ("i not in [1, -7]", [1, 3]),
        ("i in []", []),
        ("f in [4, 0.5]", [0, 2]),
        ('viewed >= "it\'s"', [3]),
        ("day >= '2024-01-02'", [1, 3]),
        ("day > '2024-01-01 12:00'", [1, 3]),
        ("day in ['2024-03-01']", [3]),
        ("at >= '2024-01-02'", [2, 3]),
        ("at >= '2024-01-01T18:00:00+00:00'", [3]),
        ("lasted > 0.5", [2]),
        ("opens >= '09:30'", [1, 2]),
        (pc.field("sex").isin(["M"]) | pc.field("i").is_null(), [1, 2]),
    ],
    ids=str,
)
def test_conditions(where, rows):
    assert (
        fitby.fit(TABLE, y="row", x="row", by="row", where=where).table()["row"].to_pylist() == rows
    )


@pytest.mark.parametrize(
    ("term", "options", "first"),
    [
        ("day", {"time_unit": "year"}, 19723 / 365.25),
        ("day", {"time_unit": "month", "time_origin": "2023-01-01"}, 12 * 365 / 365.25),
        ("day", {"time_unit": "hour", "time_origin": dt.datetime(2023, 12, 31, 23)}, 1),
        ("day", {"time_unit": "second", "time_origin": dt.date(2024, 1, 2)}, -86_400),
        ("at", {"time_unit": "minute", "time_origin": "2024-01-01T08:00+09:00"}, 60),
        ("at", {"time_unit": "nanosecond", "time_origin": "2023-12-31T23:59:59.999999993"}, 7),
        (
            "at + lasted",
            {"time_origin": "1000-01-01"},
            (dt.date(2024, 1, 1) - dt.date(1000, 1, 1)).days,
        ),
        ("day * 2", {"time_unit": "week", "time_origin": "2023-12-25"}, 2),
    ],
)
def test_times_count_in_the_unit_from_the_origin(term, options, first):
    assert values(term, **options)[0] == pytest.approx(first, rel=1e-12)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_the_storage_unit_of_a_time_does_not_matter(unit):
    days = pa.array([19723, 19724, 19726, 19730], pa.date32())
    stamps = days.cast(pa.timestamp(unit))
    options = {"y": "y", "x": "x", "time_unit": "hour", "time_origin": "2024-01-01"}
    rows = [
        fitby.fit({"x": x, "y": [1, 3, 2, 5]}, **options).table().to_pylist()[0]
        for x in (days, stamps)
    ]
    assert_rows_match(rows[1:], rows[:1], 13)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("prise", "no column 'prise'; did you mean 'price'"),
        ("log(Price)", "no column 'Price'; did you mean 'price'"),
        ("Unit Price", "did you mean 'unit price'"),
        ("unit-price", "did you mean 'unit price'"),
        ("qqq", "no column 'qqq'; choose from 'row'"),
        (pc.field("prise") + 1, "no column 'prise'; did you mean 'price'"),
        (pc.field(0), "by name"),
        ("sex", "it is text, but must be numbers"),
        ("nested", "list<item: int64>"),
        ("sex + 1", "text cannot be used as a number"),
        ("sex == 1", "cannot compare text with"),
        ("day > 2020", "cannot compare a value of type date32"),
        ("day > '1/2/2024'", "not an ISO time"),
        ("day + day", "cannot add"),
        ("i and flag", "not true or false"),
        ("log(i", "never closed"),
        ("grade >= 'mid'", "ordered categories"),
        ("day > 2024-01-02", "date in quotes"),
        ("i > 1 AND flag", "lower case"),
        ("i is null", "no test for null"),
        ("i % 2", "no % operator"),
        ("i +", "invalid syntax"),
        ("", "invalid syntax"),
        ("sex = 'F'", "write =="),
        ("sex == 'F", "never closed"),
        ("i # comment", "unexpected '#'"),
        ("ln(i)", "no function 'ln'"),
        ("log(i, 10)", "one argument"),
        ("i in row", "list of numbers"),
        ("i[0]", "are allowed"),
        ("i // 2", "invalid syntax"),
        ("__import__('os')", "no function '__import__'"),
        ("2 + 2", "names no column"),
        ("-" * 200 + "i", "nested more than 100"),
        ("-" * 9000 + "i", "nested more than 100"),
        ("i" + " " * 10_000, "longer than 10,000"),
        ("0 < (0 < i < 1) < 1", "middle of a chain"),
        ({"i"}, "one column name"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_term_is_refused_by_its_cause(term, cause):
    with pytest.raises(FitbyError, match=cause) as refusal:
        values(term)
    assert str(refusal.value).startswith("y")
    assert "\n" not in str(refusal.value)


LEAVES = st.sampled_from([
    *(name for name in TABLE.column_names if " " not in name),
    "0", "-1", "2.5", "1e400", "1e-320", "9" * 30, "9" * 400, "'F'", "'2024-01-01'", "true",
])  # fmt: skip
OPERATORS = st.sampled_from(["+", "-", "*", "/", "**", "==", "<", "and", "or"])
TERMS = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds("({} {} {})".format, inner, OPERATORS, inner)
        | st.builds("{}({})".format, st.sampled_from(["log", "abs", "exp", "-", "not "]), inner)
        | st.builds("({} in [{}])".format, inner, LEAVES)
    ),
    max_leaves=5,
)


@given(st.lists(TERMS | st.text("if()[]`'+-*.,1e <=", max_size=12), min_size=10, max_size=10))
def test_any_text_gives_values_or_a_refusal(terms):
    for term in terms:
        try:
            outcome = len(values(term))
        except FitbyError as refusal:
            outcome = str(refusal)[0]
        assert outcome in (4, "y")
