"""The code in the README and the docs runs."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitby.tables.columns import ALL
from fitby_kernels.protocol import STATUSES

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = {
    f"{page.name} {number}": code
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("code", EXAMPLES.values(), ids=EXAMPLES)
def test_example_gives_a_result(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sales = {"store": [1] * 4, "sku": ["a"] * 4, "units": [9, 5, 0, 2], "price": [1, 2, 3, 4]}
    pq.write_to_dataset(pa.table(sales), "sales", partition_cols=["store"])
    exec(code, {})
    assert capsys.readouterr().out or "slope" in pq.read_schema("fits.parquet").names


def test_every_statistic_and_status_is_documented():
    page = (CHECKOUT / "docs/statistics.md").read_text()
    assert [name for name in (*ALL, *STATUSES) if f"`{name}`" not in page] == []
