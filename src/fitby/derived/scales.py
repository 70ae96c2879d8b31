"""From x and y as they are stored to what the user means by them, and changes of that meaning."""

import numbers
import re
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fitby.columns import buffers
from fitby.columns.times import is_instant, is_time, tick_nanoseconds
from fitby.columns.values import kernel_unit
from fitby.errors import FitbyError, quote
from fitby.tables.fitted import Fitted
from fitby_kernels.protocol import Floats, Unit

Change = tuple[float, float]

UNCHANGED = (0, 1)

_DAY_MICROSECONDS = 86_400e6
# Python's own datetime ends with the years 1 and 9999.
_PYTHON_MICROSECONDS = (-719_162 * _DAY_MICROSECONDS, 2_932_897 * _DAY_MICROSECONDS)
_INT64 = (-9.2e18, 9.2e18)


def finite(option: str, value: Any) -> float:
    if not isinstance(value, numbers.Number) or isinstance(value, complex):
        raise FitbyError(f"{option} must be a number, not {quote(value)}")
    if value != value or abs(value) > sys.float_info.max:  # type: ignore[arg-type]
        raise FitbyError(f"{option} must be finite, not {quote(value)}")
    return float(value)  # type: ignore[arg-type]


def change_of(option: str, given: Any) -> Change:
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise FitbyError(
            f"{option} must be a pair (a, b), for a + b * {option}, not {quote(given)}"
        )
    shift, factor = (finite(f"each part of {option}", part) for part in given)
    if factor == 0:
        raise FitbyError(f"{option}={quote(given)} multiplies by 0, which leaves nothing to fit")
    return shift, factor


def rescaled(fitted: Fitted, x: Change, y: Change) -> Fitted:
    """The states stay as they are, so rows in the old columns still meet their lines."""
    estimator = fitted.estimator
    if (x[0] or y[0]) and not estimator.intercept and estimator.se != "classical":
        raise FitbyError(
            "a shift changes the residuals of a fit through the origin, and robust errors need"
            " those; fit again with the new terms"
        )

    def changed(unit: Unit, shift: float, factor: float) -> Unit:
        times = unit.times * factor
        return Unit(times, unit.over, unit.zero - shift * unit.over / times)

    units = {"x_unit": changed(estimator.x_unit, *x), "y_unit": changed(estimator.y_unit, *y)}
    estimator = replace(estimator, **units)  # type: ignore[arg-type]
    x_name, y_name = _renamed(fitted.x_name, *x), _renamed(fitted.y_name, *y)
    return replace(fitted, estimator=estimator, x_name=x_name, y_name=y_name)


def enclosed(term: str) -> str:
    return term if re.fullmatch(r"[\w.]+(\([^()]*\))?", term) else f"({term})"


def _renamed(term: str, shift: float, factor: float) -> str:
    if (shift, factor) == UNCHANGED:
        return term
    shifted, scaled = (repr(number).removesuffix(".0") for number in (shift, factor))
    return f"{shifted} + " * (shift != 0) + f"{scaled} * " * (factor != 1) + enclosed(term)


def x_values(fitted: Fitted, far: Floats, near: Floats) -> pa.Array:
    """The stored x `far + near` as a time if x is one, and else as a number. Null if neither."""
    kind, unit = fitted.x_type, fitted.estimator.x_unit
    if not is_time(kind) or unit != kernel_unit(kind, fitted.clock):
        values = ((far - unit.zero) + near) * unit.times / unit.over
        return buffers.wrap(values, pa.float64(), ~np.isfinite(values))
    out, (least, greatest) = _finer(kind)
    factor = tick_nanoseconds(kind) // tick_nanoseconds(out)
    start, late = divmod(fitted.clock.origin_nanoseconds * is_instant(kind), tick_nanoseconds(out))
    # Whole ticks are added as integers, as one float cannot hold a date's nanoseconds.
    whole = np.round(far * factor)
    rest = np.round((far * factor - whole) + near * factor + late / tick_nanoseconds(out))
    inside = (least <= start + whole + rest) & (start + whole + rest < greatest)
    whole, rest = (np.where(inside, part, 0.0) for part in (whole, rest))
    half = np.trunc(rest / 2)  # which fits an int64 even where the rest itself does not
    ticks = np.array([whole, half, rest - half]).astype(np.int64).sum(axis=0)
    return buffers.wrap(ticks + np.int64(start * bool(inside.any())), out, ~inside)


def _finer(kind: pa.DataType) -> tuple[pa.DataType, tuple[float, float]]:
    """A type for times between the stored ones, and the ticks that it can show."""
    unit = "ns" if tick_nanoseconds(kind) == 1 else "us"
    if pa.types.is_time(kind):
        return pa.time64(unit), (0, _DAY_MICROSECONDS * (1000 if unit == "ns" else 1))
    if pa.types.is_duration(kind):
        return pa.duration(unit), _INT64
    limits = _INT64 if unit == "ns" else _PYTHON_MICROSECONDS
    return pa.timestamp(unit, getattr(kind, "tz", None)), limits
