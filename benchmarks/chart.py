"""Draw the times of the `significance` group: python -m benchmarks.chart ROWS.json CHART.svg"""

from __future__ import annotations

import json
import statistics
import sys
from collections.abc import Mapping
from pathlib import Path

import altair as alt


def draw(seconds: Mapping[str, float], path: Path) -> None:
    rows = [{"tool": tool, "seconds": value} for tool, value in seconds.items()]
    base = alt.Chart({"values": sorted(rows, key=lambda row: row["seconds"])}).encode(
        y=alt.Y("tool:N", sort=None, title=None),
        x=alt.X("seconds:Q", title="Seconds to rank 30 columns of 5,000,000 rows"),
    )
    colour = alt.when("datum.tool == 'rsql'").then(alt.value("#2b6cb0"))
    bars = base.mark_bar().encode(color=colour.otherwise(alt.value("#a0aec0")))
    figures = base.mark_text(align="left", dx=4).encode(text=alt.Text("seconds:Q", format=".1f"))
    (bars + figures).properties(width=420).save(path)


def main(rows: Path, chart: Path) -> None:
    seconds = {}
    for row in json.loads(rows.read_text()):
        if row["group"] == "significance" and row["label"].startswith("mixed"):
            seconds["rsql"] = statistics.median(row["ours"]["seconds"])
            seconds[row["label"].partition(" against ")[2]] = statistics.median(
                row["theirs"]["seconds"]
            )
    draw(seconds, chart)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
