"""The options that shape a window."""

import datetime
import numbers
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fitby.columns import buffers
from fitby.columns.times import is_instant, is_time, tick_nanoseconds
from fitby.errors import FitbyError, quote
from fitby.options import MOST_ROWS, check_column, check_count
from fitby.windows.spans import Span
from fitby_kernels.protocol import Ints, Window

DEFAULT_MIN_N = 3


@dataclass(frozen=True)
class Shape:
    order: str
    window: int | Span | None
    halflife: float | Span | None
    lag: int

    @classmethod
    def of(cls, order: Any, window: Any, halflife: Any, lag: Any) -> Self:
        if order is None:
            raise FitbyError(
                "rolling needs order: the column that puts each group's rows in time order"
            )
        check_column("order", order)
        check_count("lag", lag, 0, MOST_ROWS)
        window, halflife = _length("window", window), _length("halflife", halflife)
        if not isinstance(window, Span):
            check_count("window", window, 1, MOST_ROWS)
        if isinstance(halflife, Span) and halflife.months:
            raise FitbyError("halflife must be a fixed span, and months differ; give it in days")
        is_number = isinstance(halflife, numbers.Real) and not isinstance(halflife, bool)
        if not isinstance(halflife, Span | None) and not (
            is_number and 1e-9 < halflife <= MOST_ROWS
        ):
            raise FitbyError(
                f"halflife must be a positive number of rows or a span, not {quote(halflife)}"
            )
        window = window if isinstance(window, Span | None) else int(window)
        return cls(order, window, halflife, int(lag or 0))

    def least_rows(self, min_n: int | None) -> int:
        if min_n is not None:
            return min_n
        return self.window if isinstance(self.window, int) else DEFAULT_MIN_N

    @property
    def goes_by_time(self) -> bool:
        return isinstance(self.window, Span) or isinstance(self.halflife, Span)

    def check(self, kind: pa.DataType, min_n: int, repeated: bool) -> None:
        """`kind` is the order's type. With `repeated` rows, n may exceed the window."""
        if isinstance(self.window, int) and min_n > self.window and not repeated:
            raise FitbyError(
                f"min_n is {min_n}, which a window of {self.window} rows never reaches"
            )
        given, kind = kind, buffers.plain_type(kind)
        by_calendar = isinstance(self.window, Span) and self.window.months
        if (
            self.goes_by_time
            and kind != pa.null()
            and not (is_instant if by_calendar else is_time)(kind)
        ):
            found = f"order={quote(self.order)} is of type {given}"
            mend = "convert it, or count in rows"
            raise FitbyError(f"a span needs an order of dates or timestamps, but {found}; {mend}")

    def for_kernels(self, ticks: Ints, kind: pa.DataType) -> Window:
        """`ticks` are the arranged rows' order."""
        window, halflife, reaches = self.window, self.halflife, None
        if isinstance(window, Span):
            reaches = window.reaches(ticks, kind)
        elif window is None and self.goes_by_time:
            reaches = np.array([-1])  # without end, but tied rows share a window
        timed = isinstance(halflife, Span)
        length = (
            halflife.nanoseconds / tick_nanoseconds(kind)
            if isinstance(halflife, Span)
            else halflife
        )
        rows = window if isinstance(window, int) else 0
        return Window(rows, reaches, self.lag, float(length or 0), timed)


def _length(option: str, given: Any) -> Any:
    """A span, or else what may be a number of rows. A command line has only text for either."""
    if isinstance(given, str) and re.fullmatch(r"-?\d{1,20}(\.\d+)?(e[-+]\d\d)?", given):
        return int(given) if given.lstrip("-").isdigit() else float(given)
    if isinstance(given, str | datetime.timedelta | np.timedelta64):
        return Span.of(option, given)
    if not isinstance(given, numbers.Real | None):
        wanted = "a number of rows, a timedelta, or a span such as '90d'"
        raise FitbyError(f"{option} must be {wanted}, not {quote(given)}")
    return given
