"""What the figures hold."""

import datetime
from unittest import mock

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import fitby
from fitby import FitbyError
from tests import textbook
from tests.textbook import MODEL

DATA = textbook.panel()


@pytest.fixture(autouse=True)
def _without_a_screen():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def test_a_panel_has_the_groups_points_line_band_and_residuals():
    fit = fitby.fit(DATA, **MODEL, where="x > -4")
    main, below, second, _ = fit.plot(DATA, [20, 0], interval="prediction", level=0.8).axes
    assert [axes.get_title().split("\n")[0] for axes in (main, second)] == ["20", "0"]
    own = {name: values[(DATA["k"] == 20) & (DATA["x"] > -4)] for name, values in DATA.items()}
    points, band = main.collections
    assert_allclose(points.get_offsets(), np.column_stack([own["x"], own["y"]]))
    assert_allclose(below.collections[0].get_offsets()[:, 1], textbook.regress(own).resid)
    x, y = main.lines[0].get_data()
    expected = fit.predict({"k": np.full(len(x), 20), "x": x}, "prediction", 0.8).to_pydict()
    assert (x[0], x[-1]) == (own["x"].min(), own["x"].max())
    assert_allclose(y, expected["fitted"])
    heights = band.get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(heights), np.unique(expected["lower"] + expected["upper"]))


def test_groups_can_be_tuples_or_a_table_and_long_ones_are_sampled():
    data = {"a": ["p", "q"] * 4000, "b": [1] * 8000, "x": range(8000), "y": range(8000)}
    fit = fitby.fit(data, y="y", x="x", by=["a", "b"])
    for groups in ([("q", 1)], ("q", 1), fit.table()[1:]):
        (axes,) = fit.plot(data, groups, residuals=False).axes
        x = axes.collections[0].get_offsets()[:, 0]
        assert (len(x), set(x % 2), x.max() > 7900) == (3000, {1}, True)
        assert axes.get_title().startswith("q, 1\n")


def test_keys_can_come_in_any_kind_of_array():
    fit = fitby.fit(DATA, **MODEL)
    for groups in (np.int64(10), np.array([10]), fit.table()["k"][1:2], fit.to_pandas().k[1:2]):
        assert fit.plot(DATA, groups).axes[0].get_title().startswith("10\n")


def test_text_stays_text_and_times_are_times(tmp_path):
    days = [datetime.date(2026, 1, day) for day in (1, 2, 4, 1)]
    data = {"k": ["$\\frac{$\x1b"] * 3 + [None], "$x^$": days, "y": [1, 2, 3, None]}
    fit = fitby.fit(data, y="y", x="$x^$", by="k")
    figure = fit.plot(data, output=tmp_path / "panels.svg")
    assert figure.axes[0].get_title().startswith("$\\frac{$\\x1b\n")
    assert figure.axes[0].lines[0].get_xdata()[0] == np.datetime64("2026-01-01")
    assert figure.axes[2].get_title() == "null\ntoo_few, n 0"
    assert (tmp_path / "panels.svg").read_text().startswith("<?xml")
    assert pyplot.get_fignums() == []
    fit.plot().canvas.draw()


@pytest.mark.parametrize("groups", [300, 20_000])
def test_the_overview_counts_every_slope_and_one_wild_slope_does_not_spoil_it(groups):
    x, noise = np.random.default_rng(0).normal(size=(2, 20 * groups))
    k = np.arange(len(x)) // 20
    fit = fitby.fit({"k": k, "x": x, "y": np.where(k == 0, 1e6, 1) * x + noise}, **MODEL)
    left, right, *_ = fit.plot().axes
    counts = left.patches[0].get_data().values
    assert f"{groups:,} groups have a slope; {groups - counts.sum():,.0f} off" in left.get_title()
    assert counts.sum() > 0.99 * groups
    assert -1 < left.get_xlim()[0] < left.get_xlim()[1] < 3
    assert type(right.collections[0]).__name__ == (
        "QuadMesh" if groups > 5000 else "PathCollection"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": DATA, "groups": [7]}, "groups: the fit has no group 7"),
        ({"data": DATA, "groups": [(0, 1)]}, "is not one value for each of k"),
        ({"data": DATA, "groups": [0] * 49}, "at most 48"),
        ({"data": DATA, "groups": []}, "no group to draw"),
        ({"groups": [0]}, "are for panels, which need the data"),
        ({"output": "figure.gif"}, "end it in .png, .svg or .pdf"),
    ],
)
def test_what_cannot_be_drawn_is_refused(options, message):
    with pytest.raises(FitbyError, match=message):
        fitby.fit(DATA, **MODEL).plot(**options)


def test_without_matplotlib_the_error_names_the_extra():
    with (
        mock.patch.dict("sys.modules", matplotlib=None),
        pytest.raises(FitbyError, match="extra plot"),
    ):
        fitby.fit(DATA, **MODEL).plot()
