"""Running a model on new data, and showing what each of its terms adds."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from rsql._util import checks
from rsql._util.display import unused_name
from rsql.data.dataset import Dataset
from rsql.data.related.options import Given
from rsql.encoding.attribute import MISSING, Attribute, Floats, split_codes
from rsql.encoding.columns import is_missing, sources_of
from rsql.engine.rows import Rows
from rsql.engine.session import Session
from rsql.errors import RsqlError, first_line, listing
from rsql.io.opening import is_file_source
from rsql.io.workspace import Workspace
from rsql.model.fitted import Fitted
from rsql.model.schema import TrainingSchema, bind, check_free, groups_in, match, rebound
from rsql.notes import NoteKind, noted
from rsql.scoring import in_polars
from rsql.scoring.card import Card
from rsql.scoring.form import AdditiveForm, Outputs, title_of
from rsql.scoring.routes import Plan, Term
from rsql.validation.evaluation import Evaluation, evaluation_of

_TEXTS = pl.List(pl.String)


def open_data(
    fitted: Fitted, data: Any, read_options: object, workspace: Workspace, given: Given | None
) -> Session:
    return fitted.schema.open(data, fitted.form.inputs, read_options, workspace, given)


@contextmanager
def warning(session: Session) -> Iterator[Session]:
    """Rows have no notes, so what may have gone wrong in a join is a warning."""
    with session:
        yield session
        _warn(session)


def _warn(session: Session) -> None:
    for text in session.source.alarms:
        warnings.warn(text, stacklevel=6)


def added(session: Session, data: Any, add: Callable[[Session, Any], Any]) -> Any:
    """What `add` gives. It closes the session, unless a LazyFrame is yet to be joined."""
    session.expect_all()
    if isinstance(data, pl.LazyFrame) and session.source.relations:
        return add(session, data)
    with warning(session):
        return add(session, data)


def predict_in(fitted: Fitted, session: Session, data: Any, wanted: Outputs) -> Any:
    form = bind(fitted.form if wanted.likelihoods else fitted.form.relative(), session)
    check_free(wanted.names, session.source)
    if form.exposure and not isinstance(data, pl.LazyFrame):
        session.check_exposure(form.exposure)
    firsts = [form.dtype] * (1 if wanted.interval is None else 3)
    return _extended(session, data, form.plan(wanted), firsts, pl.Float64())


def score_in(card: Card, session: Session, data: Any, names: list[str]) -> Any:
    card = replace(card, attributes=rebound(card.attributes, session))
    check_free(names, session.source)
    return _extended(session, data, card.plan(names), [pl.Int64()], pl.String())


def _extended(
    session: Session, data: Any, plan: Plan, firsts: list[pl.DataType], others: pl.DataType
) -> Any:
    """The rows with the plan's outputs: the `firsts` in their types, and the `others` in one."""
    free_name, count = (
        next(iter(plan.outputs)),
        len(plan.outputs) - len(firsts) - len(plan.features),
    )
    types = [*firsts, *[others] * count, *(each.dtype for each in plan.features)]
    if isinstance(data, pl.LazyFrame) and session.source.relations:
        return _when_collected(session, data, plan, types)
    if session.source.relations or not isinstance(data, pl.DataFrame | pl.LazyFrame):
        return session.extended(plan, types)
    try:
        extended = data.with_columns(in_polars.outputs(plan).alias(free_name))
    except pl.exceptions.InvalidOperationError as error:
        raise RsqlError(
            f"A value cannot be read as in training: {first_line(error)} Mend it."
        ) from error
    return extended.unnest(pl.selectors.by_name(free_name))


def _when_collected(
    session: Session, data: pl.LazyFrame, plan: Plan, types: list[pl.DataType]
) -> pl.LazyFrame:
    """The engine joins the tables each time that the result is collected, and streams the rows."""
    schema = pl.Schema({**data.collect_schema(), **dict(zip(plan.outputs, types, strict=True))})
    lock = Lock()

    def batches(
        names: list[str] | None, test: pl.Expr | None, most: int | None, _: object
    ) -> Iterator[pl.DataFrame]:
        with lock:  # One plan may read the result twice at once, and a connection is not shared.
            session.restart()
            path = session.source.workspace.new_path()
            session.extended(plan, types).cast(schema).slice(0, most).sink_parquet(path)
            _warn(session)
        try:
            rows = pl.scan_parquet(path, glob=False).filter(True if test is None else test)
            yield from rows.select(pl.selectors.by_name(names or list(schema))).collect_batches()
        finally:
            os.remove(path)

    return register_io_source(batches, schema=schema)


