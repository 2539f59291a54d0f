"""The model file: readable JSON with a format version, which `docs/models.md` describes.

Nothing in a file is trusted when it is read.
"""

import json
import math
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rsql import limits
from rsql._util.lazy import LazyList
from rsql.data.nested import item_kind
from rsql.encoding.attribute import (
    MISSING,
    Attribute,
    AttributeSet,
    Codes,
    Edges,
    Floats,
    join_codes,
    n_codes,
    split_codes,
)
from rsql.encoding.columns import Column, Kind
from rsql.encoding.readings import Field
from rsql.encoding.spelling import BLANKS, Spelling
from rsql.encoding.summaries import Relations
from rsql.encoding.target import Classes, Measure
from rsql.encoding.widths import for_any_width
from rsql.errors import RsqlError, first_line
from rsql.model import recipes, related
from rsql.model.baseline import Baseline
from rsql.model.fitted import Fitted
from rsql.model.schema import TrainingSchema
from rsql.scoring.families import LINKS, Link
from rsql.scoring.form import AdditiveForm
from rsql.scoring.ranges import LEVELS, Ranges
from rsql.scoring.routes import Lines, Term

FORMAT = "rsql-model"
VERSION = 3
TYPE_OPTIONS = {
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
    "Decimal": ("precision", "scale"),
}

Document = dict[str, Any]
_LINKS: dict[str, list[str | None]] = {
    "likelihood": [None],
    "bayes": ["softmax"],
    "additive": list(LINKS),
}


def document_of(fitted: Fitted) -> Document:
    document = _with_lazy_terms(fitted)
    return document | {"terms": list(document["terms"])}


def _with_lazy_terms(fitted: Fitted) -> Document:
    """A term's entry takes twenty times the memory of the term."""
    form, target = fitted.form, fitted.form.target
    constants, classes, measure = form.constants.tolist(), [], None
    if isinstance(target, Measure):
        measure = {"mean": target.mean, "rows": target.n_rows, "constant": constants[0]}
    else:
        described = zip(target.symbols, target.counts.tolist(), constants, strict=True)
        classes = [{"value": _plain(v), "rows": rows, "constant": c} for v, rows, c in described]
        for place, weight in enumerate([] if target.weights is None else target.weights.tolist()):
            classes[place]["weight"] = weight
    others, ties = recipes.inputs_only(form.columns), fitted.schema.relations
    others += filter(None, [form.exposure])
    specials = {attribute.column: attribute.specials for attribute in form.attributes}
    return {
        "format": FORMAT,
        "version": VERSION,
        "classifier": fitted.classifier,
        "link": form.link and form.link.name,
        "floor": form.floor,
        **{name: own for name, own in _optional_entries(fitted).items() if own is not None},
        "target": _column_entry(target.column),
        "weight": fitted.schema.weight,
        "headerless_width": fitted.schema.headerless_width,
        "notes": list(fitted.notes),
        "classes": classes,
        "measure": measure,
        "error_costs": None if fitted.costs is None else fitted.costs.tolist(),
        "attributes": [
            {
                **_column_entry(column),
                "special_values": list(map(_plain, specials[column])),
                "width": column.width,
                "snapped": list(column.snapped),
            }
            for column in form.columns
        ],
        **({"sources": list(map(_column_entry, others))} if others else {}),
        **({"related": related.relations_entry(ties, _column_entry)} if ties else {}),
        "terms": LazyList(_term_entry, form.terms),
        "baseline": fitted.baseline and _baseline_entries(fitted.baseline),
    }


def _optional_entries(fitted: Fitted) -> Document:
    form, ranges = fitted.form, fitted.form.ranges
    levels = ranges and dict(zip(map(str, LEVELS), ranges.ends.tolist(), strict=True))
    return {
        "fitted": fitted.record,
        "positive": None if form.is_number else form.classes.positive,
        "exposure": form.exposure and form.exposure.name,
        "ranges": ranges and {"edges": list(ranges.edges), "levels": levels},
    }


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _column_entry(column: Column) -> Document:
    name = column.dtype.base_type().__name__
    options = {option: getattr(column.dtype, option) for option in TYPE_OPTIONS.get(name, ())}
    if isinstance(column.dtype, pl.Enum):
        options = {"categories": column.dtype.categories.to_list()}
    if isinstance(column.dtype, pl.List):
        options = {"items": item_kind(column.dtype)}
    spelling = column.spelling and {
        **vars(column.spelling),
        "missing": list(column.spelling.missing),
        "others": dict(column.spelling.others),
    }
    return {
        "name": column.name,
        "kind": str(column.kind),
        "type": {"name": name, **options},
        "spelling": spelling,
        **({"recipe": recipes.recipe_of(column)} if column.reading else {}),
        **(
            {"summary": related.summary_entry(own, _column_entry)}
            if (own := column.summary)
            else {}
        ),
    }


