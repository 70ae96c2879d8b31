"""A user's own files as workloads. Columns take the suite's names, so none of theirs enters SQL."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fitby import dispatch
from fitby.bench.workloads import Workload
from fitby.columns import buffers
from fitby.columns.times import Clock
from fitby.columns.values import to_floats
from fitby.errors import FitbyError, explaining
from fitby.options import Model
from fitby.rows.model_terms import parse_terms
from fitby.sources import Hints, open_source
from fitby.sources.carrying import carrying_only


def workloads(paths: Sequence[str], model: Model) -> dict[str, Workload]:
    """The rows in memory, and in one Parquet file. Terms are worked out beforehand."""
    if not model.by:
        raise FitbyError("the comparison is of grouped fits; give --by")
    host, clock = dispatch.make_host(None), Clock(model.time_unit)
    source = open_source(list(paths), host, Hints.of(model, insists_on_csv=True))
    terms = parse_terms(model, source, clock, ["y"], None)
    scan, carrier = carrying_only(source, terms.needs, host, whole=False)
    rows = pa.Table.from_arrays(carrier.carry(scan.batches), schema=carrier.schema)
    if not len(rows):
        raise FitbyError("the data has no rows")

    def renamed(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {f"k{i}": buffers.plain(batch.column(name)) for i, name in enumerate(model.by)}
        for name, (term,) in {"x": terms.xs, "y": terms.ys}.items():
            values = to_floats(term.numbers(batch), clock)
            columns[name] = pc.if_else(pc.is_finite(values), values, None)
        return pa.record_batch(columns)

    with explaining("cannot prepare the data", pa.ArrowException):
        table = pa.Table.from_batches(map(renamed, rows.to_batches()))
    return {
        name: Workload(lambda *_: table, len(table), files=files)
        for name, files in {"in memory": 0, "from Parquet": 1}.items()
    }
