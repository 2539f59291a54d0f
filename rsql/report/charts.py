"""The report's charts, drawn by Altair and kept as SVG. Users' names are only ever data."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl
import vl_convert

from rsql._util.display import printable

BLUE, GREY = "#2b6cb0", "#a0aec0"
PALETTE = ["#2b6cb0", "#dd6b20", "#38a169", "#805ad5", "#d69e2e", "#d53f8c", "#319795", GREY]
WIDTH = 300
MOST_VALUES = 12


def _svg(chart: Any) -> str:
    styled = chart.configure_view(stroke=None).configure_axis(
        labelFontSize=12, titleFontSize=12, titleFontWeight="normal", labelLimit=150
    )
    return str(vl_convert.vegalite_to_svg(styled.to_dict(), allowed_base_urls=[]))


def _chart(rows: pl.DataFrame) -> Any:
    shown = rows.with_columns(pl.col(pl.String).map_elements(printable, pl.String))
    return alt.Chart({"values": shown.to_dicts()})


def ranking(scores: pl.DataFrame) -> str:
    base = _chart(scores.select("attribute", "information", "matters"))
    base = base.encode(y=alt.Y("attribute:N", sort=None, title=None))
    share = alt.Axis(format="~%")
    bars = base.mark_bar().encode(
        x=alt.X("information:Q", title="The share of the uncertainty that it removes", axis=share),
        color=alt.when("datum.matters").then(alt.value(BLUE)).otherwise(alt.value(GREY)),
    )
    figures = base.mark_text(align="left", dx=4).encode(
        x="information:Q", text=alt.Text("information:Q", format=".1%")
    )
    return _svg((bars + figures).properties(width=WIDTH + 40, height=alt.Step(22)))


def class_shares(counts: pl.DataFrame, leading_classes: Sequence[str]) -> str:
    """One attribute's commonest values. Classes past `leading_classes` share the last colour."""
    rows = pl.col("count").sum().over("value")
    common = counts.group_by("value", maintain_order=True).agg(pl.col("count").sum())
    common = common.sort("count", descending=True, maintain_order=True).head(MOST_VALUES)
    places = range(len(leading_classes))
    shown = counts.join(
        common.select("value"), "value", "semi", nulls_equal=True, maintain_order="left"
    ).select(
        pl.col("value").fill_null("(missing)"),
        place=pl.col("class").replace_strict(leading_classes, places, default=len(PALETTE) - 1),
        share=pl.col("count") / rows,
        rows=rows,
    )
    value = alt.Y("value:N", sort=None, title=None, axis=alt.Axis(minExtent=125, labelLimit=120))
    axis, colours = alt.Axis(format="%", values=[0, 0.5, 1]), list(range(len(PALETTE)))
    share = alt.X("share:Q", title=None, axis=axis, scale=alt.Scale(domain=[0, 1]))
    colour = alt.Color("place:N", legend=None, scale=alt.Scale(domain=colours, range=PALETTE))
    bars = _chart(shown).mark_bar().encode(y=value, x=share, color=colour, order="place:Q")
    sizes = _chart(shown.unique("value", maintain_order=True)).mark_text(align="left", color="#555")
    sizes = sizes.encode(y=value, x=alt.value(226), text=alt.Text("rows:Q", format=","))
    return _svg((bars + sizes).properties(width=220, height=alt.Step(19)))


def error_curve(curve: pl.DataFrame) -> str:
    kept = alt.X("n_attributes:Q", title="Columns kept", axis=alt.Axis(tickMinStep=1, format="d"))
    error = alt.Y("error:Q", title="Error", axis=alt.Axis(format=".0%"))
    legend = alt.Legend(orient="top")
    colour = alt.Color("classifier:N", title=None, scale=alt.Scale(range=PALETTE), legend=legend)
    lines = _chart(curve).mark_line(point=len(curve) < 60).encode(kept, error, colour)
    return _svg(lines.properties(width=WIDTH + 100, height=220))
