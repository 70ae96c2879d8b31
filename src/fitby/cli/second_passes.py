"""The commands that go over the rows again, or give one answer for each."""

import csv
from dataclasses import replace
from typing import Annotated, Any, Literal

import typer

import fitby
from fitby import options
from fitby.cli.model import Job, taking
from fitby.cli.results import Level, Output, listed, names_option
from fitby.errors import FitbyError
from fitby.options import Interval

NOT_FOR_ROLLING = ("se", "cluster", "lags", "memory_limit")
FROM_SAVED = "With no --y and --x, the first path is a saved fit, and the others are the rows."


@taking(Job)
def augment(
    job: Job,
    columns: Annotated[
        list[str] | None, names_option("Also: leverage, std_residual, cooks_d.")
    ] = None,
    output: Output = None,
) -> None:
    """Give the data back with fitted values and residuals."""
    from fitby.cli import show
    from fitby.passes.rowwise import augmentation

    question = augmentation(listed(columns))
    result, data = _checked_fit(job, output)
    show.answer(result, _some(data), question, output)
    show.summary(result, job.started, output)


@taking(Job)
def predict(
    job: Job,
    rows: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="The new rows to predict for.")
    ] = None,
    interval: Annotated[Interval | None, typer.Option(help="Adds lower and upper.")] = None,
    level: Level = options.DEFAULT_LEVEL,
    output: Output = None,
) -> None:
    """Give other rows back with predictions."""
    from fitby.cli import show
    from fitby.passes.rowwise import prediction
    from fitby.sources.paths import find_files

    question = prediction(interval, level, keeps_input=True)
    if not (rows := [*([] if job.y or job.x else job.data[1:]), *(rows or ())]):
        raise FitbyError("Missing option '--rows'.")
    find_files(rows)
    result, _ = _checked_fit(job, output, level)
    show.answer(result, rows, question, output)
    show.summary(result, job.started, output)


@taking(Job)
def diagnose(job: Job, output: Output = None) -> None:
    """Test each group's residuals."""
    from fitby.cli import show

    result, data = _checked_fit(job if job.se == "hac" else replace(job, order=None), output)
    show.per_group(result, result.diagnose(_some(data), job.single("order")), output)
    show.summary(result, job.started, output)


@taking(Job)
def plot(
    job: Job,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="PATH", help="A .png, .svg or .pdf file.")
    ],
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A group to draw; commas part several keys. Repeatable."),
    ] = None,
    panels: Annotated[bool, typer.Option("--panels", help="Draw the first twelve groups.")] = False,
    interval: Annotated[
        Literal["confidence", "prediction", "none"], typer.Option(help="The band of a panel.")
    ] = "confidence",
    level: Level = options.DEFAULT_LEVEL,
    residuals: Annotated[bool, typer.Option(help="Draw them under each panel.")] = True,
) -> None:
    """Draw all slopes, or a panel for each chosen group."""
    from fitby import plots
    from fitby.cli import show

    plots.check_destination(output)
    has_panels = group or panels or (not job.by if job.y else len(job.data) > 1)
    if not has_panels and (interval != "confidence" or not residuals):
        raise FitbyError("--interval and --no-residuals are for panels; add --group or --panels")
    result, paths = _checked_fit(job, None, level)
    data = _some(paths) if has_panels else None
    keys = list(csv.reader(group)) if group and len(result._fits.first.keys) > 1 else group
    band = None if interval == "none" else interval
    result.plot(data, keys, interval=band, level=level, residuals=residuals, output=output)
    show.summary(result, job.started, output)


COMMANDS = (augment, predict, diagnose, plot)  # which also take a saved fit


@taking(Job, *NOT_FOR_ROLLING, "scheduler")
def rolling(
    job: Job,
    window: Annotated[
        str | None, typer.Option(help="Rows, or a span like 90d or 60mo; by default, all so far.")
    ] = None,
    halflife: Annotated[
        str | None, typer.Option(help="The rows, or the span, over which weights halve.")
    ] = None,
    lag: Annotated[int, typer.Option(help="End each window so many rows earlier.")] = 0,
    columns: Annotated[
        list[str] | None, names_option("The statistics; also fitted and residual.")
    ] = None,
    level: Level = options.DEFAULT_LEVEL,
    output: Output = None,
) -> None:
    """Give the data back with the fit of each row's trailing window."""
    from fitby import windows
    from fitby.cli import show

    shared = {name: value for name, value in job.options().items() if name not in NOT_FOR_ROLLING}
    own: Any = {"window": window, "halflife": halflife, "lag": lag, "columns": listed(columns)}
    work = windows.Rolling(**shared, **own, level=level)
    if output is not None:
        work.deliver(output)
    else:
        show.rows(work.tables("csv"), job.by or (), work.writer)


def _checked_fit(
    job: Job, output: str | None, level: float = options.DEFAULT_LEVEL
) -> tuple["fitby.Fit", list[str]]:
    """A slip in the output's options should not cost the whole fit."""
    from fitby.tables.writing import check_destination

    options.check_level(level)
    if output is not None:
        check_destination(output, job.data)
    return job.fit_or_load()


def _some(data: list[str]) -> list[str]:
    if not data:
        raise FitbyError("a saved fit holds no rows; name the data after it")
    return data
