import numpy as np
import pyarrow as pa
import pytest

import fitby
from fitby_kernels.cpu import strings
from fitby_kernels.cpu.grouping import label
from fitby_kernels.survey import survey
from tests.engines import ENGINES

ROWS = 400_000


def fit(keys, run=fitby.fit):
    return run(
        pa.table({"k": keys, "x": np.arange(len(keys)), "y": np.ones(len(keys))}),
        y="y",
        x="x",
        by="k",
    )


@pytest.mark.parametrize(
    ("route", "keys"),
    [
        ("direct", lambda random: random.integers(0, 100, ROWS)),
        ("direct", lambda random: np.arange(ROWS) % 1000),
        ("hashed", lambda random: random.integers(0, 100, ROWS) << 40),
        ("runs", lambda random: np.arange(ROWS) // 3),
        ("runs", lambda random: np.repeat(random.integers(0, 9999, ROWS // 50), 50)),
        ("partitioned direct", lambda random: random.integers(0, 100_000, ROWS)),
        ("partitioned hashed", lambda random: random.integers(0, 100_000, ROWS) << 30),
    ],
)
def test_the_route_follows_the_keys(route, keys):
    keys = keys(np.random.default_rng(0))
    result = fit(keys)
    assert (result.plan.backend, result.plan.route) == ("cpu", route)
    assert result.table("n")["n"].to_pylist() == np.unique_counts(keys).counts.tolist()


@pytest.mark.parametrize("forced", [e for e in ENGINES if e.tuning], ids=lambda e: e.name)
def test_the_suite_reaches_the_routes_that_it_names(forced):
    assert fit(np.random.default_rng(0).integers(0, 20, 2000), forced.fit).plan.route == forced.name


def fingerprint(text):
    out = np.empty(1, np.int64)
    strings.fingerprint(np.array([0, len(text)]), np.frombuffer(text, np.uint8), 0, out)
    return int(out.view(np.uint64)[0])


@pytest.mark.parametrize("apart", [False, True], ids=["interleaved", "far apart"])
def test_strings_with_one_fingerprint_stay_apart(engine, apart):
    first = b"firstkey" + bytes(8)
    correction = fingerprint(b"firstkey") ^ fingerprint(b"otherkey")
    second = b"otherkey" + correction.to_bytes(8, "little")
    assert fingerprint(first) == fingerprint(second)

    keys = [first] * 40 + [second] * 60 if apart else [first, second, second, first, second] * 20
    rows = fit(pa.array(keys), engine.fit).table("n").to_pylist()
    assert rows == [{"k": first, "n": 40}, {"k": second, "n": 60}]


@pytest.mark.parametrize("stray", [0, 1, 255, 256, 257, 600, 999])
def test_one_other_key_inside_a_long_run_is_found(stray):
    keys = np.where(np.arange(1000) == stray, 9, 4)
    distinct, counts = np.empty(1000, np.int64), np.empty(1000, np.uint32)
    runs = label.find_runs(keys, distinct, counts)
    assert np.array_equal(np.repeat(distinct[:runs], counts[:runs]), keys)
    assert runs == (2 if stray in (0, 999) else 3)


def test_keys_that_crowd_one_end_of_their_range_are_not_dense():
    even = np.random.default_rng(0).random(ROWS)
    assert survey([(ROWS * even).astype(np.int64)]).is_dense
    assert not survey([(ROWS * even**4).astype(np.int64)]).is_dense


@pytest.mark.parametrize("seed", range(8))
def test_a_long_tail_of_keys_is_told_from_a_few_even_ones(seed):
    random, rows = np.random.default_rng(seed), 1_000_000
    long_tail = random.zipf(1.2, rows) % 10**6
    assert 0.2 < survey([long_tail]).tail_groups / len(np.unique(long_tail)) < 5
    for groups in (1, 100, 1000, 3000, 10_000):
        even = random.integers(0, groups, rows)
        for keys in (even, np.where(random.random(rows) < 0.5, 0, even)):
            assert survey([keys]).tail_groups <= 1.1 * groups
