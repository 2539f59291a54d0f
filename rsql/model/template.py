"""The model that `like=` names, over the columns of a new table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rsql.data.dataset import Dataset
from rsql.encoding.columns import Column
from rsql.errors import RsqlError, listing
from rsql.model.fitted import Fitted, is_given
from rsql.model.schema import match
from rsql.scoring.form import AdditiveForm

_SHAPING = ("attributes", "interactions", "max_terms", "max_bins")


def options_like(like: Fitted, dataset: Dataset, options: Mapping[str, Any]) -> dict[str, Any]:
    """The learner's options. Its link, and its directions unless others are given, carry over."""
    form, target = like.form, dataset.target
    if like.classifier != "additive" or form.link is None:
        raise RsqlError(
            f"like needs an additive model, not the {like.classifier} one. Give one from fit."
        )
    if shaping := [x for x in _SHAPING if x in options and is_given(x, options[x])]:
        raise RsqlError(f"like keeps a model's terms and cells. Leave out {listing(shaping)}.")
    theirs = _described(
        form.target.column, [] if form.is_number else form.classes.labels, form.exposure
    )
    ours = _described(
        target.column, [] if target.is_number else dataset.classes.labels, target.exposure
    )
    if theirs != ours:
        raise RsqlError(
            f"The model in like is of {theirs}, and this table's target is {ours}. Open the table "
            "with the same target, task and exposure, or fit without like."
        )
    link, monotone = options.get("link", "auto"), options.get("monotone")
    link = form.link.name if form.is_number and link == "auto" else link
    monotone = _directions(like, dataset) if monotone is None else monotone
    return {**options, "like": _over(form, dataset), "link": link, "monotone": monotone}


def _described(target: Column, labels: list[str], exposure: Column | None) -> str:
    kind = f"the classes {listing(labels, len(labels))}" if labels else "a number"
    return f"{target.name!r} ({kind}{f' over {exposure.name!r}' if exposure else ''})"


def _directions(like: Fitted, dataset: Dataset) -> object:
    given = (like.record or {}).get("options", {}).get("monotone")
    if not isinstance(given, Mapping):
        return given
    is_turned = not like.form.is_number and like.form.classes.rising != dataset.classes.rising
    used = {column.name for column in like.form.columns}
    return {
        name: -sign if is_turned and sign != "auto" else sign
        for name, sign in given.items()
        if name in used
    }


def _over(form: AdditiveForm, dataset: Dataset) -> AdditiveForm:
    choices = dataset.choices
    usable = {each.name: each for each in (*choices.candidates, *choices.nested)}

    def own(column: Column) -> Column:
        if column.name in usable and column.reading:
            return usable[column.name]
        if column.reading:
            inputs = tuple(map(own, column.inputs))
            return replace(column, inputs=inputs, position=max(each.position for each in inputs))
        found = match(
            column, dataset.session
        )  # It refuses one that is lacking, or of another kind.
        if found.name not in usable and not found.dtype.is_nested():
            reason = choices.left_out.get(found.name, "the target or the weight")
            raise RsqlError(
                f"The model in like reads {found.name!r}, which here is {reason}. Make it an "
                "attribute, or fit without like."
            )
        return usable.get(found.name) or dataset.source.by_name[found.name]

    return form.over(lambda attribute: replace(attribute, column=own(attribute.column)))
