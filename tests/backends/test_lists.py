"""Lists for y and x: every pair is what it would be alone."""

import itertools

import numpy as np
import pytest

from tests import textbook
from tests.exact import assert_rows_match

DATA = textbook.panel()
DATA |= {
    "holed": np.where(DATA["firm"] == 1, np.nan, DATA["y"]),
    "wide": (DATA["t"] * 2).astype(np.int64) + 2**62,
    "w": np.where(DATA["t"] == 0.5, 0, DATA["w"]),
}
YS, XS = ["y", "holed", "x * x"], ["wide", "x"]


def interleaved(alone, key="k"):
    """The rows of each pair's own table, by key and then by pair."""
    names = [{"y_name": y, "x_name": x} for y, x in itertools.product(YS, XS)]
    groups = zip(*(table.to_pylist() for table in alone), strict=True)
    return [name | row for rows in groups for name, row in zip(names, rows, strict=True)]


@pytest.mark.parametrize("options", [{}, {"weights": "w", "se": "hc1", "where": "x > -4"}], ids=str)
def test_each_pair_equals_its_own_fit(engine, options):
    pairs = itertools.product(YS, XS)
    alone = [engine.fit(DATA, y=y, x=x, by="k", **options).table() for y, x in pairs]
    together = engine.fit(DATA, y=YS, x=XS, by="k", **options).table()
    assert together.column_names == ["k", "y_name", "x_name", *alone[0].column_names[1:]]
    assert_rows_match(together.to_pylist(), interleaved(alone), 10)


def test_each_pair_has_columns_of_its_own_in_an_answer_by_row(engine):
    together = engine.fit(DATA, y=YS[:2], x="x", by="k").augment(DATA)
    added = [f"{name}_{y}" for y in YS[:2] for name in ("fitted", "residual")]
    assert together.column_names == [*DATA, *added]
    for y in YS[:2]:
        alone = engine.fit(DATA, y=y, x="x", by="k").augment(DATA)["residual"]
        np.testing.assert_allclose(together[f"residual_{y}"], alone, rtol=1e-9)
