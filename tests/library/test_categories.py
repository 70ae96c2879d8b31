"""Ordered categories that differ between the parts of the data."""

import functools
import itertools

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitby
from fitby.keys.categories import Ranking

MODEL = {"y": "x", "x": "x"}


def part(names):
    ranked = pa.DictionaryArray.from_arrays(range(len(names)), list(names), ordered=True)
    return pa.table({"t": ranked, "x": range(len(names))})


@pytest.mark.parametrize("parts", [("za", "zma"), ("ma", "zm"), ("z", "a", "ma", "zm")])
def test_later_parts_fill_in_the_order(parts):
    table = pa.concat_tables(map(part, parts))
    assert fitby.fit(table, **MODEL, by="t").table()["t"].to_pylist() == list("zma")
    rolled = fitby.rolling(table, **MODEL, order="t", columns="n").sort_by("n")
    assert rolled["t"].to_pylist() == sorted("".join(parts), reverse=True)


def test_merged_fits_fill_it_in_too():
    one, other = (fitby.fit(part(names), **MODEL, by="t") for names in ("za", "zma"))
    assert one.merge(other).table()["t"].to_pylist() == list("zma")


@pytest.mark.parametrize("parts", [("za", "az"), ("zm", "za")], ids=["contradictory", "open"])
def test_no_one_order_will_do_for_keys_but_not_for_windows(parts):
    table = pa.concat_tables(map(part, parts))
    keys = fitby.fit(table, **MODEL, by="t").table()["t"].to_pylist()
    assert keys == list(dict.fromkeys("".join(parts)))
    with pytest.raises(fitby.FitbyError, match="give all parts the same categories"):
        fitby.rolling(table, **MODEL, order="t")


@given(st.lists(st.lists(st.integers(0, 4), unique=True), min_size=1, max_size=4))
def test_against_trying_every_order(dictionaries):
    suiting = [
        list(order)
        for order in itertools.permutations(set().union(*dictionaries))
        if all(sorted(own, key=order.index) == own for own in dictionaries)
    ]
    rankings = (Ranking.of(pa.array(own, pa.int64())) for own in dictionaries)
    ranking = functools.reduce(Ranking.joined, rankings)
    assert ranking.is_certain == (len(suiting) == 1)
    assert not suiting or ranking.in_order().to_pylist() in suiting
