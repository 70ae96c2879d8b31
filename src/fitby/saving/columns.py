"""A fit's groups as plain columns: the keys, and then each number of each pair's state."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fitby.columns import buffers
from fitby.keys.codes import working_type
from fitby.states.reduction import Partition, Parts
from fitby.tables.columns import free_name
from fitby.tables.ensemble import Ensemble
from fitby_kernels.protocol import NOT_ROBUST
from fitby_kernels.state import width_of

# In the order of `state.py` and of the robust errors in `line.py`. These names are the format's.
STATE = (
    "weight", "x_origin", "x_low", "x_offset", "y_origin", "y_low", "y_offset", "sxx", "sxy", "ssr",
    "x_min", "x_max", "rows",
)  # fmt: skip
ROBUST = ("robust_slope_sigma", "robust_mean_sigma", "robust_lean", "robust_scores")

# Parquet has no such types, so they are stored as others of the same bits.
_STAND_INS = {pa.date64(): pa.timestamp("ms"), pa.month_day_nano_interval(): pa.binary(16)}


class Columns:
    def __init__(self, blank: Ensemble) -> None:
        model, self._host, self._pairs = blank.first.model, blank.first.host, len(blank.pairs)
        self._kinds = [working_type(key.field.type) for key in blank.first.keys]
        self._width = width_of(weighted=model.weights is not None)
        own = [*STATE[: self._width], *ROBUST * (model.se != "classical")]
        suffixes = [f"_{pair}" for pair in range(self._pairs)] if model.has_lists else [""]
        names = list(model.by)
        names += [free_name(name + suffix, model.by) for suffix in suffixes for name in own]
        kinds = [_STAND_INS.get(kind, kind) for kind in self._kinds]
        kinds += [pa.float64()] * (len(names) - len(kinds))
        self.schema = pa.schema(zip(names, kinds, strict=True))
        self.checksum = 0  # of the states that have passed, in either direction

    def batches(self, shard: Ensemble) -> Iterator[pa.RecordBatch]:
        for own in zip(*shard.on_host().parts, strict=True):
            keys = [
                key.view(_STAND_INS[key.type]) if key.type in _STAND_INS else key
                for key in own[0].keys
            ]
            numbers = (
                column for p in own for matrix in (p.states, p.robust) for column in matrix.T
            )
            arrays = self._host.map(lambda column: buffers.wrap(column, pa.float64()), numbers)
            self._add_up(arrays)
            yield pa.record_batch([*keys, *arrays], schema=self.schema)

    def parts(self, batch: pa.RecordBatch) -> Parts:
        keys = [
            array.cast(_STAND_INS[kind]).view(kind) if kind in _STAND_INS else array.cast(kind)
            for array, kind in zip(batch.columns, self._kinds, strict=False)
        ]
        numbers = batch.columns[len(keys) :]
        if any(array.type != pa.float64() or array.null_count for array in numbers):
            raise ValueError("its states are not all numbers")
        self._add_up(numbers)
        length = len(numbers) // self._pairs

        def partition(start: int) -> Partition:
            own = [buffers.stored(array) for array in numbers[start : start + length]]
            robust = np.stack(own[self._width :], axis=1) if length > self._width else NOT_ROBUST
            return Partition(keys, np.stack(own[: self._width], axis=1), robust)

        return [[partition(start)] for start in range(0, len(numbers), length)]

    def _add_up(self, numbers: list[pa.Array]) -> None:
        words = (buffers.view(array, np.uint32, 2).sum(dtype=np.uint64) for array in numbers)
        self.checksum = (self.checksum + sum(map(int, words))) % 2**64
