"""Large buffers that are used again, within a fit and by the next one.

The page faults of fresh memory cost a third as much as a fit. Idle buffers are limited in total
size, and are freed when no fit has asked for memory for a while.
"""

import math
import os
import threading
import time
import weakref
from collections import defaultdict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MOST_IDLE_BYTES = 1 << 30
IDLE_SECONDS = 20.0

# Arrow's own allocator serves smaller requests well.
SMALLEST_BYTES = 1 << 20


class Pool:
    def __init__(self, most_idle_bytes: int, idle_seconds: float) -> None:
        self._most_idle_bytes, self._idle_seconds = most_idle_bytes, idle_seconds
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()  # garbage collection may return a buffer at any moment
        self._idle: defaultdict[int, list[pa.Buffer]] = defaultdict(list)
        self.idle_bytes = 0
        self._expiry: float | None = None  # None while nothing may be kept

    def allocate(self, size: int, most_idle: float = math.inf) -> pa.Buffer | NDArray[np.uint8]:
        """`most_idle` is a lower limit than the pool's own, for when this buffer returns."""
        if size < SMALLEST_BYTES:
            return pa.allocate_buffer(size)
        step = 1 << (size.bit_length() - 3)  # four sizes to each doubling, so that they recur
        size = -(-size // step) * step
        with self._lock:
            if self._expiry is None:
                threading.Thread(target=self._expire, name="fitby-pool", daemon=True).start()
            self._expiry = time.monotonic() + self._idle_seconds
            # The sizes stay in the order in which they were last asked for, and are freed in it.
            idle = self._idle[size] = self._idle.pop(size, [])
            buffer = idle.pop() if idle else None
            self.idle_bytes -= size * (buffer is not None)
        buffer = buffer or pa.allocate_buffer(size)
        lease = np.frombuffer(buffer, np.uint8)  # every view of it keeps it alive
        most_idle = min(most_idle, self._most_idle_bytes)
        weakref.finalize(lease, self._take_back, buffer, most_idle).atexit = False
        return lease

    def _take_back(self, buffer: pa.Buffer, most_idle: float) -> None:
        with self._lock:
            if self._expiry is None or buffer.size > most_idle:
                return
            self._idle[buffer.size].append(buffer)
            self.idle_bytes += buffer.size
            for size, idle in list(self._idle.items()) if self.idle_bytes > most_idle else ():
                while idle and self.idle_bytes > most_idle:
                    idle.pop()
                    self.idle_bytes -= size

    def _free_all(self) -> None:
        self._idle, self.idle_bytes = defaultdict(list), 0

    def _expire(self) -> None:
        while True:
            with self._lock:
                remaining = (self._expiry or 0.0) - time.monotonic()
                if remaining <= 0:
                    self._expiry = None
                    self._free_all()
                    pa.default_memory_pool().release_unused()
                    return
            time.sleep(remaining)


_pool = Pool(MOST_IDLE_BYTES, IDLE_SECONDS)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def allocate(size: int, most_idle: float = math.inf) -> pa.Buffer | NDArray[np.uint8]:
    return _pool.allocate(size, most_idle)