def _term_entry(term: Term) -> Document:
    keys = []
    for attribute, codes in zip(
        term.attributes, split_codes(term.attributes, term.values), strict=True
    ):
        known = attribute.symbols.to_list() if attribute.is_plain else [*range(attribute.size)]
        for special, code in attribute.special_codes.items() if attribute.edges is not None else ():
            known[code - 1] = {"special": special}
        keys.append(
            [None if code == MISSING else _plain(known[code - 1]) for code in codes.tolist()]
        )
    counts = [None] * len(term.values) if term.rows is None else term.rows.tolist()
    cells = zip(zip(*keys, strict=True), term.contributions.tolist(), counts, strict=True)
    entries = [{"values": list(v), "adds": adds, "rows": rows} for v, adds, rows in cells]
    if term.by_class is not None:
        entries = [
            {**e, "weights": w} for e, w in zip(entries, term.by_class.tolist(), strict=True)
        ]
    if term.lines:
        for cell in term.lines.sloped:
            entries[cell]["slope"] = term.lines.slopes[cell].tolist()
    for cell, error in enumerate([] if term.errors is None else term.errors.tolist()):
        entries[cell]["standard_error"] = error
    return {
        "attributes": [attribute.name for attribute in term.attributes],
        "edges": [None if a.edges is None else list(a.edges) for a in term.attributes],
        "groups": [_groups(attribute) for attribute in term.attributes],
        "cells": entries,
        **({"steps": _steps_entry(term.steps)} if term.steps else {}),
    }


def _steps_entry(steps: Term) -> Document:
    entry = _term_entry(steps)
    return {"edges": entry["edges"][0], "cells": entry["cells"]}


def _groups(attribute: Attribute) -> list[list[Any]] | None:
    return None if attribute.groups is None else _members(attribute)


def _members(attribute: Attribute) -> list[list[Any]]:
    return [list(map(_plain, symbols)) for symbols in attribute.members]


def _baseline_entries(baseline: Baseline) -> list[Document]:
    """An attribute's `rows` are those of missing, then of each bin or group, then of each special
    value that is apart from the bins."""

    def entry(name: str | None, edges: Edges | None, groups: object, rows: Codes) -> Document:
        cuts = None if edges is None else list(edges)
        ends = list(baseline.ranges[name]) if name and name in baseline.ranges else None
        listed = {"edges": cuts, "groups": groups, "range": ends, "rows": rows.tolist()}
        return {"attribute": name, **listed, **({"clock": True} if name in baseline.clocks else {})}

    pairs = zip(baseline.attributes, baseline.rows, strict=True)
    entries = [
        entry(a.name, a.edges, _members(a) if a.edges is None else None, rows[:-1])
        for a, rows in pairs
    ]
    if baseline.score_rows is not None:
        entries.append(entry(None, baseline.score_edges, None, baseline.score_rows))
    return entries


def text_of(fitted: Fitted) -> str:
    return _layout(_with_lazy_terms(fitted)) + "\n"


def _layout(value: Any, indent: str = "") -> str:
    """JSON with a line for each class, attribute and cell."""
    inner = indent + "  "
    if isinstance(value, dict) and ("terms" in value or "cells" in value):
        lines = [f"{inner}{json.dumps(key)}: {_layout(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    is_lazy = isinstance(value, LazyList)
    if is_lazy and not value:
        return "[]"
    if is_lazy or (isinstance(value, list) and value and isinstance(value[0], dict | list)):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def fitted_from(document: Any, origin: str) -> Fitted:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise RsqlError(
            f"{origin} is not an rsql model. Give one written by `rsql fit` or Model.save."
        )
    check_version(document.get("version"), origin)
    try:
        for migrated in (_from_version_1, _from_version_2)[document["version"] - 1 :]:
            document = migrated(document)
        return _fitted(document)
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        pl.exceptions.PolarsError,
    ) as error:
        raise damaged(origin, error) from error


