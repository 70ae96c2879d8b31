"""The t distribution of the kernels and of the reference, against mpmath."""

import math

import mpmath
import numpy as np
import pytest

from fitby_kernels.arithmetic import student
from fitby_kernels.reference import student as reference

DFS = [1, 2, 3, 4.5, 8, 19, 20, 21, 100, 1e3, 1e5, 1e7, 1e9, 1e12, 1e15]
TS = [
    0,
    1e-200,
    1e-9,
    0.1,
    0.999,
    1,
    1.5,
    2,
    2.999,
    3,
    3.01,
    5,
    12,
    36,
    1e3,
    1e9,
    1e40,
    1e155,
    1e299,
]


def true_p(t, df):
    with mpmath.workdps(50):
        t, df = mpmath.mpf(t), mpmath.mpf(df)
        if df * mpmath.log1p(t * t / df) > 1500:
            return 0.0
        if df <= 1000:
            return float(mpmath.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True))
        # The incomplete beta function is too slow here; integrate the density instead.
        front = mpmath.exp(mpmath.loggamma((df + 1) / 2) - mpmath.loggamma(df / 2))
        height = (1 + t * t / df) ** (-(df + 1) / 2)
        area = mpmath.quad(
            lambda s: (1 + s * s / df) ** (-(df + 1) / 2) / height, [t, t + 1, t + 4, t + 20]
        )
        return float(2 * front / mpmath.sqrt(df * mpmath.pi) * height * area)


def reference_p(t, df):
    with np.errstate(all="ignore"):
        return reference.p_value(np.array([t], float), np.array([df], float))[0]


@pytest.mark.parametrize("df", DFS)
def test_p_keeps_its_digits_far_into_the_tail(df):
    for t in TS:
        expected = pytest.approx(true_p(t, df), rel=1e-10, abs=1e-310)
        assert student.p_value(-t, df) == expected, t
        assert reference_p(-t, df) == expected, t


@pytest.mark.parametrize("p_value", [student.p_value, reference_p])
def test_the_ends(p_value):
    assert p_value(math.inf, 5.0) == 0
    assert math.isnan(p_value(math.nan, 5.0))


@pytest.mark.parametrize("df", [1, 2, 7, 30, 1e3, 1e9])
@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 0.999, 1 - 1e-12])
def test_critical_values_invert_p(df, level):
    for t in (
        student.critical_value(level, df),
        reference.critical_value(level, np.array([float(df)]))[0],
    ):
        assert true_p(t, df) == pytest.approx(1 - level, rel=1e-11, abs=0)
