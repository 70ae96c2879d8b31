"""A way for the owner of a thread to follow the work on it, and to stop that by raising."""

import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Watcher = Callable[[int, int | None], None]  # of the rows just read, and of all, if known

_watcher: contextvars.ContextVar[Watcher | None] = contextvars.ContextVar("watcher", default=None)


@contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(rows: int = 0, total: int | None = None) -> None:
    if (watcher := _watcher.get()) is not None:
        watcher(rows, total)