def check_version(version: object, origin: str) -> None:
    if version not in range(1, VERSION + 1):
        raise RsqlError(
            f"{origin} has model format version {version!r}, and this rsql reads versions 1 "
            f"to {VERSION}. If it comes from a newer rsql, upgrade."
        )


def damaged(origin: str, error: Exception) -> RsqlError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
    return RsqlError(f"{origin} is a damaged model ({cause}). Restore it, or fit the model again.")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _from_version_1(document: Document) -> Document:
    """There an attribute had one set of edges, and the cells did not say how many rows they had."""
    edges = {entry["name"]: entry["edges"] for entry in document["attributes"]}
    terms = [
        {
            **term,
            "edges": [edges[name] for name in term["attributes"]],
            "groups": [None] * len(term["attributes"]),
            "cells": [{**cell, "rows": None} for cell in term["cells"]],
        }
        for term in document["terms"]
    ]
    link = {"likelihood": None, "bayes": "softmax"}[document["classifier"]]
    attributes = [{**entry, "special_values": []} for entry in document["attributes"]]
    added = {"link": link, "measure": None, "baseline": None}
    return {**document, **added, "attributes": attributes, "terms": terms}


def _from_version_2(document: Document) -> Document:
    """There floats were compared exactly, and neither a floor nor a range was kept."""
    exact: Document = {"width": None, "snapped": []}
    attributes = [each | exact for each in document["attributes"]]
    baseline = document["baseline"] and [{**each, "range": None} for each in document["baseline"]]
    return {**document, "floor": None, "attributes": attributes, "baseline": baseline}


def _fitted(document: Document) -> Fitted:
    json.dumps(document, ensure_ascii=False).encode()  # This refuses text that is not Unicode.
    classifier, name = document["classifier"], document["link"]
    _require(name in _LINKS.get(classifier, ()), "the classifier or its link is unknown")
    link = LINKS.get(name)
    is_number = link is not None and link.is_for_numbers
    column = _column(document["target"], -1)
    scored = [document["measure"]] if is_number else document["classes"]
    counts = _counts([entry["rows"] for entry in scored])
    target: Classes | Measure
    if is_number:
        _require(column.kind.is_number and not document["error_costs"], "the target is no number")
        target = Measure(column, _numbers([scored[0]["mean"]], 1).item(), counts.item())
    else:
        target = _classes(column, [entry["value"] for entry in scored], counts)
        if "weight" in scored[0]:
            target = replace(target, weights=_amounts([e["weight"] for e in scored], len(scored)))
    constants = _numbers([entry["constant"] for entry in scored], len(scored))
    costs, weight, width = document["error_costs"], document["weight"], document["headerless_width"]
    costs = None if costs is None else _numbers(costs, len(scored), len(scored))
    _require(
        isinstance(weight, str | None) and isinstance(width, int | None),
        "an option has the wrong type",
    )
    # The other classifiers have their costs in their scores already.
    priced = costs if classifier == "additive" else None
    entries = {
        each["name"]: each for each in [*document.get("sources", []), *document["attributes"]]
    }
    places = {each["name"]: place for place, each in enumerate(document["attributes"])}
    read = partial(_column, position=-1)
    relations = related.relations_in(document["related"], read) if document.get("related") else None

    def column_named(name: str) -> Column:
        entry = entries[name]
        own = _blank(entry, places[name]).column if name in places else _source(entry)
        if "summary" in entry:
            return replace(own, summary=related.summary_in(entry["summary"], relations, read))
        return recipes.following(entry["recipe"], own, column_named) if "recipe" in entry else own

    blanks = {x: replace(_blank(entries[x], 0), column=column_named(x)) for x in places}
    _require(len(blanks) == len(document["attributes"]), "an attribute is repeated")
    floor = None if document["floor"] is None else _numbers([document["floor"]], 1).item()
    _require(floor is None or is_number, "classes have a floor")
    terms = _terms(document, blanks, len(scored))
    ranges = None
    if isinstance(target, Measure) and link:
        exposure = document.get("exposure") and _source(entries[document["exposure"]])
        _require(not exposure or (exposure.kind.is_number and link.multiplies), "a rate is none")
        target, ranges = replace(target, exposure=exposure), _ranges(document.get("ranges"), link)
    elif isinstance(target, Classes) and (positive := document.get("positive")) is not None:
        _require(positive in (0, 1) and len(target) == 2, "the positive class is unknown")
        target = replace(target, positive=int(positive))
    form = AdditiveForm(target, constants, terms, link, priced, floor, ranges)
    notes, baseline = tuple(map(str, document["notes"])), _baseline(document, blanks, form)
    schema, record = TrainingSchema(column, weight, width, relations), document.get("fitted")
    if record is not None:
        kinds: dict[str, Any] = {
            "release": str,
            "rows": int,
            "options": dict,
            "training_auc": float | None,
        }
        _require(
            all(isinstance(record[x], own) for x, own in kinds.items()), "its record is damaged"
        )
        _require(
            record["time"] is None or {*record["time"]} == {"column", "from", "to"},
            "its record's time is damaged",
        )
    return Fitted(form, classifier, schema, costs, notes, baseline, record)


