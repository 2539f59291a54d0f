"""Jobs on the workload `events`: ours, and the query that one would write by hand."""

from __future__ import annotations

import duckdb

import rsql
from benchmarks.jobs import TARGET, events_of

BY_HAND = """
    SELECT count(*), sum(recent), sum(spent), sum(days) FROM (
        SELECT count(*) FILTER (e.at >= m.as_of - INTERVAL 30 DAY) AS recent,
               sum(e.amount) FILTER (e.at >= m.as_of - INTERVAL 90 DAY) AS spent,
               epoch(any_value(m.as_of) - max(e.at)) / 86400 AS days
        FROM read_parquet(?) AS m JOIN read_parquet(?) AS e ON m.key = e.key AND e.at < m.as_of
        GROUP BY m.key
    )
"""


def by_hand(path: str) -> int:
    """The rows that have summaries."""
    with duckdb.connect() as connection:
        return connection.execute(BY_HAND, [path, str(events_of(path))]).fetchall()[0][0]


def fit(path: str, model: str, memory_limit: str) -> list[str]:
    """The summaries of each term."""
    related = {"events": rsql.Related(events_of(path), on="key", time="at")}
    options = {"related": related, "as_of": "as_of", "memory_limit": memory_limit}
    with rsql.table(path, TARGET, **options) as table:
        fitted = table.fit()
    fitted.save(model)
    return fitted.terms()["attributes"].explode().unique(maintain_order=True).to_list()


def predict(path: str, model: str) -> int:
    """The rows that are predicted."""
    rows = rsql.load(model).predict(path, related={"events": events_of(path)})
    return sum(n for _, n in rows.aggregate("prediction, count(*)").fetchall())
