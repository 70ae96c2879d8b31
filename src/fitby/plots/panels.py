"""Small multiples: each group's points, line and band, over its residuals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitby.plots.samples import Panel
from fitby.plots.style import LINE, POINTS, Style, label

INCHES = 3.0, 2.7
TICKS = 4


def draw(figure: Any, panels: Sequence[Panel], style: Style) -> None:
    across = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    down = math.ceil(len(panels) / across)
    zoom = 2 if len(panels) == 1 else 1.3 if len(panels) == 2 else 1
    figure.set_size_inches(zoom * INCHES[0] * across + 0.4, zoom * INCHES[1] * down + 0.5)
    heights = [3, 1] if style.residuals else [1]
    grid = figure.add_gridspec(len(heights) * down, across, height_ratios=heights * down)
    differ = len({(panel.y_name, panel.x_name) for panel in panels}) > 1
    for number, panel in enumerate(panels):
        row, column = divmod(number, across)
        main = figure.add_subplot(grid[len(heights) * row, column])
        _line(main, panel)
        main.set_ylabel(label(panel.y_name, 28) if column == 0 or differ else "")
        lowest = main
        if style.residuals:
            lowest = figure.add_subplot(grid[2 * row + 1, column], sharex=main)
            _points(lowest, panel.x, panel.residuals)
            lowest.margins(y=0.15)
            lowest.axhline(0, color=LINE, linewidth=0.8)
            lowest.set_ylabel("residual" if column == 0 else "")
            main.tick_params(labelbottom=False)
            main.xaxis.get_offset_text().set_visible(False)
        _thin_ticks(lowest, panel)
        if number + across >= len(panels) or differ:
            lowest.set_xlabel(label(panel.x_name, 40))
    if style.interval:
        figure.supxlabel(f"bands: {100 * style.level:g}% {style.interval} intervals", fontsize=8)


def _points(axes: Any, x: Any, y: Any) -> None:
    size, opacity = np.clip(600 / max(len(x), 1), 3, 14), np.clip(300 / max(len(x), 1), 0.25, 0.8)
    axes.scatter(x, y, s=size, color=POINTS, alpha=opacity, linewidths=0, rasterized=len(x) > 500)


def _line(axes: Any, panel: Panel) -> None:
    _points(axes, panel.x, panel.y)
    fitted, *band = panel.line_y
    if np.isfinite(fitted).any():
        axes.plot(panel.line_x, fitted, color=LINE, linewidth=1.3)
    if band and np.isfinite(band).any():
        axes.fill_between(panel.line_x, *band, color=LINE, alpha=0.15, linewidth=0)
    axes.set_title(f"{label(panel.name, 40)}\n{panel.facts}")


def _thin_ticks(axes: Any, panel: Panel) -> None:
    from matplotlib import dates

    if panel.x.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=2, maxticks=TICKS + 2)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    else:
        axes.locator_params(axis="x", nbins=TICKS)
