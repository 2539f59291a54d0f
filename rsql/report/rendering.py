"""Filling a template, and writing the page."""

import os
from datetime import date
from typing import Any

import jinja2

from rsql._util.atomic import replacing
from rsql._util.display import amount, printable, share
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
        "brief": _brief,
        "plural": lambda count, noun: plural(round(count), noun),
    }
    page = environment.get_template(template).render(today=date.today(), **values)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _brief(count: float) -> str:
    """In at most four characters or so."""
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 9.9995 * size:
            return f"{count / size:.0f}{unit}"
    return f"{count:.0f}"
