import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.exact import assert_rows_match

CASES = json.loads(Path(__file__).with_name("hard_cases.json").read_text())
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


def table_of(case):
    columns = {}
    for name, column in case["columns"].items():
        values = column["values"]
        if column["type"].startswith("float"):
            values = [value if value is None else float(value) for value in values]
        columns[name] = pa.array(values, pa.type_for_alias(column["type"]))
    return pa.table(columns)


@every_case
def test_alone(engine, case):
    assert_rows_match(
        engine.rows(table_of(case), **case["options"]), case["expect"], case["digits"]
    )


@every_case
def test_scattered_through_a_large_table(engine, case):
    own, random, others = table_of(case), np.random.default_rng(1), 40_000
    filler = {
        field.name: pa.array(random.integers(1, 9, others), pa.int32())
        .cast(pa.int64() if pa.types.is_timestamp(field.type) else pa.int32())
        .cast(field.type)
        for field in own.schema
    }
    batch = np.concatenate([np.full(len(own), 1234), 2 * random.integers(0, 3000, others) + 1])
    table = pa.concat_tables([own, pa.table(filler)]).append_column("batch", [batch])
    by = case["options"].get("by", [])
    options = case["options"] | {"by": ["batch", *([by] if isinstance(by, str) else by)]}

    result = engine.fit(table.take(random.permutation(len(table))), **options).table()

    rows = result.filter(result["batch"].to_numpy() == 1234).to_pylist()
    assert_rows_match(rows, case["expect"], case["digits"])
