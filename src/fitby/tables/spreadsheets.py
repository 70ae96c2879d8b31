"""Text that a spreadsheet would take for a formula, and run, if it opened the CSV."""

import pyarrow as pa
import pyarrow.compute as pc

from fitby.columns import buffers
from fitby.errors import FitbyError, quote

BYTE_ORDER_MARK = b"\xef\xbb\xbf"  # without which Excel does not take the file for UTF-8

_RUNS = r"(?s)^\s*(=|[-+@].*[(|!])"  # a formula that computes, calls or links
_NOT_TEXT = r"^(\s*[-=+@]|[\t\r])"
_NUMBER = r"^-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"  # from CSV, it may have come as text


def guarded(array: pa.Array, spreadsheet: bool | None) -> pa.Array:
    """An apostrophe keeps text as text, but then a key no longer joins. So that is a choice."""
    if spreadsheet is False or not buffers.is_bytes(array.type):
        return array
    if spreadsheet:
        array = array.cast(pa.large_string())
        marked = pc.replace_substring_regex(array, _NOT_TEXT, r"'\1")
        return pc.if_else(pc.match_substring_regex(array, _NUMBER), array, marked)
    if len(formulas := array.filter(pc.match_substring_regex(array, _RUNS))):
        cause = f"a spreadsheet would run {quote(formulas[0].as_py())} as a formula"
        mend = "spreadsheet=true to mark it as text, or spreadsheet=false to keep it as it is"
        raise FitbyError(f"{cause}; give the csv setting {mend}")
    return array
