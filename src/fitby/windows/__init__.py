"""Rolling fits: from a table and the shape of a window, to the table with each window's fit."""

from fitby.windows.rolling import Rolling

__all__ = ["Rolling"]
