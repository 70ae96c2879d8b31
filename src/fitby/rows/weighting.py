"""The rules for weights, in functions that take host and device arrays alike."""

import math
from collections.abc import Iterable

import numpy as np

from fitby.columns.buffers import Mask
from fitby.errors import FitbyError
from fitby.options import MOST_ROWS
from fitby_kernels.protocol import Floats, Values
from fitby_kernels.state import WEIGHT


def checked(weights: Floats, label: str, kind: str) -> Mask | None:
    """Refuse bad weights. Returns where rows count, or None if all do."""
    counts = None
    if not float(weights.min()) > 0:  # which one NaN also fails
        _refuse(
            weights, weights < 0, label, "is negative; mend it, or set it to 0 to leave the row out"
        )
        counts = weights > 0
    if kind == "frequency":
        broken = (np.floor(weights) < weights) | (weights == math.inf)
        _refuse(weights, broken, label, "is no count of rows; use weight_kind 'analytic'")
    return counts


def check_totals(states: Iterable[Floats]) -> None:
    """Of frequency weights."""
    check_total(max((float(own[:, WEIGHT].max()) for own in states), default=0))


def check_total(greatest: float) -> None:
    if greatest > MOST_ROWS:
        raise FitbyError("a group's frequency weights add up to more than 2**53 rows")


def _refuse(weights: Floats, bad: Mask, label: str, fault: str) -> None:
    if bad.any():
        raise FitbyError(f"{label}: the weight {float(weights[bad][0])!r} {fault}")


def left_out(y: Values, counts: Mask | None) -> Values:
    """y as missing in the rows that do not count, which is how kernels know to drop them."""
    return y if counts is None else Values(np.where(counts, y.high, math.nan), y.low)
