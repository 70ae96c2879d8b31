"""Student's t distribution, by integration."""

import numpy as np

from fitby_kernels.protocol import Floats


def p_value(t: Floats, df: Floats) -> Floats:
    """With t = sqrt(df) sinh(u), the density of u is proportional to cosh(u) ** -df."""

    def log_cosh(u: Floats) -> Floats:
        return np.asarray(np.where(u > 300, u - np.log(2), np.log1p(2 * np.sinh(u / 2) ** 2)))

    def area_beyond(u: Floats) -> Floats:
        """By the trapezoid rule, on nodes that thin out doubly exponentially."""
        width, area = 1 / (df * np.tanh(u) + np.sqrt(df)), np.zeros_like(u)
        for node in np.arange(-4, 4.5, 1 / 10):
            position = np.exp(node - np.exp(-node))
            v = width * position
            fall = np.log1p(2 * np.sinh(v / 2) ** 2 + np.tanh(u) * np.sinh(v))
            area += np.exp(-df * fall) * v * (1 + np.exp(-node))
        area *= np.exp(-df * log_cosh(u))
        return area

    return area_beyond(np.arcsinh(abs(t) / np.sqrt(df))) / area_beyond(np.zeros_like(df))


def critical_value(level: float, df: Floats) -> Floats:
    """By bisection on a logarithmic scale."""
    distinct, positions = np.unique(df, return_inverse=True)
    low, high = np.full_like(distinct, 1e-20), np.full_like(distinct, 1e20)
    for _ in range(56):
        middle = np.sqrt(low * high)
        beyond = p_value(middle, distinct) < 1 - level
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    return low[positions]
