"""An upload as a source: checked before any kernel sees it, and measured as it is decoded."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fitby.columns import buffers
from fitby.errors import explaining
from fitby.service import arrow_stream
from fitby.service.refusals import TooLargeError
from fitby.service.uploads import Upload
from fitby.sources import Hints, Needs, Scan, Source
from fitby.sources.files import from_files
from fitby.sources.locations import Spooled
from fitby.storage import formats
from fitby.storage.spool import Spool
from fitby.system import watching
from fitby_kernels.host import Host
from fitby_kernels.protocol import Ints

NAME = "the body"
# Mapped pages are given back after so many bytes.
RESIDENT_BYTES = 32 << 20


class TooMuchDataError(TooLargeError):
    pass


@dataclass(frozen=True)
class Room:
    """For a body once it is decoded."""

    total: float
    name: str  # of the limit behind `total`
    batch: float  # for what one batch adds to memory

    def check(self, total: int, batch: int = 0) -> None:
        if total > self.total:
            raise TooMuchDataError("the decompressed body", self.total, self.name)
        if batch > self.batch:
            raise TooMuchDataError("one decompressed batch", self.batch, "by --memory-limit")


class Limited(Spool):
    def __init__(self, refusal: TooLargeError, most: float) -> None:
        super().__init__()
        self._refusal, self._most = refusal, most

    def write(self, data: bytes) -> int:  # type: ignore[override]
        watching.report()
        if self.size + memoryview(data).nbytes > self._most:
            raise self._refusal
        return super().write(data)


def inflated(upload: Upload, most: int) -> Upload:
    """With its Content-Encoding undone."""
    spool = Limited(TooLargeError("the decompressed body", most, "--max-body"), most)
    with explaining(f"the body is not valid {upload.codec}", OSError, pa.ArrowException):
        shutil.copyfileobj(pa.input_stream(upload.spool.stream(), upload.codec), spool, 1 << 20)
    return Upload(spool, upload.media_type, None)


def open_body(upload: Upload, room: Room, hints: Hints) -> Source:
    kind, spool = formats.MEDIA_TYPES[upload.media_type], upload.spool
    if kind == "arrow":
        room.check(*arrow_stream.sizes(spool))
        source = arrow_stream.as_source(spool)
    else:
        source = from_files([Spooled(NAME, spool, kind)], [], Host(), hints)
        room.check(_parquet_size(spool) if kind == "parquet" else spool.size)

    def scan(needs: Needs, host: Host) -> Scan:
        found = source.scan(needs, host)
        return replace(found, batches=_checked(found.batches, spool, room))

    return replace(source, scan=scan)


def _parquet_size(spool: Spool) -> int:
    """By its footer, which may lie; the batches are measured too."""
    footer = pq.read_metadata(spool.open())
    groups = map(footer.row_group, range(footer.num_row_groups))
    return sum(max(group.total_byte_size, 8 * group.num_rows) for group in groups)


def _checked(
    batches: Iterable[pa.RecordBatch], spool: Spool, room: Room
) -> Iterator[pa.RecordBatch]:
    total = paged_out = 0
    for batch in batches:
        watching.report()
        with explaining("the body holds malformed data", pa.ArrowException):
            batch.validate(full=True)  # kernels trust offsets and dictionary indices
        sizes = [_decoded_bytes(column) for column in batch.columns]
        total += sum(sizes)
        room.check(
            total, sum(s for s, c in zip(sizes, batch.columns, strict=True) if _grows(c.type))
        )
        if total - paged_out > RESIDENT_BYTES:
            spool.page_out()
            paged_out = total
        yield batch


def _grows(kind: pa.DataType) -> bool:
    """Whether one stored value may stand for many."""
    return bool(buffers.plain_type(kind) != getattr(kind, "storage_type", kind))


def _decoded_bytes(array: pa.Array) -> int:
    """Once every row has its own value, of eight bytes at least."""
    array = getattr(array, "storage", array)
    if not _grows(array.type):
        return max(int(array.nbytes), 8 * len(array))
    return int(_lengths(array).sum()) + 8 * len(array)


def _lengths(array: pa.Array) -> Ints:
    kind = (array := getattr(array, "storage", array)).type
    if pa.types.is_dictionary(kind) and len(array.dictionary):
        indices = buffers.stored(array.indices).astype(np.int64)
        return _lengths(array.dictionary).take(indices, mode="clip")
    if pa.types.is_run_end_encoded(kind):
        rows = np.arange(array.offset, array.offset + len(array))
        return _lengths(array.values)[
            np.searchsorted(buffers.stored(array.run_ends), rows, "right")
        ]
    if kind in (pa.string_view(), pa.binary_view()):
        return buffers.view(array, np.uint32, 4)[::4].astype(np.int64)
    if buffers.is_bytes(kind):
        return buffers.stored(pc.binary_length(array).fill_null(0)).astype(np.int64)
    return np.full(len(array), array.nbytes // max(len(array), 1))
