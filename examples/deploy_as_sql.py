"""A model deployed as SQL: the database that scores it needs neither Python nor rsql."""

import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl

import rsql

customers = pl.read_csv(Path(__file__).with_name("churn.csv"))
# Missing a customer who leaves costs four times as much as a needless offer.
model = rsql.table(customers, "churned").fit(error_costs={("yes", "no"): 4})

with closing(sqlite3.connect(":memory:")) as database:
    database.execute(f"CREATE TABLE customers ({', '.join(customers.columns)})")
    slots = ", ".join("?" * customers.width)
    database.executemany(f"INSERT INTO customers VALUES ({slots})", customers.rows())

    database.execute(f"CREATE VIEW scored AS {model.to_sql('customers', dialect='sqlite')}")
    for row in database.execute("SELECT churned, prediction, count(*) FROM scored GROUP BY 1, 2"):
        print(*row)

print(model.explain(customers[0]))
