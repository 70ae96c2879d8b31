"""What a reader of one file must do, and the reader of Arrow IPC files."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from fitby.sources.locations import Location
from fitby.terms.bounds import Bounds
from fitby_kernels.host import Host

Stream = Iterator[pa.RecordBatch]


class Reader(Protocol):
    schema: pa.Schema
    is_untyped: bool  # whether the schema is a guess from text
    is_seen_whole: bool  # whether the schema is sure to hold for all rows
    part_rows: list[int | None]  # of the parts that can be skipped one by one

    def bounds(self, columns: list[str]) -> Bounds:
        """What is known of these columns' values in each part."""

    def streams(self, parts: list[int], names: Sequence[str], host: Host) -> Iterator[Stream]:
        """These columns of these parts, as streams that threads can read side by side.

        An untyped file gives them as text.
        """


class ArrowReader:
    is_untyped, is_seen_whole = False, True

    def __init__(self, location: Location) -> None:
        self._location = location
        with location.open() as file:
            reader = pa.ipc.open_file(file)
            self.schema = reader.schema
            self.part_rows: list[int | None] = [None if reader.num_record_batches else 0]

    def bounds(self, columns: list[str]) -> Bounds:
        return {}

    def streams(self, parts: list[int], names: Sequence[str], host: Host) -> Iterator[Stream]:
        yield self._read([self.schema.get_field_index(name) for name in names])

    def _read(self, fields: list[int]) -> Stream:
        options = pa.ipc.IpcReadOptions(included_fields=fields or [0], use_threads=False)
        with self._location.open() as file:
            reader = pa.ipc.open_file(file, options=options)
            for position in range(reader.num_record_batches):
                batch = reader.get_batch(position)
                batch.validate(
                    full=True
                )  # kernels trust offsets, and this format does not check them
                yield batch
