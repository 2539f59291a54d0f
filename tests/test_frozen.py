"""Fits of seeded tables give what they gave, so that reshaping the code changes no answer.

After changing an answer on purpose, freeze them again: python -m tests.test_frozen
"""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import rsql
from tests.tables import LATE, loan_table, messy, planted, with_triple

RECORD = Path(__file__).with_name("frozen.json")


def table_of(target, rows=1200, **options):
    task = "regression" if target == "count" else "auto"
    frame = planted(3, rows, target).with_row_index("day")
    frame = with_triple(frame) if target == "two" else frame
    frame = frame.with_columns(w=1 + pl.col("day") % 5 / 2)
    return frame, rsql.table(frame, "class", exclude=["truth", "day", "w"], task=task, **options)


def described(model, frame):
    terms = model.terms().group_by("term", maintain_order=True)
    sizes = terms.agg(pl.col("attributes").first(), pl.len(), pl.col("contribution").abs().sum())
    scored = model.predict(frame.head(6), likelihoods=bool(model.classes))
    return {
        "terms": sizes.drop("term").rows(),
        "scores": scored[:, frame.width :].rows(),
        "notes": model.notes,
    }


def figures(found):
    return [found.explained, found.error, found.auc, found.rmse, found.notes]


def fit(target, rows=1200, **options):
    frame, table = table_of(target, rows)
    return described(table.fit(**{"classifier": "additive", **options}), frame)


def card():
    frame = loan_table(6000)[0]
    table = rsql.table(frame, "defaulted", exclude="issued", special_values=LATE)
    model = table.fit_additive(interactions=0, max_bins=5, max_terms=5, monotone="auto")
    scored = model.scorecard(good="no").score(frame.head(6), reasons=2)
    return {**described(model, frame), "points": scored[:, frame.width :].rows()}


def gaps():
    frame = messy(4, 400)
    return described(rsql.table(frame, "class").fit_additive(), frame)


def selection(target, **options):
    few = table_of(target)[1].select_attributes(**options)
    return [few.path.rows(), few.explained_all, few.n_rows, few.notes]


def validation(target, **options):
    return figures(table_of(target)[1].cross_validate(folds=3, **options))


def analysis(target, rows=600):
    found = table_of(target, rows)[1].analyze(folds=3)
    judged = {name: figures(each) for name, each in found.evaluations.items()}
    return [found.directions, found.selection.attributes, judged, found.notes]


def sampled(job, target, **options):
    """A table of 6,000 rows stays in the engine, and its samples hold a quarter of them."""
    with patch.multiple(rsql.limits, HELD_ROWS=500, ADDITIVE_ROWS=1500, VALIDATION_ROWS=1500):
        return job(target, 6000, **options)


JOBS = {
    "two classes": lambda: fit("two"),
    "three classes": lambda: fit("three", error_costs="balanced"),
    "a number": lambda: fit("number", max_terms=3),
    "a count": lambda: fit("count", sample_weight="w", monotone={"v": 1}),
    "a card": card,
    "gaps and infinities": gaps,
    "likelihood": lambda: fit("two", classifier="likelihood", error_costs={("yes", "no"): 3}),
    "bayes": lambda: fit("three", classifier="bayes"),
    "selection of a number": lambda: selection("number"),
    "selection in order": lambda: selection("three", order_by="day", top=2),
    "validation": lambda: validation("count", classifier="additive", interactions=0),
    "analysis": lambda: analysis("three"),
}
# DuckDB's hash draws these samples, and only the locked version is sure to draw the same.
SAMPLED_JOBS = {
    "two classes, sampled": lambda: sampled(fit, "two", sample_weight="w"),
    "three classes, sampled": lambda: sampled(fit, "three", max_terms=3),
    "a number, sampled": lambda: sampled(fit, "number", max_bins=5),
    "a count, sampled": lambda: sampled(fit, "count"),
    "analysis, sampled": lambda: sampled(analysis, "two"),
}


def assert_same(found, frozen):
    if isinstance(frozen, dict):
        assert list(found) == list(frozen)
        found, frozen = list(found.values()), list(frozen.values())
    if isinstance(frozen, list):
        assert len(found) == len(frozen), (found, frozen)
        for pair in zip(found, frozen, strict=True):
            assert_same(*pair)
    elif isinstance(frozen, float):
        # Processors round sums differently, which moves the fifth digit of a monotone fit.
        np.testing.assert_allclose(found, frozen, rtol=1e-4, atol=1e-8)
    else:
        assert found == frozen


@pytest.mark.parametrize(
    "name", [*JOBS, *(pytest.param(name, marks=pytest.mark.full) for name in SAMPLED_JOBS)]
)
def test_a_fit_gives_what_it_gave(name):
    assert_same((JOBS | SAMPLED_JOBS)[name](), json.loads(RECORD.read_text())[name])


if __name__ == "__main__":
    jobs = (JOBS | SAMPLED_JOBS).items()
    lines = (f"{json.dumps(name)}: {json.dumps(job())}" for name, job in jobs)
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
