"""The kinds of array that `fit_arrays` takes, and what it gives back."""

import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fitby
from fitby import FitbyError
from fitby.system import memory_pool
from tests.backends.test_arrays import cube

TIMES = pd.date_range("2020-01-01", periods=24, freq="MS")
CUBE = xr.DataArray(
    cube((5, 24, 4)),
    {"lat": np.arange(5.0), "time": TIMES, "lon": list("abcd"), "height": 2},
    ("lat", "time", "lon"),
)
PLAIN = fitby.fit_arrays(y=CUBE.values, x=TIMES.values, axis=1)


@pytest.mark.parametrize(
    "x",
    [TIMES, TIMES.to_series(), TIMES.tz_localize("UTC"), list(TIMES.date), pa.array(TIMES.date)],
    ids=["index", "series", "zoned", "list", "arrow"],
)
def test_times_of_any_kind_are_an_x(x):
    assert_allclose(fitby.fit_arrays(y=CUBE.values, x=x, axis=1).slope, PLAIN.slope, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "f2", ">f8", "m8[D]", "O"])
def test_values_of_any_type(dtype):
    y = np.array([[0, 1], [0, 1], [1, 0]]).astype(dtype)
    assert_allclose(fitby.fit_arrays(y=y, x=pd.Series([0, 1, 2], dtype="Int8")).slope, [0.5, -0.5])


@pytest.mark.parametrize(("dtype", "axis"), [("f8", 0), ("f4", 0), ("i2", 1)])
def test_a_mapped_cube_is_never_copied(dtype, axis, tmp_path, monkeypatch):
    y = np.memmap(tmp_path / "cube", dtype, "w+", shape=(400, 300, 200))
    y[:] = np.arange(y.shape[axis]).reshape([-1 if a == axis else 1 for a in range(3)])
    x = np.arange(y.shape[axis])
    fitby.fit_arrays(y=y[:, :, :1], x=x, axis=axis).slope  # noqa: B018 (compiles the kernels)
    # tracemalloc sees these buffers, and not Arrow's.
    monkeypatch.setattr(memory_pool, "allocate", lambda size, most_idle: bytearray(size))
    tracemalloc.start()
    try:
        assert_allclose(fitby.fit_arrays(y=y, x=x, axis=axis, threads=2).slope, 1)
        assert tracemalloc.get_traced_memory()[1] < 8 * y.size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options",
    [{"x": "time", "dim": "time"}, {"x": CUBE.time, "axis": 1}, {"x": TIMES, "dim": "time"}],
)
def test_a_data_array_keeps_its_labels(options):
    found = fitby.fit_arrays(y=CUBE, **options)
    expected = CUBE.isel(time=0, drop=True).copy(data=PLAIN.slope).rename("slope")
    xr.testing.assert_identical(found.slope, expected)
    dataset = found.to_xarray()
    assert list(dataset) == fitby.fit({"x": [1]}, y="x", x="x").table().column_names
    assert (dataset.status.sel(lat=1, lon="b"), dataset.time_unit) == ("ok", "day")
    xr.testing.assert_allclose(
        dataset.slope * 1e-9 / 86_400,
        CUBE.polyfit("time", 1).polyfit_coefficients[0].drop_vars("degree").assign_coords(height=2),
        atol=0,
        rtol=1e-7,
    )


def test_data_arrays_align_by_name_and_label():
    index = xr.DataArray(cube((3, 24), seed=1), {"mode": [1, 2, 3], "time": TIMES})
    found = fitby.fit_arrays(y=CUBE, x=index.isel(time=slice(None, 3, -1)), dim="time").slope
    assert found.dims == ("lat", "lon", "mode")
    expected = fitby.fit_arrays(y=CUBE.values[:, 4:], x=index.values[1, 4:], axis=1).slope
    assert_allclose(found.sel(mode=2), expected, rtol=1e-12)


@pytest.mark.parametrize("chunks", [{"time": 1, "lat": 2}, {"time": -1, "lon": 3}, {"time": 7}])
def test_a_dask_cube_stays_lazy(chunks):
    def refuse(*_, **__):
        raise AssertionError("computed too soon")

    weights = np.arange(24) % 3
    options = {"x": "time", "dim": "time", "weights": weights}
    names = ("n", "slope", "slope_low", "slope_q", "status")
    with dask.config.set(scheduler=refuse):
        lazy = fitby.fit_arrays(y=CUBE.chunk(chunks), **options).to_xarray(*names)
    assert all(isinstance(each.data, da.Array) for each in lazy.values())
    eager = fitby.fit_arrays(y=CUBE, **options).to_xarray(*names)
    assert lazy.dtypes == eager.dtypes
    xr.testing.assert_allclose(pickle.loads(pickle.dumps(lazy)).compute(), eager, rtol=1e-11)


