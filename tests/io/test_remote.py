"""Tables on the web, in S3, and in Delta and Iceberg. Every server is on loopback."""

import gzip
import logging
import shutil
import traceback
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import rsql
from tests.stores import object_store, web_site

SIGNED = "?X-Amz-Signature=SECRET"


def customers(rows=600, seed=0):
    random = np.random.default_rng(seed)
    x, plan = random.normal(size=rows), random.choice(["basic", "gold"], rows)
    days = [date(2024, 1, 1) + timedelta(int(each)) for each in random.integers(0, 300, rows)]
    y = x + (plan == "gold") + random.logistic(size=rows) > 0
    return pl.DataFrame({"x": x, "joined": days, "y": y, "plan": plan}).sort("plan", "x")


def fitted(source, **options):
    with rsql.table(source, "y", **options) as table:
        return table.fit()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    customers().write_parquet(path := tmp_path_factory.mktemp("local") / "t.parquet")
    return fitted(path)


@pytest.fixture(autouse=True)
def no_other_hosts(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def site(tmp_path):
    customers().write_parquet(tmp_path / "t.parquet")
    with web_site(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def store():
    with object_store() as (options, put):
        yield SimpleNamespace(options=options, put=put)


def test_a_file_on_the_web_gives_the_local_results(site, local, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    url = f"{site.url}/t.parquet{SIGNED}"
    model = fitted(url)
    assert model == local
    assert model.predict(url).pl().equals(local.predict(customers()))
    assert model.evaluate([url], by="plan").auc == local.evaluate(customers()).auc
    assert model.drift(url)["psi"].max() < 1e-9
    model.save(tmp_path / "m.json")
    assert "SECRET" not in caplog.text + (tmp_path / "m.json").read_text()


def test_text_on_the_web_is_read_as_a_local_file_is(site, tmp_path, refused):
    text = "Sales\r\n" + customers().write_csv(
        separator=";", decimal_comma=True, line_terminator="\r\n"
    )
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert fitted(f"{site.url}/t.csv.gz{SIGNED}") == fitted(tmp_path / "t.csv.gz")
    (tmp_path / "w.csv").write_bytes("x,y\ncafé,a\n".encode("cp1252"))
    with refused("UTF-8", "download it"):
        rsql.table(f"{site.url}/w.csv", "y")


def test_the_command_and_its_page_show_no_query(site, run, tmp_path):
    said = run(
        "analyze",
        f"{site.url}/t.parquet{SIGNED}",
        "-t",
        "y",
        "--folds",
        2,
        "--html",
        tmp_path / "r.html",
    )
    page = (tmp_path / "r.html").read_text()
    assert "t.parquet" in page
    assert "SECRET" not in page + said.out + said.err
    for wrong in (["--related", f"o={site.url}/o.csv{SIGNED},on"], ["--storage-options", "SECRET"]):
        said = run("fit", tmp_path / "t.parquet", "-t", "y", "-o", tmp_path / "m.json", *wrong)
        assert (said.status, "SECRET" in said.err) == (2, False)


@pytest.fixture
def large(site):
    """Eight columns of 2.3 MB."""
    values = np.random.default_rng(0).random((300_000, 8))
    frame = pl.DataFrame(values, list("abcdefgy")).with_columns(pl.col("y") + pl.col("a"))
    frame.write_parquet(site.folder / "large.parquet")
    return f"{site.url}/large.parquet{SIGNED}"


@pytest.mark.full
def test_only_the_columns_in_use_are_fetched_and_once(site, large):
    column = (site.folder / "large.parquet").stat().st_size / 8
    table = rsql.table(large, "y", include=["a", "b"])
    table.importance()
    model = table.fit()
    assert 3 * column < site.sent < 1.2 * 3 * column
    site.sent = 0
    model.evaluate(large)
    assert site.sent < 1.2 * (len(model.attributes) + 1) * column


def test_a_column_that_is_named_later_is_of_the_same_rows(site, refused):
    url, weighted = f"{site.url}/t.parquet", customers().with_columns(w=pl.int_range(600) % 3)
    weighted.write_parquet(site.folder / "t.parquet")
    one, other = (rsql.table(url, "y", exclude="w") for _ in range(2))
    assert one.n_rows == other.n_rows
    wanted = rsql.table(site.folder / "t.parquet", "y", exclude="w").fit(sample_weight="w")
    assert one.fit(sample_weight="w") == wanted
    weighted.with_columns(y=~pl.col("y")).write_parquet(site.folder / "t.parquet")
    with pytest.raises(rsql.RsqlError, match=r"changed|cannot be read"):
        other.fit(sample_weight="w")


def test_related_tables_may_be_remote_too(site):
    main = pl.DataFrame({"id": range(300), "y": np.arange(300) % 3 == 0})
    orders = pl.DataFrame({"id": [*range(300), *range(0, 300, 3)], "unused": 1.5})
    main.write_parquet(site.folder / "main.parquet")
    orders.write_parquet(site.folder / "orders.parquet")
    url, beside = f"{site.url}/main.parquet", f"{site.url}/orders.parquet"
    model = fitted(url, related={"orders": rsql.Related(beside, "id", exclude="unused")})
    assert model.predict(url, related={"orders": beside}).pl()["prediction"].equals(main["y"])


@pytest.mark.parametrize(
    ("fault", "words"),
    [(404, "does not exist"), (403, "refused access"), (401, "refused access"), ("cut", "cut off")],
)
@pytest.mark.full
def test_a_fault_part_way_gives_one_message_and_no_secret(site, large, fault, words, scratch):
    site.fault, site.healthy = fault, 5e6
    with rsql.table(large, "y") as table:
        with pytest.raises(rsql.RsqlError, match=words) as raised:
            table.importance()
        assert "SECRET" not in "".join(traceback.format_exception(raised.value))
        assert max(each.stat().st_size for each in scratch.rglob("*.parquet")) < 1e4
        site.fault = None
        assert table.n_rows == 300_000


def test_a_store_that_stalls_times_out(site, refused):
    """Reading one object asks no more of S3 than of a web server."""
    (site.folder / "shop").mkdir()
    customers().write_csv(site.folder / "shop" / "t.csv")
    site.fault = "stall"
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "SECRET", "aws_region": "us-east-1"}
    options = {
        "aws_endpoint_url": site.url,
        "aws_allow_http": "true",
        "timeout": "200ms",
        "max_retries": 0,
    }
    with refused("did not answer in time", "'timeout'"):
        rsql.table("s3://shop/t.csv", "y", storage_options=keys | options)


def test_too_little_disk_is_known_from_the_first_rows(site, large, refused, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=12_000_000))
    with refused("MB of disk, and 12 MB is free", "TMPDIR"):
        rsql.table(large, "y").importance()


def test_what_cannot_be_read_is_refused(site, refused, tmp_path):
    (site.folder / "bad.parquet").write_text("no table here, but text")
    for source, words in (
        (f"{site.url}/none.parquet{SIGNED}", ["none.parquet' does not exist"]),
        (f"{site.url}/bad.parquet{SIGNED}", ["cannot be read", "whole"]),
        (f"{site.url}/t.xlsx", ["Download it"]),
        ([f"{site.url}/t.parquet", tmp_path / "t.parquet"], ["mixes"]),
        ("gopher://127.0.0.1/t.parquet", ["gopher://", "'s3'"]),
    ):
        with refused(*words) as raised:
            rsql.table(source, "y")
        assert "SECRET" not in str(raised.value)


@pytest.mark.full
def test_files_globs_and_folders_in_s3(store, local, tmp_path, refused, run):
    folder = tmp_path / "sales.parquet"
    for (plan,), part in customers().group_by("plan"):
        (folder / f"plan={plan}").mkdir(parents=True)
        part.drop("plan").write_parquet(folder / f"plan={plan}" / "part.parquet")
    (folder / "_temporary").mkdir()
    customers(9, 1).write_parquet(folder / "_temporary" / "half.parquet")
    (folder / "_SUCCESS").write_text("done")
    url = store.put(folder)
    for source in (url, f"{url}/", f"{url}/*/*.parquet", f"{url}/plan=*", f"{url}/**/*"):
        assert fitted(source, storage_options=store.options) == local, source
    one = rsql.table(f"{url}/plan=gold/part.parquet", "y", storage_options=store.options)
    assert (one.attributes, one.n_rows) == (["x", "joined"], (customers()["plan"] == "gold").sum())
    flags = [f"--storage-options={key}={value}" for key, value in store.options.items()]
    assert run("fit", url, "-t", "y", "-o", tmp_path / "m.json", *flags).status == 0
    assert rsql.load(tmp_path / "m.json") == local
    for source, words in (
        (f"{url}/*.csv", "No file matches"),
        ("s3://none/t/", "does not exist"),
        (f"{url}/no.parquet", "does not exist"),
    ):
        with refused(words):
            rsql.table(source, "y", storage_options=store.options)


@pytest.mark.full
def test_a_delta_table_is_one_snapshot_without_its_deleted_rows(store, local, tmp_path, refused):
    from deltalake import DeltaTable

    folder = tmp_path / "delta"
    pl.concat([customers(), customers(50, 1).with_columns(plan=pl.lit("gone"))]).write_delta(folder)
    (own := DeltaTable(folder)).delete("plan = 'gone'")
    url = store.put(folder)
    opened = [rsql.table(x, "y", storage_options=store.options) for x in (folder, own, url)]
    customers(100, 2).write_delta(folder, mode="append")
    store.put(folder)
    own.update_incremental()
    assert [table.fit() == local for table in opened] == [True] * 3
    assert rsql.table(folder, "y").n_rows == 700
    name = next(folder.glob("*.parquet")).name
    for inside in (folder / "*.parquet", f"{url}/*.parquet", f"{url}/{name}"):
        with refused("deleted rows", "own folder"):
            rsql.table(inside, "y", storage_options=store.options)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_in_s3", [False, True])
def test_an_iceberg_table_is_one_snapshot_without_its_deleted_rows(
    store, local, tmp_path, is_in_s3
):
    from pyiceberg.catalog.sql import SqlCatalog

    given = store.options
    keys = {
        "s3.endpoint": given["aws_endpoint_url"],
        "s3.region": given["aws_region"],
        "s3.access-key-id": "id",
        "s3.secret-access-key": "key",
    }
    home = "s3://shop/iceberg" if is_in_s3 else tmp_path.as_uri()
    rows = pl.concat([customers(), customers(50, 1).with_columns(plan=pl.lit("gone"))]).to_arrow()
    with SqlCatalog("shop", uri=f"sqlite:///{tmp_path}/c.db", warehouse=home, **keys) as catalog:
        catalog.create_namespace("sales")
        own = catalog.create_table("sales.customers", rows.schema)
        own.append(rows)
        own.delete("plan = 'gone'")
        places = (x.removeprefix("file://") for x in (own.location(), own.metadata_location))
        opened = [
            rsql.table(own, "y"),
            *(rsql.table(x, "y", storage_options=given) for x in places),
        ]
        own.append(customers(100, 2).to_arrow())
        assert [table.fit() == local for table in opened] == [True] * 3
        assert rsql.table(own, "y").n_rows == 700
