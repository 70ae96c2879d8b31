"""The state of a group: one row of a float64 matrix, from which every statistic follows.

A mean is `origin + low + offset`. The origin is a float near the data, `low` holds the digits of
a wide integer that one float cannot, and the offset is small. Two means are subtracted part by
part, so their distance keeps its digits however far both lie from zero.

A group with no usable rows is all zeros. Means and sums are weighted if the rows are.
"""

import sys

WEIGHT = 0  # without weights, the number of rows
X_ORIGIN = 1
X_LOW = 2
X_OFFSET = 3
Y_ORIGIN = 4
Y_LOW = 5
Y_OFFSET = 6
SXX = 7  # centred sum of squares of x
SXY = 8  # centred sum of products
SSR = 9  # residual sum of squares; carried, because Syy - Sxy**2 / Sxx cancels on a tight fit
X_MIN = 10
X_MAX = 11
WIDTH = 12
ROWS = 12  # only the states of weighted rows have this column
EFFECTIVE_ROWS = 13  # and only those of windows with a half-life have this: Kish's n

SMALLEST_NORMAL = sys.float_info.min

# Stands in for an SSR that underflowed, so that zero sums always mean that y is constant.
UNDERFLOWED = 5e-324

# With a total sum of squares below this, a subnormal SSR may be more than rounding noise.
SMALLEST_SAFE_TOTAL = 1e-288


def width_of(weighted: bool) -> int:
    return WIDTH + weighted
