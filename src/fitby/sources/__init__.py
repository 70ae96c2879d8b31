"""Whatever users pass as `data`, as batches of only the columns that a fit needs."""

from fitby.sources.hints import Hints, Unopened
from fitby.sources.protocol import Needs, Scan, Source
from fitby.sources.recognise import open_source

__all__ = ["Hints", "Needs", "Scan", "Source", "Unopened", "open_source"]
