"""A fit's result, and the tables, files and text that it turns into."""

from fitby.results.fit import Fit

__all__ = ["Fit"]
