"""Which status a group has."""

import math

from fitby_kernels.arithmetic.merge import anywhere, choose, slope_of
from fitby_kernels.arithmetic.settings import (
    ABSOLUTE,
    COUNT_COLUMN,
    EPSILON,
    FREEDOM_COLUMN,
    HAS_INTERCEPT,
    MIN_N,
    X_OVER,
    X_TIMES,
    X_ZERO,
    Y_OVER,
    Y_TIMES,
    Y_ZERO,
)
from fitby_kernels.protocol import STATUSES, Floats
from fitby_kernels.state import (
    SMALLEST_NORMAL,
    SMALLEST_SAFE_TOTAL,
    SSR,
    SXX,
    SXY,
    WEIGHT,
    X_LOW,
    X_MAX,
    X_MIN,
    X_OFFSET,
    X_ORIGIN,
    Y_LOW,
    Y_OFFSET,
    Y_ORIGIN,
)

NON_FINITE, TOO_FEW, CONSTANT_X, NO_DF, CONSTANT_Y, OK = map(float, range(len(STATUSES)))

ROUNDING_ULPS = 4.0


def count(states: Floats, g: int, settings: Floats) -> float:
    return states[g, int(settings[COUNT_COLUMN])]  # type: ignore[no-any-return]


def freedom(states: Floats, g: int, settings: Floats) -> float:
    """The degrees of freedom of the residuals."""
    spare_rows = states[g, int(settings[FREEDOM_COLUMN])] - (1.0 + settings[HAS_INTERCEPT])
    return choose(spare_rows > 0.0, spare_rows, 0.0)


def means(states: Floats, g: int, x_zero: float, y_zero: float) -> tuple[float, float]:
    return (
        (states[g, X_ORIGIN] - x_zero) + (states[g, X_LOW] + states[g, X_OFFSET]),
        (states[g, Y_ORIGIN] - y_zero) + (states[g, Y_LOW] + states[g, Y_OFFSET]),
    )


def power_of_two_below(size: float) -> float:
    power = 1.0
    while power > size:
        power *= 0.5
    while 2.0 * power <= size:
        power *= 2.0
    return power


def _differ_by_rounding(low: float, high: float, epsilon: float, absolute: float) -> bool:
    ulps = (high - low) * (1.0 / ROUNDING_ULPS) - absolute
    size = choose(abs(low) > abs(high), abs(low), abs(high))
    is_close = (ulps > 0.0) & (ulps <= epsilon * size) & (size < math.inf)
    if anywhere(is_close):
        size = power_of_two_below(choose(is_close, size, 1.0))
    return ulps <= epsilon * size


def classify(states: Floats, g: int, settings: Floats) -> float:
    weight = states[g, WEIGHT]
    mean_x, mean_y = means(states, g, settings[X_ZERO], settings[Y_ZERO])
    sxx = states[g, SXX]
    ssr = states[g, SSR]
    syy = ssr + slope_of(sxx, states[g, SXY]) * states[g, SXY]
    x_varies = (sxx != 0.0) | (states[g, X_MIN] != states[g, X_MAX])
    y_varies = (ssr != 0.0) | (states[g, SXY] != 0.0)
    if settings[HAS_INTERCEPT] == 0.0:
        sxx = sxx + weight * mean_x * mean_x
        syy = syy + weight * mean_y * mean_y
        ssr = syy
        x_varies = x_varies | (mean_x != 0.0)
        y_varies = y_varies | (mean_y != 0.0)
    if settings[X_TIMES] != settings[X_OVER] or settings[Y_TIMES] != settings[Y_OVER]:
        x_scale = settings[X_TIMES] / settings[X_OVER]
        y_scale = settings[Y_TIMES] / settings[Y_OVER]
        sxx = sxx * x_scale * x_scale
        syy = syy * y_scale * y_scale
        ssr = ssr * y_scale * y_scale

    # From the last status to the first, which wins.
    status = choose(freedom(states, g, settings) == 0.0, NO_DF, choose(y_varies, OK, CONSTANT_Y))
    if settings[HAS_INTERCEPT] != 0.0 and settings[EPSILON] != 0.0:
        low = states[g, X_MIN]
        rounded = _differ_by_rounding(low, states[g, X_MAX], settings[EPSILON], settings[ABSOLUTE])
        status = choose(rounded, CONSTANT_X, status)
    status = choose(x_varies, status, CONSTANT_X)
    fewest = max(1.0 + settings[HAS_INTERCEPT], settings[MIN_N])
    status = choose(count(states, g, settings) < fewest, TOO_FEW, status)
    # Zero times anything but a finite number is NaN.
    overflows = 0.0 * mean_x + 0.0 * mean_y + 0.0 * sxx + 0.0 * syy + 0.0 * weight != 0.0
    x_underflows = x_varies & (sxx < SMALLEST_NORMAL)
    y_underflows = y_varies & (syy < SMALLEST_SAFE_TOTAL) & (ssr < SMALLEST_NORMAL)
    return choose(overflows | x_underflows | y_underflows, NON_FINITE, status)
