"""Row order, file layout, threads and the kind of source change nothing."""

import gc

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import rsql
from tests.tables import alternating, messy


def parts(frame, folder):
    for index, part in enumerate(frame.iter_slices(23)):
        pq.write_table(part.to_arrow(), folder / f"part-{index}.parquet", row_group_size=7)
    (folder / "_SUCCESS").touch()
    return folder


def written(write, path):
    write(path)
    return path


def hive(frame, folder):
    frame.write_parquet(folder / "hive", partition_by=["word", "grade"])
    return folder / "hive"


def database(frame, connection=None, kind="TABLE"):
    connection = connection or duckdb.connect()
    connection.execute("CREATE SCHEMA s; CREATE TABLE s.rows AS FROM frame")
    connection.execute(f'CREATE {kind} "my.coded rows" AS FROM s.rows')
    return connection


SOURCES = {
    "shuffled": lambda f, _: {"source": f.sample(fraction=1, shuffle=True, seed=1)},
    "sorted": lambda f, _: {"source": f.sort("class", "level"), "threads": 1},
    "lazy": lambda f, _: {"source": f.lazy()},
    "pandas": lambda f, _: {"source": f.to_pandas(use_pyarrow_extension_array=True)},
    "arrow": lambda f, _: {"source": f.to_arrow()},
    "stream": lambda f, _: {"source": f.to_arrow().to_reader(max_chunksize=9)},
    "dataset": lambda f, d: {"source": ds.dataset(parts(f, d))},
    "parquet": lambda f, d: {
        "source": written(f.write_parquet, d / "it's [1].parquet"),
        "threads": 3,
    },
    "folder": lambda f, d: {"source": parts(f, d), "memory_limit": "300MB"},
    "glob": lambda f, d: {"source": f"{parts(f, d)}/*.parquet"},
    "list": lambda f, d: {"source": sorted(parts(f, d).glob("*.parquet"), reverse=True)},
    "hive": lambda f, d: {"source": hive(f, d)},
    "csv": lambda f, d: {"source": written(f.write_csv, d / "rows.csv")},
    "relation": lambda f, _: {"source": database(f).table("s.rows")},
    "table": lambda f, _: {"source": "s.rows", "connection": database(f)},
    "view": lambda f, _: {"source": "my.coded rows", "connection": database(f, kind="VIEW")},
    "frame on a connection": lambda f, _: {"source": f, "connection": duckdb.connect()},
}


@pytest.mark.cases(quick=7, longer=12)
@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_answers(kind, tmp_path, request, either_size_in_full):
    frame = messy(len(kind))
    with (
        rsql.table(frame, "class") as plain,
        rsql.table(target="class", **SOURCES[kind](frame, tmp_path)) as table,
    ):
        assert table.counts().equals(plain.counts())
        assert_frame_equal(table.significance().scores, plain.significance().scores, abs_tol=1e-13)
        assert table.reduct() == plain.reduct()
        assert (
            table.cross_validate(classifier="likelihood", folds=2, selection="paper").n_rows
            == plain.n_rows
        )


def as_polars(rows):
    if isinstance(rows, pl.LazyFrame):
        return rows.collect()
    return pl.DataFrame(rows.read_all() if isinstance(rows, pa.RecordBatchReader) else rows)


@pytest.mark.cases(quick=3, longer=8)
@pytest.mark.parametrize(
    ("kind", "result"),
    [
        ("shuffled", "DataFrame"),
        ("lazy", "LazyFrame"),
        ("pandas", "DataFrame"),
        ("arrow", "Table"),
        ("dataset", "RecordBatchReader"),
        ("csv", "DuckDBPyRelation"),
        ("folder", "DuckDBPyRelation"),
        ("relation", "DuckDBPyRelation"),
        ("view", "DuckDBPyRelation"),
    ],
)
def test_rows_come_back_in_kind_and_outlive_the_table(kind, result, tmp_path, either_size_in_full):
    frame, names = messy(3), ["word", "grade"]
    given = SOURCES[kind](frame, tmp_path)
    with rsql.table(target="class", **given) as table:
        pure = round(table.dependency(names) * table.n_rows)
        model = table.fit(classifier="likelihood", top=3)
        results = [table.positive_region(names), table.partition(names), model.predict(**given)]
    del table
    gc.collect()
    assert {type(each).__name__ for each in results} == {result}
    region, blocks, predicted = map(as_polars, results)
    assert (region.columns, len(region)) == (frame.columns, pure)
    assert blocks["rows"].sum() == frame["class"].count()
    assert blocks.columns[:4] == ["word", "grade", "rows", "count_c0"]
    assert predicted["prediction"].equals(model.predict(predicted.drop("prediction"))["prediction"])


