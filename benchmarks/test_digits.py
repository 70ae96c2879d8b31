"""How many digits fitby and each peer keep, against exact fractions."""

import numpy as np
import pyarrow as pa
import pytest

from fitby.bench import tasks
from fitby.bench.peers import PEERS
from tests import exact

GROUPS, ROWS, MOST_DIGITS = 20, 1000, 16
CASES = {"about zero": (0, 0), "x near 1e6": (1e6, 0), "both near 1.7e9": (1.7e9, 1.7e9)}


def worst_digits(table, name, truth):
    found = table.sort_by("k0")[name].to_numpy()
    error = np.nan_to_num(abs(found / truth - 1), nan=1).max()
    return -np.log10(np.clip(error, 10.0**-MOST_DIGITS, 1))


@pytest.mark.parametrize("case", CASES)
def test_digits(case, race, results):
    u, noise = np.random.default_rng(race.seed).normal(size=(2, GROUPS, ROWS))
    x, y = u + CASES[case][0], 2 * u + noise + CASES[case][1]
    lines = list(map(exact.line, x, y))
    rows = pa.table({"k0": np.arange(GROUPS).repeat(ROWS), "x": x.ravel(), "y": y.ravel()})
    task = tasks.Fit(rows, None, race.threads)
    tables = {"fitby": task.ours()}
    for peer in filter(lambda name: hasattr(task, name), race.peers):
        with PEERS[peer](task) as (_, answer):
            tables[peer] = answer()
    for who, table in tables.items():
        truths = {name: [float(line[name]) for line in lines] for name in ("slope", "r2")}
        digits = min(worst_digits(table, name, truth) for name, truth in truths.items())
        results["other"][f"digits, {case}, {who}"] = digits
        assert who != "fitby" or digits >= 12
