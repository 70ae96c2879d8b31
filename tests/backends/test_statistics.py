"""Every statistic against statsmodels, and the textbook's identities."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests

from fitby.tables.columns import ALL
from tests.exact import assert_rows_match


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(3)
    keys = random.permutation(np.repeat(np.arange(6), [3, 4, 9, 30, 200, 1500]))
    x = random.normal(2, 3, len(keys))
    return {"k": keys, "x": x, "y": 1 + (keys - 2.2) / 10 * x + random.normal(size=len(keys))}


def from_statsmodels(x, y, intercept, level):
    fit = sm.OLS(y, sm.add_constant(x) if intercept else x).fit()
    found = {
        "n": len(x), "status": "ok", "df": fit.df_resid, "r2": fit.rsquared, "f": fit.fvalue,
        "adj_r2": fit.rsquared_adj, "r": np.sign(fit.params[-1]) * fit.rsquared**0.5,
        "sigma": fit.scale**0.5, "ss_residual": fit.ssr, "ss_explained": fit.ess,
        "ss_total": fit.centered_tss if intercept else fit.uncentered_tss,
        "ss_x": ((x - intercept * x.mean()) ** 2).sum(), "x_mean": x.mean(), "y_mean": y.mean(),
        "x_var": x.var(ddof=1), "y_var": y.var(ddof=1), "xy_cov": np.cov(x, y)[0, 1],
        "x_min": x.min(), "x_max": x.max(),
    }  # fmt: skip
    for name, i in [("slope", -1), *[("intercept", 0)] * intercept]:
        low, high = fit.conf_int(1 - level)[i]
        found |= {name: fit.params[i], f"{name}_se": fit.bse[i], f"{name}_t": fit.tvalues[i]}
        found |= {f"{name}_p": fit.pvalues[i], f"{name}_low": low, f"{name}_high": high}
    return found | ({"slope_intercept_cov": fit.cov_params()[0, 1]} if intercept else {})


@pytest.mark.parametrize(("intercept", "level"), [(True, 0.95), (False, 0.8)])
def test_every_statistic_agrees_with_statsmodels(engine, data, intercept, level):
    groups = [data["k"] == k for k in range(6)]
    expected = [
        from_statsmodels(data["x"][own], data["y"][own], intercept, level) for own in groups
    ]
    _, rates, *_ = multipletests([row["slope_p"] for row in expected], method="fdr_bh")
    expected = [row | {"slope_q": q} for row, q in zip(expected, rates, strict=True)]
    names = [name for name in ALL if intercept or "intercept" not in name]
    assert set(names) == set(expected[0])

    fit = engine.fit(data, y="y", x="x", by="k", intercept=intercept)

    assert_rows_match(fit.table(*names, level=level).to_pylist(), expected, 9)
    for name in names:  # each alone, since only what is asked for is computed
        alone = [{name: row[name]} for row in expected]
        assert_rows_match(fit.table(name, level=level).to_pylist(), alone, 9)


def test_total_is_explained_plus_residual(engine, data):
    for row in engine.rows(data, "ss_explained", "ss_residual", y="y", x="x", by="k"):
        y = data["y"][data["k"] == row["k"]]
        total = ((y - y.mean()) ** 2).sum()
        assert row["ss_explained"] + row["ss_residual"] == pytest.approx(total, rel=1e-12)


def test_the_line_passes_through_the_means(engine, data):
    for row in engine.rows(data, y="y", x="x", by="k"):
        own = data["k"] == row["k"]
        at_mean = row["intercept"] + row["slope"] * data["x"][own].mean()
        assert at_mean == pytest.approx(data["y"][own].mean(), rel=1e-12)


def test_a_change_of_units_moves_the_coefficients_alone(engine, data):
    before = engine.rows(data, y="y", x="x", by="k")
    after = engine.rows(data, y="32 + 1.8 * y", x="x / 100 - 5", by="k")
    expected = [
        {name: row[name] for name in ("r2", "slope_t", "slope_p")}
        | {
            "slope": 180 * row["slope"],
            "slope_se": 180 * row["slope_se"],
            "sigma": 1.8 * row["sigma"],
        }
        | {"intercept": 32 + 1.8 * (row["intercept"] + 500 * row["slope"])}
        for row in before
    ]
    assert_rows_match(after, expected, 9)


def test_a_change_of_units_inside_a_log_moves_the_intercept_alone(engine, data):
    positive = data | {"y": np.exp(data["y"])}
    before = engine.rows(positive, y="log(y)", x="x", by="k")
    after = engine.rows(positive, y="log(1000 * y)", x="x", by="k")
    expected = [{"slope": r["slope"], "intercept": r["intercept"] + np.log(1000)} for r in before]
    assert_rows_match(after, expected, 11)
