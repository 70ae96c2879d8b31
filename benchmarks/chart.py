"""The README's chart, from the committed results: python -m benchmarks.chart"""

import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

HERE = Path(__file__).parent
ROWS = {
    "few": "100 groups",
    "sorted": "1M groups, sorted",
    "dense": "1M groups, shuffled",
    "text": "1M text keys",
    "parquet": "1M groups, from Parquet",
}
BARS = {"fitby": "#c8452c", "ClickHouse": "#3b6ea5", "Polars": "#7fa3cb", "DuckDB": "#a9b4bf"}


def draw():
    rows = json.loads((HERE / "results/cpu.json").read_text())["rows"]
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for turn, (name, colour) in enumerate(BARS.items()):
        times = [rows[row]["milliseconds"][name.lower()] for row in ROWS]
        places = [row + (turn - 1.5) / 4.8 for row in range(len(ROWS))]
        bars = axes.barh(places, times, 0.19, color=colour, label=name)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=8)
    axes.set_yticks(range(len(ROWS)), ROWS.values())
    axes.set_xlabel("Milliseconds for ten million rows on two cores; shorter is better")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fitby"}):
        draw().savefig(HERE.parent / "docs/speed.svg", metadata=dict.fromkeys(["Date", "Creator"]))
