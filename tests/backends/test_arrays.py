"""`fit_arrays`: every series is what a fit of its own rows would be."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fitby
from fitby.cubes import folding
from fitby.tables.columns import ALL
from fitby_kernels.protocol import to_host
from tests import exact

NUMBERS = [name for name in ALL if name != "status"]


def fit_arrays(engine, **options):
    """Engines that work in waves take small blocks, and the others whole arrays."""
    if engine.on_device:
        from fitby_kernels.gpu import runtime

        for name in ("y", "x", "weights"):
            if type(given := options.get(name)) is np.ndarray and given.dtype.kind in "biuf":
                options[name] = runtime.cupy.asarray(given)
    size = max(np.prod(options["y"].shape) // 7, 1) if engine.waves else folding.BLOCK_VALUES
    with mock.patch.multiple(folding, BLOCK_VALUES=size, DEVICE_BLOCK_VALUES=size):
        return fitby.fit_arrays(**options, backend=engine.backend)


def cube(shape, seed=0):
    random = np.random.default_rng(seed)
    return np.where(random.random(shape) < 0.1, np.nan, random.normal(size=shape))


def assert_like_a_table(found, axis, y, x, weights=None, **options):
    columns = {"y": y, "x": x} | ({} if weights is None else {"w": weights})
    along = [-1 if a == axis % y.ndim else 1 for a in range(y.ndim)]
    columns = {n: c.reshape(along) if c.ndim == 1 else c for n, c in columns.items()}
    arrays = [np.moveaxis(each, axis, -1) for each in np.broadcast_arrays(*columns.values())]
    *shape, steps = arrays[0].shape
    data = dict(zip(columns, (each.ravel() for each in arrays), strict=True))
    data["k"] = np.arange(arrays[0].size) // steps
    model = {"y": "y", "x": "x", "by": "k", "weights": "w" if "w" in data else None}
    names = [name for name in NUMBERS if options.get("intercept", True) or "intercept" not in name]
    table = fitby.fit(data, **model, **options, backend="reference").table(*names)
    assert found.shape == tuple(shape)
    for name in names:
        expected = table[name].to_numpy().reshape(shape)
        assert_allclose(to_host(getattr(found, name)), expected, rtol=1e-8, err_msg=name)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("layout", ["C", "F", "sliced"])
def test_any_axis_and_layout_with_a_shared_x(engine, axis, layout):
    y = cube((9, 40, 7))
    y = cube((18, 40, 9))[::-2, :, 1:8] if layout == "sliced" else np.asarray(y, order=layout)
    x = np.arange(y.shape[axis]) ** 2
    assert_like_a_table(fit_arrays(engine, y=y, x=x, axis=axis), axis, y, x)


@pytest.mark.parametrize("shape", [(12, 3, 5), (12, 1, 5), (12, 3, 1)])
def test_an_x_of_its_own_for_each_series(engine, shape):
    y, x = cube((12, 3, 5)).astype(np.float32), cube(shape, seed=1)
    assert_like_a_table(fit_arrays(engine, y=y, x=x), 0, y, x)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((20,), {}),
        ((20, 6), {"weight_kind": "frequency", "min_n": 25}),
        ((1, 6), {"intercept": False}),
    ],
)
def test_weights_and_the_other_options(engine, shape, options):
    y, x = cube((20, 6)), np.arange(20.0)
    weights = np.random.default_rng(2).integers(0, 4, shape)
    found = fit_arrays(engine, y=y, x=x, weights=weights, **options)
    assert_like_a_table(found, 0, y, x, weights, **options)


def test_one_series_is_scipys_line(engine):
    x = np.arange(30)
    y = np.sin(x) + x / 9
    found, expected = fit_arrays(engine, y=y, x=x), stats.linregress(x, y)
    ours = [float(each) for each in (found.slope, found.slope_p, found.intercept_se)]
    assert_allclose(ours, [expected.slope, expected.pvalue, expected.intercept_stderr], rtol=1e-11)


@pytest.mark.parametrize("times", [False, True])
def test_long_series_of_wide_numbers_keep_their_digits(engine, times):
    random = np.random.default_rng(3)
    ticks = np.sort(random.integers(0, 10**7, 1300))
    x, y = ticks + 2**60, 2**61 + 3 * ticks[:, None] + random.integers(-9, 9, (len(ticks), 2))
    options = {"x": x.astype("M8[ns]"), "time_unit": "nanosecond"} if times else {"x": x}
    found = fit_arrays(engine, y=y, **options)
    for series in range(2):
        truth = exact.line(x.tolist(), y[:, series].tolist())
        exact.assert_promise_kept({n: float(getattr(found, n)[series]) for n in truth}, truth)


def test_masks_and_holes_drop_their_steps(engine):
    y = np.ma.masked_equal([[1, 5, 7, -9], [2, -9, 7, -9], [9, 9, 9, 9], [5, 8, 7, -9]], -9)
    x = np.array(["2026-01-01", "2026-01-08", "NaT", "2026-01-29"], "M8[D]")
    found = fit_arrays(engine, y=y, x=x, time_unit="week", time_origin="2026-01-01")
    assert_array_equal(found.n, [3, 2, 3, 0])
    assert_array_equal(found.status, ["ok", "no_df", "constant_y", "too_few"])
    assert_allclose([found.slope, found.intercept], [[1, 0.75, 0, np.nan], [1, 5, 7, np.nan]])
