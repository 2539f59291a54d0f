"""Line charts, drawn by Altair and kept as SVG.

Only numbers and times go in. Whatever has a user's names in it is a table of the page, where a long
name wraps and no name means anything to a chart library.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np
import vl_convert

from rsql.encoding.attribute import Floats

BLUE, GREY = "#2b6cb0", "#a0aec0"
PALETTE = [BLUE, "#dd6b20", "#38a169", "#805ad5", "#d69e2e", "#d53f8c", "#319795", GREY]
WIDTH, HEIGHT = 290, 170
Ticks = Mapping[float, str]


def _svg(chart: Any) -> str:
    styled = chart.configure_view(stroke=None).configure_axis(
        labelFontSize=11, titleFontSize=12, titleFontWeight="normal", gridColor="#edf2f7"
    )
    return str(vl_convert.vegalite_to_svg(styled.to_dict(), allowed_base_urls=[]))


def _chart(**columns: Any) -> Any:
    rows = zip(*(np.asarray(each, float).tolist() for each in columns.values()), strict=True)
    return alt.Chart({"values": [dict(zip(columns, row, strict=True)) for row in rows]})


def _axis(ticks: Ticks, **options: Any) -> Any:
    places, texts = json.dumps(list(ticks)), json.dumps(list(ticks.values()))
    text = f"{texts}[indexof({places}, datum.value)]"
    return alt.Axis(values=list(ticks), labelExpr=text, tickCount=2 * len(ticks), **options)


def _guide(x: Sequence[float], y: Sequence[float]) -> Any:
    return _chart(x=x, y=y).mark_line(color=GREY, strokeDash=[4, 4]).encode(x="x:Q", y="y:Q")


def _curve(x: Any, y: Any, across: Any, up: Any, guides: Sequence[Any]) -> str:
    line = _chart(x=x, y=y).mark_line(color=BLUE, point=alt.OverlayMarkDef(color=BLUE))
    return _svg(alt.layer(line.encode(across, up), *guides).properties(width=WIDTH, height=HEIGHT))


def gain_curve(explained: Sequence[float], of_all: float | None) -> str:
    """What the first 0, 1, 2, … columns explain, under a line for all of them."""
    count = len(explained)
    whole = alt.Axis(values=list(range(0, count + 1, count // 12 + 1)), format="d")
    across = alt.X("x:Q", title="Columns used", axis=whole, scale=alt.Scale(nice=False))
    # A format with no precision takes as many digits as tell the ticks apart.
    up = alt.Y("y:Q", title="Explained", axis=alt.Axis(format="%", tickCount=5))
    guides = [] if of_all is None else [_guide([0, count], [of_all, of_all])]
    return _curve(range(count + 1), [0, *explained], across, up, guides)


def against_diagonal(x: Any, y: Any, titles: tuple[str, str], *, are_shares: bool) -> str:
    ends = [float(np.min([x, y])), float(np.max([x, y]))]
    style = "%" if are_shares else ",f" if 1e-4 < max(map(abs, ends)) < 1e12 else "e"
    axis = alt.Axis(format=style, tickCount=5, labelOverlap="greedy", labelSeparation=4)
    scale = alt.Scale(zero=False)
    across = alt.X("x:Q", title=titles[0], axis=axis, scale=scale)
    up = alt.Y("y:Q", title=titles[1], axis=axis, scale=scale)
    return _curve(x, y, across, up, [_guide(ends, ends)])


def steps(
    effects: Floats, colours: Sequence[str], rows: Floats | None, across: Ticks, up: Ticks
) -> str:
    """`effects` is ranges by lines. Each range is one wide, and has its rows beneath it."""
    count, lines = len(effects), []
    scale, labelled = (
        alt.Scale(domain=[0, count], nice=False),
        _axis(across, grid=False, labelOverlap="greedy", labelSeparation=6),
    )
    x = alt.X("x:Q", title=None, scale=scale, axis=labelled if rows is None else None)
    y = alt.Y(
        "y:Q",
        title=None,
        axis=_axis(up, labelOverlap=False),
        scale=alt.Scale(domain=[min(up), max(up)]),
    )
    for colour, line in zip(colours or [BLUE], effects.T, strict=True):
        drawn = _chart(x=range(count + 1), y=[*line, line[-1]])
        lines.append(drawn.mark_line(color=colour, interpolate="step-after").encode(x, y))
    chart = alt.layer(*lines, _guide([0, count], [0, 0])).properties(width=WIDTH, height=120)
    if rows is None:
        return _svg(chart)
    places = np.arange(count)
    bars = _chart(x=places + 0.05, end=places + 0.95, y=rows).mark_rect(color=GREY)
    bars = bars.encode(
        x=alt.X("x:Q", title=None, scale=scale, axis=labelled),
        x2="end:Q",
        y=alt.Y("y:Q", title="Rows", axis=_axis({rows.max(): f"{rows.max():,.0f}"}, grid=False)),
        y2=alt.datum(0),
    )
    return _svg(alt.vconcat(chart, bars.properties(width=WIDTH, height=32), spacing=12))
