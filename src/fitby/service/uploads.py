"""A request's body, from the socket into a spool."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from starlette.requests import Request

from fitby.errors import quote
from fitby.service.refusals import RefusalError, TooLargeError
from fitby.storage import formats
from fitby.storage.spool import Spool

ENCODINGS = {"identity": None, "gzip": "gzip", "zstd": "zstd"}
# So that a drip cannot hold its place for ever, each so many bytes must come within the idle time.
LEAST_STRIDE_BYTES = 1 << 14
# Handed to a thread at once, as the disk must not stall the server.
WRITE_BYTES = 2 << 20


@dataclass(frozen=True)
class Upload:
    spool: Spool
    media_type: str
    codec: str | None


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def expected(request: Request, spool: Spool) -> Upload:
    """What the headers say will come."""
    if (kind := media_type(request)) not in formats.MEDIA_TYPES:
        known = ", ".join(formats.MEDIA_TYPES)
        raise RefusalError(415, f"Content-Type must be one of {known}, not {quote(kind)}")
    if (encoding := request.headers.get("content-encoding", "identity").lower()) not in ENCODINGS:
        raise RefusalError(415, f"Content-Encoding must be gzip or zstd, not {quote(encoding)}")
    return Upload(spool, kind, ENCODINGS[encoding])


async def receive(request: Request, spool: Spool, most: int, limit: str, idle: float) -> None:
    """`limit` is what the refusal calls `most`."""
    if int(request.headers.get("content-length", 0)) > most:
        raise TooLargeError("the body", most, limit)
    chunks: list[bytes] = []
    size = written = stridden = 0
    writing: asyncio.Future[None] | None = None
    stream, loop, deadline = request.stream(), asyncio.get_running_loop(), time.monotonic() + idle
    try:
        while chunk := await _next(stream, deadline - time.monotonic(), idle):
            if (size := size + len(chunk)) > most:
                raise TooLargeError("the body", most, limit)
            chunks.append(chunk)
            if size - written >= WRITE_BYTES:
                if writing is not None:
                    await writing
                writing = loop.run_in_executor(None, spool.writelines, chunks)
                chunks, written = [], size
            if size - stridden >= LEAST_STRIDE_BYTES:
                stridden, deadline = size, time.monotonic() + idle
    finally:
        if writing is not None:
            await writing
    spool.writelines(chunks)


async def _next(stream: AsyncIterator[bytes], seconds: float, idle: float) -> bytes:
    try:
        async with asyncio.timeout(seconds):
            return await anext(stream, b"")
    except TimeoutError:
        cause = f"the upload stalled for {idle:g} seconds (--idle-seconds)"
        raise RefusalError(408, cause, {"Connection": "close"}) from None
