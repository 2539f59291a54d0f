"""Partitions, positive regions and approximations."""

from __future__ import annotations

from typing import Any

import polars as pl

from rsql._util.display import unused_name
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import AttributeSet


def dependency(dataset: Dataset, attributes: AttributeSet) -> float:
    (shapes,) = dataset.rows.shapes([attributes], mixed_only=True)
    return shapes.dependency(dataset.classes)


def approximations(dataset: Dataset, attributes: AttributeSet) -> pl.DataFrame:
    (shapes,) = dataset.rows.shapes([attributes], mixed_only=True)
    lower, upper = shapes.approximations(dataset.classes)
    return pl.DataFrame(
        {"class": dataset.classes.values, "lower": lower, "upper": upper, "boundary": upper - lower}
    )


def partition(dataset: Dataset, attributes: AttributeSet) -> Any:
    from rsql.backends.sql.queries import blocks

    names = [attribute.name for attribute in attributes]
    for name in ("rows", *(f"count_{label}" for label in dataset.classes.labels)):
        names.append(unused_name(name, set(names)))
    query = blocks.partition(dataset.in_engine.sql, dataset.classes, attributes, names)
    return dataset.source.table(query, names)


def positive_region(dataset: Dataset, attributes: AttributeSet) -> Any:
    from rsql.backends.sql.queries import blocks

    sql, classes = dataset.in_engine.sql, dataset.classes
    return dataset.source.filtered(
        lambda kept: blocks.positive_rows(sql, classes, attributes, kept)
    )
