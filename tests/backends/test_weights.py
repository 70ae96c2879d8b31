"""Analytic and frequency weights."""

import math
from fractions import Fraction

import numpy as np
import pytest

from fitby import FitbyError
from fitby.tables.columns import ALL
from tests import textbook
from tests.exact import assert_rows_match
from tests.textbook import MODEL

DATA = textbook.panel()


@pytest.mark.parametrize("intercept", [True, False])
def test_analytic_weights_agree_with_statsmodels(engine, intercept):
    fits = [textbook.regress(group, intercept, "w") for group in textbook.groups(DATA)]
    expected = [textbook.statistics(fit) for fit in fits]
    for row, group in zip(expected, textbook.groups(DATA), strict=True):
        (xx, xy), (_, yy) = np.cov(group["x"], group["y"], aweights=group["w"], ddof=0)
        moments = {"x_var": xx, "xy_cov": xy, "y_var": yy}
        row |= {name: value * row["n"] / (row["n"] - 1) for name, value in moments.items()}
        row["x_mean"] = np.average(group["x"], weights=group["w"])
    rows = engine.rows(DATA, *expected[0], **MODEL, weights="w", intercept=intercept)
    assert_rows_match(rows, expected, 9)


@pytest.mark.parametrize("se", ["classical", "hc0", "hc3"])
def test_frequency_weights_equal_repeated_rows(engine, se):
    rows = engine.rows(DATA, *ALL, **MODEL, weights="copies", weight_kind="frequency", se=se)
    assert_rows_match(rows, engine.rows(textbook.repeated(DATA), *ALL, **MODEL, se=se), 10)


def test_rows_of_zero_or_missing_weight_are_left_out(engine):
    data = {
        "k": np.array([1, 1, 1, 1, 1, 2, 3, 3, 3]),
        "x": np.array([1, 2, 3, math.inf, 9, 1, 1, 2, 3]),
        "y": np.array([2.0, 4, 6, 0, 0, 1, 1, 2, 4]),
        "w": np.array([1, 2, 3, 0, math.nan, 0, 1, math.inf, 1]),
    }
    fit = engine.fit(data, **MODEL, weights="w")
    expected = [
        {"n": 3, "slope": 2.0, "x_max": 3.0, "status": "ok"},
        {"n": 0, "slope": None, "status": "too_few"},
        {"n": 3, "slope": None, "status": "non_finite"},
    ]
    assert_rows_match(fit.table("n", "slope", "x_max", "status").to_pylist(), expected, 14)
    assert "6 used, 3 dropped" in repr(fit)


@pytest.mark.parametrize(
    ("weight", "kind", "message"),
    [
        (-0.5, "analytic", "weights='w': the weight -0.5 is negative"),
        (-2.0, "frequency", "the weight -2.0 is negative"),
        (1.5, "frequency", "the weight 1.5 is no count of rows"),
        (math.inf, "frequency", "the weight inf is no count of rows"),
        (1e17, "frequency", r"more than 2\*\*53 rows"),
    ],
)
def test_a_bad_weight_is_refused_unless_where_drops_it(engine, weight, kind, message):
    data = {"x": np.arange(4.0), "y": np.arange(4.0), "w": np.array([1, math.nan, 1, weight])}
    model = {"y": "y", "x": "x", "weights": "w", "weight_kind": kind}
    with pytest.raises(FitbyError, match=message):
        engine.fit(data, **model)
    assert engine.rows(data, "n", **model, where="x < 3") == [{"n": 2}]


@pytest.mark.parametrize(("decades", "offset"), [(0, 2**60), (9, 0), (30, 2**60)])
def test_digits_survive_any_spread_of_weights(engine, decades, offset):
    random = np.random.default_rng(decades)
    x = random.integers(0, 10**6, 1500) + offset
    y = 1e6 + 3.0 * (x - offset) + random.normal(0, 1e4, len(x))
    w = 10 ** random.uniform(-decades, decades + 1, len(x))
    xs, ys, ws = ([Fraction(value) for value in column.tolist()] for column in (x, y, w))

    def total(*columns):
        return sum(map(math.prod, zip(ws, *columns, strict=True)))

    sxx, sxy, syy = (
        total(a, b) - total(a) * total(b) / total() for a, b in [(xs, xs), (xs, ys), (ys, ys)]
    )
    ssr = syy - sxy * sxy / sxx
    assert ssr / syy > 1e-6
    expected = {"slope": float(sxy / sxx), "slope_se": math.sqrt(ssr / sxx / (len(x) - 2))}
    rows = engine.rows({"x": x, "y": y, "w": w}, *expected, y="y", x="x", weights="w")
    assert_rows_match(rows, [expected], 12)
