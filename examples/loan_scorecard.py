"""From a table of loans to a scorecard, its SQL and its drift. The table is made up."""

from datetime import date

import duckdb
import polars as pl
from make_loans import loans

import rsql

every_loan = loans()
history = every_loan.filter(pl.col("issued") < date(2026, 4, 1))
applications = every_loan.filter(pl.col("issued") >= date(2026, 4, 1)).drop("defaulted")

codes = {"months_since_late": [-9, -8]}
table = rsql.table(history, "defaulted", exclude="issued", order_by="issued", special_values=codes)
print(table.importance())

shape = {"interactions": 0, "max_bins": 6, "monotone": {"income": -1, "debt_ratio": 1}}
tested = table.cross_validate(folds=4, **shape)
print(f"On later months than it learnt from: AUC {tested.auc:.3f}, KS {tested.ks:.3f}")

model = table.fit_additive(**shape)
card = model.scorecard(good="no")
print(card)

with duckdb.connect() as database:
    database.register("applications", applications)
    scored = database.sql(card.to_sql("applications", reasons=2))
    print(scored.select("loan, score, reason_1, reason_2").order("score, loan").limit(5))

print(model.drift(applications, by="issued").filter(pl.col("verdict") != "stable"))
