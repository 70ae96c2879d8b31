"""Figures of a fit, drawn with Matplotlib."""

from fitby.plots.figure import Style, check_destination, plot

__all__ = ["Style", "check_destination", "plot"]
