"""What the commands print: results on stdout, remarks on stderr."""

import platform
import sys
import time
from collections.abc import Iterable, Sequence
from importlib import metadata

import pyarrow as pa

import fitby
from fitby import dispatch
from fitby.errors import FitbyError, explaining, printable, redacted
from fitby.passes.rowwise import Question
from fitby.results import Fit
from fitby.tables import display, writing

TERMINAL_ROWS = 30
GUTTER = 2


def groups(
    fit: Fit, statistics: Sequence[str], level: float, sort: bool, rows: int = TERMINAL_ROWS
) -> None:
    head = fit._head(statistics, level, sort, rows)
    _on_terminal(
        head, len(fit._fits.labels), f"{len(fit) - len(head):,} more" * (len(fit) > len(head))
    )


def per_group(fit: Fit, table: pa.Table, output: str | None) -> None:
    if output is not None:
        fit._writer().to_file([table], output, fit._inputs)
    elif sys.stdout.isatty():
        more = len(table) - TERMINAL_ROWS
        _on_terminal(table[:TERMINAL_ROWS], len(fit._fits.labels), f"{more:,} more" * (more > 0))
    else:
        csv([table], fit._writer())


def answer(fit: Fit, data: Sequence[str], question: Question, output: str | None) -> None:
    if output is not None:
        fit._answer(data, question, output)
    else:
        tables, _ = fit._answering(data, question)
        rows(tables("csv"), fit._fits.first.model.by, fit._writer(rowwise=True))


def rows(tables: Iterable[pa.Table], by: Sequence[str], writer: writing.Writer) -> None:
    if not sys.stdout.isatty():
        csv(tables, writer)
        return
    first = next(iter(tables))
    keys = [name for name in first.column_names if name in by]
    head = first[:TERMINAL_ROWS].select([*keys, *(n for n in first.column_names if n not in keys)])
    _on_terminal(head, len(keys), "more rows" * (len(first) > len(head)))


def _on_terminal(head: pa.Table, keys: int, rest: str) -> None:
    """No number is ever cut short: columns that do not fit the width continue below."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(highlight=False)
    names, cells = [printable(name) for name in head.column_names], display.cells(head, keys)
    widths = [max(map(cell_len, texts)) + GUTTER for texts in zip(names, *cells, strict=True)]
    for number, section in enumerate(_sections(widths, keys, console.width + GUTTER)):
        headers = [
            Column(Text(names[i]), justify="left" if i < keys else "right", overflow="fold")
            for i in section
        ]
        grid = Table(
            *headers, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False
        )
        for row in cells:
            grid.add_row(*(Text(row[i]) for i in section))
        console.print(*[""] * (number > 0), grid)
    if rest:
        console.print(f"... and {rest}; -o FILE or a pipe gets them all", style="dim")


def _sections(widths: list[int], keys: int, room: int) -> list[list[int]]:
    """The columns of each table that fits; the keys lead every one."""
    sections = [list(range(keys))]
    for column in range(keys, len(widths)):
        if (
            len(sections[-1]) > keys
            and sum(widths[i] for i in sections[-1]) + widths[column] > room
        ):
            sections.append(list(range(keys)))
        sections[-1].append(column)
    return sections


def csv(tables: Iterable[pa.Table], writer: writing.Writer) -> None:
    try:
        with explaining("cannot write CSV to standard output", *writing.ERRORS):
            writer.to_stream(tables, sys.stdout.buffer, "csv")
            sys.stdout.buffer.flush()
    except FitbyError as error:
        if isinstance(error.__cause__, BrokenPipeError):  # as after `| head`, which is no fault
            raise error.__cause__ from None
        raise


def summary(fit: Fit, started: float, *outputs: str | None) -> None:
    written = "".join(f", wrote {printable(redacted(output))}" for output in outputs if output)
    plan, seconds = fit.plan, time.perf_counter() - started
    done = f"done in {seconds:.2f} s ({plan.backend} back end, {plan.route} route){written}"
    print(*fit._summary(), done, sep="\n", file=sys.stderr)


def installation() -> None:
    host = dispatch.make_host(None)
    facts = {"fitby": fitby.__version__, "python": platform.python_version()}
    facts |= {package: metadata.version(package) for package in ("numpy", "numba", "pyarrow")}
    facts["threads"] = str(host.threads)
    for name, start in dispatch.BACKENDS.items():
        try:
            start(host)
            facts[f"{name} back end"] = "available"
        except FitbyError as error:
            facts[f"{name} back end"] = f"not available: {error}"
    for name, fact in facts.items():
        print(f"{name:<20}{fact}")