def _ranges(entry: Document | None, link: Link) -> Ranges | None:
    if entry is None:
        return None
    edges, levels = _edges(entry["edges"]), [entry["levels"][str(level)] for level in LEVELS]
    return Ranges(edges, _numbers(levels, len(LEVELS), 2, len(edges) + 1), link.multiplies)


def _blank(entry: Document, position: int) -> Attribute:
    """What every use of a column shares."""
    column, given = _column(entry, position), entry["special_values"]
    specials = list(map(str, given)) if column.kind is Kind.TEXT else _numbers(given, len(given))
    _require(list(specials) == sorted(set(specials)), "special values are not in order")
    snapped = tuple(_numbers(entry["snapped"], len(entry["snapped"])).tolist())
    is_known = column.kind is Kind.FLOAT and entry["width"] in (32, 64)
    _require(is_known or (entry["width"] is None and not snapped), "a width is unknown")
    column = replace(column, width=entry["width"], snapped=snapped)
    return Attribute(column, specials=tuple(np.array(specials, object).tolist()))


def _baseline(
    document: Document, blanks: dict[str, Attribute], form: AdditiveForm
) -> Baseline | None:
    if document["baseline"] is None:
        return None
    entries = {entry["attribute"]: entry for entry in document["baseline"]}
    own, score = [entries[column.name] for column in form.columns], entries.get(None)
    attributes = [_attribute(blanks[e["attribute"]], e["edges"], e["groups"], []) for e in own]
    _require(not any(attribute.is_plain for attribute in attributes), "a baseline has no groups")
    rows = [_group_rows([*e["rows"], 0], a.size) for e, a in zip(own, attributes, strict=True)]
    for place, each in enumerate(attributes):
        if each.groups is not None and len(each.symbols) == each.size - 2:  # None is pooled.
            attributes[place] = each.ungrouped
            rows[place] = rows[place][[MISSING, *each.groups, each.unseen]]
    ranged = (e for e in own if e["range"] is not None and e["edges"] is not None)
    ranges = {e["attribute"]: tuple(_numbers(e["range"], 2).tolist()) for e in ranged}
    clocks = [e["attribute"] for e in own if e.get("clock") and e["attribute"] in ranges]
    if score is None:
        return Baseline(attributes, rows, ranges, None, None, clocks)
    edges = None if len(form.constants) > 2 else _edges(score["edges"])
    groups = len(form.constants) if edges is None else len(edges) + 1
    return Baseline(attributes, rows, ranges, edges, _group_rows(score["rows"], groups), clocks)


def _group_rows(values: list[Any], groups: int) -> Any:
    _require(len(values) == groups and sum(values) >= 1, "a baseline has the wrong rows")
    return _counts(values)


def _classes(column: Column, values: list[Any], counts: Any) -> Classes:
    symbols = _symbols(column, values)
    _require(2 <= len(symbols) <= limits.MAX_CLASSES, "too few or too many classes")
    _require(symbols.drop_nulls().unique().sort().equals(symbols), "the classes are not in order")
    classes = Classes(column, symbols, counts)
    _require(
        len(classes.values.to_list()) == len(classes.labels), "the classes do not fit their type"
    )
    return classes


