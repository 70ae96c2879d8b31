"""Student's t distribution, at any degrees of freedom.

Both expansions of the incomplete beta function used here have only positive terms, and neither
forms df / (df + t**2), which rounds to 1 when df is large.
"""

import math

TOLERANCE = 1e-14
MOST_STEPS = 200

# The series is quick while t**2 is below this and below df; the fraction is quick elsewhere.
SERIES_T_SQUARED = 9.0

# From here on, five terms of Stirling's series give 13 digits.
STIRLING_FROM = 10.0

# Squaring anything larger may overflow.
HUGE = 1e150


def _gamma_ratio(a: float) -> tuple[float, float]:
    """Gamma(a + 1/2) / (Gamma(a) * sqrt(pi)), as a factor and an exponent of e."""
    above = 1.0
    below = 1.0
    while a < STIRLING_FROM:
        above *= a
        below *= a + 0.5
        a += 1.0
    z = 1.0 / (a * a)
    series = -1.0 / 8 + z * (1.0 / 192 + z * (-1.0 / 640 + z * (17.0 / 14336 - z * (31.0 / 18432))))
    return math.sqrt(a / math.pi) * above / below, series / a


def _density(t: float, df: float) -> float:
    """The density at t > 0, times (df + t**2) / t, which keeps it from underflowing first."""
    factor, exponent = _gamma_ratio(0.5 * df)
    if t > HUGE:
        return factor * math.exp(exponent - df * (math.log(t) - 0.5 * math.log(df)))
    square = t * t
    return (
        factor
        * math.exp(exponent - 0.5 * df * math.log1p(square / df))
        * (math.sqrt(df + square) / t)
    )


def _central_series(a: float, w: float) -> float:
    """2F1(a + 1/2, 1; 3/2; w)."""
    total = 1.0
    term = 1.0
    k = 0.5
    while term > TOLERANCE * 0.01 * total:
        term *= w * (a + k) / (k + 1.0)
        total += term
        k += 1.0
    return total


def _tail_fraction(a: float, z: float) -> float:
    """2F1(1/2, 1; a + 1; -z), by Gauss's continued fraction."""
    top_before = 0.0
    bottom_before = 1.0
    top = 1.0
    bottom = 1.0
    change = 1.0
    m = 0.0
    while change > TOLERANCE * top * bottom_before and m < MOST_STEPS:
        c = a + 2.0 * m
        odd = z * (m + 0.5) * (a + m) / (c * (c + 1.0))
        even = z * (m + 1.0) * (a + m + 0.5) / ((c + 1.0) * (c + 2.0))
        top_before = top + odd * top_before
        bottom_before = bottom + odd * bottom_before
        top = top_before + even * top
        bottom = bottom_before + even * bottom
        change *= odd * even
        m += 1.0
    return top / bottom


def p_value(t: float, df: float) -> float:
    """The two-sided tail probability."""
    t = abs(t)
    if math.isnan(t):
        return math.nan
    if t < 1.0 / HUGE:
        return 1.0
    a = 0.5 * df
    square = t * t
    if square < min(df, SERIES_T_SQUARED):
        w = square / (df + square)
        return 1.0 - 2.0 * w * _density(t, df) * _central_series(a, w)
    return _density(t, df) * _tail_fraction(a, df / square) / a


def critical_value(level: float, df: float) -> float:
    """The t that leaves 1 - level in the two tails."""
    # The tail is convex, so Newton's steps climb to the root from the left without passing it.
    t = level
    for _ in range(MOST_STEPS):
        step = (p_value(t, df) - (1.0 - level)) * (df + t * t) / (2.0 * t * _density(t, df))
        t += step
        if step < TOLERANCE * t:
            break
    return t
