"""A file as people save it gives the clean file's result, or a refusal that says why."""

import numpy as np
import openpyxl
import polars as pl
import pytest

import rsql
from rsql.io.text import delimited, sheet
from tests.tables import (
    noted,
    planted,
)


def sales(rows=300, brands=("Shell", "Total", "BP")):
    random = np.random.default_rng(0)
    litres = random.integers(5, 80, rows)
    brand = random.choice(brands, rows).tolist()
    return [
        ("brand", "litres", "price"),
        *zip(brand, litres.tolist(), (litres * 1.75).tolist(), strict=True),
    ]


def summed(name, rows):
    return name, sum(row[1] for row in rows), sum(row[2] for row in rows)


def with_subtotals(rows):
    header, *body = rows
    groups = [body[:1], *(body[start : start + 20] for start in range(1, len(body), 20))]
    lines = (line for each in groups for line in (*each, summed("Subtotal", each)))
    return [header, *lines, summed("Grand total", body)]


UNTIDY = {
    "a total": lambda rows: [*rows, summed("Total", rows[1:])],
    "a total after a gap": lambda rows: [
        *rows,
        ("", "", ""),
        summed("SUMME", rows[1:]),
        ("", "", ""),
    ],
    "an unnamed total": lambda rows: [*rows, summed("", rows[1:])],
    "a total on top": lambda rows: [rows[0], summed("Total", rows[1:]), *rows[1:]],
    "a source": lambda rows: [*rows, summed("", rows[1:]), ("Source: ERP", "", "")],
    "an average": lambda rows: [*rows, summed("Total", rows[1:]), ("Average", 42, 73.5)],
    "units": lambda rows: [rows[0], ("", "l", "EUR"), *rows[1:]],
    "two more headers": lambda rows: [
        rows[0],
        ("Marke", "Liter", "Preis"),
        ("", "[l]", "€"),
        *rows[1:],
    ],
    "subtotals": with_subtotals,
}


def write(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([None if cell == "" else cell for cell in row])
        book.save(path)
    else:
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


@pytest.mark.parametrize("form", ["csv", "xlsx", "in batches"])
@pytest.mark.parametrize("untidy", UNTIDY)
@pytest.mark.cases(quick=9)
def test_a_total_or_a_line_of_units_is_left_out(untidy, form, tmp_path, monkeypatch):
    if form == "in batches":
        monkeypatch.setattr(sheet, "BATCH_CELLS", 3 * 150)
    name = "sales.xlsx" if form == "xlsx" else "sales.csv"
    rows = sales(600, ("Shell", "BP")) if untidy == "subtotals" else sales(600)
    clean = rsql.table(write(tmp_path / f"clean {name}", rows), "price")
    table = rsql.table(write(tmp_path / name, UNTIDY[untidy](rows)), "price")
    assert table.counts().equals(clean.counts())
    added = [note for note in table.notes if note not in clean.notes]
    assert added
    assert all(note.startswith("Left out") for note in added)
    assert not noted(clean, "Left out")


@pytest.mark.parametrize("seed", range(5))
def test_a_brand_called_total_stays(seed, tmp_path):
    random = np.random.default_rng(seed)
    brands = [*random.choice(["Shell", "Total", "BP", "Esso"], 199), "Total"]
    rows = zip(brands, random.integers(1, 4, 200), random.integers(0, 2, 200), strict=True)
    table = rsql.table(write(tmp_path / "fuel.csv", [("brand", "pumps", "y"), *rows]), "y")
    assert (table.n_rows, table.notes) == (200, [])


FILMS = [f"film {n},{1970 + n},{n + 3},{2 * n},{'ab'[n % 2]}" for n in range(50)]
PEOPLE = [f"n{n},{int(n % 15 == 0)},{20 + n % 40},{'ab'[n % 2]}" for n in range(60)]
REMARKS = [f"n{n},said {n} times,{20 + n % 40}" for n in range(60)]
ONLY_ROWS = {
    "a chance sum": ["brand,n,y", "BP,1,a", "Esso,2,b", "BP,1,a", "Total,4,b", *["BP,2,a"] * 30],
    "a bare film": ["title,year,budget,gross,y", *FILMS, "Total Recall,,,,a"],
    "a bare film among others": ["title,year,budget,gross,y", "Total Recall,,,,", *FILMS],
    "a last chance sum": ["name,claims,age,y", *PEOPLE, "n60,4,33,a"],
    "a word for a gap": ["name,comment,age", "Ann,hello there,unknown", *REMARKS],
}


@pytest.mark.parametrize("lines", ONLY_ROWS.values(), ids=ONLY_ROWS)
def test_a_row_that_is_only_odd_stays(lines, tmp_path):
    (path := tmp_path / "rows.csv").write_text("\n".join(lines))
    first = lines[0].split(",")[0]
    model = rsql.table(pl.DataFrame({first: ["p", "q"] * 20, "z": [0, 1] * 20}), "z").fit()
    assert len(model.predict(path)) == len(lines) - 1


@pytest.mark.parametrize("cell", ['"12" pipe', '"a"b', '12" pipe', '"12"" pipe"', '""'])
def test_a_quote_is_read_alike_in_a_small_file_and_at_the_end_of_a_large_one(
    cell, tmp_path, monkeypatch
):
    path = tmp_path / "parts.csv"
    path.write_text('"y","part"\n' + 'a,"nut, small"\nb,bolt\n' * 500 + f"a,{cell}\n")

    def read():
        try:
            return rsql.table(path, "y").counts().rows()
        except rsql.RsqlError as error:
            return str(error)

    small = read()
    monkeypatch.setattr(delimited, "SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)
    assert read() == small
    assert isinstance(small, str) == (cell in ('"12" pipe', '"a"b'))


@pytest.mark.parametrize("given", ["lake", "lake/part=1", "lake/*/*.parquet"])
@pytest.mark.parametrize("kind", ["DuckLake", "Hudi"])
def test_the_folder_of_a_table_with_deletes_is_refused(kind, given, tmp_path, refused):
    (folder := tmp_path / "lake" / "part=1").mkdir(parents=True)
    if kind == "Hudi":
        (tmp_path / "lake" / ".hoodie").mkdir()
    planted(0, 30).write_parquet(
        folder / ("ducklake-019a.parquet" if kind == "DuckLake" else "0.parquet")
    )
    with refused(f"{kind} table", "deleted rows", "pass that frame"):
        rsql.table(tmp_path / given, "class")