def _terms(document: Document, blanks: dict[str, Attribute], width: int) -> list[Term]:
    """Terms that read a column in the same way share an attribute."""
    keys = []
    values: dict[Any, list[Any]] = defaultdict(list)
    for entry in document["terms"]:
        names = entry["attributes"]
        _require(0 < len(set(names)) == len(names), "a term has no attributes, or repeats one")
        edges = (None if each is None else tuple(each) for each in entry["edges"])
        groups = (each and tuple(map(tuple, each)) for each in entry["groups"])
        keys.append(list(zip(names, edges, groups, strict=True)))
        for place, key in enumerate(keys[-1]):
            values[key] += [cell["values"][place] for cell in entry["cells"]]
    _require(
        len({tuple(e["attributes"]) for e in document["terms"]}) == len(keys), "a term is repeated"
    )
    attributes = {
        key: _attribute(blanks[key[0]], key[1], key[2], own) for key, own in values.items()
    }
    return [
        _with_steps(_term(entry["cells"], tuple(attributes[key] for key in own), width), entry)
        for entry, own in zip(document["terms"], keys, strict=True)
    ]


def _with_steps(term: Term, entry: Document) -> Term:
    if not (steps := entry.get("steps")):
        return term
    _require(term.lines, "a term with no lines has steps")
    attribute = replace(term.attributes[0], edges=_edges(steps["edges"]))
    return replace(term, steps=_term(steps["cells"], (attribute,), term.contributions.shape[1]))


def _counts(values: list[Any]) -> Any:
    return _amounts(values, len(values)).astype(np.int64)


def _amounts(values: Any, *shape: int) -> Any:
    amounts = _numbers(values, *shape)
    _require(((amounts >= 0) & (amounts <= limits.MAX_ROWS)).all(), "a count of rows is impossible")
    return amounts


def _numbers(values: Any, *shape: int) -> Any:
    numbers = np.array(values, np.float64)
    _require(
        numbers.shape == shape or not (numbers.size or shape[0]), "a list has the wrong length"
    )
    _require(np.isfinite(numbers).all(), "a number is not finite")
    return numbers.reshape(shape)


def _source(entry: Document) -> Column:
    """It is a column that only recipes read. Of a nested one, they need to know little."""
    if entry["kind"] != Kind.UNUSABLE:
        return _column(entry, -1)
    if entry["type"]["name"] == "Struct":
        return Column.of(entry["name"], -1, pl.Struct({}))
    items = {"text": pl.String, "integer": pl.Int64, None: pl.Float64}[entry["type"]["items"]]
    return Column.of(entry["name"], -1, pl.List(items))


def _column(entry: Document, position: int) -> Column:
    options = dict(entry["type"])
    dtype = getattr(pl.datatypes, options.pop("name"))
    _require(isinstance(dtype, type) and issubclass(dtype, pl.DataType), "a type is unknown")
    spelling = _spelling(entry["spelling"]) if entry["spelling"] else None
    column = Column(entry["name"], position, dtype(**options), Kind(entry["kind"]), spelling)
    _require(isinstance(column.name, str), "a name is no text")
    _require(Kind.UNUSABLE not in (column.kind, Kind.of(column.dtype)), "a type cannot be counted")
    kinds = (Kind.of(column.dtype), Kind.FLOAT, Kind.TEXT if column.dtype == pl.Time else None)
    _require(column.kind in kinds, "a kind does not fit its type")
    return column


def _spelling(entry: Document) -> Spelling:
    """Version 1 has neither `padding` nor `others`."""
    others = tuple((spelt, str(label)) for spelt, label in entry.get("others", {}).items())
    found = Spelling(**{**entry, "missing": tuple(map(str, entry["missing"])), "others": others})
    is_known = found.decimal in (None, ".", ",") and isinstance(found.date_format, str | None)
    _require(is_known and not found.padding.strip(BLANKS), "a spelling is unknown")
    return found


def _symbols(column: Column, values: list[Any]) -> pl.Series:
    if column.kind is Kind.FLOAT:
        values = [value if value is None else float(value) + 0.0 for value in values]
        _require(all(value == value for value in values), "a value is NaN")
    _require(
        all(isinstance(value, str | int | float | None) for value in values), "a value is nested"
    )
    return pl.Series(values, dtype=column.kind.canonical)


def _edges(given: Any) -> Edges:
    edges = _numbers(given, len(given))
    _require((np.diff(edges) > 0).all(), "edges are not in order")
    return tuple(edges.tolist())


