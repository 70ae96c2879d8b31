"""Every workload against the peers."""

import pytest

from fitby.bench.report import LEAST_AGREEMENT
from fitby.bench.workloads import WORKLOADS


@pytest.mark.parametrize("row", WORKLOADS)
def test_against_peers(row, race, results):
    result = results["rows"][row] = race.run(WORKLOADS[row])
    assert min(result.agreement.values(), default=1) >= LEAST_AGREEMENT, result.agreement
