"""The reference back end: textbook formulas in NumPy, to be checked by eye.

It shares the layout of states and lines with the kernels and, on purpose, none of their arithmetic.
"""

from fitby_kernels.reference.backend import ReferenceBackend

__all__ = ["ReferenceBackend"]
