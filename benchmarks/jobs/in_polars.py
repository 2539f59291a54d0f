"""What one would write by hand in Polars, and with polars-ds."""

from __future__ import annotations

import polars as pl

from benchmarks.jobs import TARGET, Edges, formulas


def per_column(path: str, edges: Edges) -> dict[str, float]:
    source = pl.scan_parquet(path)
    return {
        name: formulas.significance(
            source.group_by(value, TARGET).len().collect(engine="streaming").rows()
        )
        for name, value in _attributes(source, edges).items()
    }


def information(path: str, edges: Edges) -> dict[str, float]:
    """The entropy of the class, less its conditional entropy."""
    import polars_ds

    source = pl.scan_parquet(path)
    attributes = _attributes(source, edges)
    entropy = pl.col(TARGET).unique_counts().entropy()
    gains = {name: entropy - polars_ds.query_cond_entropy(TARGET, name) for name in attributes}
    return source.with_columns(**attributes).select(**gains).collect().row(0, named=True)


def _attributes(source: pl.LazyFrame, edges: Edges) -> dict[str, pl.Expr]:
    def value(name: str) -> pl.Expr:
        if name not in edges:
            return pl.col(name)
        return pl.sum_horizontal((pl.col(name) >= edge).cast(pl.UInt8) for edge in edges[name])

    return {name: value(name) for name in source.collect_schema() if name != TARGET}
