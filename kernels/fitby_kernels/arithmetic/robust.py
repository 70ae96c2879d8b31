"""Robust errors, from the scores of a group's rows.

A row's slope score and mean score say how far its residual moves the two estimates. Every robust
covariance is the matrix of raw squares and products of such pairs, or of sums of them. So the
pairs are accumulated as x and y, like any other rows.
"""

import math

from fitby_kernels.arithmetic.merge import through_origin
from fitby_kernels.arithmetic.settings import CLUSTER, ERROR_KIND, HAC, HC1, LAGS
from fitby_kernels.arithmetic.status import means
from fitby_kernels.line import ROBUST_LEAN, ROBUST_MEAN_SIGMA, ROBUST_SCORES, ROBUST_SLOPE_SIGMA
from fitby_kernels.protocol import Floats
from fitby_kernels.state import SSR, SXX, SXY, WEIGHT


def sandwich(scores: Floats, i: int, robust: Floats, g: int) -> None:
    """Set `robust[g]` from the state of the group's scores."""
    mean_x, mean_y = means(scores, i, 0.0, 0.0)
    sxx, sxy, ssr = through_origin(
        scores[i, WEIGHT], mean_x, mean_y, scores[i, SXX], scores[i, SXY], scores[i, SSR]
    )
    root = math.sqrt(sxx) + 0.0 * (sxx + ssr)  # NaN unless both are finite
    robust[g, ROBUST_SLOPE_SIGMA] = root
    robust[g, ROBUST_MEAN_SIGMA] = math.sqrt(ssr)
    robust[g, ROBUST_LEAN] = 0.0 if root == 0.0 else sxy / root
    robust[g, ROBUST_SCORES] = scores[i, WEIGHT]


def corrected(
    robust: Floats, g: int, settings: Floats, n: float, df: float
) -> tuple[float, float, float, float]:
    """The slope's sigma, the mean's sigma, the lean, and the degrees of freedom of tests."""
    factor = df / df  # NaN for a group that has none
    if settings[ERROR_KIND] == HC1:
        factor = n / df
    elif settings[ERROR_KIND] == HAC:
        factor = n / df / (settings[LAGS] + 1.0)
    elif settings[ERROR_KIND] == CLUSTER:
        factor = (n - 1.0) / df
        df = robust[g, ROBUST_SCORES] - 1.0 + 0.0 * df
        factor = factor * (df + 1.0) / df
    root = math.sqrt(factor) + 0.0 * factor
    return (
        root * robust[g, ROBUST_SLOPE_SIGMA],
        root * robust[g, ROBUST_MEAN_SIGMA],
        root * robust[g, ROBUST_LEAN],
        df,
    )
