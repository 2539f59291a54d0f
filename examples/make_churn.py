"""Write churn.csv: made-up customers of a phone company, and whether they left."""

from pathlib import Path

import numpy as np
import polars as pl

ROWS = 4_000


def customers(rows: int = ROWS, seed: int = 7) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    contract = random.choice(["monthly", "one year", "two years"], rows, p=[0.55, 0.25, 0.2])
    plan = random.choice(["basic", "plus", "premium"], rows, p=[0.4, 0.35, 0.25])
    payment = random.choice(["card", "direct debit", "invoice"], rows)
    tenure = np.minimum(random.gamma(1.6, 17, rows).astype(int) + 1, 72)
    calls = np.minimum(random.poisson(random.choice([0.6, 3.5], rows, p=[0.72, 0.28])), 8)
    fee = np.select([plan == "basic", plan == "plus"], [24, 45], 72) + random.normal(0, 5, rows)
    risk = -4.6 + 2.9 * (contract == "monthly") + 0.95 * calls + 2.2 * (tenure < 9)
    risk += 0.9 * (payment == "invoice") + 0.012 * (fee - 45) - 0.015 * tenure
    leaves = random.random(rows) < 1 / (1 + np.exp(-1.3 * risk))
    survey = np.clip(np.round(4.3 - 0.35 * calls + random.normal(0, 0.9, rows)), 1, 5)
    return pl.DataFrame(
        {
            "customer_id": [f"C{number:05}" for number in random.permutation(rows * 9)[:rows]],
            "age": np.clip(random.normal(44, 15, rows), 18, 90).astype(int),
            "region": random.choice(["north", "south", "east", "west", "islands"], rows),
            "plan": plan,
            "monthly_fee": fee.round(2),
            "contract": contract,
            "payment": payment,
            "tenure_months": tenure,
            "data_gb": random.lognormal(1.5, 1, rows).round(1),
            "support_calls": calls,
            "survey_score": np.where(random.random(rows) < 0.3, np.nan, survey),
            "churned": np.where(leaves, "yes", "no"),
        }
    ).with_columns(pl.col("survey_score").fill_nan(None).cast(pl.Int64))


if __name__ == "__main__":
    customers().write_csv(Path(__file__).with_name("churn.csv"))
