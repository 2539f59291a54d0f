"""Filling a template, and writing the page."""

import os
from datetime import date
from typing import Any

import jinja2

from rsql._util.atomic import replacing
from rsql._util.display import amount, brief, printable, share
from rsql.errors import plural
from rsql.report.charts import PALETTE


def write(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rsql.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"palette": PALETTE, "zip": zip}
    environment.filters |= {
        "percent": "{:z.1%}".format,
        "grouped": "{:,.0f}".format,
        "amount": amount,
        "share": share,
        "brief": lambda rows: brief(round(rows)) if rows >= 9999.5 else f"{rows:.0f}",
        "plural": lambda count, noun: plural(round(count), noun),
    }
    page = environment.get_template(template).render(today=date.today(), **values)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
