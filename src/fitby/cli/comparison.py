"""`fitby bench`: fitby against whichever peers are installed."""

import json
from collections.abc import Collection, Sequence
from typing import Annotated

import typer
from typer import Option

from fitby.cli.model import CsvSettings, Threads
from fitby.cli.results import listed
from fitby.errors import FitbyError, explaining, quote, unknown
from fitby.options import Execution, Model
from fitby.storage import outputs
from fitby.system.machine import usable_cores

USUAL_ROWS = ("few", "mid", "q9", "sorted", "dense", "sparse", "text", "parquet")


def bench(
    data: Annotated[
        list[str] | None, typer.Argument(help="Your own files, in place of the standard shapes.")
    ] = None,
    y: Annotated[str | None, Option("--y", metavar="TERM", help="For your own files.")] = None,
    x: Annotated[str | None, Option("--x", metavar="TERM", help="For your own files.")] = None,
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="For your own files.")] = None,
    csv: CsvSettings = None,
    shapes: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Such as dense,text; or all.")
    ] = None,
    peers: Annotated[
        list[str] | None, Option(metavar="NAMES", help="By default, all that are installed.")
    ] = None,
    scale: Annotated[float, Option(min=1e-6, max=100, help="Times the standard rows.")] = 1.0,
    seed: Annotated[int, Option(min=0, help="Of the standard shapes.")] = 0,
    rounds: Annotated[int, Option(min=1, help="Of which the medians are taken.")] = 5,
    threads: Threads = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="PATH", help="A .json file for the figures.")
    ] = None,
) -> None:
    """Time fitby beside ClickHouse (chdb), Polars and DuckDB, as far as they are installed.

    The ratio is the fastest peer's time over fitby's. The floor is one read of the data.
    """
    from fitby.bench import own_data, report
    from fitby.bench import peers as known
    from fitby.bench.race import Race
    from fitby.bench.workloads import WORKLOADS

    Execution(threads=threads)
    if output is not None:
        outputs.check_path(output, data or ())
    if data:
        if shapes or (scale, seed) != (1, 0) or not (y and x):
            raise FitbyError(
                "your own files need --y and --x, and take no --shapes, --scale or --seed"
            )
        chosen = own_data.workloads(data, Model.of({"y": y, "x": x, "by": by, "csv": csv}))
    elif y or x or by or csv:
        raise FitbyError("--y, --x, --by and --csv are for your own files; name those too")
    else:
        names = list(WORKLOADS) if shapes == ["all"] else listed(shapes) or USUAL_ROWS
        chosen = {name: WORKLOADS[name] for name in _among("shape", names, WORKLOADS)}
    usual = [name for name in known.installed() if any(w.has(name) for w in chosen.values())]
    race = Race(
        scale,
        seed,
        rounds,
        threads or usable_cores(),
        _among("peer", listed(peers) or usual, known.PEERS),
    )
    if set(race.peers) <= set(known.NO_RIVALS):
        typer.echo("There is no peer to compare with; pip install chdb polars duckdb", err=True)

    results = {}
    typer.echo(report.heading(race))
    for name, workload in chosen.items():
        with explaining(f"cannot time {quote(name)}", Exception):  # peers have errors of their own
            results[name] = race.run(workload)
        typer.echo(report.line(race, name, results[name]))
    if output is not None:
        with (
            explaining(f"cannot write {quote(output)}", OSError),
            outputs.replacing(output) as draft,
        ):
            draft.write_text(json.dumps(report.record(race, results), indent=1) + "\n")


def _among(kind: str, names: Sequence[str], choices: Collection[str]) -> list[str]:
    for name in names:
        if name not in choices:
            raise unknown(kind, name, choices)
    return list(names)
