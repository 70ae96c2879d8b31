"""One line along an axis of N-dimensional arrays: NumPy's, CuPy's, Dask's and xarray's."""

from fitby.cubes.fitting import fit_cube
from fitby.cubes.result import ArrayFit

__all__ = ["ArrayFit", "fit_cube"]
