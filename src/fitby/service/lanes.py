"""Sharing the machine: who is let in, and the threads and memory that each piece of work gets.

Small requests, large ones and jobs have lanes of their own, so that none waits behind another.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from starlette.requests import ClientDisconnect, Request

from fitby import dispatch
from fitby.options import LEAST_MEMORY_LIMIT, Execution
from fitby.service.refusals import AbandonedError, busy
from fitby.service.settings import Settings
from fitby.system import watching
from fitby.system.budget import Budget

LARGE_AT_ONCE = 2
# One for each large request, one for the running job, and one for all small requests.
MEMORY_SHARES = LARGE_AT_ONCE + 2


@dataclass(frozen=True)
class Share:
    threads: int
    memory: int

    def capped(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments, with no more threads or memory than this."""
        backend, threads, limit = map(arguments.get, ("backend", "threads", "memory_limit"))
        Execution(threads=threads, memory_limit=limit)
        own = {"threads": min(threads or self.threads, self.threads), "progress": False}
        if "memory_limit" in arguments and backend != "gpu":  # whose states lie on the device
            own["memory_limit"] = int(min(Budget.of(limit).total, self.memory))
        return arguments | own


class Lane:
    def __init__(self, at_once: int, share: Share) -> None:
        self.share, self._pool = share, ThreadPoolExecutor(at_once, "fitby-lane")

    async def run[Result](self, work: Callable[[], Result], request: Request) -> Result:
        """Once the request's body has been read. If its client hangs up, the work stops."""
        gone = threading.Event()

        def check(*_: object) -> None:
            if gone.is_set():
                raise AbandonedError

        def watched() -> Result:
            with watching.watched(check):
                return work()

        task = self._pool.submit(watched)
        done, hangup = asyncio.wrap_future(task), asyncio.ensure_future(request.receive())
        try:
            either: list[asyncio.Future[Any]] = [done, hangup]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if done.done():
                return done.result()
        finally:
            gone.set()
            hangup.cancel()
        if not task.cancel():  # its place is free only once it has let go of its memory
            await asyncio.gather(done, return_exceptions=True)
        raise ClientDisconnect


class Lanes:
    def __init__(self, settings: Settings) -> None:
        threads = dispatch.make_host(settings.threads, settings.memory_limit).threads
        memory = max(
            int(min(Budget.of(settings.memory_limit).total, 2**62)) // MEMORY_SHARES,
            LEAST_MEMORY_LIMIT,
        )
        self.small = Lane(max(threads, 2), Share(1, memory))
        # Calls with as many threads share one pool of helpers, so the cores are not oversubscribed.
        self.large = Lane(LARGE_AT_ONCE, Share(threads, memory))
        self.admitted, self._most = 0, settings.max_requests

    @contextmanager
    def admission(self) -> Iterator[None]:
        if self.admitted >= self._most:
            raise busy(f"the server is busy with {self._most:,} requests (--max-requests)")
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1
