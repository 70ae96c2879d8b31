"""The table of docs/speed.md, from the committed results: python -m benchmarks.table"""

import json
import re
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/speed.md"
RUNS = ("cpu", "cpu-tenth", "cpu-tenfold")
TIMED = ("floor", "fitby", "clickhouse", "polars", "duckdb")
# A row's name and its description, and then its figures.
ROW = re.compile(rf"(?m)^(\| `(\w+)` \|[^|]*\|)(?:[^|\n]*\|){{{len(TIMED) + len(RUNS)}}}$")


def cells(row, runs):
    times = (runs[0][row]["milliseconds"].get(name) for name in TIMED)
    shown = ["" if t is None else f"{t:.2f}" if row == "small" else f"{t:,.0f}" for t in times]
    ratio, *others = (f"{run[row]['ratio']:.1f}" if row in run else "" for run in runs)
    return [*shown, f"**{ratio}**", *others]


if __name__ == "__main__":
    runs = [json.loads((HERE / f"results/{name}.json").read_text())["rows"] for name in RUNS]
    page = ROW.sub(lambda m: f"{m[1]} {' | '.join(cells(m[2], runs))} |", PAGE.read_text())
    PAGE.write_text(page)
