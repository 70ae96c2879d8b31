"""Dates, timestamps and durations as counts of a unit from an origin."""

import contextlib
import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from fitby.errors import FitbyError, quote
from fitby.options import DEFAULT_TIME_UNIT, Model, TimeUnit

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_YEAR = 36_525 * _DAY // 100

NANOSECONDS: dict[TimeUnit, int] = {
    "nanosecond": 1,
    "microsecond": 10**3,
    "millisecond": 10**6,
    "second": _SECOND,
    "minute": 60 * _SECOND,
    "hour": 3_600 * _SECOND,
    "day": _DAY,
    "week": 7 * _DAY,
    "month": _YEAR // 12,
    "quarter": _YEAR // 4,
    "year": _YEAR,
}
_TICKS = {"s": _SECOND, "ms": 10**6, "us": 10**3, "ns": 1}


def is_instant(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def is_time(kind: pa.DataType) -> bool:
    """An instant, a duration or a time of day."""
    return bool(is_instant(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind))


def sort_of(kind: pa.DataType) -> str:
    """Values of one sort can stand in for each other. A time with no zone counts as UTC."""
    if not is_instant(kind):
        return "a duration" if is_time(kind) else "a number"
    zoned = getattr(kind, "tz", None) not in (None, "UTC", "Etc/UTC", "+00:00")
    return "a timestamp with a time zone" if zoned else "a date or timestamp"


def may_meet(one: pa.DataType, other: pa.DataType) -> bool:
    """Two zones name the same instants; a local time beside a zone could be meant in either."""
    zoned = all(getattr(kind, "tz", None) for kind in (one, other))
    return zoned or pa.null() in (one, other) or sort_of(one) == sort_of(other)


def check_time_options(model: Model, kinds: Sequence[pa.DataType]) -> bool:
    """Whether any type that is counted is a time. Options for times are refused if none is."""
    if pa.null() in kinds:  # a blank column may be meant for times
        return any(map(is_time, kinds))
    if model.time_unit != DEFAULT_TIME_UNIT and not any(map(is_time, kinds)):
        raise FitbyError("time_unit was given, but no term uses a date, timestamp or duration")
    if model.time_origin is not None and not any(map(is_instant, kinds)):
        raise FitbyError("time_origin was given, but no term uses a date or timestamp")
    return any(map(is_time, kinds))


def tick_nanoseconds(kind: pa.DataType) -> int:
    if pa.types.is_date(kind):
        return _DAY if pa.types.is_date32(kind) else _TICKS["ms"]
    return _TICKS[kind.unit]


def parse_instant(text: str) -> pa.TimestampScalar:
    """ISO 8601 text in the coarsest unit that holds it, with a zone only if it names one."""
    for unit in _TICKS:
        for zone in (None, "UTC"):
            with contextlib.suppress(pa.ArrowInvalid):
                return pa.scalar(text).cast(pa.timestamp(unit, zone))
    raise FitbyError(f"{quote(text)} is not an ISO time such as '2024-03-01' or '2024-03-01 09:30'")


@dataclass(frozen=True)
class Clock:
    unit: TimeUnit
    origin_nanoseconds: int = 0

    @classmethod
    def of(cls, unit: TimeUnit, origin: object) -> Self:
        if origin is None:
            return cls(unit)
        if isinstance(origin, np.datetime64):
            origin = str(origin.astype(np.promote_types(origin.dtype, "M8[s]")))
        if isinstance(origin, datetime.date):
            origin = origin.isoformat()
        if not isinstance(origin, str):
            raise FitbyError(f"time_origin must be a date, a datetime or ISO text: {quote(origin)}")
        try:
            instant = parse_instant(origin)
        except FitbyError as error:
            raise FitbyError(f"time_origin: {error}") from None
        return cls(unit, instant.value * tick_nanoseconds(instant.type))

    @property
    def unit_nanoseconds(self) -> int:
        return NANOSECONDS[self.unit]

    @property
    def origin(self) -> str:
        """As ISO text, in UTC."""
        seconds, nanoseconds = divmod(self.origin_nanoseconds, _SECOND)
        fraction = f".{nanoseconds:09}".rstrip("0") if nanoseconds else ""
        return f"{np.datetime64(seconds, 's')}{fraction}Z"
