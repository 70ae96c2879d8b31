"""One workload, with fitby and the peers taking turns."""

import glob
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq

from fitby.bench.peers import NO_RIVALS, PEERS
from fitby.bench.workloads import Workload

# Below this many rows one call is too short to time well.
SHORT_ROWS = 100_000
SHORT_REPEATS = 30
SPIN_SECONDS = 0.2


@dataclass(frozen=True)
class Result:
    milliseconds: dict[str, float]  # medians
    agreement: dict[str, float]  # the share of each peer's numbers that match fitby's to 3 digits

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over fitby's."""
        theirs = [t for name, t in self.milliseconds.items() if name not in ("fitby", *NO_RIVALS)]
        return min(theirs) / self.milliseconds["fitby"] if theirs else None


@dataclass(frozen=True)
class Race:
    scale: float
    seed: int
    rounds: int
    threads: int
    peers: Sequence[str]

    def run(self, workload: Workload) -> Result:
        os.environ["POLARS_MAX_THREADS"] = str(self.threads)
        data = workload.table(self.scale, self.seed)
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="fitby-bench-"))
            task = workload.task(data, _written(data, workload, folder), self.threads)
            ours, agreement = task.comparable(task.ours()), {}
            calls: dict[str, Callable[[], Any]] = {"fitby": task.ours}
            for name in filter(workload.has, self.peers):
                calls[name], answer = stack.enter_context(PEERS[name](task))
                if answer is not None:
                    agreement[name] = _agreement(task.comparable(answer()), ours)
            is_short = workload.rows * self.scale < SHORT_ROWS and self.rounds > 1
            rounds = [
                _round(calls) for _ in range(self.rounds * (SHORT_REPEATS if is_short else 1))
            ]
        medians = {name: statistics.median(each[name] for each in rounds) for name in calls}
        return Result({name: round(1000 * time, 3) for name, time in medians.items()}, agreement)


def _written(data: Any, workload: Workload, folder: str) -> str | None:
    if not workload.files:
        return None
    length = -(-len(data) // workload.files)
    write = pyarrow.csv.write_csv if workload.ending == "csv" else pq.write_table
    for start in range(0, len(data), length):
        write(data[start : start + length], Path(folder, f"{start:012}.{workload.ending}"))
    return os.path.join(glob.escape(folder), f"*.{workload.ending}")


def _agreement(theirs: Any, ours: Any) -> float:
    if len(theirs) != len(ours):
        return 0.0
    close = np.isclose(theirs, ours, rtol=1e-3, atol=1e-3) | np.isnan(ours)
    return float(close.mean()) if len(ours) else 1.0


def _round(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    seconds = {}
    for name, call in calls.items():
        started = time.perf_counter()
        call()
        seconds[name] = time.perf_counter() - started
        if name == "numpy":  # whose BLAS threads spin for a while, on the same cores
            time.sleep(SPIN_SECONDS)
    return seconds
