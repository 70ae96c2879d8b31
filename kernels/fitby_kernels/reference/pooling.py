"""Rows to states, and states that share a key to one."""

import numpy as np

from fitby_kernels import state as s
from fitby_kernels.protocol import Floats, Groups, Ints, Rows


def one_state_per_row(rows: Rows) -> Groups:
    states = np.zeros((len(rows.keys), s.width_of(weighted=rows.weights is not None)))
    states[:, s.WEIGHT] = 1 if rows.weights is None else rows.weights
    states[:, s.ROWS :] = 1
    states[:, s.X_ORIGIN] = states[:, s.X_MIN] = states[:, s.X_MAX] = rows.x.high
    states[:, s.Y_ORIGIN] = rows.y.high
    states[:, s.X_LOW] = 0 if rows.x.low is None else rows.x.low
    states[:, s.Y_LOW] = 0 if rows.y.low is None else rows.y.low
    states[np.isnan(rows.x.high) | np.isnan(rows.y.high)] = 0
    return Groups(rows.keys, states)


def ratio(above: Floats, below: Floats) -> Floats:
    return np.where(below >= s.SMALLEST_NORMAL, above / below, 0.0)


def pool(parts: Floats, starts: Ints, sizes: Ints) -> Floats:
    """Means, then centred products, then residuals, over the parts of each group."""

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, starts)

    def each(per_group: Floats) -> Floats:
        return np.repeat(per_group, sizes)

    w, used = parts[s.WEIGHT], parts[s.WEIGHT] > 0
    out = np.zeros((len(parts), len(starts)))
    out[s.ROWS :] = np.add.reduceat(parts[s.ROWS :], starts, axis=1)
    out[s.WEIGHT] = total(w)

    def deviations(origin: int, low: int, offset: int) -> Floats:
        def from_origin() -> Floats:
            far = (parts[origin] - each(out[origin])) + (parts[low] - each(out[low]))
            return np.where(used, far + parts[offset], 0.0)

        out[origin], out[low] = parts[origin][starts], parts[low][starts]
        out[origin] += ratio(total(w * from_origin()), out[s.WEIGHT])
        out[offset] = ratio(total(w * from_origin()), out[s.WEIGHT])
        return np.where(used, from_origin() - each(out[offset]), 0.0)

    dx = deviations(s.X_ORIGIN, s.X_LOW, s.X_OFFSET)
    dy = deviations(s.Y_ORIGIN, s.Y_LOW, s.Y_OFFSET)
    sxx = total(parts[s.SXX] + w * dx * dx)
    out[s.SXX] = np.where(sxx < s.SMALLEST_NORMAL, 0.0, sxx)
    out[s.SXY] = np.where(sxx < s.SMALLEST_NORMAL, 0.0, total(parts[s.SXY] + w * dx * dy))
    slope = each(ratio(out[s.SXY], out[s.SXX]))
    turn = ratio(parts[s.SXY], parts[s.SXX]) - slope
    out[s.SSR] = total(parts[s.SSR] + turn * parts[s.SXX] * turn + w * (dy - slope * dx) ** 2)
    out[s.SSR][(out[s.SSR] == 0) & (out[s.SXY] == 0) & (total(abs(dy)) > 0)] = s.UNDERFLOWED
    out[s.X_MIN] = np.minimum.reduceat(np.where(used, parts[s.X_MIN], np.inf), starts)
    out[s.X_MAX] = np.maximum.reduceat(np.where(used, parts[s.X_MAX], -np.inf), starts)
    return np.where(out[s.WEIGHT] > 0, out, 0.0).T.copy()
