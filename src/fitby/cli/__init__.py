"""The `fitby` command."""

from fitby.cli.app import main

__all__ = ["main"]
