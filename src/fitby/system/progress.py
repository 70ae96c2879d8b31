"""A progress bar on stderr."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fitby.system import watching

# Unless a bar was asked for, a quicker fit shows none.
PATIENCE_SECONDS = 0.3


@contextmanager
def progress_bar(wanted: bool | None, total_rows: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of rows done."""
    if not (wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty())):
        yield lambda rows: watching.report(rows, total_rows)
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,} rows"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=not wanted,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("fitting", total=total_rows)
    start = threading.Timer(PATIENCE_SECONDS, bar.start)
    if wanted:
        bar.start()
    start.start()
    try:
        yield lambda rows: bar.advance(task, rows)
    finally:
        start.cancel()
        start.join()
        if bar.live.is_started:
            bar.stop()