def evaluate_in(
    fitted: Fitted, session: Session, sample_weight: object = None, by: object = None
) -> Evaluation:
    with session.source.workspace.progress.step("Scoring"):
        form = bind(fitted.form, session)
        target = fitted.schema.target_in(session, is_number=form.is_number)
        if sample_weight is not None:
            known = session.source.by_name
            column = known[checks.name("sample_weight", sample_weight, known)]
            session.source.check_readable([column.name])
            session.source.expect([column.name])
            target = target.weighted_by(column)
        groups = None if by is None else groups_in(session, by)
        outcome = session.outcome(form, target)
        notes = noted(NoteKind.READING, session.source.notes)
        found = evaluation_of(outcome, {0: form}, form.target, fitted.costs, notes)
        if groups is None:
            return found
        outcome, forms = (
            session.outcome(form, target, groups),
            dict.fromkeys(range(groups.size), form),
        )
        lines = evaluation_of(outcome, forms, form.target, fitted.costs, []).per_fold
        return replace(found, per_group=_by_value(lines.drop("n_attributes"), groups))


def _by_value(lines: pl.DataFrame, groups: Attribute) -> pl.DataFrame:
    """Each fold is a code of the groups. Missing comes last."""
    lines = lines.sort(pl.col("fold") == MISSING, "fold")
    values = groups.column.restore(groups.symbols).extend_constant(None, 1)
    name, measures = groups.name, lines.drop("fold")
    measures = measures.rename(lambda own: unused_name(own, {name}))
    return measures.insert_column(0, values.gather(lines["fold"] - 1).alias(name))


@contextmanager
def open_test(dataset: Dataset, data: Any) -> Iterator[Session]:
    """Rows on which to judge any model of the dataset. A fault shows now, before any is fitted."""
    columns = sources_of([*(each.column for each in dataset.attributes), *dataset.offers.sources])
    columns += filter(None, [dataset.target.exposure])
    schema = TrainingSchema.of(dataset)
    options = dataset.read_options if is_file_source(data) else None
    workspace = dataset.source.workspace.sibling()
    with schema.open(data, columns, options, workspace, dataset.choices.given) as session:
        needed = [*columns, schema.target]
        if lacking := [each.name for each in needed if not session.source.find(each.name)]:
            remedy = "" if schema.target.name in lacking else ", or exclude it from the table"
            raise RsqlError(f"The test table lacks {listing(lacking)}. Add what it lacks{remedy}.")
        for column in needed:
            match(column, session)
        yield session


def _by_class(form: AdditiveForm, cells: pl.DataFrame, adds: Any) -> pl.DataFrame:
    """Each cell with each class, which is null for a number, and what it adds to that."""
    classes = pl.Series("class", [None], pl.String) if form.is_number else form.classes.values
    crossed = cells.join(classes.to_frame(), how="cross", maintain_order="left_right")
    return crossed.with_columns(contribution=pl.Series(np.ravel(adds), dtype=pl.Float64))


