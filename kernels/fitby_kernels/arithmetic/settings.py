"""An estimator, and the columns that are asked for, as the arrays that a kernel can take."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from fitby_kernels.protocol import ERROR_KINDS, Estimator, Floats, Ints

# fmt: off
(
    HAS_INTERCEPT, MIN_N, COUNT_COLUMN, FREEDOM_COLUMN, IS_FREQUENCY, ERROR_KIND, LAGS,
    X_TIMES, X_OVER, X_ZERO, Y_TIMES, Y_OVER, Y_ZERO, EPSILON, ABSOLUTE, LEVEL,
) = range(16)
# fmt: on

CLASSICAL, HC0, HC1, HC2, HC3, CLUSTER, HAC = range(len(ERROR_KINDS))


def settings_of(estimator: Estimator, level: float) -> Floats:
    x, y, rounding = estimator.x_unit, estimator.y_unit, estimator.x_rounding
    model = [estimator.intercept, estimator.min_n, estimator.count_column, estimator.freedom_column]
    errors = [estimator.weight_kind == "frequency", ERROR_KINDS.index(estimator.se), estimator.lags]
    units = [x.times, x.over, x.zero, y.times, y.over, y.zero]
    return np.array([*model, *errors, *units, rounding.epsilon, rounding.absolute, level])


@functools.lru_cache
def slots_of(names: tuple[str, ...], known: Sequence[str], sets: Iterable[Iterable[int]]) -> Ints:
    """The row of the output that takes each known name, or -1; then a flag for each set."""
    slots = [names.index(name) if name in names else -1 for name in known]
    return np.array(slots + [max(slots[each] for each in members) for members in sets], np.int64)
