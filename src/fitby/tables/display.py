"""A table's first rows as text for people. Nothing in the data can act as markup or control."""

import html
from collections.abc import Sequence

import pyarrow as pa

from fitby.columns import buffers
from fitby.columns.times import is_time
from fitby.errors import printable

LONGEST_CELL = 60


def cells(table: pa.Table, keys: int) -> list[tuple[str, ...]]:
    """The rows as text. Statistics are rounded; keys never are."""
    texts = [
        _column(column, is_key=position < keys) for position, column in enumerate(table.columns)
    ]
    return list(zip(*texts, strict=True))


def _column(column: pa.ChunkedArray, *, is_key: bool) -> list[str]:
    if is_time(buffers.plain_type(column.type)):
        column = column.cast(
            pa.string()
        )  # Python's own types hold neither nanoseconds nor far years
    return [_cell(value, is_key) for value in column.to_pylist()]


def _cell(value: object, is_key: bool) -> str:
    if value is None:
        return "null"
    text = printable(f"{value:.6g}" if isinstance(value, float) and not is_key else str(value))
    return text if len(text) <= LONGEST_CELL else f"{text[: LONGEST_CELL - 3]}..."


def as_html(lines: Sequence[str], table: pa.Table, keys: int, groups: int) -> str:
    def row(tag: str, texts: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in texts)}</tr>"

    body = "".join(row("td", texts) for texts in cells(table, keys))
    more = f"<p>and {groups - len(table):,} more</p>" if groups > len(table) else ""
    return (
        f"<div><p>{'<br>'.join(map(html.escape, lines))}</p><table><thead>"
        f"{row('th', table.column_names)}</thead><tbody>{body}</tbody></table>{more}</div>"
    )
