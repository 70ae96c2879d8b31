"""The one merge, behind blocks, threads, batches and windows alike."""

import math

from fitby_kernels.protocol import Floats
from fitby_kernels.state import (
    ROWS,
    SMALLEST_NORMAL,
    SSR,
    SXX,
    SXY,
    UNDERFLOWED,
    WEIGHT,
    WIDTH,
    X_LOW,
    X_MAX,
    X_MIN,
    X_OFFSET,
    X_ORIGIN,
    Y_LOW,
    Y_OFFSET,
    Y_ORIGIN,
)

# A share of Sxx so small that it adds nothing, though the slope that it carries may.
NEGLIGIBLE = 1e-80


def choose(condition: bool, if_true: float, if_false: float) -> float:
    """Unlike an `if`, this also works on several states side by side."""
    return if_true if condition else if_false


def anywhere(condition: bool) -> bool:
    """Whether it holds for any of the states that lie side by side."""
    return condition


def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def slope_of(sxx: float, sxy: float) -> float:
    """Zero where x has no spread to speak of."""
    return choose(sxx >= SMALLEST_NORMAL, sxy / sxx, 0.0)


def through_origin(
    weight: float, mean_x: float, mean_y: float, sxx: float, sxy: float, ssr: float
) -> tuple[float, float, float]:
    """Sxx, Sxy and SSR about the origin, from those about the means."""
    intercept = mean_y - slope_of(sxx, sxy) * mean_x
    raw_xx = sxx + weight * mean_x * mean_x
    # Forcing the line through the origin costs the square of the intercept that it had.
    cost = weight * intercept * choose(raw_xx == 0.0, 1.0, sxx / raw_xx) * intercept
    return raw_xx, sxy + weight * mean_x * mean_y, ssr + cost


def merge(a: Floats, i: int, b: Floats, j: int) -> None:
    """Add state `b[j]` to state `a[i]`."""
    if a[i, WEIGHT] == 0.0:
        for field in range(WIDTH):
            a[i, field] = b[j, field]
    elif b[j, WEIGHT] > 0.0:
        combine(a, i, b, j, a, i)
    if a.shape[1] > ROWS:
        a[i, ROWS] += b[j, ROWS]


def _spread_between(
    xx_a: float, xy_a: float, xx_b: float, xy_b: float, h: float, dx: float, dy: float, sxx: float
) -> float:
    """SSR only ever grows: by the gap between parallel lines, and by the gap between the slopes."""
    within_xx = xx_a + xx_b
    within_xy = xy_a + xy_b
    gap = dy - (within_xy / within_xx) * dx
    growth = choose(within_xx > NEGLIGIBLE * sxx, h * gap * (within_xx / sxx) * gap, 0.0)
    faint = (within_xx > 0.0) & (within_xx <= NEGLIGIBLE * sxx)
    if anywhere(faint):
        # The same, without dy and in an order that neither overflows nor underflows.
        gap = (within_xy / math.sqrt(within_xx)) * (dx / math.sqrt(sxx))
        growth = choose(faint, h * gap * gap, growth)
    growth = choose(sxx < SMALLEST_NORMAL, h * dy * dy, growth)
    two_slopes = (xx_a > 0.0) & (xx_b > 0.0)
    if anywhere(two_slopes):
        turn = xy_a / xx_a - xy_b / xx_b
        leverage = choose(xx_a < xx_b, xx_a, xx_b) * (choose(xx_a < xx_b, xx_b, xx_a) / within_xx)
        growth = growth + choose(two_slopes, turn * leverage * turn, 0.0)
    return growth


def _distance(a: Floats, i: int, b: Floats, j: int, origin: int) -> float:
    """From one mean to the other. An origin's low part and offset are the fields after it."""
    far = (b[j, origin] - a[i, origin]) + (b[j, origin + 1] - a[i, origin + 1])
    return far + (b[j, origin + 2] - a[i, origin + 2])  # type: ignore[no-any-return]


def _moved_mean(
    a: Floats, i: int, b: Floats, j: int, origin: int, from_b: bool, step: float
) -> tuple[float, float, float]:
    """The origin follows the mean, so that one far first row costs no digits later."""
    offset = choose(from_b, b[j, origin + 2], a[i, origin + 2]) + step
    high, offset = two_sum(choose(from_b, b[j, origin], a[i, origin]), offset)
    return high, choose(from_b, b[j, origin + 1], a[i, origin + 1]), offset


def combine(a: Floats, i: int, b: Floats, j: int, out: Floats, k: int) -> None:
    """Set `out[k]`, but for its count of rows, to `a[i]` and `b[j]` merged. Either may be empty."""
    weight_a = a[i, WEIGHT]
    weight_b = b[j, WEIGHT]
    both = (weight_a > 0.0) & (weight_b > 0.0)
    # A mean moves from the heavier state: a long step would round away a narrow spread.
    from_b = weight_b > weight_a
    share = choose(both, choose(from_b, weight_a, weight_b) / (weight_a + weight_b), 0.0)
    h = choose(from_b, weight_b, weight_a) * share
    dx = choose(both, _distance(a, i, b, j, X_ORIGIN), 0.0)
    dy = choose(both, _distance(a, i, b, j, Y_ORIGIN), 0.0)

    sxx = (a[i, SXX] + b[j, SXX]) + h * dx * dx
    sxy = choose(sxx < SMALLEST_NORMAL, 0.0, (a[i, SXY] + b[j, SXY]) + h * dx * dy)
    growth = _spread_between(a[i, SXX], a[i, SXY], b[j, SXX], b[j, SXY], h, dx, dy, sxx)
    ssr = (a[i, SSR] + b[j, SSR]) + growth
    ssr = choose((ssr == 0.0) & (sxy == 0.0) & (dy != 0.0), UNDERFLOWED, ssr)

    share = choose(from_b, 0.0 - share, share)
    x_origin, x_low, x_offset = _moved_mean(a, i, b, j, X_ORIGIN, from_b, dx * share)
    y_origin, y_low, y_offset = _moved_mean(a, i, b, j, Y_ORIGIN, from_b, dy * share)
    only_b = weight_a == 0.0
    x_min = choose(only_b | (both & (b[j, X_MIN] < a[i, X_MIN])), b[j, X_MIN], a[i, X_MIN])
    x_max = choose(only_b | (both & (b[j, X_MAX] > a[i, X_MAX])), b[j, X_MAX], a[i, X_MAX])
    out[k, WEIGHT] = weight_a + weight_b
    out[k, X_ORIGIN], out[k, X_LOW], out[k, X_OFFSET] = x_origin, x_low, x_offset
    out[k, Y_ORIGIN], out[k, Y_LOW], out[k, Y_OFFSET] = y_origin, y_low, y_offset
    out[k, SXX], out[k, SXY], out[k, SSR] = choose(sxx < SMALLEST_NORMAL, 0.0, sxx), sxy, ssr
    out[k, X_MIN], out[k, X_MAX] = x_min, x_max