def terms(form: AdditiveForm) -> pl.DataFrame:
    schema = {"term": pl.Int64(), "attributes": _TEXTS, "values": _TEXTS, "rows": pl.Int64()}
    parts = [pl.DataFrame(schema=schema | {"low": pl.Float64(), "high": pl.Float64()})]
    for number, term in enumerate(form.terms, 1):
        codes = zip(term.attributes, split_codes(term.attributes, term.values), strict=True)
        labels = pl.DataFrame(
            {a.name: pl.Series(a.labels, dtype=pl.String).gather(c) for a, c in codes}
        )
        first, *others = term.attributes
        ends = (
            np.full((2, len(labels)), np.nan) if others else np.array(first.bounds)[:, term.values]
        )
        cells = labels.select(values=pl.concat_list(pl.all())).select(
            term=pl.lit(number, pl.Int64),
            attributes=pl.lit(labels.columns, _TEXTS),
            values="values",
            rows=pl.lit(None, pl.Int64) if term.rows is None else pl.Series(term.rows),
            low=pl.Series(ends[0], nan_to_null=True),
            high=pl.Series(ends[1], nan_to_null=True),
        )
        parts.append(cells)

    def stacked(tables: Iterable[Floats]) -> Floats:
        return np.vstack([np.empty((0, len(form.constants))), *tables]).ravel()

    found = _by_class(form, pl.concat(parts), stacked(t.contributions for t in form.terms))
    slopes = stacked(t.lines.slopes if t.lines else 0 * abs(t.contributions) for t in form.terms)
    last = "rows", "low", "high"
    errors = stacked(np.nan * t.contributions if t.errors is None else t.errors for t in form.terms)
    added = {"slope": pl.Series(slopes), "standard_error": pl.Series(errors, nan_to_null=True)}
    return found.select(pl.exclude(last), *last, **added)


def summary(form: AdditiveForm) -> pl.DataFrame:
    """Each term, and how far it moves the average training row's score."""

    def mean(term: Term) -> float:
        spread, rows = np.abs(term.stepped.contributions).max(axis=1), term.stepped.rows
        has_rows = len(spread) if rows is None else rows.any()
        return float(np.average(spread, weights=rows)) if has_rows else 0.0

    rows = [(title_of(x), sum(len(t.values) for t in x), sum(map(mean, x))) for x in form.tables]
    return pl.DataFrame(rows, ["term", "cells", "mean effect"], orient="row")


def explain(fitted: Fitted, row: Any) -> pl.DataFrame:
    names = row.keys() if hasattr(row, "keys") else getattr(row, "columns", ())
    names = getattr(row, "column_names", names)
    if lacking := [x.name for x in fitted.form.sources if x.summary and x.name not in names]:
        raise RsqlError(
            f"explain needs the row's summaries, and it lacks {listing(lacking)}. Give a row of "
            "predict(..., features=True)."
        )
    if isinstance(row, Mapping) or (hasattr(row, "items") and not hasattr(row, "columns")):
        wanted = checks.matches([c.name for c in fitted.form.sources], list(map(str, row.keys())))
        cells = {
            str(name): [value if str(name) in wanted.values() and not is_missing(value) else None]
            for name, value in row.items()
        }
        row = pl.DataFrame(cells or {"": [None]})
    with open_data(fitted, row, None, Workspace(), None) as session:
        bound = rebound(fitted.form.attributes, session)
        form = fitted.form.over(dict(zip(fitted.form.attributes, bound, strict=True)).__getitem__)
        values = session.first_rows(form.columns, 2) if form.terms else pl.DataFrame({"row": [0]})
    if len(values) != 1:
        raise RsqlError("explain takes exactly one row. Give a dict, or a frame such as frame[:1].")

    stored = dict(zip(bound, fitted.form.attributes, strict=True))

    def label(attribute: Attribute) -> str | None:
        """Label the row's own value, so that one unseen in training is shown too."""
        own = values[attribute.column.value_alias]
        applied = replace(attribute, symbols=own.drop_nulls(), groups=None)
        return replace(applied, edges=stored[attribute].edges).labels[int(applied.encode(own)[0])]

    named: list[list[str | None]] = []
    adds = []
    for term in form.terms:
        first, *others = term.attributes
        names, labels = [each.name for each in others], [label(each) for each in others]
        second = labels[0] if len(labels) == 1 else ", ".join(each or "missing" for each in labels)
        named.append(
            [first.name, label(first), ", ".join(names) or None, second if others else None]
        )
        adds.append(term.of(Rows.unlabelled(values))[0])
    if form.constants.any() or not adds:
        named.append([None] * 4)
        adds.append(form.constants)
    schema = dict.fromkeys(["attribute", "value", "second_attribute", "second_value"], pl.String)
    frame = pl.DataFrame(named, schema, orient="row")
    has_interactions = any(len(term.attributes) > 1 for term in form.terms)
    return _by_class(form, frame if has_interactions else frame[:, :2], adds)