def _attribute(blank: Attribute, edges: Any, groups: Any, values: list[Any]) -> Attribute:
    if edges is not None:
        _require(blank.column.kind.is_ordered, "a column with no order has edges")
        return replace(blank, edges=_edges(edges))
    if groups is None:
        return replace(blank, symbols=_symbols(blank.column, values).drop_nulls().unique().sort())
    symbols = _symbols(blank.column, [symbol for group in groups for symbol in group])
    is_sound = all(groups) and symbols.drop_nulls().n_unique() == len(symbols)
    _require(is_sound, "a group is empty, or repeats a value")
    codes = np.repeat(np.arange(len(groups)) + 1, list(map(len, groups)))
    return replace(blank, symbols=symbols.sort(), groups=codes[symbols.arg_sort().to_numpy()])


def _code(attribute: Attribute, value: Any) -> int:
    """The code of a bin's or group's number, or of a special value."""
    if isinstance(value, dict):
        return attribute.special_codes[value["special"]]
    count = attribute.size - 2 if attribute.edges is None else len(attribute.edges) + 1
    _require(value is None or value in range(count), "a bin does not exist")
    return MISSING if value is None else int(value) + 1


def _term(cells: list[Document], subset: AttributeSet, width: int) -> Term:
    _require(n_codes(subset) < 2**53, "a term has too many cells")
    digits = []
    for place, attribute in enumerate(subset):
        values = [cell["values"][place] for cell in cells]
        if attribute.is_plain:
            digits.append(attribute.encode(_symbols(attribute.column, values)))
        else:
            digits.append(np.array([_code(attribute, value) for value in values], np.int64))
    codes, order = np.unique(join_codes(subset, digits), return_index=True)
    _require(len(codes) == len(cells), "a value is repeated")
    adds, rows = (
        _numbers([cell["adds"] for cell in cells], len(codes), width),
        [cell["rows"] for cell in cells],
    )
    counts = None if None in rows else _counts(rows)[order]
    weights = [cell["weights"] for cell in cells if "weights" in cell]
    _require(not weights or (counts is not None and counts.any()), "a term has no rows")
    by_class = _amounts(weights, len(codes), 2)[order] if weights else None
    slopes = _numbers([cell.get("slope", [0] * width) for cell in cells], len(codes), width)
    given = [cell["standard_error"] for cell in cells if "standard_error" in cell]
    errors = _numbers(given, len(codes), width)[order] if given else None
    lines = _lines(subset, codes, slopes[order])
    return Term(subset, codes, adds[order], counts, by_class, lines, errors)


def _lines(subset: AttributeSet, codes: Codes, slopes: Floats) -> Lines | None:
    if not (is_sloped := slopes.any(axis=1)).any():
        return None
    _require(len(subset) == 1, "an interaction has a slope")
    lows, highs = (each[codes] for each in subset[0].bounds)
    _require(np.isfinite((highs - lows)[is_sloped]).all(), "a sloped cell has no end")
    return Lines(slopes, np.where(is_sloped, lows, 0))


def portable(fitted: Fitted) -> AdditiveForm:
    """It holds only what a saved model does, so that equal models export alike."""
    form = fitted_from(document_of(fitted), "The model").form
    huge = {
        a.column
        for a in form.attributes
        if a.column.kind is Kind.INTEGER and any(abs(s) >= 2**53 for s in a.symbols)
    }

    def loosened(attribute: Attribute) -> Attribute:
        column = _loosened(attribute.column, attribute.column in huge)
        return replace(for_any_width(attribute), column=column)

    return form.over(loosened).exposed(partial(_loosened, is_huge=False))


def _loosened(column: Column, is_huge: bool) -> Column:
    """Whole numbers may come as floats, with NaN; and times of day, or padded or marked numbers,
    as text."""
    spelling = column.spelling
    is_hidden = column.kind.is_number and spelling and spelling.hides_numbers
    may_be_text = is_hidden or (column.kind is Kind.TIME and spelling)
    is_stored = column.reading is None or isinstance(column.reading, Field)
    return replace(
        column,
        kind=Kind.FLOAT
        if column.kind is Kind.INTEGER and is_stored and not is_huge
        else column.kind,
        dtype=pl.String() if may_be_text else column.dtype,
        cleaning=spelling,
        inputs=tuple(_loosened(each, False) for each in column.inputs),
        summary=column.summary and column.summary.over(partial(_loosened, is_huge=False)),
    )


def portable_relations(fitted: Fitted) -> Relations | None:
    """Those that its summaries need."""
    relations = fitted.schema.relations
    used = relations and relations.used_by(fitted.form.sources)
    return related.changed(used, partial(_loosened, is_huge=True)) if used and used.tables else None
