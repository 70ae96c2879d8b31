"""Decoding the next batches while the kernels work on the last ones."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait

import pyarrow as pa

from fitby.sources.readers import Stream
from fitby_kernels.host import Host


class _Lookahead:
    """A stream whose next batch is on offer to the helpers."""

    def __init__(self, stream: Stream, host: Host) -> None:
        self.stream, self._host = stream, host
        self.advance()

    def advance(self) -> None:
        self.upcoming: Future[pa.RecordBatch | None] = self._host.offer(self._read)

    def _read(self) -> pa.RecordBatch | None:
        return next(self.stream, None)

    def take_over(self) -> bool:
        """Read the batch on this thread, unless a helper has begun."""
        if not self.upcoming.cancel():
            return False
        batch = self._read()
        self.upcoming = Future()
        self.upcoming.set_result(batch)
        return True


def read_ahead(streams: Iterable[Stream], host: Host) -> Iterator[pa.RecordBatch]:
    """The batches of all streams, in order. At most one batch more than there are threads waits."""
    waiting = (_Lookahead(stream, host) for stream in streams)
    window = deque(itertools.islice(waiting, host.threads + 1))
    try:
        while window:
            first = window[0]
            # Rather than wait for a helper, decode what comes after.
            while not first.upcoming.done() and any(each.take_over() for each in window):
                pass
            if (batch := first.upcoming.result()) is None:
                window.popleft()
                window.extend(itertools.islice(waiting, 1))
            else:
                first.advance()
                yield batch
    finally:
        wait([each.upcoming for each in window if not each.upcoming.cancel()])