def test_pandas_keeps_its_index_and_types():
    frame = alternating(x=["p", "q", "p", "p"] * 10).to_pandas().astype({"x": "category"})
    frame.index = [f"row{i}" for i in range(40)]
    table = rsql.table(frame, "class")
    assert table.positive_region().equals(frame[frame.x == "q"])
    assert (
        table.fit(classifier="likelihood", selection="all")
        .predict(frame)
        .drop(columns="prediction")
        .equals(frame)
    )


@pytest.mark.parametrize("kind", ["shuffled", "lazy", "arrow", "parquet", "csv"])
def test_names_are_text_and_case_matters(kind, tmp_path, either_size_in_full):
    names = [
        "x",
        "X",
        'a "b"; --',
        "^.*$",
        "select",
        "c0",
        "row_key",
        "label",
        "名前",
        "*",
        "$x",
        "{}",
    ]
    frame = alternating(
        **{name: [i % (k + 2) % 9 for i in range(40)] for k, name in enumerate(names)}
    )
    given = SOURCES[kind](frame, tmp_path)
    table = rsql.table(target="class", **given)
    assert table.attributes == names
    assert table.reduct().attributes == ["x"]
    assert table.dependency(["X"]) == 0
    assert table.fit(classifier="likelihood", selection="all").evaluate(given["source"]).error == 0


def test_a_lazy_frame_is_streamed_by_the_columns_needed(as_if_large, monkeypatch):
    def fail(*_, **__):
        raise AssertionError("an unneeded column was computed")

    lazy = (
        messy(0)
        .lazy()
        .with_columns(unneeded=pl.col("same").map_batches(fail, pl.Int64, is_elementwise=True))
    )
    assert (
        rsql.table(lazy, "class", exclude="unneeded").reduct()
        == rsql.table(messy(0), "class").reduct()
    )


@pytest.mark.full
def test_a_read_only_connection_is_left_as_it_was(tmp_path, in_engine_only):
    database(messy(0), duckdb.connect(tmp_path / "data.duckdb")).close()
    connection = duckdb.connect(tmp_path / "data.duckdb", read_only=True)

    def state():
        listings = ("duckdb_settings()", "duckdb_views()", "duckdb_tables()", "duckdb_databases()")
        return [
            connection.sql(f"SELECT COLUMNS('name|^value') FROM {each}").fetchall()
            for each in listings
        ]

    before = state()
    with rsql.table("s.rows", "class", connection=connection, progress=True) as table:
        table.reduct(similarity=0.9)
        table.cross_validate(classifier="likelihood", folds=2, selection="all")
        assert (
            table.fit(classifier="likelihood").predict("s.rows", connection=connection).fetchall()
        )
    assert state() == before


def test_temporary_files_go_with_the_table_or_its_last_result(
    tmp_path, scratch, as_if_large, refused
):
    path = written(messy(0).write_csv, tmp_path / "rows.csv")
    with rsql.table(path, "class") as table:
        table.reduct()
        assert list(scratch.iterdir())
    assert not list(scratch.iterdir())
    with refused("closed"):
        table.significance()
    with rsql.table(path, "class") as table:
        rows = table.positive_region().limit(2)
    del table
    gc.collect()
    assert len(rows.fetchall()) == 2
    del rows
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.cases(quick=1)
@pytest.mark.parametrize("name", ["file_index", "file_row_number"])
@pytest.mark.parametrize("partitioned", [False, True])
def test_a_column_named_like_the_engines_row_position_is_only_a_column(
    name, partitioned, tmp_path, as_if_large
):
    frame = alternating(60, x=[i % 7 for i in range(60)], part=[0] * 30 + [1] * 30)
    found = []
    for each in ("plain", name):
        path = tmp_path / f"{each}.parquet"
        named = frame.rename({"x": each})
        named.write_parquet(path, partition_by="part" if partitioned else None)
        table = rsql.table(path, "class")
        predicted = table.fit_neighbors().predict(path).pl()
        found.append(
            (
                table.cross_validate(classifier="likelihood", folds=3).per_fold.rows(),
                predicted.rows(),
            )
        )
    assert found[0] == found[1]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_in_an_arrow_stream_keep_their_unit(unit, either_size_in_full):
    seconds = pa.array([100 * (i % 2) + i for i in range(60)], pa.duration("s"))
    data = alternating(60).to_arrow().append_column("wait", seconds.cast(pa.duration(unit)))
    model = rsql.table(data.to_reader(), "class").fit(classifier="likelihood")
    assert model.predict(data)["prediction"].to_pylist() == data["class"].to_pylist()
