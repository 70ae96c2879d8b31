import math

import numpy as np
import pyarrow as pa
import pytest

from fitby.tables.columns import ALL

NAN, INF = math.nan, math.inf
MEANS = {"n", "status", "x_mean", "y_mean"}
LINE = MEANS | {
    "slope", "intercept", "df", "r", "r2", "ss_total", "ss_explained", "ss_residual", "ss_x",
    "x_var", "y_var", "xy_cov", "x_min", "x_max",
}  # fmt: skip
TESTS = {"slope_t", "slope_p", "slope_q", "intercept_t", "intercept_p", "f", "r", "r2", "adj_r2"}


def ulps_above(value, counts, dtype=np.float64):
    return dtype(value) + np.spacing(dtype(value)) * np.array(counts, dtype)


@pytest.mark.parametrize(
    ("status", "x", "y", "options"),
    [
        ("non_finite", [1, 2, INF], [1, 2, 3], {}),
        ("non_finite", [-INF], [1], {}),
        ("non_finite", [1, 1, 1], [INF, INF, INF], {}),
        ("non_finite", [1, 2, 3], [1, 2, -INF], {"min_n": 9}),
        ("non_finite", [1e200, 2e200, 4e200], [1, 2, 3], {}),
        ("non_finite", [1, 2, 3], [1e200, -2e200, 4e200], {}),
        ("non_finite", [1e-200, 2e-200, 4e-200], [1, 2, 3], {}),
        ("non_finite", [1, 2, 3], [1e-200, 3e-200, 2e-200], {}),
        ("non_finite", [1, 2, 3], [0, 1e-200, 0], {}),
        ("non_finite", [1e-200] * 3, [1, 2, 3], {"intercept": False}),
        ("non_finite", [1, 2, 3], [4, 0, 1], {"y": "1 / y"}),
        ("non_finite", [1, 2, 3], [4, -1, 1], {"y": "sqrt(y) + x"}),
        ("too_few", [1], [2], {}),
        ("too_few", [NAN, 1], [1, NAN], {}),
        ("too_few", [NAN], [1], {"intercept": False}),
        ("too_few", [1, 1, 1], [1, 2, 4], {"min_n": 4}),
        ("constant_x", [5, 5], [1, 2], {}),
        ("constant_x", [5, 5, 5], [1, 1, 1], {}),
        ("constant_x", [0, 0, -0.0], [1, 2, 4], {"intercept": False}),
        ("constant_x", ulps_above(1.99, [0, 4, 1]), [1, 2, 4], {}),
        ("constant_x", ulps_above(1.99, [0, 4, 1], np.float32), [1, 2, 4], {}),
        ("constant_x", ulps_above(1.001, [0, 3, 1]), [1, 2, 4], {"x": "log(x)"}),
        ("constant_x", ulps_above(1.001, [0, 3, 1]), [1, 2, 4], {"x": "100 * log(x)"}),
        ("constant_x", [1.99 * 3, 1.99 * 7, 1.99 * 11], [3, 7, 11], {"x": "log(x / y)"}),
        ("no_df", [1, 2], [3, 3], {}),
        ("no_df", [2], [3], {"intercept": False}),
        ("constant_y", [1, 2, 4], [0, 0, 0], {"intercept": False}),
        ("constant_y", [1, 2, 4], [1e-200] * 3, {}),
        ("constant_y", [1, 2, NAN, 4], [7, 7, 8, 7], {}),
        ("ok", ulps_above(1.99, [0, 5, 1]), [1, 2, 4], {}),
        ("ok", ulps_above(1.99, [0, 1, 1]), [1, 2, 4], {"intercept": False}),
        ("ok", np.array([2**60, 2**60 + 1, 2**60]), [1, 2, 4], {}),
        ("ok", [1, 2, 4], ulps_above(0.1, [0, 1, 0]), {}),
        ("ok", [1, 2, INF, 4], [1, 3, NAN, 2], {}),
        ("ok", [1, 2, 3, 4], [1, NAN, 3, 2], {"y": "log(y)"}),
        ("ok", [1e-140, 2e-140, 4e-140], [1e140, 3e140, 2e140], {}),
        ("ok", [1, 2, 4], [1, 3, 2], {"min_n": 3}),
    ],
)
def test_the_first_status_that_applies(engine, status, x, y, options):
    data = {"x": x if isinstance(x, np.ndarray) else np.array(x, float), "y": np.array(y, float)}
    (row,) = engine.rows(data, "status", **{"y": "y", "x": "x"} | options)
    assert row["status"] == status


@pytest.mark.parametrize(
    ("x", "y", "reported"),
    [
        ([1, 2, 3], [1, INF, 2], {"n", "status"}),
        ([NAN], [1], {"n", "status"}),
        ([1], [2], MEANS),
        ([1, 1, 1], [1, 2, 3], MEANS),
        ([1, 2], [1, 3], LINE),
        ([1, 2], [3, 3], LINE - {"r", "r2"}),
        ([1, 2, 4], [3, 3, 3], set(ALL) - TESTS),
        ([1, 2, 4], [3, 1, 3], set(ALL)),
    ],
)
def test_what_is_undefined_is_null(engine, x, y, reported):
    (row,) = engine.rows({"x": np.array(x, float), "y": np.array(y, float)}, *ALL, y="y", x="x")
    assert {name for name, value in row.items() if value is not None} == reported
    assert not any(isinstance(value, float) and math.isnan(value) for value in row.values())


def test_an_exact_line_has_no_error_to_speak_of(engine):
    (row,) = engine.rows({"x": [0, 1, 2, 3], "y": [1, 3, 5, 7]}, y="y", x="x")
    assert (row["status"], row["r2"]) == ("ok", 1)
    assert row["slope_se"] < 1e-15
    assert row["slope_p"] < 1e-30


def test_p_is_zero_when_the_errors_are(engine):
    (row,) = engine.rows({"x": [-1, 1, -1, 1], "y": [0, 4, 0, 4]}, y="y", x="x")
    assert row["slope_p"] == 0 if row["slope_se"] == 0 else row["slope_p"] < 1e-30


def test_false_discovery_rates_count_only_the_groups_with_a_p(engine):
    data = {"k": [0, 0, 0, 1, 2, 2, 2], "x": [1, 2, 3, 1, 1, 2, 3], "y": [1, 2, 3.1, 1, 1, 3, 1.5]}
    first, second, third = engine.rows(data, "slope_p", "slope_q", y="y", x="x", by="k")
    assert first["slope_q"] == pytest.approx(2 * first["slope_p"])
    assert (second["slope_q"], third["slope_q"]) == (None, third["slope_p"])


@pytest.mark.parametrize("by", [[], ["k"]])
def test_no_rows_give_the_full_schema(engine, by):
    table = pa.table({"k": ["a", "b"], "x": [1.0, 2.0], "y": [1.0, 2.0]})
    full = engine.fit(table, y="y", x="x", by=by).table(*ALL)
    for empty in (
        engine.fit(table[:0], y="y", x="x", by=by),
        engine.fit(table, y="y", x="x", by=by, where="x > 9"),
    ):
        assert len(empty) == 0
        assert empty.table(*ALL) == full[:0]
