"""Which figure to draw, and where it goes."""

import os
from collections.abc import Sequence
from typing import Any, get_args

from fitby.errors import FitbyError, explaining, quote
from fitby.options import Interval, check_choice
from fitby.plots import overview, panels, samples
from fitby.plots.style import SETTINGS, Style, label
from fitby.storage import outputs, uris
from fitby.system import extras
from fitby.tables.ensemble import Ensemble

__all__ = ["Style", "check_destination", "plot"]

FORMATS = ("png", "svg", "pdf")
DOTS_PER_INCH = 130


def check_destination(path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> str:
    """Refuse what can be seen to be wrong before any work is done. Returns the format."""
    extras.require("matplotlib", extra="plot")
    outputs.check_path(path, inputs)
    if (ending := uris.name_of(path).lower().rpartition(".")[2]) not in FORMATS:
        raise FitbyError(f"cannot write {quote(os.fspath(path))}: end it in .png, .svg or .pdf")
    return ending


def plot(
    fits: Ensemble,
    data: object,
    groups: object,
    style: Style,
    output: str | os.PathLike[str] | None,
) -> Any:
    matplotlib = extras.require("matplotlib", extra="plot")
    ending = None if output is None else check_destination(output)
    if style.interval is not None:
        check_choice("interval", style.interval, get_args(Interval))
    if data is None and (
        groups is not None or style.interval != "confidence" or not style.residuals
    ):
        raise FitbyError("groups, interval and residuals are for panels, which need the data")
    fits = fits.on_host()
    chosen = None if data is None else samples.collect(fits, data, groups, style)

    with matplotlib.rc_context(SETTINGS):
        # Only a figure that pyplot knows can be shown, but it then stays until it is closed.
        home = "matplotlib.pyplot" if output is None else "matplotlib.figure"
        new = getattr(extras.require(home, extra="plot"), "figure" if output is None else "Figure")
        figure = new(layout="constrained")
        if chosen is None:
            overview.draw(figure, fits, style)
        else:
            panels.draw(figure, chosen, style)
        figure.suptitle(label(style.title, int(13 * figure.get_figwidth())))
        if output is not None:
            attempt = f"cannot write {quote(os.fspath(output))}"
            with explaining(attempt, OSError), outputs.replacing(output) as draft:
                figure.savefig(draft, format=ending, dpi=DOTS_PER_INCH)
    return figure
