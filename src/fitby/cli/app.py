"""The commands and their options. What they do is imported late, to keep `--help` quick."""

import gc
import sys
from typing import Annotated

import typer

import fitby
from fitby.cli import comparison, saved, second_passes
from fitby.cli.model import Job, Threads, taking
from fitby.cli.results import Results
from fitby.errors import FitbyError, printable
from fitby.service.settings import Settings
from fitby.system import extras

BAD_INPUT = 2

app = typer.Typer(
    help="Fit one line, y = intercept + slope * x, per group of a table.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        typer.echo(f"fitby {fitby.__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
@taking(Job)
@taking(Results)
def fit(job: Job, results: Results) -> None:
    """Fit the lines. Prints a table on a terminal and CSV into a pipe.

    Repeat --y or --x to fit every pair in one pass.
    """
    results.check(job.by or (), job.intercept, job.data)
    result = job.fit()
    with results.lock():
        results.keep(result)
    results.show(result, job.started)


for _command in (saved.update, saved.merge, saved.table):
    app.command()(_command)
for _command in second_passes.COMMANDS:
    app.command(epilog=second_passes.FROM_SAVED)(_command)
app.command()(second_passes.rolling)


@app.command()
@taking(Settings)
def serve(settings: Settings) -> None:
    """Serve fits over HTTP, and jobs over the files in --data-root."""
    extras.require("fitby.service.server", "service").serve(settings)


@app.command()
def demo(
    rows: Annotated[int, typer.Option(min=1, max=10**9, help="Rows to generate.")] = 10_000_000,
    groups: Annotated[int, typer.Option(min=1, max=10**8, help="Lines to fit.")] = 1_000_000,
    threads: Threads = None,
) -> None:
    """Generate a Parquet table, fit a million lines to it, and show the speed."""
    from fitby.cli import demonstration

    demonstration.run(rows, groups, threads)


app.command()(comparison.bench)


@app.command()
def info() -> None:
    """Show the versions, threads and back ends."""
    from fitby.cli import show

    show.installation()


def main() -> None:
    try:
        status = app(prog_name="fitby", standalone_mode=False)
    except FitbyError as error:
        status = _refuse(str(error))
    except typer.TyperException as error:
        status = _refuse(error.format_message())
    gc.freeze()  # or Python would search all of Numba for garbage as it exits
    sys.exit(status)


def _refuse(message: str) -> int:
    typer.echo(f"fitby: error: {printable(' '.join(message.splitlines()))}", err=True)
    return BAD_INPUT
