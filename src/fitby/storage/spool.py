"""Bytes that come once and are read at will: in memory if few, and else in a file with no name."""

import contextlib
import io
import mmap
import os
import tempfile
from typing import IO, Any

import pyarrow as pa

MEMORY_BYTES = 1 << 20


class Spool(io.RawIOBase):
    """All writes come before the first read."""

    def __init__(self) -> None:
        self.size = 0
        self._held = bytearray()
        self._file: IO[bytes] | None = None
        self._map: mmap.mmap | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.size += (size := memoryview(data).nbytes)
        if self._file is None and self.size > MEMORY_BYTES:
            self._file = tempfile.TemporaryFile(prefix="fitby-")  # noqa: SIM115
            self._file.write(self._held)
            self._held = bytearray()
        if self._file is None:
            self._held += memoryview(data)
        else:
            self._file.write(data)
        return size

    def open(self) -> pa.NativeFile:
        """Readers share a file's position, so they must read at offsets of their own."""
        if self._file is None:
            return pa.BufferReader(self._held)
        self._file.flush()
        return pa.OSFile(os.dup(self._file.fileno()))

    def stream(self) -> pa.NativeFile:
        return self.open().get_stream(0, self.size)

    def mapped(self) -> pa.Buffer:
        """All of it, without a copy. It stays valid after `close`."""
        if self._file is not None and self._map is None:
            self._file.flush()
            self._map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return pa.py_buffer(self._held if self._map is None else self._map)

    def page_out(self) -> None:
        """What has been read of `mapped` stops counting as the process's memory."""
        if self._map is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)

    def close(self) -> None:
        file, self._file, self._map = self._file, None, None
        super().close()
        if file is not None:
            with contextlib.suppress(OSError):  # what a full disk left unwritten is not wanted
                file.close()
