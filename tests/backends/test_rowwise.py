"""`predict` and `augment`."""

import math

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests import textbook
from tests.textbook import MODEL

DATA = textbook.panel()
INFLUENCE = ("leverage", "std_residual", "cooks_d")


@pytest.mark.parametrize(
    ("intercept", "weights", "se"),
    [
        (True, None, "classical"),
        (False, "w", "classical"),
        (True, "w", "hc2"),
        (False, None, "hc1"),
    ],
)
def test_intervals_agree_with_statsmodels(engine, intercept, weights, se):
    fit = engine.fit(DATA, **MODEL, intercept=intercept, weights=weights, se=se)
    x = np.array([-30, 1.5, 2, 40])
    rows = {"k": np.tile(np.unique(DATA["k"]), len(x)), "x": np.repeat(x, len(fit))}
    with engine.forced(rows):
        found = {kind: fit.predict(rows, kind, 0.9) for kind in ("confidence", "prediction")}
    for g, group in enumerate(textbook.groups(DATA)):
        model = textbook.regress(group, intercept, weights, se)
        truth = model.get_prediction(textbook.design(x, intercept), weights=np.ones(len(x)))
        for kind, table in found.items():
            own = {name: table[name].to_numpy()[g :: len(fit)] for name in table.column_names}
            assert list(own) == ["fitted", "extrapolated", "lower", "upper"]
            assert_allclose(own["fitted"], truth.predicted_mean, rtol=1e-9)
            bounds = truth.conf_int(obs=kind == "prediction", alpha=0.1).T
            assert_allclose([own["lower"], own["upper"]], bounds, rtol=1e-9)
            assert list(own["extrapolated"]) == list((x < min(group["x"])) | (x > max(group["x"])))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("intercept", [True, False])
def test_influence_agrees_with_statsmodels(engine, intercept, weights):
    fit = engine.fit(DATA, **MODEL, intercept=intercept, weights=weights)
    with engine.forced(DATA):
        table = fit.augment(DATA, *INFLUENCE)
    assert table.column_names == [*DATA, "fitted", "residual", *INFLUENCE]
    assert table.select(list(DATA)).equals(pa.table(DATA))
    for group in textbook.groups(DATA):
        model = textbook.regress(group, intercept, weights)
        influence = sm.OLS(model.model.wendog, model.model.wexog).fit().get_influence()
        expected = {
            "fitted": model.fittedvalues,
            "residual": model.resid,
            "leverage": influence.hat_matrix_diag,
            "std_residual": influence.resid_studentized_internal,
            "cooks_d": influence.cooks_distance[0],
        }
        for name, values in expected.items():
            assert_allclose(table[name].to_numpy()[group["row"]], values, rtol=1e-9, err_msg=name)


def test_a_row_with_a_frequency_weight_is_like_each_of_its_copies(engine):
    fit = engine.fit(DATA, **MODEL, weights="copies", weight_kind="frequency")
    copies = textbook.repeated(DATA)
    expected = engine.fit(copies, **MODEL).augment(copies, *INFLUENCE)
    found = fit.augment(copies, *INFLUENCE)
    for name in INFLUENCE:
        assert_allclose(found[name], expected[name], rtol=1e-9)


def test_residuals_sum_to_zero_and_are_orthogonal_to_x(engine):
    random = np.random.default_rng(2)
    k, ticks = random.integers(0, 50, 3000) << 40, random.integers(0, 1000, 3000)
    data = {"k": k, "x": ticks + 2**62, "y": 1e9 + ticks + random.normal(size=len(k))}
    residuals = engine.fit(data, **MODEL).augment(data)["residual"].to_numpy()
    assert 0.9 < residuals.std() < 1.1
    assert_allclose(np.bincount(k >> 40, residuals), 0, atol=1e-10)
    assert_allclose(np.bincount(k >> 40, residuals * ticks), 0, atol=1e-7)


def test_every_row_gets_an_answer_and_what_is_undefined_is_null(engine):
    data = {"k": [1, 1, 1, 1, 2, 2, 3], "x": [0, 1, 2, 9, 0, 1, 5], "y": [1, 3, 5, 0, 0, 1, 5]}
    fit = engine.fit(data, **MODEL, where="x < 9")
    rows = {
        "k": [1, 1, 1, 1, 1, 2, 3, 4, None],
        "x": [9, 2, None, math.inf, 0, 3, 5, 1, 1],
        "y": [0, None, 1, 1, math.inf, 3, 5, 1, 1],
    }
    found = fit.augment(rows).to_pydict() | fit.predict(rows, "confidence").to_pydict()
    assert found["fitted"] == pytest.approx([19, 5, None, None, 1, 3, None, None, None])
    assert found["residual"] == pytest.approx([-19, None, None, None, None, 0, None, None, None])
    assert found["lower"] == pytest.approx([19, 5, None, None, 1, None, None, None, None])
    assert found["extrapolated"] == [True, False, None, None, False, True, None, None, None]


@pytest.mark.parametrize("spacing", [1, 2**55], ids=["dense", "sparse"])
def test_each_of_many_keys_finds_its_own_line(engine, spacing):
    k = np.repeat(np.arange(-250, 250, 2), 2)
    fit = engine.fit({"k": k * spacing, "x": np.arange(len(k)) % 2, "y": k}, **MODEL)
    asked = np.random.default_rng(0).permutation(np.arange(-256, 256))
    fitted = fit.predict({"k": asked * spacing, "x": np.ones(len(asked))})["fitted"]
    assert fitted.to_pylist() == [key if key in k else None for key in asked]
