"""Write a made-up table of loans. No real person or lender is behind any row.

Usage: python examples/make_loans.py [FILE]

It has 24 monthly vintages. `months_since_late` is -9 where the borrower was never late, and -8
where there is no credit file. `income` has gaps. From July 2026 a new broker brings borrowers with
more debt, and often does not ask their income: that is the drift to be found.
"""

import sys
from datetime import date

import numpy as np
import polars as pl

PURPOSES = {"car": -0.3, "home": -0.35, "study": 0.0, "holiday": 0.3, "debts": 0.45, "other": 0.05}


def loans(rows: int = 48_000, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    month = np.sort(random.integers(0, 24, rows))
    is_brokered = (month >= 18) & (random.random(rows) < 0.45)
    channel = np.where(is_brokered, "broker", random.choice(["branch", "web"], rows))
    age = (21 + 55 * random.beta(2, 3, rows)).astype(int)
    income = (random.lognormal(10.2 + age / 100, 0.45) / 10).round() * 10
    debt_ratio = random.beta(2 + 3 * is_brokered, 6).round(3)
    history = random.choice([-9, -8, 0], rows, p=[0.5, 0.06, 0.44])
    late = np.where(history < 0, history, random.integers(0, 84, rows))
    purpose = random.choice(list(PURPOSES), rows)
    has_gap = random.random(rows) < np.where(is_brokered, 0.5, 0.05)
    log_odds = (
        -3.1
        - 0.9 * np.log(income / 40_000)
        + 3.2 * (debt_ratio - 0.25)
        + 0.9 * np.exp(-(age - 21) / 10)
        + np.select([late == -9, late == -8], [-0.6, 0.5], 1.3 * np.exp(-late / 25))
        + np.vectorize(PURPOSES.get)(purpose)
        + 0.2 * (channel == "web")
        + 0.4 * has_gap
    )
    columns = {
        "loan": [f"L{number:06}" for number in range(rows)],
        "issued": [date(2025 + each // 12, 1 + each % 12, 1) for each in month],
        "channel": channel,
        "purpose": purpose,
        "region": random.choice(["north", "south", "east", "west"], rows),
        "age": age,
        "income": pl.Series(np.where(has_gap, np.nan, income), nan_to_null=True),
        "debt_ratio": debt_ratio,
        "months_since_late": late,
        "defaulted": np.where(random.logistic(size=rows) < log_odds, "yes", "no"),
    }
    return pl.DataFrame(columns)


if __name__ == "__main__":
    loans().write_parquet(sys.argv[1] if sys.argv[1:] else "loans.parquet")
