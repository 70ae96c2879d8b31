"""A client of `fitby serve`."""

from fitby.client.calls import Client, Job, connect

__all__ = ["Client", "Job", "connect"]
