"""The same rows by other routes than one Parquet file."""

from __future__ import annotations

from benchmarks import answers, workloads
from benchmarks.job import Job
from benchmarks.suite import Ratio, Suite


def run(suite: Suite) -> None:
    rows = suite.rows(5_000_000)
    path, name = workloads.summed(rows), f"significance, summed({rows:,})"
    ranking = Job("ours.significance", path)
    routes = {"an Arrow dataset": "arrow", "pl.scan_parquet": "polars"}
    jobs = {k: Job("ours.significance", path, {"through": v}) for k, v in routes.items()}
    suite.compare(
        *(
            Ratio(
                f"{name} from {route}, against its path", job, ranking, answers.same_scores, 2, 1.2
            )
            for route, job in jobs.items()
        )
    )
    query = Job("ours.significance", path, {"through": "query"})
    label = f"{name} from a filtered LazyFrame, against its path"
    suite.compare(Ratio(label, query, ranking, answers.same_scores))
    text, warm_up = map(workloads.as_text, (path, workloads.mixed(workloads.WARM_UP_ROWS)))
    suite.compare(
        Ratio(
            f"{name} as CSV, against DuckDB's scan of it",
            Job("ours.significance", text, warm_up=warm_up),
            Job("in_duckdb.scan", text, warm_up=warm_up),
            lambda scores, _: answers.same_scores(scores, suite.latest(ranking).answer),
            target=2.2,
            goal=1.3,
        )
    )
