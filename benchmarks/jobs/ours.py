"""rsql's own jobs."""

from __future__ import annotations

from functools import cache
from typing import Any

import duckdb
import polars as pl

import rsql
from benchmarks.jobs import TARGET


def significance(path: str, through: str = "path", **table_options: Any) -> dict[str, float]:
    with rsql.table(_source(path, through), TARGET, **table_options) as table:
        return _scores(table)


def importance(path: str, **table_options: Any) -> dict[str, float]:
    with rsql.table(path, TARGET, **table_options) as table:
        return dict(table.importance().select("attribute", "information").rows())


def reduct(path: str, similarity: float | None = None, **table_options: Any) -> list[str]:
    with rsql.table(path, TARGET, **table_options) as table:
        return table.reduct(similarity=similarity).attributes


def dependency(path: str, similarity: float, **table_options: Any) -> float:
    with rsql.table(path, TARGET, **table_options) as table:
        return table.dependency(similarity=similarity)


def core(path: str) -> list[str]:
    with rsql.table(path, TARGET) as table:
        return table.core()


def shortest_reduct(path: str, **table_options: Any) -> list[str]:
    with rsql.table(path, TARGET, **table_options) as table:
        return table.shortest_reduct().attributes


def all_reducts(path: str) -> list[list[str]]:
    with rsql.table(path, TARGET) as table:
        return [each.attributes for each in table.all_reducts()]


def fit(path: str, classifier: str = "likelihood", **table_options: Any) -> list[str]:
    with rsql.table(path, TARGET, **table_options) as table:
        return table.fit(classifier=classifier).attributes


def fit_additive(path: str, model: str, **table_options: Any) -> list[str]:
    with rsql.table(path, TARGET, **table_options) as table:
        fitted = table.fit_additive()
    fitted.save(model)
    return fitted.attributes


def terms(path: str) -> list[str]:
    """What the default model's terms read."""
    with rsql.table(path, TARGET) as table:
        return table.fit().terms()["attributes"].explode().unique(maintain_order=True).to_list()


def validate(path: str, **table_options: Any) -> dict[str, float]:
    with rsql.table(path, TARGET, **table_options) as table:
        return _errors(table.cross_validate(folds=10, selection="paper"))


def analyze(path: str, target: str = TARGET, **table_options: Any) -> dict[str, Any]:
    with rsql.table(path, target, **table_options) as table:
        analysis = table.analyze()
        return {
            "significance": _by_attribute(analysis.significance),
            "matter": list(analysis.directions),
            "reduct": analysis.reduct.attributes,
            "errors": [_errors(each) for each in analysis.evaluations.values()],
        }


def predict(path: str, model: str, **options: Any) -> dict[str, int]:
    """How often each class is predicted, counted in the engine."""
    predictions = rsql.load(model).predict(path, **options)
    return dict(predictions.aggregate("prediction, count(*)").fetchall())


def drift(path: str, model: str) -> float:
    """The highest PSI."""
    return max(rsql.load(model).drift(path)["psi"])


def whole_job(path: str, through: str = "path", **table_options: Any) -> dict[str, Any]:
    """Rank, reduct and fit on one table, opened `through` a path or "query"."""
    with rsql.table(_source(path, through), TARGET, **table_options) as table:
        return {
            "significance": _scores(table),
            "reduct": table.reduct().attributes,
            "fit": table.fit(classifier="likelihood").attributes,
        }


def macro(path: str) -> dict[str, float]:
    quoted = path.replace("'", "''")
    query = f"SELECT attribute, significance FROM rsql_significance('{quoted}', '{TARGET}')"
    return dict(_registered().sql(query).fetchall())


@cache
def _registered() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    rsql.register(connection)
    return connection


def _source(path: str, through: str) -> Any:
    if through == "arrow":
        from pyarrow import dataset

        return dataset.dataset(path)
    if through == "query":  # which only Polars can run
        return pl.scan_parquet(path).filter(pl.col(TARGET) != "")
    return pl.scan_parquet(path) if through == "polars" else path


def _errors(evaluation: rsql.Evaluation) -> dict[str, float]:
    return {"error": evaluation.error, "baseline": evaluation.baseline_error}


def _scores(table: rsql.DecisionTable) -> dict[str, float]:
    return _by_attribute(table.significance())


def _by_attribute(result: rsql.Significance) -> dict[str, float]:
    return dict(result.scores.select("attribute", "significance").rows())
