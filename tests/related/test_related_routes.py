"""A model of related tables predicts the same in Python, from its file, and as one query."""

import json
import pickle
from datetime import date

import duckdb
import polars as pl
import pytest

import rsql
from tests import runners
from tests.related.tables import TOLD, by_a_loop, customers, model, opened, summaries, told
from tests.tables import in_full

NAMES = {"orders": "the orders", "shops": "shops"}


def new_rows():
    main, tables = customers(0, 40)
    main[0, "snapshot"], main[1, "customer"] = None, None
    return main.drop("y"), tables


def predicted(fitted, main, tables, **options):
    with pytest.warns(UserWarning, match="'snapshot' is missing"):
        return fitted.predict(main, related=tables, **options)


@pytest.mark.parametrize("as_of", [None, date(2025, 1, 21)])
@pytest.mark.parametrize(
    "dialect",
    ["duckdb", "sqlite", *in_full("postgres", "mysql", "clickhouse", "trino", "bigquery")],
)
def test_the_query_agrees_with_predict(dialect, as_of):
    main, tables = new_rows()
    if as_of:
        wanted = model().predict(main, related=tables, as_of=as_of, features=True)
    else:
        wanted = predicted(model(), main, tables, features=True)
    wanted = wanted[:, main.width :]
    assert set(wanted.columns[1:]) == set(TOLD)
    query = model().to_sql(
        runners.QUALIFIED, dialect=dialect, related=NAMES, as_of=as_of, features=True
    )
    beside = {NAMES[name]: frame for name, frame in tables.items()}
    found = getattr(runners, f"{dialect}_rows")(query, main, beside)
    for got, row in zip(found, wanted.cast({pl.Boolean: pl.Int64}).rows(), strict=True):
        assert got[main.width + 1 :] == pytest.approx(row, abs=1e-9)


def test_the_query_has_only_what_the_model_uses():
    fitted = opened(*told()).fit(attributes=TOLD[0])
    query = fitted.to_sql("customers", related={"orders": "shop.orders"})
    assert "rsql_orders_summaries AS" in query
    assert "AS count_orders_30_days" in query
    assert not any(word in query for word in ("amount", "status", "shops"))
    assert fitted.attributes == ["customer", "snapshot"]


def test_features_are_the_summaries_and_explain_takes_them(refused):
    main, tables = new_rows()
    found = predicted(model(), main, tables, features=True, contributions=True)
    assert found[:, : main.width].equals(main)
    for name in TOLD[:3]:
        wanted = [by_a_loop(name, row, tables) for row in main[2:].to_dicts()]
        assert found[name][2:].to_list() == pytest.approx(wanted)
    own = model().explain(found[9]).filter(attribute=TOLD[0])["contribution"].item()
    assert own == pytest.approx(found[f"contribution_{TOLD[0]}"][9])
    with refused("summaries", "features=True"):
        model().explain(main[9])


@pytest.mark.full
def test_a_lazy_frame_stays_lazy():
    (main, tables), runs = told(), []
    main = main.with_columns(tag=pl.lit("a", pl.Enum(["a"])))
    watched = main.lazy().map_batches(lambda rows: runs.append(1) or rows, schema=main.schema)
    lazy = model().predict(watched, related={name: x.lazy() for name, x in tables.items()})
    assert runs == []
    wanted = model().predict(main, related=tables)
    assert lazy.collect().equals(wanted)
    assert all(each.equals(wanted) for each in pl.collect_all([lazy, lazy.reverse().reverse()]))
    test = pl.col("shop") == 3
    assert (
        lazy.filter(test)
        .select("prediction")
        .head(4)
        .collect()
        .equals(wanted.filter(test)[:4, -1:])
    )


def test_routes_of_one_table_refuse_it(refused):
    with refused("'orders'", "predict", "LazyFrame"):
        model().to_polars()
    with refused("'orders'", "to_sql"):
        model().register(duckdb.connect(), "scored")
    with refused("'orders'", "related="):
        model().to_sql("customers")
    for route in (runners.by_macro, runners.by_rsql_query):
        with pytest.raises(duckdb.Error, match=r"related tables.*rsql sql"):
            route(model(), told()[0], None)


def test_it_survives_a_file_a_table_and_a_pickle(tmp_path):
    main, tables = told()
    model().save(tmp_path / "model.json")
    copies = rsql.Model.from_frame(model().to_frame()), pickle.loads(pickle.dumps(model()))
    assert copies == (model(), model())
    loaded = rsql.load(tmp_path / "model.json")
    assert loaded.predict(main, related=tables).equals(model().predict(main, related=tables))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"days": "1; DROP"}, "damaged"), ({"table": "x"}, "damaged"), ({"kind": "sql"}, "Upgrade")],
)
def test_a_summary_is_never_trusted(change, message, tmp_path):
    model().save(path := tmp_path / "model.json")
    document = json.loads(path.read_text(encoding="utf-8"))
    document["attributes"][0]["summary"] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(rsql.RsqlError, match=message):
        rsql.load(path)


@pytest.mark.full
def test_the_commands(run, tmp_path, monkeypatch):
    main, tables = told()
    monkeypatch.chdir(tmp_path)
    main.write_csv("main.csv")
    tables["orders"].write_parquet("orders.parquet")
    tied = "orders=orders.parquet,on=customer:buyer,time=at,include=items"
    table = "main.csv", "-t", "y", "--related", tied, "--as-of", "snapshot"
    assert "count(orders, 30 days)" in run("analyze", *table, "--folds", 2).out
    assert "found rows of 'orders'" in run("fit", *table, "-o", "m.json").err
    scoring = "m.json", "main.csv", "--related", "orders=orders.parquet"
    assert run("predict", *scoring, "-o", "scored.parquet").status == 0
    assert "also an input" in run("predict", *scoring, "-o", "orders.parquet").err
    assert "R²" in run("evaluate", *scoring).out
    assert "changed" not in run("drift", *scoring, "--json").out
    assert "--related orders=" in run("predict", "m.json", "main.csv").err
    query = run(
        "sql", "m.json", "--table", "./main.csv", "--related", "orders=./orders.parquet"
    ).out
    wanted = pl.read_parquet("scored.parquet")["prediction"].sort().to_list()
    assert duckdb.sql(query).pl()["prediction"].sort().to_list() == pytest.approx(wanted)


@pytest.mark.full
def test_labels_that_differ_in_case_or_padding(tmp_path):
    main, tables = told()
    orders = tables["orders"].with_columns(pl.col("status").replace("it's late", "late "))
    names = [f"count(orders, status = {each!r})" for each in ("paid", "Paid", "late ")]
    tables = tables | {"orders": orders}
    main = main.with_columns(
        y=pl.col("y") + summaries(opened(main, tables))[names].sum_horizontal()
    )
    fitted = opened(main, tables).fit(attributes=names)
    wanted = fitted.predict(main, related=tables)["prediction"].to_list()
    orders.write_csv(tmp_path / "orders.csv")
    found = fitted.predict(main, related={"orders": tmp_path / "orders.csv"})
    assert found["prediction"].to_list() == pytest.approx(wanted)
    query = fitted.to_sql(runners.QUALIFIED, related={"orders": "o"})
    assert [x[-1] for x in runners.duckdb_rows(query, main, {"o": orders})] == pytest.approx(wanted)


def test_a_call_cannot_tie_the_tables_anew(refused):
    main, tables = told()
    other = rsql.Related(tables["orders"], {"customer": "buyer"}, "order_id")
    with refused("'orders'", "time='at'", "keeps to those"):
        model().predict(main, related=tables | {"orders": other})
