"""Each window against a fresh fit of its rows."""

import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.regression.rolling import RollingOLS

import fitby
from fitby.tables.columns import ALL
from tests import exact
from tests.engines import ENGINES

MODEL = {"y": "y", "x": "x", "by": "k", "order": "t"}
NAMES = [name for name in ALL if name != "slope_q"]
FEW_ENGINES = [e for e in ENGINES if e.name in ("reference", "cpu", "partitioned hashed")]


def series(sizes=(3, 40, 700), seed=0):
    """Shuffled, with holes, tied times and gaps."""
    random = np.random.default_rng(seed)
    k = np.repeat(np.arange(len(sizes)), sizes)
    x = random.normal(5, 1, len(k))
    y = np.where(random.random(len(k)) < 0.1, np.nan, 2 * x + random.normal(size=len(k)))
    t = np.cumsum(random.choice([0, 1, 1, 2, 9], len(k))).astype("M8[D]")
    columns = {"k": k << 40, "t": t, "x": x, "y": y, "w": random.integers(0, 4, len(k))}
    order = random.permutation(len(k))
    return {name: values[order] for name, values in columns.items()}


def members(data, window, lag):
    """The rows of each row's window, straight from the definition."""
    for row, (key, time) in enumerate(zip(data["k"], data["t"], strict=True)):
        own = np.flatnonzero(data["k"] == key)
        own = own[np.argsort(data["t"][own], kind="stable")]
        if not isinstance(window, str):
            end = max(list(own).index(row) + 1 - lag, 0)
            yield own[max(end - (window or end), 0) : end]
        elif (last := np.count_nonzero(data["t"][own] < time) - lag) < 0:
            yield own[:0]
        else:
            ages = (data["t"][own[last]] - data["t"][own]).astype(int)
            yield own[(ages >= 0) & (ages < int(window[:-1]))]


def afresh(data, window, lag=0, **options):
    """One group for each window, which a missing row keeps even if the window is empty."""
    windows = [np.append(rows, 0) for rows in members(data, window, lag)]
    sizes, rows = list(map(len, windows)), np.concatenate(windows)
    spelt = {name: data[name][rows] for name in "xyw"} | {"k": np.repeat(range(len(sizes)), sizes)}
    spelt["y"][np.cumsum(sizes) - 1] = np.nan
    return fitby.fit(spelt, y="y", x="x", by="k", **options, backend="reference")


def assert_same(found, expected, names, rtol=1e-7):
    if "sigma" in names:  # copies of two rows make an exact line, whose errors are rounding alone
        inexact = ~(expected["sigma"].to_numpy() < 1e-12)
        found, expected = found.filter(inexact), expected.filter(inexact)
    for name in names:
        if name == "status":
            assert found[name].to_pylist() == expected[name].to_pylist()
        else:
            assert_allclose(
                found[name].to_numpy(), expected[name].to_numpy(), rtol, 1e-300, err_msg=name
            )


@pytest.mark.parametrize("runner", FEW_ENGINES, ids=lambda engine: engine.name)
@pytest.mark.parametrize(
    ("window", "lag", "options"),
    [
        (5, 0, {}),
        (1, 0, {"intercept": False}),
        (60, 1, {"weights": "w"}),
        (600, 3, {"weights": "w", "weight_kind": "frequency"}),
        (None, 0, {"intercept": False}),
        (None, 2, {"weights": "w"}),
        ("12d", 0, {}),
        ("1d", 0, {}),
        ("300d", 1, {"weights": "w"}),
        ("1600d", 2, {}),
    ],
)
def test_every_statistic_of_every_window(runner, window, lag, options):
    data = series()
    names = [name for name in NAMES if options.get("intercept", True) or "intercept" not in name]
    asked = {"window": window, "lag": lag, "min_n": 1, "level": 0.8}
    found = runner.rolling(
        data, **MODEL, **options, **asked, columns=["residual", *names, "fitted"]
    )
    assert found.select(list(data)).to_pandas().equals(pa.table(data).to_pandas())
    fit = afresh(data, window, lag, **options)
    assert_same(found, fit.table(*names, level=0.8), names)
    expected = fit.augment(data | {"k": np.arange(len(data["k"]))})
    assert_allclose(found["fitted"], expected["fitted"], rtol=1e-9)
    assert_allclose(found["residual"], expected["residual"], rtol=1e-9, atol=1e-10)


