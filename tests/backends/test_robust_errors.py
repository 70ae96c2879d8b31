"""HC0 to HC3, which every back end has."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests import textbook
from tests.exact import assert_rows_match
from tests.textbook import MODEL

DATA = textbook.panel()


@pytest.mark.parametrize("se", ["hc0", "hc1", "hc2", "hc3"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("intercept", [True, False])
def test_they_agree_with_statsmodels(engine, se, weights, intercept):
    fits = [textbook.regress(group, intercept, weights, se) for group in textbook.groups(DATA)]
    expected = [textbook.statistics(fit) for fit in fits]
    rows = engine.rows(DATA, *expected[0], **MODEL, se=se, weights=weights, intercept=intercept)
    assert_rows_match(rows, expected, 9)


def test_degenerate_groups_keep_their_statuses(engine):
    data = {
        "k": np.repeat([0, 1, 2, 3, 4, 5], [3, 1, 3, 2, 3, 5]),
        "x": np.array([1, 2, math.inf, 1, 4, 4, 4, 1, 2, 1, 2, 3, 0, 0, 1, 1, math.nan]),
        "y": np.array([1.0, 2, 3, 1, 1, 2, 3, 5, 7, 6, 6, 6, 2, 2, 3, 5, 9]),
    }
    rows = engine.rows(data, "status", "slope", "slope_se", "intercept_se", **MODEL, se="hc0")
    assert [tuple(row.values())[1:] for row in rows[:5]] == [
        ("non_finite", None, None, None),
        ("too_few", None, None, None),
        ("constant_x", None, None, None),
        ("no_df", 2.0, None, None),
        ("constant_y", 0.0, 0.0, 0.0),
    ]
    # The rows at x = 0 have no residual, so the intercept's variance must not come out negative.
    assert rows[5]["slope_se"] == pytest.approx(0.5**0.5, rel=1e-14)
    assert rows[5]["intercept_se"] == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize(
    ("offset", "scale", "noise", "digits"),
    [(2**60, 1.0, 1e4, 12), (0, 1e120, 1e4, 12), (0, 1e-120, 1e4, 12), (2**60, 1.0, 1e-2, 7)],
)
def test_they_keep_the_promised_digits(engine, offset, scale, noise, digits):
    random = np.random.default_rng(1)
    ticks = random.integers(0, 10**6, 1200)
    x = ticks + offset if offset else ticks * scale
    y = (ticks + random.normal(0, noise, len(x))) * scale
    xs, ys = ([Fraction(value) for value in column.tolist()] for column in (x, y))
    mx, my, n = sum(xs) / len(xs), sum(ys) / len(ys), len(xs)
    us = [value - mx for value in xs]
    sxx = sum(u * u for u in us)
    slope = sum(u * v for u, v in zip(us, ys, strict=True)) / sxx
    squares = [(u, (v - my - slope * u) ** 2) for u, v in zip(us, ys, strict=True)]
    expected = {
        "slope_se": math.sqrt(sum(e * u * u for u, e in squares) / sxx**2),
        "intercept_se": math.sqrt(
            sum(e * (Fraction(1, n) - mx * u / sxx) ** 2 for u, e in squares)
        ),
    }
    rows = engine.rows({"x": x, "y": y}, *expected, y="y", x="x", se="hc0")
    assert_rows_match(rows, [expected], digits)
