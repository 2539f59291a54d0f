"""How a model was fitted, as plain data for whoever reviews it."""

import json
from collections.abc import Callable, Iterable, Mapping
from inspect import signature
from typing import Any

from rsql._version import __version__
from rsql.data.dataset import Dataset
from rsql.data.training import Fit

Record = dict[str, Any]


def options_given(call: Callable[..., Any], values: Mapping[str, Any]) -> Record:
    """Those that differ from the call's defaults."""
    usual = {name: _plain(each.default) for name, each in signature(call).parameters.items()}
    return {name: own for name, value in values.items() if (own := _plain(value)) != usual[name]}


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):
        keys = (":".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in value)
        return dict(zip(keys, map(_plain, value.values()), strict=True))
    if isinstance(value, Iterable) and not isinstance(value, str):
        items = list(map(_plain, value))
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    value = value.item() if hasattr(value, "item") else value
    return json.loads(json.dumps(value, default=str), parse_constant=str)


def record_of(dataset: Dataset, options: Record, fit: Fit[Any]) -> Record:
    """It names no path, since that could hold a secret."""
    order, span = dataset.order, None
    if order and (ends := dataset.backend.ranges([order], dataset.choices.binning.special)):
        first, last = map(order.label, ends[order])
        span = {"column": order.name, "from": first, "to": last}
    return {
        "release": __version__,
        "rows": dataset.classes.n_rows,
        "time": span,
        "training_auc": fit.training_auc,
        "options": {**dataset.choices.options, **options},
    }
