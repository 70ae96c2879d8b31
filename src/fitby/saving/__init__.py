"""A whole fit as one Parquet file. docs/saved-fits.md defines the format."""

from fitby.saving.file import check_destination, load, read, save, write

__all__ = ["check_destination", "load", "read", "save", "write"]
