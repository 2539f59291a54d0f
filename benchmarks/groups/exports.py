"""How long a model's query is, and how many bytes a job fetches of a table that is elsewhere."""

from __future__ import annotations

from statistics import median

import pyarrow.parquet as pq

import rsql
from benchmarks import real, workloads
from benchmarks.suite import Suite
from benchmarks.workloads import TARGET
from tests.stores import web_site

MOST_KB, MOST_FETCHED = 28, 1.2


def run(suite: Suite) -> None:
    _fetched(suite)
    with suite.skipping("real tables"):
        sizes = {}
        for name in ("credit_data",) if suite.quick else real.real_names():
            train, _, task = real.split(name)
            model = rsql.table(train, "target", task=task, order_by=None).fit()
            sizes[name] = len(model.to_sql("t").encode()) / 1000
        usual, most = median(sizes.values()), max(sizes.values())
        text = f"{usual:.1f} kB, and at most {most:.0f}; target <= {MOST_KB}"
        suite.report.row("median query", text, met=usual <= MOST_KB, **sizes)


def _fetched(suite: Suite) -> None:
    path = workloads.summed(suite.rows(5_000_000))
    described = pq.read_metadata(path)
    used = [*described.schema.names[:6], TARGET]
    groups = map(described.row_group, range(described.num_row_groups))
    parts = (group.column(place) for group in groups for place in range(group.num_columns))
    size = sum(each.total_compressed_size for each in parts if each.path_in_schema in used)
    with web_site(path.parent) as site:
        with rsql.table(f"{site.url}/{path.name}", TARGET, include=used[:-1]) as table:
            table.importance()
            table.fit()
        text = f"{site.sent / size:.2f} times the columns' size; target <= {MOST_FETCHED}"
        met = None if suite.quick else site.sent <= MOST_FETCHED * size
        suite.report.row("bytes fetched by importance and fit", text, met=met)
