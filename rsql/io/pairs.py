"""A small text table of names and numbers, such as a list of costs."""

import polars as pl

from rsql.errors import RsqlError
from rsql.io.files import find_files
from rsql.io.request import ReadOptions, Request
from rsql.io.text import numbers
from rsql.io.text.delimited import read_delimited


def read_pairs(path: str, remedy: str) -> dict[str, float]:
    """A first line whose second cell is no number is the header."""
    sheet = read_delimited(find_files([path])[0].path, Request(ReadOptions(header=False)), "csv")
    found: dict[str, float] = {}
    for batch in sheet.batches:
        if len(batch) != 2:
            raise RsqlError(f"{path!r} has {len(batch)} columns, not two. {remedy}")
        names, cells = batch.values()
        mark = "." if sheet.decimal or not cells.str.contains(",").any() else ","
        amounts = numbers.parse(cells, mark, pl.Float64())
        for line, (name, cell, amount) in enumerate(zip(names, cells, amounts, strict=True)):
            if amount is not None:
                found[name] = amount
            elif line and (name or cell):
                raise RsqlError(f"In {path!r}, {cell!r} for {name!r} is not a number. {remedy}")
    return found
