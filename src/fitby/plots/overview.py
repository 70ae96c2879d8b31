"""All groups in one figure: the distribution of slopes, and each against its precision."""

from typing import Any

import numpy as np

from fitby.plots.style import FAINT, LINE, POINTS, Style
from fitby.tables.ensemble import Ensemble
from fitby_kernels.arithmetic.student import critical_value
from fitby_kernels.protocol import Floats

# More groups are drawn as a density, which costs the same to show however many there are.
MOST_POINTS = 5000
CELLS = 120

# A few wild slopes would squeeze all others into one bar.
TRIMMED_SHARE = 0.005


def draw(figure: Any, fits: Ensemble, style: Style) -> None:
    figure.set_size_inches(10.5, 4.2)
    left, right = figure.subplots(1, 2)
    left.set(xlabel="slope", ylabel="groups")
    right.set(xlabel="slope", ylabel="precision (1 / standard error)")
    found = np.hstack(
        [pair.statistics(["slope", "slope_se", "slope_p", "df"]) for pair in fits.pairs]
    )
    slope, error, p, df = found[:, np.isfinite(found[0])]
    counted = "groups" if len(fits.pairs) == 1 else "lines"
    title = f"{len(slope):,} of {len(fits):,} {counted} have a slope"
    if len(slope):
        limits = _limits(slope)
        if beyond := np.count_nonzero((slope < limits[0]) | (slope > limits[1])):
            title += f"; {beyond:,} off the axis"
        _histogram(left, slope, p < 1 - style.level, limits, style.level)
        if (precise := (error > 0) & np.isfinite(error)).any():
            _funnel(figure, right, slope[precise], 1 / error[precise], limits)
            _threshold(right, float(np.median(df[precise]).round()), style.level)
    left.set_title(title)


def _limits(values: Floats) -> tuple[float, float]:
    """All of the values, unless the outermost lie far from the rest."""
    least, low, high, greatest = np.quantile(values, [0, TRIMMED_SHARE, 1 - TRIMMED_SHARE, 1])
    room = (high - low) / 4
    low, high = max(least, low - room), min(greatest, high + room)
    margin = max((high - low) / 50, abs(high) * 1e-6) or 1.0
    return low - margin, high + margin


def _histogram(
    axes: Any, slope: Floats, significant: Any, limits: tuple[float, float], level: float
) -> None:
    bars = int(np.clip(2 * len(slope) ** 0.5, 8, CELLS))
    counts, edges = np.histogram(slope, bars, limits)
    sure, _ = np.histogram(slope[significant], bars, limits)
    axes.stairs(counts, edges, fill=True, color=FAINT, label="others")
    name = f"p < {1 - level:g}: {np.count_nonzero(significant):,}"
    axes.stairs(sure, edges, fill=True, color=POINTS, label=name)
    median = np.median(slope)
    axes.axvline(median, ymax=0.9, color=LINE, linewidth=1, label=f"median {median:.4g}")
    axes.set_xlim(limits)
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.set_ylim(0, 1.15 * counts.max())
    axes.legend(frameon=False, loc="upper center", ncols=3)


def _funnel(
    figure: Any, axes: Any, slope: Floats, precision: Floats, limits: tuple[float, float]
) -> None:
    from matplotlib.ticker import LogLocator

    logs = np.log10(precision)
    bottom, top = _limits(logs)
    heights = bottom - 0.1, top + 0.1
    if len(slope) <= MOST_POINTS:
        size = float(np.clip(2000 / len(slope), 4, 20))
        axes.scatter(slope, precision, s=size, color=POINTS, alpha=0.6, linewidths=0)
    else:
        counts, across, up = np.histogram2d(slope, logs, CELLS, [limits, heights])
        counts = np.ma.masked_equal(counts.T, 0)
        mesh = axes.pcolormesh(
            across, 10**up, counts, norm="log", cmap="viridis_r", rasterized=True
        )
        bar = figure.colorbar(mesh, label="groups", format="%g")
        bar.minorticks_off()
    axes.set(yscale="log", xlim=limits, ylim=10 ** np.array(heights))
    # The usual labels of a logarithmic axis are TeX.
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    if heights[1] - heights[0] < 3:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def _threshold(axes: Any, df: float, level: float) -> None:
    bottom, top = axes.get_ylim()
    precision = np.geomspace(bottom, top, 200)
    for side in (-1, 1):
        slope = side * critical_value(level, df) / precision
        axes.plot(slope, precision, "--", color=LINE, linewidth=1)
    axes.set_title(f"dashes: p = {1 - level:g} at the median df, {df:,.0f}")
