"""Results as lines for people, and as JSON."""

import contextlib
import platform
from collections.abc import Mapping
from dataclasses import asdict
from importlib import metadata
from typing import Any

from fitby.bench.race import Race, Result

PACKAGES = ("fitby", "numpy", "numba", "pyarrow", "chdb", "polars", "duckdb")
LEAST_AGREEMENT = 0.99


def heading(race: Race) -> str:
    return _line("median ms", ["fitby", *race.peers, "ratio"])


def line(race: Race, row: str, result: Result) -> str:
    times = map(result.milliseconds.get, ["fitby", *race.peers])
    cells = ["" if time is None else f"{time:.2f}" for time in times]
    doubts = [
        f"  ({name} agrees on {share:.0%})"
        for name, share in result.agreement.items()
        if share < LEAST_AGREEMENT
    ]
    return _line(row, [*cells, f"{result.ratio:.2f}x" if result.ratio else ""]) + "".join(doubts)


def record(race: Race, results: Mapping[str, Result]) -> dict[str, Any]:
    versions = {}
    for package in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    machine = {"machine": platform.machine(), "python": platform.python_version()}
    rows = {row: asdict(result) | {"ratio": result.ratio} for row, result in results.items()}
    return asdict(race) | machine | {"versions": versions, "rows": rows}


def _line(name: str, cells: list[str]) -> str:
    return f"{name:<16}" + "".join(f"{cell:>12}" for cell in cells)
