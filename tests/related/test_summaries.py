"""Each summary is what a plain loop finds, and knows nothing of the future."""

from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest

import rsql
from tests import runners
from tests.related.tables import (
    TOLD,
    by_a_loop,
    customers,
    model,
    opened,
    related,
    summaries,
    told,
)
from tests.tables import noted


def check_against_a_loop(found, main, tables):
    for name in found.columns:
        wanted = [by_a_loop(name, row, tables) for row in main.to_dicts()]
        is_number = found[name].dtype.is_numeric()
        assert found[name].to_list() == (
            pytest.approx(wanted, abs=1e-9) if is_number else wanted
        ), name


@pytest.mark.parametrize("most_paired", [32, 1])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.cases(quick=2, longer=4)
def test_every_summary_is_that_of_a_plain_loop(seed, most_paired, monkeypatch):
    monkeypatch.setattr("rsql.engine.queries.joining.MOST_PAIRED", most_paired)
    main, tables = customers(seed, 30)
    main = pl.concat([main[1:], main[:4]])
    main[5, "snapshot"] = None
    found = summaries(opened(main, tables))
    assert {*TOLD, "count(orders, 365 days)", "shops.opened"} <= set(found.columns)
    assert not any("order_id" in name for name in found.columns)
    check_against_a_loop(found, main, tables)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.cases(quick=1, longer=2)
def test_rows_from_the_future_change_nothing(seed, either_size_in_full):
    main, tables = customers(seed, 150, snapshots=1)
    recent = summaries(opened(main, tables))["count(orders, 90 days)"]
    main = main.with_columns(y=pl.col("y") + recent)
    random = np.random.default_rng(seed)
    waits = pl.Series([timedelta(int(x)) for x in random.choice([0, 0, 1, 400], len(main))])
    telling = main.select(
        buyer="customer",
        at=pl.col("snapshot").cast(pl.Datetime("us")) + waits,
        amount=pl.col("y") * 1e9,
        status=pl.when(pl.col("y") > 3).then(pl.lit("won")).otherwise(pl.lit("lost")),
    )
    orders = pl.concat([*[telling] * 30, tables["orders"]], how="diagonal").select(
        tables["orders"].columns
    )
    leaky = tables | {"orders": orders.sample(fraction=1, shuffle=True, seed=seed)}
    clean, tempted = opened(main, tables), opened(main, leaky)
    assert summaries(tempted).equals(summaries(clean))
    fitted = clean.fit()
    assert (tempted.fit(), "count(orders, 90 days)" in repr(fitted)) == (fitted, True)
    assert fitted.predict(main, related=leaky).equals(fitted.predict(main, related=tables))


def test_plain_numbers_as_times_and_keys_of_two_columns():
    main = pl.DataFrame({"a": [1, 1, 2], "b": ["x", "y", "x"], "y": [0, 1, 0]})
    labs = {"a": [1.0, 1.0, 1.0, 2.0], "c": list("xxyy"), "day": [-3, 0, 1, 0], "v": [5, 7, 9, 1]}
    labs = rsql.Related(pl.DataFrame(labs), {"a": "a", "b": "c"}, "day")
    found = summaries(rsql.table(main, "y", related={"labs": labs}, as_of=1))
    assert found.row(0) == (2, 1, 4, 12, 6, 5, 7, 7)
    assert found.row(1) == found.row(2) == (0, None, None, 0, None, None, None, None)
    assert found.columns[:3] == ["count(labs)", "time_since_last(labs)", "time_since_first(labs)"]


def test_long_keys_stay_apart():
    keys = pl.Series([2**63 + 1, 2**63 + 2], dtype=pl.UInt64)
    visits = rsql.Related(pl.DataFrame({"k": keys.gather([0, 0, 0, 1])}), "k")
    table = rsql.table(pl.DataFrame({"k": keys, "y": ["a", "b"]}), "y", related={"visits": visits})
    assert summaries(table)["count(visits)"].to_list() == [3, 1]


@pytest.mark.full
def test_one_subject_with_very_many_rows_and_times():
    """Pairing them would take 2,000,000,000 pairs."""
    seconds = pl.datetime(2024, 1, 1) + pl.duration(seconds=pl.int_range(200_000) * 60)
    orders = pl.select(at=seconds).with_columns(k=1)
    main = orders.gather_every(20).with_columns(y=pl.int_range(10_000) % 2)
    table = rsql.table(main, "y", related={"o": rsql.Related(orders, "k", "at")}, as_of="at")
    found = summaries(table)
    assert found["count(o)"].to_list() == list(range(0, 200_000, 20))
    assert found["count(o, 7 days)"].equals(found["count(o)"].clip(0, 7 * 24 * 60))


