"""One run that ranks, reduces and fits a table many times the size of its memory limit."""

from __future__ import annotations

from benchmarks import answers, workloads
from benchmarks.groups.memory import LIMIT, MAX_BYTES
from benchmarks.job import Job
from benchmarks.suite import Suite


def run(suite: Suite) -> None:
    rows = suite.rows(suite.largest)
    path = workloads.mixed(rows)
    label = f"rank + reduct + fit, mixed({rows:,}), {path.stat().st_size / 1e9:.1f} GB"
    job = Job("ours.whole_job", path, LIMIT, slow=True)
    suite.measure(label, job, answers.whole_job, max_bytes=MAX_BYTES)
