"""The states of stretches of rows, which fade with age if there is a half-life.

A faded state counts its latest usable row in full, so no run of missing rows can wear it away.
"""

import math

from fitby_kernels.arithmetic.block import Columns, fold_block
from fitby_kernels.arithmetic.merge import choose, combine
from fitby_kernels.cpu.compiler.jit import Ints, OutFloats, OutMatrix, inline
from fitby_kernels.state import (
    EFFECTIVE_ROWS,
    ROWS,
    SMALLEST_SAFE_TOTAL,
    SSR,
    SXX,
    SXY,
    WEIGHT,
    X_MAX,
    X_MIN,
    X_ORIGIN,
)

# With a half-life: the sums of the rows' shares and of their squares, and the latest row's time.
SHARES = EFFECTIVE_ROWS
SQUARED_SHARES, TIME_HIGH, TIME_LOW, FIELDS = range(SHARES + 1, SHARES + 5)

# Whether there is a half-life; each row's time; halvings to a tick; whether weights count rows.
Fading = tuple[bool, Ints, float, bool]


@inline
def split(time: int) -> tuple[float, float]:
    """Two floats that hold it exactly."""
    return float(time & -(1 << 32)), float(time & ((1 << 32) - 1))


@inline
def _scale(states: OutMatrix, i: int, factor: float, out: OutMatrix, k: int) -> None:
    for field in (WEIGHT, SXX, SXY, SSR):
        out[k, field] = states[i, field] * factor


@inline
def join(
    a: OutMatrix, i: int, b: OutMatrix, j: int, out: OutMatrix, k: int,
    weighted: bool, fading: Fading, spare: OutMatrix, m: int,
) -> None:  # fmt: skip
    """Set `out[k]` to the state of the rows of `a[i]` followed by those of `b[j]`."""
    fades, _, rate, _ = fading
    if weighted or fades:
        out[k, ROWS] = a[i, ROWS] + b[j, ROWS]
    if not fades:
        combine(a, i, b, j, out, k)
        return
    has_later = b[j, WEIGHT] > 0.0
    age = (b[j, TIME_HIGH] - a[i, TIME_HIGH]) + (b[j, TIME_LOW] - a[i, TIME_LOW])
    factor = math.exp2(choose(has_later & (a[i, WEIGHT] > 0.0), age * -rate, 0.0))
    for field in range(X_ORIGIN, ROWS):
        spare[m, field] = a[i, field]
    _scale(a, i, factor, spare, m)
    out[k, SHARES] = a[i, SHARES] * factor + b[j, SHARES]
    out[k, SQUARED_SHARES] = a[i, SQUARED_SHARES] * factor * factor + b[j, SQUARED_SHARES]
    for field in (TIME_HIGH, TIME_LOW):
        out[k, field] = choose(has_later, b[j, field], a[i, field])
    combine(spare, m, b, j, out, k)


@inline
def settle(states: OutMatrix, i: int) -> None:
    """Make a faded state ready to finish: its shares then add up to Kish's effective n."""
    factor = choose(states[i, WEIGHT] > 0.0, states[i, SHARES] / states[i, SQUARED_SHARES], 0.0)
    _scale(states, i, factor, states, i)
    states[i, EFFECTIVE_ROWS] = states[i, SHARES] * factor
    # A spread that has faded past what a float holds is none, and no sign of underflow.
    sxx, sxy = states[i, SXX], states[i, SXY]
    flat_x = sxx < SMALLEST_SAFE_TOTAL
    flat_y = states[i, SSR] + choose(flat_x, 0.0, sxy / sxx * sxy) < SMALLEST_SAFE_TOTAL
    states[i, SXX] = choose(flat_x, 0.0, sxx)
    states[i, SXY] = choose(flat_x | flat_y, 0.0, sxy)
    states[i, SSR] = choose(flat_y, 0.0, states[i, SSR])
    states[i, X_MIN] = choose(flat_x, states[i, X_MAX], states[i, X_MIN])


@inline
def fold_stretch(
    columns: Columns, fading: Fading, start: int, stop: int, shares: OutFloats,
    states: OutMatrix, g: int,
) -> None:  # fmt: skip
    """Set `states[g]` to the state of one block of rows. `shares` is scratch space."""
    (x, y, x_low, y_low, w, wide, weighted), (fades, times, rate, repeated) = columns, fading
    if not fades:
        fold_block(x, y, x_low, y_low, w, wide, weighted, start, stop, states, g)
        return
    rows = total = squares = 0.0
    latest = 0
    for row in range(stop - 1, start - 1, -1):
        if not (math.isnan(x[row]) or math.isnan(y[row])):
            latest = latest if rows else times[row]
            (high, low), (own_high, own_low) = split(latest), split(times[row])
            share = math.exp2(((own_high - high) + (own_low - low)) * rate)
            copies = w[row] if weighted and repeated else 1.0
            shares[row - start] = share * w[row] if weighted else share
            rows, total = rows + copies, total + copies * share
            squares += copies * share * share
    own = x[start:stop], y[start:stop], x_low[start:stop], y_low[start:stop]
    fold_block(*own, shares, wide, True, 0, stop - start, states, g)
    states[g, ROWS], states[g, SHARES], states[g, SQUARED_SHARES] = rows, total, squares
    states[g, TIME_HIGH], states[g, TIME_LOW] = split(latest)
