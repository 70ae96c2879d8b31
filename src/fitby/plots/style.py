"""What all figures share."""

from dataclasses import dataclass

from fitby.errors import printable
from fitby.options import Interval

POINTS, LINE, FAINT = "#3b6ea5", "#c8452c", "#a9b4bf"

SETTINGS = {
    # Names and keys come from the data, and must never be read as TeX.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "date.converter": "concise",
    "font.size": 9,
}


@dataclass(frozen=True)
class Style:
    title: str
    interval: Interval | None
    level: float
    residuals: bool


def label(text: str, longest: int = 100) -> str:
    shown = printable(text)
    return shown if len(shown) <= longest else f"{shown[: longest - 3]}..."