def test_a_bare_dask_array_may_be_masked_or_one_series():
    y = da.ma.masked_greater(da.from_array(np.array([1, 2, 99, 4]), 3), 9)
    assert fitby.fit_arrays(y=y, x=[0, 1, 2, 3]).slope.compute() == pytest.approx(1)


def test_empty_arrays_and_the_attributes():
    assert fitby.fit_arrays(y=np.empty((3, 0, 2)), x=[1, 2, 3]).slope.shape == (0, 2)
    assert_array_equal(fitby.fit_arrays(y=np.empty((0, 2)), x=np.empty(0)).status, ["too_few"] * 2)
    through = fitby.fit_arrays(y=[[2], [4]], x=[1, 2], intercept=False)
    assert (hasattr(through, "intercept"), "slope_q" in dir(through)) == (False, True)
    assert pickle.loads(pickle.dumps(through)).to_xarray("slope").slope.values.tolist() == [2]
    assert "(5, 4), time_unit day" in repr(PLAIN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": np.arange(4)}, r"do not broadcast along axis 0: y is \(3, 4\), x is \(4,\)"),
        ({"x": np.ones((3, 2))}, "do not broadcast"),
        ({"x": np.ones((1, 4))}, "do not broadcast"),
        ({"x": None}, "cannot use x: it is a NoneType"),
        ({"x": pd.period_range("2020-01", periods=3, freq="M")}, "it holds periods"),
        ({"y": TIMES.to_series(), "x": TIMES.to_series()[::-1]}, "the pandas indexes differ"),
        ({"y": CUBE, "x": TIMES.to_series()[::-1], "dim": "time"}, "the pandas indexes differ"),
        ({"y": CUBE, "x": "time"}, "x does not lie along 'lat'; name the dimension"),
        ({"y": CUBE[:1], "x": CUBE.values, "dim": "time"}, "larger than the DataArrays"),
        ({"axis": 2}, "axis 2 is not among the 2 dimension"),
        ({"dim": "time"}, "dim is for xarray's DataArrays"),
        ({"x": list("abc")}, "x holds <U1, and not numbers"),
        ({"x": [1j, 2, 3]}, "x holds complex128"),
        ({"x": [1, "a", None]}, "cannot use x"),
        ({"weights": [1, -1, 1]}, "the weight -1.0 is negative"),
        ({"time_unit": "year"}, "time_unit was given, but"),
        ({"y": CUBE, "x": "time", "dim": "tim"}, "no dimension 'tim'; did you mean 'time'"),
        ({"y": CUBE, "x": "date", "dim": "time"}, "no coordinate 'date'"),
        ({"y": CUBE[:, :9], "x": CUBE[:, 9:], "dim": "time"}, "no labels in common"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(FitbyError, match=message):
        fitby.fit_arrays(**{"y": np.ones((3, 4)), "x": [1, 2, 3]} | options)


def test_masks_in_a_list_are_kept():
    rasters = [np.ma.masked_less([value, 7], 0) for value in (1, 2, -9999, 4)]
    assert_allclose(fitby.fit_arrays(y=rasters, x=[1, 2, 3, 4]).slope, [1, 0])
    assert_array_equal(fitby.fit_arrays(y=[[r] for r in rasters], x=[1, 2, 3, 4]).n, [[3, 4]])


def test_coordinates_combine_as_in_arithmetic_and_keep_their_names():
    one = CUBE.sel(lat=1, lon="a")
    found = fitby.fit_arrays(y=one, x=CUBE.sel(lon="b"), dim="time").slope
    assert found.coords.equals((one * CUBE.sel(lon="b")).mean("time").coords)
    assert found.lat.values.tolist() == CUBE.lat.values.tolist()
    dataset = fitby.fit_arrays(
        y=CUBE.rename(lat="sigma", height="n"), x="time", dim="time"
    ).to_xarray()
    assert_allclose([dataset.fit_sigma, dataset.fit_n], [PLAIN.sigma, PLAIN.n])
