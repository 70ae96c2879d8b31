"""Columns that lie in a GPU's memory, and stay there.

NumPy's functions hand such arrays on to CuPy, so this package need not import it.
"""