@pytest.mark.parametrize("kind", ["parquet", "csv", "lazy", "pandas", "arrow", "connection"])
@pytest.mark.cases(quick=3)
@pytest.mark.full
def test_any_source_can_be_related(kind, tmp_path):
    main, tables = customers(1, 30)
    tables["orders"] = tables["orders"].fill_nan(None)
    connection = runners.unusual_connection() if kind == "connection" else None

    def source(name, frame):
        if connection:
            return connection.register(name, frame) and name
        if kind in ("parquet", "csv"):
            getattr(frame, f"write_{kind}")(path := tmp_path / f"{name}.{kind}")
            return path
        return {"lazy": frame.lazy, "pandas": frame.to_pandas, "arrow": frame.to_arrow}[kind]()

    sources = {name: source(name, frame) for name, frame in tables.items()}
    table = opened(source("main", main), sources, connection=connection)
    check_against_a_loop(summaries(table).select(*TOLD[:6], "shops.region"), main, tables)


def test_a_relation_of_another_connection():
    main, tables = customers(1, 30)
    sources = {name: duckdb.connect().from_arrow(x.to_arrow()) for name, x in tables.items()}
    table = opened(duckdb.connect().from_arrow(main.to_arrow()), sources)
    check_against_a_loop(summaries(table).select(TOLD[:2]), main, tables)


def churned():
    main, tables = told()
    recent = summaries(opened(main, tables))["count(orders, 30 days)"]
    return main.with_columns(y=recent < 2), tables


@pytest.mark.full
def test_summaries_are_attributes_for_every_method():
    main, tables = churned()
    table, name = opened(main, tables), "count(orders, 30 days)"
    assert table.importance()["attribute"][0] == name
    assert table.significance().scores["attribute"][0] == name
    assert table.select_attributes().attributes == table.shortest_reduct().attributes == [name]
    assert table.positive_region(name).equals(main)
    assert not {"customer", "shop"} & set(table.attributes)
    assert noted(table, "of the rows found rows of 'orders'")
    assert noted(table, "Left out", "'orders' with no time")
    card = table.fit(interactions=0, max_bins=4).scorecard(good=False)
    scored = card.score(main, related=tables, reasons=1)
    assert scored.filter("y")["reason_1"].unique().to_list() == [name]
    for fitted in (table.fit(classifier="bayes"), table.fit_neighbors(attributes=name)):
        assert fitted.evaluate(main, related=tables).error < 0.01


@pytest.mark.full
def test_as_of_is_the_time_and_a_test_table_shares_the_related_ones():
    main, tables = churned()
    table = opened(main[:700], tables, order_by="auto", include=TOLD[:3])
    assert noted(table, "run over 'snapshot'")
    assert table.analyze(test=main[700:]).evaluations["additive"].error == 0


@pytest.mark.full
def test_a_large_fit_computes_only_what_it_keeps(monkeypatch, queries):
    main, tables = churned()
    monkeypatch.setattr(rsql.limits, "HELD_ROWS", 400)
    earlier = len(queries())
    fitted = opened(main, tables).fit()
    assert noted(fitted, "summaries were chosen on a sample")
    assert fitted.evaluate(main, related=tables).error == 0
    assert sum("AS max_orders_items" in query for query in queries()[earlier:]) == 1


def test_it_keeps_to_a_memory_limit():
    main, tables = customers(1, 30)
    limited = opened(main, tables, memory_limit="300MB", threads=1)
    assert summaries(limited).equals(summaries(opened(main, tables)))


def with_orders(change):
    main, tables = customers(2, 30)
    return main, tables | {"orders": change(tables["orders"])}


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda x: x.with_columns(buyer=1), {}, ["'orders'", "holds integer", "Cast"]),
        (lambda x: x.with_columns(pl.col("buyer") + "!"), {}, ["'orders'", "same keys"]),
        (lambda x: x.drop("at"), {}, ["'orders'", "no column 'at'"]),
        (lambda x: x.cast({"at": pl.String}), {}, ["'orders'", "holds text", "date_format"]),
        (pl.DataFrame, {"as_of": None}, ["'orders'", "as_of must say"]),
        (pl.DataFrame, {"as_of": 7}, ["'orders'", "is a number", "both as times"]),
        (pl.DataFrame, {"as_of": "shop"}, ["'orders'", "is a number"]),
        (pl.DataFrame, {"as_of": "snapshoot"}, ["as_of", "Did you mean 'snapshot'"]),
        (pl.DataFrame, {"as_of": float("nan")}, ["as_of", "finite"]),
        (pl.DataFrame, {"as_of": date(1999, 1, 1)}, ["'orders'", "as_of is later"]),
    ],
)
def test_bad_input_names_the_table_and_the_remedy(change, options, words, refused):
    with refused(*words):
        opened(*with_orders(change), **options).importance()


def test_a_dated_table_needs_its_time(refused):
    main, tables = customers(2, 30)
    for given, words in (
        (rsql.Related(tables["orders"], {"customer": "buyer"}), ["'orders'", "'at'", "time=False"]),
        (tables["orders"], ["rsql.Related("]),
    ):
        with refused(*words):
            rsql.table(main, "y", related={"orders": given})
    lifted = rsql.Related(tables["orders"], {"customer": "buyer"}, False, include="items")
    assert summaries(rsql.table(main, "y", related={"orders": lifted})).width == 5


