"""Outside truth: least squares in exact fractions, and the digits that a result shares with it."""

import math
from fractions import Fraction

import mpmath
import pytest


def line(xs, ys, intercept=True):
    """Every statistic of a group whose status is ok, from the raw sums."""
    xs, ys = [Fraction(x) for x in xs], [Fraction(y) for y in ys]
    products = (
        sum(a * b for a, b in zip(u, v, strict=True)) for u, v in [(xs, xs), (xs, ys), (ys, ys)]
    )
    found = from_sums(len(xs), sum(xs), sum(ys), *products, intercept)
    return found | {"x_min": min(xs), "x_max": max(xs)}


def from_sums(n, sx, sy, xx, xy, yy, intercept=True):
    mx, my = Fraction(sx) / n, Fraction(sy) / n
    centred = xx - sx * mx, xy - sx * my, yy - sy * my
    sxx, sxy, syy = centred if intercept else map(Fraction, (xx, xy, yy))
    slope, df = sxy / sxx, n - 1 - intercept
    ssr = syy - slope * sxy
    found = {
        "n": n, "df": df, "slope": slope,
        "slope_se": _root(ssr / df / sxx), "sigma": _root(ssr / df),
        "r2": 1 - ssr / syy, "ss_total": syy, "ss_residual": ssr, "ss_explained": syy - ssr,
        "ss_x": sxx, "x_mean": mx, "y_mean": my, "x_var": centred[0] / (n - 1),
        "xy_cov": centred[1] / (n - 1), "y_var": centred[2] / (n - 1),
    }  # fmt: skip
    if intercept:
        found["intercept"] = my - slope * mx
        found["intercept_se"] = _root(ssr / df * (Fraction(1, n) + mx * mx / sxx))
    return found


def _root(fraction):
    with mpmath.workdps(30):
        return Fraction(float(mpmath.sqrt(mpmath.mpf(fraction.numerator) / fraction.denominator)))


def promised_digits(truth):
    """Of what depends on the residuals; None where the fit is too tight for any promise."""
    unexplained = truth["ss_residual"] / truth["ss_total"]
    steps = [(1e-6, 12), (1e-12, 9), (1e-16, 7)]
    return next((digits for least, digits in steps if unexplained >= least), None)


def assert_promise_kept(row, truth):
    """A number near zero is judged against the terms that cancel in it."""
    spread_x, spread_y = _root(truth["x_var"]), _root(truth["y_var"])
    steepest = _root(truth["ss_total"] / truth["ss_x"])
    floors = {
        "slope": steepest, "r2": 1, "ss_explained": truth["ss_total"], "x_mean": spread_x,
        "y_mean": spread_y, "xy_cov": spread_x * spread_y,
        "intercept": abs(truth["y_mean"]) + spread_y + steepest * abs(truth["x_mean"]),
    }  # fmt: skip
    for name in truth.keys() & row.keys():
        residual = name in ("slope_se", "intercept_se", "sigma", "ss_residual")
        if digits := promised_digits(truth) if residual else 12:
            allowed = max(abs(truth[name]), floors.get(name, 0)) / Fraction(10**digits)
            assert abs(Fraction(row[name]) - truth[name]) <= allowed, (
                name,
                row[name],
                float(truth[name]),
            )


def assert_rows_match(actual, expected, digits):
    """Nulls, zeros and text match exactly, and other numbers to so many digits."""
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        for name, value in wanted.items():
            if isinstance(value, float) and value != 0 and math.isfinite(value):
                assert got[name] == pytest.approx(value, rel=10.0**-digits, abs=0), name
            else:
                assert got[name] == value, name
