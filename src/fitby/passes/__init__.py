"""Second passes over rows, against the lines of a finished fit.

All work alike: `walk` finds each row's group and measures the row against its line. The measures
are then the answer, or else pairs of them are accumulated by group, as x and y were.
"""
