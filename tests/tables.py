"""Tables for the tests: the shared reference data, and seeded random ones."""

import json
import os
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rsql
from examples.make_loans import loans

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("RSQL_SHARED", ROOT.parent / "shared"))
CHURN = ROOT / "examples" / "churn.csv"
HAS_SHARED = (SHARED / "expected").is_dir()
if os.environ.get("CI") and not HAS_SHARED:
    raise RuntimeError(f"CI needs the reference data in {SHARED}")

needs_shared = pytest.mark.skipif(not HAS_SHARED, reason="needs the reference data in ../shared")


def in_full(*values):
    """Parameters that only the longer tests take."""
    return [
        pytest.param(*(v if isinstance(v, tuple) else [v]), marks=pytest.mark.full) for v in values
    ]


def expected(name):
    """One parameter for each case of a reference file. Without the file, the test is skipped."""
    cases = json.loads((SHARED / "expected" / f"{name}.json").read_text()) if HAS_SHARED else []
    return [pytest.param(case, id=f"{index}-{case['file']}") for index, case in enumerate(cases)]


def data_path(file):
    return SHARED / "data" / file


def data_files(*first):
    """By name, after those named `first`."""
    found = (path for path in (SHARED / "data").glob("*") if path.suffix in (".csv", ".parquet"))
    return sorted((path.name for path in found), key=lambda name: (name not in first, name))