def test_an_as_of_that_is_missing(refused):
    main, tables = customers(2, 30)
    main[0, "snapshot"] = None
    assert noted(opened(main, tables), "'snapshot' is missing in 1 row", "'orders'")
    with refused("'snapshot', which has no values", "'orders'"):
        opened(main.with_columns(snapshot=pl.lit(None, pl.Date)), tables).importance()


@pytest.mark.full
def test_what_predicting_needs(refused):
    main, tables = told()
    twice = tables | {"shops": pl.concat([tables["shops"]] * 2)}
    for given, words in (
        ({"shops": tables["shops"]}, ["'orders'", "related="]),
        (tables | {"order": None}, ["no related table 'order'", "Did you mean"]),
        (tables | {"orders": tables["orders"].drop("amount")}, ["'orders'", "'amount'"]),
        (twice, ["'shops' had one row", "Keep one"]),
    ):
        with refused(*words):
            model().predict(main, related=given)
    fixed = opened(main, tables, as_of=date(2025, 2, 1)).fit(attributes=TOLD[:3])
    with refused("one fixed time", "as_of"):
        fixed.predict(main, related=tables)
    later = main.with_columns(snapshot=date(2025, 2, 1))
    wanted = fixed.predict(later, related=tables, as_of="snapshot")
    for as_of in (datetime(2025, 2, 1), "2025-02-01", np.datetime64("2025-02-01")):
        assert fixed.predict(later, related=related(tables), as_of=as_of).equals(wanted)


@pytest.mark.full
def test_stale_or_unmatched_rows_are_told():
    main, tables = told()
    stale = tables | {"orders": tables["orders"].filter(pl.col("at") < date(2024, 11, 1))}
    with pytest.warns(UserWarning, match="'orders' ends at 2024-1.*long before the as_of of 100%"):
        model().predict(main, related=stale)
    with pytest.warns(UserWarning, match="'orders' ends at"):
        model().drift(main, related=stale)
    assert noted(model().evaluate(main, related=stale), "Stale data")
    assert noted(opened(main, stale), "orders: It ends at")
    with pytest.warns(UserWarning, match="Far fewer rows found rows of 'shops'"):
        model().predict(main.with_columns(pl.col("shop") + 11), related=tables)


def test_summaries_that_only_tell_subjects_apart_are_judged_on_new_ones():
    random, months = np.random.default_rng(0), [date(2024, month, 1) for month in range(2, 13)]
    main = pl.DataFrame({"id": range(120), "y": random.random(120) < 0.5})
    main = main.join(pl.DataFrame({"at": months}), how="cross")
    main = main.with_columns(z=random.random(1320), w=random.random(1320))
    orders = pl.DataFrame({"id": np.arange(600) // 5, "x": random.normal(size=600)})
    table = rsql.table(main, "y", related={"o": rsql.Related(orders, "id")})
    found = table.cross_validate(folds=3, interactions=0)
    assert found.auc < 0.7 < 0.9 < found.known_subjects.auc
    assert noted(found, "'id'", "group_by")


def test_a_large_fit_keeps_a_summary_that_tells_only_in_a_pair(monkeypatch):
    monkeypatch.setattr(rsql.limits, "HELD_ROWS", 400)
    b, v = np.random.default_rng(0).integers(0, 2, (2, 900))
    main, other = pl.DataFrame({"id": range(900), "b": b, "y": b ^ v}), {"id": range(900), "v": v}
    related = {"o": rsql.Related(pl.concat([pl.DataFrame(other)] * 2), "id")}
    assert rsql.table(main, "y", related=related).fit().evaluate(main, related=related).error == 0


def test_stray_cells_in_a_related_file_are_named(tmp_path, refused):
    main, tables = customers(2, 30)
    orders, path = tables["orders"].cast({"at": pl.String, "items": pl.String}), tmp_path / "o.csv"
    orders[3, "items"] = "pending"
    orders.with_columns(
        items=pl.when(items="pending").then("items").otherwise("order_id")
    ).write_csv(path)
    assert noted(opened(main, tables | {"orders": path}), "orders: ", "'items'", "pending")
    orders[5, "at"] = "0000-00-00"
    orders.write_csv(path)
    with refused("'orders'", "0000-00-00"):
        opened(main, tables | {"orders": path})
    with refused("'at'", "time=False"):
        rsql.table(main, "y", related={"orders": rsql.Related(path, {"customer": "buyer"})})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x.with_columns(amount=None), "no values in 'amount'"),
        (lambda x: x.with_columns(at=pl.when(pl.col("items") > 1).then("at")), "have no time"),
        (pl.DataFrame.clear, "Check that it is whole"),
    ],
)
@pytest.mark.full
def test_broken_related_rows_are_told(change, words):
    main, tables = told()
    with pytest.warns(UserWarning, match=words):
        model().predict(main[6:8], related=tables | {"orders": change(tables["orders"])})