@given(
    st.lists(st.integers(1, 300), min_size=1, max_size=4),
    st.one_of(st.none(), st.integers(2, 400), st.integers(1, 900).map("{}d".format)),
    st.integers(0, 200),
    st.sampled_from(["k", "t", "x"]),
    st.sampled_from(ENGINES[2:]),
)
def test_any_sizes_window_lag_and_order_of_rows(sizes, window, lag, sorted_by, runner):
    data = series(sizes, seed=lag)
    order = np.lexsort((data["t"], data[sorted_by]))
    data = {name: values[order] for name, values in data.items()}
    found = runner.rolling(data, **MODEL, window=window, lag=lag, min_n=0, columns=["n", "slope"])
    assert_same(found, afresh(data, window, lag).table(), ["n", "slope"], 1e-9)


@pytest.mark.parametrize("runner", FEW_ENGINES, ids=lambda engine: engine.name)
@pytest.mark.parametrize("window", [6, 150, 700])
def test_a_spike_a_hole_and_a_constant_x_leave_no_trace(runner, window):
    random = np.random.default_rng(window)
    x = random.integers(0, 10**6, 6 * window) + 2**60
    y = (x - 2**60) + random.normal(0, 1e4, len(x))
    x[window], y[window] = 0, 1e15
    y[2 * window + 2 : 3 * window + 3] = np.nan
    x[5 * window :] = x[-1]
    data = {"x": x, "y": y, "t": np.arange(len(x))}
    found = runner.rolling(data, y="y", x="x", order="t", window=window, min_n=3, columns=NAMES)
    rows = found.to_pylist()
    for last in (
        window - 1,
        2 * window,
        2 * window + 1,
        3 * window + 5,
        4 * window + 2,
        len(x) - 3,
    ):
        own = [row for row in range(last + 1 - window, last + 1) if not math.isnan(y[row])]
        exact.assert_promise_kept(rows[last], exact.line(x[own].tolist(), y[own].tolist()))
    assert (rows[3 * window + 2]["n"], rows[3 * window + 2]["status"]) == (0, "too_few")
    assert (rows[-1]["slope"], rows[-1]["status"]) == (None, "constant_x")


def test_an_infinity_spoils_only_its_own_windows():
    data = {
        "t": range(9),
        "x": [1, 2, 4, math.inf, 5, 6, 8, 9, 9],
        "y": [1, 2, 3, 4, 5, 5, 5, 6, 7],
    }
    found = fitby.rolling(data, y="y", x="x", order="t", window=3)["status"].to_pylist()
    assert found == [*["too_few"] * 2, "ok", *["non_finite"] * 3, "constant_y", "ok", "ok"]


@pytest.mark.parametrize("window", [10**5, None])
def test_a_long_window_of_a_tight_trend_keeps_its_digits(window):
    x = np.arange(300_000)
    y = 1000 * x + x % 7
    found = fitby.rolling({"x": x, "y": y}, y="y", x="x", order="x", window=window, columns=NAMES)
    xs, ys = (column[-(window or 0) :].astype(object) for column in (x, y))
    truth = exact.from_sums(len(xs), xs.sum(), ys.sum(), xs @ xs, xs @ ys, ys @ ys)
    exact.assert_promise_kept(found[-1:].to_pylist()[0], truth)


