"""The suite's options, and the table of ratios that it prints."""

import json
import os
from pathlib import Path

import pytest

from fitby.bench import report
from fitby.bench.peers import PEERS
from fitby.bench.race import Race
from fitby.system.machine import usable_cores

RESULTS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--scale", type=float, default=1.0, help="times the standard number of rows")
    parser.addoption("--seed", type=int, default=0)
    parser.addoption("--rounds", type=int, default=7)
    parser.addoption("--threads", type=int, default=usable_cores())
    parser.addoption("--peers", default=",".join(PEERS), help="separated by commas")
    parser.addoption("--results", type=Path, help="write the figures to this JSON file")


def pytest_configure(config):
    os.environ["POLARS_MAX_THREADS"] = str(config.option.threads)  # before any suite imports it
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program starts from bytecode
    config.stash[RESULTS] = {"rows": {}, "other": {}}


def race_of(option):
    peers = list(filter(None, option.peers.split(",")))
    return Race(option.scale, option.seed, option.rounds, option.threads, peers)


@pytest.fixture
def race(request):
    return race_of(request.config.option)


@pytest.fixture
def results(request):
    return request.config.stash[RESULTS]


def pytest_terminal_summary(terminalreporter, config):
    results, race, write = (
        config.stash[RESULTS],
        race_of(config.option),
        terminalreporter.write_line,
    )
    if results["rows"]:
        write(report.heading(race))
    for row, result in results["rows"].items():
        write(report.line(race, row, result))
    for name, figure in results["other"].items():
        write(f"{name}: {figure:,.2f}")
    if config.option.results:
        record = report.record(race, results["rows"]) | {"other": results["other"]}
        config.option.results.write_text(json.dumps(record, indent=1) + "\n")
