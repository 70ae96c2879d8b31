"""From a state to its statistics.

`slots[s]` is the row of `out` that takes statistic s, or -1 if it is not wanted. What is
undefined comes out as NaN, because the sums it is made from are set to NaN first.
"""

import math
from collections.abc import Sequence

from fitby_kernels.arithmetic.merge import anywhere, choose, through_origin
from fitby_kernels.arithmetic.robust import corrected
from fitby_kernels.arithmetic.settings import (
    CLASSICAL,
    ERROR_KIND,
    FREEDOM_COLUMN,
    HAS_INTERCEPT,
    LEVEL,
    X_OVER,
    X_TIMES,
    X_ZERO,
    Y_OVER,
    Y_TIMES,
    Y_ZERO,
    slots_of,
)
from fitby_kernels.arithmetic.status import (
    CONSTANT_X,
    NO_DF,
    NON_FINITE,
    OK,
    classify,
    count,
    freedom,
    means,
)
from fitby_kernels.arithmetic.student import HUGE, critical_value, p_value
from fitby_kernels.protocol import STATISTICS, Floats, Ints
from fitby_kernels.state import SSR, SXX, SXY, WEIGHT, X_MAX, X_MIN

# fmt: off
(
    COUNT, STATUS, DF,
    SLOPE, SLOPE_SE, SLOPE_T, SLOPE_P, SLOPE_LOW, SLOPE_HIGH,
    INTERCEPT, INTERCEPT_SE, INTERCEPT_T, INTERCEPT_P, INTERCEPT_LOW, INTERCEPT_HIGH,
    COVARIANCE, R, R2, ADJ_R2, F, SIGMA,
    SS_TOTAL, SS_EXPLAINED, SS_RESIDUAL, SS_X,
    X_MEAN, Y_MEAN, X_VAR, Y_VAR, XY_COV, X_LEAST, X_GREATEST,
) = range(len(STATISTICS))
# fmt: on

# A coefficient's statistics follow it in this order.
SE, T, P, LOW, HIGH = range(1, 6)

# After the statistics' own slots come flags, each for a set that is computed only if wanted.
ANY_MOMENT, ANY_FIT_MEASURE, ANY_INTERCEPT_TEST, ANY_BOUND, ANY_BEYOND_THE_LINE = range(
    len(STATISTICS), len(STATISTICS) + 5
)
_SETS = (
    range(X_MEAN, X_GREATEST + 1),
    (R, ADJ_R2, SS_TOTAL, SS_EXPLAINED, SS_RESIDUAL, SS_X),
    range(INTERCEPT_SE, COVARIANCE + 1),
    (SLOPE_LOW, SLOPE_HIGH, INTERCEPT_LOW, INTERCEPT_HIGH),
    frozenset(range(X_MEAN)) - {COUNT, STATUS, SLOPE, INTERCEPT},
)


def statistic_slots(names: Sequence[str]) -> Ints:
    return slots_of(tuple(names), STATISTICS, _SETS)


def put(out: Floats, slots: Ints, statistic: int, g: int, value: float) -> None:
    if slots[statistic] >= 0:
        out[slots[statistic], g] = value


def remembered_critical(memo: Floats, row: int, level: float, df: float) -> float:
    """`memo` holds pairs of df and critical value, as few distinct df serve many groups.

    The caller owns either one `row` of it, or all of it and says so with -1.
    """
    if not df > 0.0:
        return math.nan
    if row < 0:
        row = int(df) & (len(memo) - 1)
    if memo[row, 0] != df:
        memo[row, 0] = df
        memo[row, 1] = critical_value(level, df)
    return memo[row, 1]  # type: ignore[no-any-return]


def p_if_tested(t: float, df: float) -> float:
    return p_value(t, df) if df > 0.0 else math.nan


def _in_units(
    states: Floats, g: int, settings: Floats, status: float
) -> tuple[float, float, float, float, float]:
    """The means, Sxx, Sxy and SSR in the user's units; NaN where the status withholds them."""
    mean_x, mean_y = means(states, g, settings[X_ZERO], settings[Y_ZERO])
    has_means = (status != NON_FINITE) & (states[g, WEIGHT] != 0.0)
    mean_x = choose(has_means, mean_x, math.nan)
    mean_y = choose(has_means, mean_y, math.nan)
    sxx = choose(status > CONSTANT_X, states[g, SXX], math.nan)
    sxy = choose(status > CONSTANT_X, states[g, SXY], math.nan)
    ssr = choose(status > CONSTANT_X, states[g, SSR], math.nan)
    if settings[X_TIMES] != settings[X_OVER] or settings[Y_TIMES] != settings[Y_OVER]:
        mean_x = mean_x * settings[X_TIMES] / settings[X_OVER]
        mean_y = mean_y * settings[Y_TIMES] / settings[Y_OVER]
        x_scale = settings[X_TIMES] / settings[X_OVER]
        y_scale = settings[Y_TIMES] / settings[Y_OVER]
        sxx = sxx * x_scale * x_scale
        sxy = sxy * x_scale * y_scale
        ssr = ssr * y_scale * y_scale
    return mean_x, mean_y, sxx, sxy, ssr


def _put_coefficient(
    out: Floats, slots: Ints, first: int, g: int, value: float, se: float, df: float, margin: float
) -> None:
    """All about a coefficient but its value."""
    put(out, slots, first + SE, g, se)
    if slots[first + T] >= 0:
        out[slots[first + T], g] = choose(df > 0.0, value / se, math.nan)
    if slots[first + P] >= 0:
        out[slots[first + P], g] = p_if_tested(value / se, df)
    if slots[ANY_BOUND] >= 0:
        put(out, slots, first + LOW, g, value - margin * se)
        put(out, slots, first + HIGH, g, value + margin * se)