@pytest.mark.parametrize("runner", FEW_ENGINES, ids=lambda engine: engine.name)
@pytest.mark.parametrize(
    ("halflife", "window", "options"),
    [
        (7.5, None, {}),
        (200, None, {"weights": "w"}),
        ("30d", None, {}),
        ("100d", 90, {"weights": "w", "weight_kind": "frequency"}),
        (50, "1500d", {}),
    ],
)
def test_a_half_life_is_a_weighted_fit_with_kishs_degrees_of_freedom(
    runner, halflife, window, options
):
    data = series(sizes=(30, 900))
    names = ["n", "slope", "intercept", "r2", "df", "slope_se", "intercept_se", "sigma"]
    asked = {"halflife": halflife, "window": window, "min_n": 3, "columns": names}
    found = runner.rolling(data, **MODEL, **options, **asked).to_pylist()
    timed = isinstance(halflife, str)
    for row, own in list(enumerate(members(data, window or ("9999d" if timed else None), 0)))[::9]:
        ages = (data["t"][row] - data["t"][own]).astype(int) if timed else np.arange(len(own))[::-1]
        shares = 0.5 ** (ages / (int(halflife[:-1]) if timed else halflife))
        x, y, w = data["x"][own], data["y"][own], data["w"][own] if options else np.ones(len(own))
        copies = np.where(np.isnan(y), 0, w if "weight_kind" in options else w > 0).astype(int)
        x, y, shares, w = (
            np.repeat(each, copies) for each in (x, y, shares, w / np.maximum(copies, 1))
        )
        if len(x) < 3 or (kish := shares.sum() ** 2 / (shares**2).sum()) <= 2 or np.ptp(x) == 0:
            assert (found[row]["n"], found[row]["slope_se"]) == (len(x), None)
            continue
        fit = sm.WLS(y, sm.add_constant(x), w * shares * kish / shares.sum()).fit()
        errors = np.array([*fit.bse[::-1], fit.scale**0.5]) * (fit.df_resid / (kish - 2)) ** 0.5
        expected = [len(x), *fit.params[::-1], fit.rsquared, kish - 2, *errors]
        assert_allclose([found[row][name] for name in names], expected, rtol=1e-8)


def test_what_has_faded_is_gone_and_a_gap_wears_nothing_away():
    x = np.append(np.random.default_rng(0).normal(size=9000), np.ones(3000))
    y = np.where((np.arange(len(x)) // 3000) == 1, np.nan, 2 * x + np.arange(len(x)) % 2)
    y[0] = 1e15
    data = {"x": x, "y": y, "t": np.arange(len(x))}
    found = fitby.rolling(data, y="y", x="x", order="t", halflife=2).to_pydict()
    assert found["slope_se"][5999] == pytest.approx(found["slope_se"][2999], rel=1e-12)
    assert (found["status"][6000], found["status"][-1]) == ("constant_x", "constant_x")
    assert "non_finite" not in found["status"]
    shares = [Fraction(2**-0.5) ** age for age in range(200)]
    xs, ys = ([Fraction(v) for v in column[2999:2799:-1]] for column in (x, y))

    def total(*columns):
        return sum(map(math.prod, zip(shares, *columns, strict=True)))

    sxy, sxx = (total(xs, other) - total(xs) * total(other) / total() for other in (ys, xs))
    assert found["slope"][2999] == pytest.approx(float(sxy / sxx), rel=1e-12)


@pytest.mark.parametrize("window", [60, "60mo"])
def test_betas_agree_with_statsmodels(reference_data, window):
    path = reference_data / "french_long.parquet"
    model = {"y": "excess_ret", "x": "MktRF", "by": "portfolio", "order": "dates"}
    found = fitby.rolling(path, **model, window=window, min_n=60).to_pandas()
    assert found.dates.equals(pq.read_table(path).to_pandas().dates)
    for _, own in list(found.groupby("portfolio"))[::4]:
        own = own.sort_values("dates")
        fit = RollingOLS(own.excess_ret, sm.add_constant(own.MktRF), window=60).fit(use_t=True)
        assert_allclose(own[["intercept", "slope"]], fit.params, rtol=1e-9, atol=1e-14)
        assert_allclose(own[["intercept_se", "slope_se"]], fit.bse, rtol=1e-9)
        assert_allclose(own.r2, fit.rsquared, rtol=1e-9, atol=1e-13)
        assert_allclose(own.slope_p, fit.pvalues[:, 1], rtol=1e-8)


def test_tied_times_share_every_bit():
    x, y = np.random.default_rng(0).normal(size=(2, 3000))
    data = {"x": x, "y": y, "t": (np.arange(len(x)) // 50).astype("M8[D]")}
    found = fitby.rolling(data, y="y", x="x", order="t", window="9d")["slope"].to_numpy()
    assert (found.reshape(-1, 50) == found[::50, None]).all()
    assert len(set(found)) == 60
