"""A result's table as another library's data frame."""

from typing import Any

import pyarrow as pa

from fitby.errors import explaining
from fitby.system import extras


def to_pandas(table: pa.Table) -> Any:
    pandas = extras.require("pandas")
    with explaining("pandas cannot hold these keys, so use table instead", Exception):
        frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:  # floats would merge long keys
            nullable = str(column.type).replace("uint", "UInt").replace("int", "Int")
            frame[name] = pandas.api.types.pandas_dtype(nullable).__from_arrow__(column)
    return frame


def to_polars(table: pa.Table) -> Any:
    polars = extras.require("polars")
    with explaining("Polars cannot hold these keys, so use table instead", Exception):
        return polars.from_arrow(table)