@cache
def data(file):
    """Read without rsql: numbers where every cell is one, and text otherwise."""
    if file.endswith(".parquet"):
        return pl.read_parquet(data_path(file))
    text = pl.read_csv(data_path(file), infer_schema=False)

    def typed(column):
        tried = (column.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
        return next((each for each in tried if each.null_count() == column.null_count()), column)

    return pl.DataFrame([typed(column) for column in text])


def messy(seed, rows=None):
    """Every kind of column, with gaps, ties, skew, infinities and unlabelled rows."""
    random = np.random.default_rng(seed)
    rows = rows or int(random.integers(40, 160))
    classes = random.integers(0, random.integers(2, 5), rows)
    classes[:2] = 0, 1

    def gaps(values, share=0.1, gap=None):
        return [gap if random.random() < share else value for value in values]

    noise = random.normal(size=rows)
    return pl.DataFrame(
        {
            "word": gaps([f"w{(t + random.integers(3)) % 5}" for t in classes]),
            "grade": gaps(((classes * 2 + random.integers(0, 3, rows)) % 7).tolist()),
            "count": gaps((random.integers(0, 40, rows) + 6 * classes).tolist(), 0.05),
            "level": gaps(gaps((classes + noise).round(2).tolist()), 0.05, float("nan")),
            "skewed": gaps(
                np.exp(2 * random.normal(size=rows) + classes).tolist(), 0.03, float("inf")
            ),
            "spiky": gaps(random.normal(size=rows).round(3).tolist(), 0.45, -0.0),
            "flag": gaps((noise + classes > 1).tolist()),
            "same": [7] * rows,
            "class": ["c0", "c1", *gaps([f"c{t}" for t in classes[2:]], 0.04)],
        }
    )


def tiny(seed):
    """Few values and many ties, so that it is often inconsistent."""
    random = np.random.default_rng(seed)
    rows, width = int(random.integers(6, 45)), int(random.integers(2, 8))
    cells = random.integers(0, random.integers(2, 4, width), (rows, width))
    classes = (
        cells[:, : random.integers(1, width + 1)].sum(axis=1) + (random.random(rows) < 0.15)
    ) % random.integers(2, 4)
    classes[:2] = 0, 1
    columns = {
        f"a{j}": [None if cell == 2 and j % 2 else cell for cell in cells[:, j].tolist()]
        for j in range(width)
    }
    return pl.DataFrame({**columns, "class": classes}, dict.fromkeys((*columns, "class"), pl.Int64))


def alternating(rows=40, **columns):
    return pl.DataFrame({**columns, "class": ["a", "b"] * (rows // 2)})


COUNTERS_WITH_GAPS = {
    "null": [None if i == 18 else i for i in range(1, 41)],
    "first_null": [None, *range(2, 41)],
    "nan": [np.nan if i == 18 else float(i) for i in range(40)],
    "skipped": [i for i in range(1, 42) if i != 7],
}
NO_COUNTERS = {
    "many_nulls": [None if i % 10 == 0 else i for i in range(1, 41)],
    "late_start": list(range(2, 42)),
    "sparse": list(range(0, 80, 2)),
    "repeated": [*range(1, 39), None, 38],
    "fraction": [*map(float, range(1, 39)), np.nan, 38.5],
    "floats": list(map(float, range(40))),
}


def one_odd_row():
    """`rare` marks one bad row, and `useful` most of the bad rows and a fifth of the good."""
    i = np.arange(1000)
    columns = {"rare": i == 0, "useful": (i < 30) | (i >= 810)}
    return pl.DataFrame({**columns, "class": np.where(i < 50, "bad", "good")})


def planted(seed, rows, target="two"):
    """A curve, a step, a symbol and a pair, with gaps and noise columns. `truth` is the score from
    which the target is drawn: "two" or "three" classes, a "number", or a "count"."""
    random = np.random.default_rng(seed)
    x, u, v, noise = random.normal(size=(4, rows))
    shop, is_gap = random.integers(0, 12, rows), random.random(rows) < 0.1
    truth = np.where(is_gap, -1, np.sin(1.5 * x)) + np.cos(shop) + 1.5 * (u > 0) * np.tanh(v)
    drawn = {
        "two": lambda: np.where(random.logistic(size=rows) < truth, "yes", "no"),
        "three": lambda: (truth[:, None] * [-1, 0, 1] + random.gumbel(size=(rows, 3))).argmax(1),
        "number": lambda: 50 * (truth + random.normal(size=rows)) - 100,
        "count": lambda: random.poisson(np.exp(2 + truth / 2)),
    }[target]()
    columns = {"x": np.where(is_gap, np.nan, x), "shop": [f"s{k}" for k in shop], "u": u, "v": v}
    columns |= {"noise": noise, "flag": random.random(rows) < 0.5}
    return pl.DataFrame({**columns, "truth": truth, "class": drawn})


@cache
def additive(target, **options):
    """A model of `planted` that has a pair, and for two classes a term of three attributes too."""
    frame, task = planted(0, 1500, target), "regression" if target == "count" else "auto"
    if target == "two":
        frame = with_triple(frame)
    return rsql.table(frame, "class", exclude="truth", task=task).fit_additive(**options)


def with_triple(frame):
    """Where three more columns are 1 and two unequal bits, the class is usually "yes"."""
    random = np.random.default_rng(len(frame))
    bits = random.integers(0, 2, (len(frame), 3))
    is_set = pl.Series(
        (bits[:, 0] * (bits[:, 1] ^ bits[:, 2]) == 1) & (random.random(len(frame)) < 0.95)
    )
    frame = frame.with_columns(
        pl.when(is_set).then(pl.lit("yes")).otherwise("class").alias("class")
    )
    return frame.with_columns(a=bits[:, 0], b=bits[:, 1].astype(str), c=bits[:, 2] == 1)


LATE = {"months_since_late": [-9, -8]}


@cache
def loan_table(rows=3000):
    """The made-up loans of the manual, before their drift and after it."""
    frame = loans(rows).drop("loan")
    is_old = pl.col("issued") < date(2026, 7, 1)
    return frame.filter(is_old), frame.filter(~is_old)


@cache
def loan_model():
    table = rsql.table(loan_table(12_000)[0], "defaulted", exclude="issued", special_values=LATE)
    return table.fit_additive(interactions=0, max_bins=4)


def normal(seed, rows, names="ab"):
    """A generator, and a frame of standard normal columns drawn from it."""
    random = np.random.default_rng(seed)
    return random, pl.DataFrame({name: random.normal(size=rows) for name in names})


def classed(random, frame, log_odds):
    """The frame with two classes `y`, drawn from the logistic of an expression."""
    z = frame.select(z=log_odds + pl.zeros(len(frame)))["z"].to_numpy()
    return frame.with_columns(y=(random.logistic(size=len(z)) < z).astype(int))


def chances(model, frame):
    """The probability of the last class."""
    return model.predict(frame, probabilities=True)[:, -1].to_numpy()


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)
