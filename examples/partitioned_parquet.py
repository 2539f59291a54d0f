"""A partitioned Parquet set, analysed in bounded memory. Give a number of rows to try a larger
one."""

import sys
import tempfile
from pathlib import Path

from make_churn import customers

import rsql

MONTHS = 12
rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_200_000

with tempfile.TemporaryDirectory() as folder:
    for month in range(1, MONTHS + 1):
        part = Path(folder, f"month={month}", "part-0.parquet")
        customers(rows // MONTHS, seed=month).write_parquet(part, mkdir=True)

    with rsql.table(folder, "churned", memory_limit="500MB") as table:
        print(table.significance(rank_by="adjusted"))
        print(table.approximate_reduct().rules(max_rules=5))
        print(table.cross_validate(classifier="bayes", folds=4, group_by="month"))
        print(*table.notes, sep="\n")
