import numpy as np

import fitby
from tests.exact import assert_rows_match

MODEL = {"y": "y", "x": "x", "by": "k"}


def columns(keys):
    x, noise = np.random.default_rng(0).normal(size=(2, len(keys)))
    return {"k": keys, "x": x, "y": 5 * x + noise}


def shuffled(groups, rows=20_000):
    return np.random.default_rng(1).integers(0, groups, rows)


def assert_like_the_reference(fit, data, **model):
    names = ("n", "status", "x_mean", "y_mean", "ss_x", "ss_total")
    expected = fitby.fit(data, **MODEL | model, backend="reference").table(*names)
    assert fit.table(*names).schema == expected.schema
    assert_rows_match(fit.table(*names).to_pylist(), expected.to_pylist(), 9)
