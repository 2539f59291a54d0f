"""A lazy Polars pipeline: derive a column, pick the best, fit, and stream predictions to
Parquet."""

import tempfile
from pathlib import Path

import polars as pl

import rsql  # noqa: F401 (adds `frame.rsql`)

customers = pl.scan_csv(Path(__file__).with_name("churn.csv")).with_columns(
    calls_a_year=12 * pl.col("support_calls") / pl.col("tenure_months")
)
history, today = customers.head(3000), customers.slice(3000)

with history.rsql.table("churned") as table:
    shortlist = table.shortlist(top=4)
    model = table.fit(classifier="bayes", attributes=shortlist["attribute"])
print(shortlist, model.evaluate(today), sep="\n")

with tempfile.TemporaryDirectory() as folder:
    at_risk = today.rsql.predict(model, probabilities=True).filter(pl.col("probability_yes") > 0.8)
    at_risk.sink_parquet(Path(folder) / "at_risk.parquet")
    print(
        pl.read_parquet(Path(folder) / "at_risk.parquet").select("customer_id", "probability_yes")
    )