def _hypotenuse(a: float, b: float) -> float:
    size = abs(a) + abs(b)
    length = math.sqrt(a * a + b * b)
    extreme = (size > HUGE) | ((size < 1.0 / HUGE) & (size > 0.0))  # squares overflow or underflow
    if anywhere(extreme):
        scaled = size * math.sqrt((a / size) * (a / size) + (b / size) * (b / size))
        length = choose(extreme, scaled, length)
    return length


def _put_moments(
    states: Floats, g: int, settings: Floats, status: float, slots: Ints, out: Floats
) -> None:
    n = states[g, int(settings[FREEDOM_COLUMN])]
    mean_x, mean_y, sxx, sxy, ssr = _in_units(states, g, settings, status)
    divisor = (n - 1.0) * (states[g, WEIGHT] / n)  # as if the weights summed to n
    times = choose(status > CONSTANT_X, settings[X_TIMES], math.nan)
    one_end = (states[g, X_MIN] - settings[X_ZERO]) * times / settings[X_OVER]
    other_end = (states[g, X_MAX] - settings[X_ZERO]) * times / settings[X_OVER]
    put(out, slots, X_MEAN, g, mean_x)
    put(out, slots, Y_MEAN, g, mean_y)
    put(out, slots, X_VAR, g, sxx / divisor)
    put(out, slots, Y_VAR, g, (ssr + choose(sxx == 0.0, 0.0, sxy / sxx) * sxy) / divisor)
    put(out, slots, XY_COV, g, sxy / divisor)
    put(out, slots, X_LEAST, g, choose(times > 0.0, one_end, other_end))
    put(out, slots, X_GREATEST, g, choose(times > 0.0, other_end, one_end))


def _put_fit_measures(
    out: Floats, slots: Ints, g: int, slope: float, sxx: float, sxy: float, ssr: float, df: float
) -> float:
    """Returns sigma."""
    explained = slope * sxy
    total = explained + ssr
    r2 = explained / total
    variance = choose(df > 0.0, ssr / df, math.nan)
    sigma = math.sqrt(variance)
    put(out, slots, R2, g, r2)
    put(out, slots, SIGMA, g, sigma)
    if slots[ANY_FIT_MEASURE] >= 0:
        put(out, slots, SS_X, g, sxx)
        put(out, slots, SS_TOTAL, g, total)
        put(out, slots, SS_EXPLAINED, g, explained)
        put(out, slots, SS_RESIDUAL, g, ssr)
        put(out, slots, R, g, choose(slope < 0.0, -1.0, 1.0) * math.sqrt(r2))
        put(out, slots, ADJ_R2, g, 1.0 - variance * (df + 1.0) / total)
    return sigma


def finish_group(
    states: Floats, robust: Floats, g: int, settings: Floats, slots: Ints,
    memo: Floats, memo_row: int, out: Floats,
) -> None:  # fmt: skip
    """`robust` is not read if the errors are classical."""
    status = classify(states, g, settings)
    n = count(states, g, settings)
    weight = states[g, WEIGHT]
    if slots[ANY_MOMENT] >= 0:
        _put_moments(states, g, settings, status, slots, out)

    mean_x, mean_y, sxx, sxy, ssr = _in_units(states, g, settings, status)
    if settings[HAS_INTERCEPT] == 0.0:
        sxx, sxy, ssr = through_origin(weight, mean_x, mean_y, sxx, sxy, ssr)
        mean_x = mean_x * math.nan
    slope = choose(sxx == 0.0, 0.0, sxy / sxx)
    intercept = mean_y - slope * mean_x
    put(out, slots, COUNT, g, n)
    put(out, slots, STATUS, g, status)
    put(out, slots, SLOPE, g, slope)
    put(out, slots, INTERCEPT, g, intercept)
    if slots[ANY_BEYOND_THE_LINE] < 0:
        return

    df = choose(status > CONSTANT_X, freedom(states, g, settings), math.nan)
    ssr = choose((status == NO_DF) & (n <= 1.0 + settings[HAS_INTERCEPT]), 0.0, ssr)
    sigma = _put_fit_measures(out, slots, g, slope, sxx, sxy, ssr, df)
    slope_sigma = sigma
    mean_sigma = sigma
    lean = 0.0 * sigma
    if settings[ERROR_KIND] != CLASSICAL:
        slope_sigma, mean_sigma, lean, df = corrected(robust, g, settings, n, df)
        y_scale = abs(settings[Y_TIMES] / settings[Y_OVER]) + 0.0 * sigma
        slope_sigma = slope_sigma * y_scale
        mean_sigma = mean_sigma * y_scale
        lean = lean * y_scale * (-1.0 if settings[X_TIMES] < 0.0 else 1.0)
    margin = df  # not used unless it is replaced
    if slots[ANY_BOUND] >= 0:
        margin = remembered_critical(memo, memo_row, settings[LEVEL], df)
    test_df = choose(status == OK, df, math.nan)
    root_xx = math.sqrt(sxx)
    slope_se = slope_sigma / root_xx
    put(out, slots, DF, g, df)
    if slots[F] >= 0:
        out[slots[F], g] = (slope / slope_se) * (slope / slope_se)
    _put_coefficient(out, slots, SLOPE, g, slope, slope_se, test_df, margin)
    if slots[ANY_INTERCEPT_TEST] >= 0:
        mean_scale = 1.0 / math.sqrt(weight)
        swing = lean * mean_scale - slope_sigma * (mean_x / root_xx)
        intercept_se = _hypotenuse(mean_sigma * mean_scale, swing)
        put(out, slots, COVARIANCE, g, swing * slope_se)
        _put_coefficient(out, slots, INTERCEPT, g, intercept, intercept_se, test_df, margin)
