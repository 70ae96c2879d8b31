"""States to statistics. Both arrive here with a row for each field."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitby_kernels import line
from fitby_kernels import state as s
from fitby_kernels.protocol import Estimator, Floats, Ints
from fitby_kernels.reference.pooling import ratio


def _status(state: Floats, mx: Floats, my: Floats, estimator: Estimator) -> Ints:
    n, w, sxx, sxy, ssr = state[[estimator.count_column, s.WEIGHT, s.SXX, s.SXY, s.SSR]]
    syy = ssr + ratio(sxy, sxx) * sxy
    spread = state[s.X_MAX] - state[s.X_MIN]
    same_x, same_y = (sxx == 0) & (spread == 0), (ssr == 0) & (sxy == 0)
    epsilon, absolute = estimator.x_rounding.epsilon, estimator.x_rounding.absolute
    ulp = np.spacing(abs(state[[s.X_MIN, s.X_MAX]]).max(axis=0)) * (epsilon / np.spacing(1.0))
    rounded_x = (epsilon > 0) & (spread <= 4 * (ulp + absolute)) & estimator.intercept
    if not estimator.intercept:
        sxx, syy = sxx + w * mx * mx, syy + w * my * my
        ssr, same_x, same_y = syy, same_x & (mx == 0), same_y & (my == 0)
    ux, uy = estimator.x_unit.scale, estimator.y_unit.scale
    sxx, syy, ssr = sxx * ux * ux, syy * uy * uy, ssr * uy * uy
    overflow = ~np.isfinite([mx, my, sxx, syy, w]).all(axis=0)
    tiny_x = ~same_x & (sxx < s.SMALLEST_NORMAL)
    tiny_y = ~same_y & (syy < s.SMALLEST_SAFE_TOTAL) & (ssr < s.SMALLEST_NORMAL)
    k = 1 + estimator.intercept
    no_df = state[estimator.freedom_column] <= k
    too_few = n < max(k, estimator.min_n)
    tests = [overflow | tiny_x | tiny_y, too_few, same_x | rounded_x, no_df, same_y, n >= 0]
    return np.asarray(np.argmax(tests, axis=0))  # the first that holds, in the order of STATUSES


def means(state: Floats, x_zero: float, y_zero: float) -> tuple[Floats, Floats]:
    return (
        (state[s.X_ORIGIN] - x_zero) + (state[s.X_LOW] + state[s.X_OFFSET]),
        (state[s.Y_ORIGIN] - y_zero) + (state[s.Y_LOW] + state[s.Y_OFFSET]),
    )


def corrected(robust: Floats, n: Floats, estimator: Estimator) -> tuple[Floats, Floats]:
    """The two sigmas and the lean; and the degrees of freedom of tests."""
    df, clusters = n - 1 - estimator.intercept, robust[line.ROBUST_SCORES]
    factor = {
        "hc1": n / df,
        "hac": n / df / (estimator.lags + 1),
        "cluster": np.where(clusters > 1, clusters / (clusters - 1) * (n - 1) / df, np.nan),
    }.get(estimator.se, 1.0)
    sigmas = robust[[line.ROBUST_SLOPE_SIGMA, line.ROBUST_MEAN_SIGMA, line.ROBUST_LEAN]]
    return sigmas * np.sqrt(factor), clusters - 1 if estimator.se == "cluster" else df


def statistics(state: Floats, robust: Floats, estimator: Estimator) -> dict[str, NDArray[Any]]:
    rows, n, w = state[[estimator.count_column, estimator.freedom_column, s.WEIGHT]]
    mx, my = means(state, estimator.x_unit.zero, estimator.y_unit.zero)
    status = _status(state, mx, my, estimator)
    ux, uy = estimator.x_unit.scale, estimator.y_unit.scale
    mx, my = mx * ux, my * uy
    sxx, sxy, ssr = state[s.SXX] * ux * ux, state[s.SXY] * ux * uy, state[s.SSR] * uy * uy
    b = ratio(sxy, sxx)
    a = my - b * mx
    moments = {"x_var": sxx, "y_var": ssr + b * sxy, "xy_cov": sxy}
    fit = {name: total / (n - 1) * (n / w) for name, total in moments.items()}
    ends = (state[[s.X_MIN, s.X_MAX]] - estimator.x_unit.zero) * ux
    fit |= {"x_min": ends.min(axis=0), "x_max": ends.max(axis=0)}
    df = np.maximum(n - 1 - estimator.intercept, 0)
    if not estimator.intercept:
        raw_xx = sxx + w * mx * mx
        b, ssr = (sxy + w * mx * my) / raw_xx, ssr + w * a * (sxx / raw_xx) * a
        a, sxx = a * np.nan, raw_xx
    ssr = np.where(rows == 1 + estimator.intercept, 0.0, ssr)
    explained = b * sxx * b
    total = explained + ssr
    r2 = explained / total
    fit |= {"slope": b, "intercept": a, "r2": r2, "r": np.sign(b) * np.sqrt(r2), "df": df}
    fit |= {"ss_total": total, "ss_explained": explained, "ss_residual": ssr, "ss_x": sxx}
    sigma = np.sqrt(ssr / df)
    slope_sigma, mean_sigma, lean = sigma, sigma, 0 * sigma
    if robust.size:
        sigmas, fit["df"] = corrected(robust, n, estimator)
        slope_sigma, mean_sigma, lean = sigmas * abs(uy)
    b_se = slope_sigma / np.sqrt(sxx)
    swing = lean * np.sign(ux) / np.sqrt(w) - mx * b_se
    a_se = np.hypot(mean_sigma / np.sqrt(w), swing) + 0 * a
    errors = {"sigma": sigma, "slope_se": b_se, "intercept_se": a_se, "f": (b / b_se) ** 2}
    errors |= {"slope_t": b / b_se, "intercept_t": np.where(total > 0, a / a_se, np.nan)}
    errors["adj_r2"] = 1 - (ssr / df) / (total / (df + 1))
    errors["slope_intercept_cov"] = swing * b_se + 0 * a
    found: dict[str, NDArray[Any]] = {"n": rows, "status": status}
    for group, defined in (
        ({"x_mean": mx, "y_mean": my}, (status > 0) & (n > 0)),
        (fit, status > 2),
        (errors, status > 3),
    ):
        found |= {name: np.where(defined, values, np.nan) for name, values in group.items()}
    return found
