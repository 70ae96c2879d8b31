"""Whole runs of the command line: their time and their peak memory."""

import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 1_000_000
PRIME = 2_654_435_761

# A child's own report of its peak would start from the size of the process that forked it.
MEASURED = """
import resource, subprocess, sys
command = [sys.executable, "-m", "fitby", *sys.argv[1:]]
subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_rows(path, rows, groups, seed=0, order="shuffled"):
    random = np.random.default_rng(seed)
    schema = pa.schema({"k": pa.int64(), "x": pa.float64(), "y": pa.float64()})
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, ROW_GROUP_ROWS):
            x, noise = random.random((2, min(ROW_GROUP_ROWS, rows - start)))
            numbers = np.arange(start, start + len(x))
            keys = {
                "shuffled": random.integers(0, groups, len(x)),
                "cyclic": numbers % groups,
                "scattered": numbers * PRIME % groups,  # every group, and no two neighbours near
                "sorted": numbers * groups // rows,
            }[order]
            writer.write_table(pa.table([keys, x, x + noise], schema=schema))


def fit_arguments(path, threads):
    model = ["--y", "y", "--x", "x", "--by", "k", "--threads", str(threads)]
    return ["fit", str(path), *model, "-o", str(path.with_name("fits.parquet"))]


def peak_megabytes(arguments):
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *arguments], capture_output=True, check=True
    )
    return int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e6


def seconds(arguments, environment=None):
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "fitby", *arguments],
        capture_output=True,
        check=True,
        env=environment,
    )
    return time.perf_counter() - started
