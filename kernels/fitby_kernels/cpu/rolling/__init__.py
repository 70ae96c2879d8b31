"""A fit for every row's trailing window, built by merging and never by subtracting.

Neighbouring windows form a segment, and all contain one stretch of rows, its seed. A chain of
merges runs back from the seed to each window's start, and another on to each window's end. A
window is then one more merge. So a row costs three merges, however long its window is.
"""

from fitby_kernels.cpu.rolling.driver import roll

__all__ = ["roll"]
