"""Customers with orders and shops, and their summaries by a plain loop."""

import math
import re
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

import rsql

START = datetime(2024, 1, 1)


def customers(seed, count=60, snapshots=2, orders_each=12):
    """Most orders lie on a midnight or a microsecond from one, and so on the edges of windows."""
    random, size = np.random.default_rng(seed), count * orders_each

    def gaps(values, share=0.08):
        return [None if random.random() < share else each for each in values]

    names = [f"c{k}" if k % 2 else f"C{k + 1}" for k in range(count)]  # Some differ only in case.
    owners = np.repeat(names, snapshots).tolist()
    as_of = [START.date() + timedelta(int(x)) for x in random.integers(370, 420, len(owners))]
    main = pl.DataFrame({"customer": owners, "snapshot": as_of})
    main = main.with_columns(
        shop=random.integers(0, 14, len(main)), y=random.normal(size=len(main))
    )
    days = np.where(
        random.random(size) < 0.3, random.integers(0, 60, size), random.integers(280, 430, size)
    )
    times = [START + timedelta(int(x // 2 * 2), 0, int(random.integers(-1, 2))) for x in days]
    amounts = random.choice([np.nan, np.inf, *random.lognormal(2, 1, 40).round(2)], size)
    orders = {
        "buyer": gaps(random.choice(names[3:], size).tolist(), 0.02),
        "at": gaps(times, 0.02),
        "amount": gaps(amounts.tolist()),
        "items": gaps(random.integers(-1, 5, size).tolist()),
        "status": gaps(random.choice(["paid", "Paid", "it's late"], size).tolist()),
        "is_gift": gaps((random.random(size) < 0.3).tolist()),
        "order_id": range(size),
    }
    shops = {
        "shop": range(12),
        "region": gaps([f"r{k % 3}" for k in range(12)]),
        "area": random.normal(size=12),
        "is_mall": [k % 4 == 0 for k in range(12)],
        "opened": [date(2020, 1, 1) + timedelta(37 * k) for k in range(12)],
    }
    return main, {"orders": pl.DataFrame(orders), "shops": pl.DataFrame(shops)}


def related(tables):
    return {
        "orders": rsql.Related(tables["orders"], {"customer": "buyer"}, "at"),
        "shops": rsql.Related(tables["shops"], "shop"),
    }


def opened(main, tables, **options):
    options = {"as_of": "snapshot", "order_by": None, **options}
    return rsql.table(main, "y", related=related(tables), **options)


def summaries(table):
    """Every summary of every row, as the table has it."""
    dataset = table._dataset
    columns = [each for each in dataset.source.columns if each.summary]
    values = dataset.session.first_rows(columns, 10**6)
    return pl.DataFrame({x.name: x.restore(values[x.value_alias]) for x in columns})


def by_a_loop(name, row, tables):
    """One summary of one main row, from its name."""
    if name.startswith("shops."):
        found = tables["shops"].filter(shop=row["shop"])[name.removeprefix("shops.")]
        return found[0] if len(found) else None
    pattern = r"(\w+)\(orders(?:\.(\w+))?(?:, (\w+) = (.+?))?(?:, (\d+) days)?\)"
    kind, of, symbol, value, days = re.fullmatch(pattern, name).groups()
    if row["snapshot"] is None:
        return None
    now, seen = datetime.combine(row["snapshot"], datetime.min.time()), []
    for order in tables["orders"].filter(buyer=row["customer"]).to_dicts():
        x = order[of] if of else 1
        if order["at"] is None or order["at"] >= now or x is None or not math.isfinite(x):
            continue
        if days and now - order["at"] > timedelta(int(days)):
            continue
        if not symbol or value in (repr(order[symbol]), str(order[symbol]).lower()):
            seen.append((order["at"], x))
    values = [x for _, x in seen]
    if kind in ("count", "sum"):
        return math.fsum(values)
    if not seen:
        return None
    return {
        "mean": math.fsum(values) / len(values),
        "min": min(values),
        "max": max(values),
        "latest": max(seen)[1],
        "days_since_first": (now - min(seen)[0]) / timedelta(1),
        "days_since_last": (now - max(seen)[0]) / timedelta(1),
    }[kind]


TOLD = [
    "count(orders, 30 days)",
    "sum(orders.amount, 90 days)",
    "days_since_last(orders)",
    "latest(orders.items)",
    "min(orders.amount)",
    "mean(orders.amount, status = 'paid')",
    "count(orders, is_gift = true)",
    "shops.area",
    "shops.is_mall",
    "shops.region",
]


@cache
def told():
    """A main table whose number follows one summary of each kind, and its related tables."""
    main, tables = customers(0, 500)
    found = summaries(opened(main, tables)).select(TOLD)
    ranks = found.select((pl.all().rank() / pl.len()).fill_null(0.5)).sum_horizontal()
    return main.with_columns(y=ranks + pl.col("y") / 50), tables


@cache
def model():
    return opened(*told()).fit(attributes=TOLD, interactions=0)
