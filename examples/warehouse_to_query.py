"""From three Parquet files to one query that predicts churn. The tables are made up."""

import tempfile
from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import rsql


def warehouse(count: int = 1500) -> dict[str, pl.DataFrame]:
    """Customers leave if they have ordered little of late, or have a shop in the north."""
    random, day = np.random.default_rng(0), np.timedelta64(1, "D")
    owners = np.repeat(np.arange(count), random.poisson(random.gamma(2, 15, count)))
    orders = pl.DataFrame(
        {
            "customer_id": owners,
            "ordered_at": np.datetime64("2025-01-01") + random.integers(0, 540, len(owners)) * day,
            "amount": random.lognormal(3, 0.8, len(owners)).round(2),
            "channel": random.choice(["web", "phone", "shop"], len(owners)),
        }
    )
    shops = pl.DataFrame({"shop_id": range(30), "region": ["north", "south", "west"] * 10})
    months = pl.DataFrame({"snapshot": [date(2026, month, 1) for month in range(1, 7)]})
    rows = pl.DataFrame({"customer_id": range(count), "shop_id": random.integers(0, 30, count)})
    rows = rows.join(months, how="cross", maintain_order="left_right")
    age = (pl.col("snapshot") - pl.col("ordered_at")).dt.total_days()
    recent = rows.join(orders, "customer_id", "left", maintain_order="left").group_by(
        rows.columns, maintain_order=True
    )
    spent = recent.agg(pl.col("amount").filter(age.is_between(1, 90)).sum())["amount"].to_numpy()
    log_odds = 0.8 * (rows["shop_id"].to_numpy() % 3 == 0) - spent / 60
    churned = np.where(random.logistic(size=len(rows)) < log_odds, "yes", "no")
    return {"customers": rows.with_columns(churned=churned), "orders": orders, "shops": shops}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        files = {name: Path(folder, f"{name}.parquet") for name in ("customers", "orders", "shops")}
        for name, frame in warehouse().items():
            frame.write_parquet(files[name])
            database.read_parquet(str(files[name])).create_view(name)

        related = {
            "orders": rsql.Related(files["orders"], on="customer_id", time="ordered_at"),
            "shops": rsql.Related(files["shops"], on="shop_id"),
        }
        table = rsql.table(files["customers"], "churned", related=related, as_of="snapshot")
        few = table.select_attributes()
        print(few)

        model = table.fit(attributes=few.attributes)
        query = model.to_sql("customers", related={"orders": "orders", "shops": "shops"})
        print(query)
        print(database.sql(query).limit(5))
