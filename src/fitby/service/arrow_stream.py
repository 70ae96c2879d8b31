"""An uploaded Arrow stream, read where it lies and trusted in nothing."""

import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager

import pyarrow as pa

from fitby.errors import FitbyError, explaining
from fitby.rows import batching
from fitby.sources import Needs, Scan, Source
from fitby.storage.spool import Spool
from fitby_kernels.host import Host

END_MARKERS = (b"\xff\xff\xff\xff\0\0\0\0", b"\0\0\0\0")  # since Arrow 0.15, and before

# Slots in the flatbuffers of Arrow's Message.fbs, which pyarrow does not show.
_HEADER, _DICTIONARY_DATA = 2, 1
_LENGTH, _BUFFERS, _COMPRESSION = 0, 2, 3


def _malformed() -> AbstractContextManager[None]:
    kinds = (FitbyError, pa.ArrowException, OSError, ValueError, struct.error)
    return explaining("the body is not a whole, valid Arrow stream", *kinds)


def sizes(spool: Spool) -> tuple[int, int]:
    """The least that it decodes to, and the most that one message inflates to in memory."""
    content = spool.mapped()
    reader, total, largest, end = pa.BufferReader(content), 0, 0, 0
    with _malformed():
        if content[:6].to_pybytes() == b"ARROW1":
            raise FitbyError("it is in Arrow's file format; write it with new_stream")
        for message in pa.ipc.MessageReader.open_stream(reader):
            if message.type != "schema":
                rows, inflated = _claims(message)
                total += max(message.body.size, inflated, 8 * rows)
                largest = max(largest, inflated)
            end = reader.tell()
        # Arrow itself takes a cut between two batches for the end, and ignores a second stream.
        if content[end : end + 9].to_pybytes() not in END_MARKERS:
            raise FitbyError("it does not stop with the end-of-stream marker")
    return total, largest


def as_source(spool: Spool) -> Source:
    with _malformed():
        schema = pa.ipc.open_stream(spool.mapped()).schema
        names = schema.names

    def batches(columns: list[str]) -> Iterator[pa.RecordBatch]:
        fields = [names.index(name) for name in columns]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with _malformed():
            for batch in pa.ipc.open_stream(spool.mapped(), options=options):
                batch.validate()  # so that it can be sliced
                for start in range(0, len(batch), batching.PIECE_ROWS):
                    yield batch.select(columns).slice(start, batching.PIECE_ROWS)

    def scan(needs: Needs, _: Host) -> Scan:
        return Scan(pa.schema(map(schema.field, needs.columns)), batches(needs.columns))

    return Source(names, scan)


def _claims(message: pa.ipc.Message) -> tuple[int, int]:
    """A batch's rows, and the bytes that Arrow would allocate to decompress it."""
    data = message.metadata.to_pybytes()
    if b"ARROW:experimental_compression" in data:
        raise FitbyError("it has the compression of Arrow 0.17")

    def number(kind: str, place: int) -> int:
        return int(struct.unpack_from(f"<{kind}", data, place)[0])

    def field(table: int, slot: int) -> int | None:
        layout = table - number("i", table)
        offset = number("H", layout + 4 + 2 * slot) if 4 + 2 * slot < number("H", layout) else 0
        return table + offset if offset else None

    def follow(place: int | None) -> int:
        if place is None:
            raise FitbyError("a message is incomplete")
        return place + number("I", place)

    batch = follow(field(follow(0), _HEADER))
    if message.type == "dictionary":
        batch = follow(field(batch, _DICTIONARY_DATA))
    elif message.type != "record batch":
        raise FitbyError(f"it holds a {message.type}")
    rows = 0 if (length := field(batch, _LENGTH)) is None else number("q", length)
    if field(batch, _COMPRESSION) is None:
        return rows, 0
    start = follow(field(batch, _BUFFERS)) + 4
    extents = struct.iter_unpack("<qq", data[start : start + 16 * number("I", start - 4)])
    # A compressed buffer starts with its full length.
    lengths = (struct.unpack_from("<q", message.body, at)[0] for at, size in extents if size)
    return rows, sum(max(length, 0) for length in lengths)
