"""The options of `fit`, checked against a table."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.encoding.attribute import Floats
from rsql.errors import RsqlError
from rsql.models.learners.costs import cost_matrix
from rsql.significance.scores import MISSING_RULES, RANKINGS

CLASSIFIERS = ("likelihood", "bayes")
SELECTIONS = ("auto", "paper", "all")


@dataclass(frozen=True, eq=False)
class FitOptions:
    """`attributes` are places in `Dataset.attributes`; `costs` is actual by predicted class."""

    classifier: str
    selection: str
    top: int | None
    attributes: list[int] | None
    rank_by: str
    missing: str
    pairs: bool
    costs: Floats | None
    is_balanced: bool
    bias: Floats
    seed: int


def fit_options(
    dataset: Dataset,
    *,
    classifier: str = "likelihood",
    selection: str = "auto",
    top: int | None = None,
    attributes: object = None,
    rank_by: str = "significance",
    missing: str = "value",
    pairs: bool = False,
    error_costs: object = None,
    bias: object = None,
    seed: int = 0,
) -> FitOptions:
    if top is not None and attributes is not None:
        raise RsqlError("top and attributes both choose the attributes. Give only one of them.")
    if bias is not None and error_costs is not None:
        raise RsqlError("error_costs tunes the bias itself. Give bias or error_costs, not both.")
    classes = dataset.classes
    deltas = np.zeros(len(classes))
    for label, delta in checks.mapping("bias", bias, "{'fraud': 0.3}").items():
        deltas[classes.index("bias", label)] = checks.number(
            f"The bias of {label!r}", delta, -1e6, 1e6
        )
    return FitOptions(
        checks.choice("classifier", classifier, CLASSIFIERS),
        checks.choice("selection", selection, SELECTIONS),
        None if top is None else checks.whole("top", top, 1),
        None if attributes is None else sorted(dataset.indices("attributes", attributes)),
        checks.choice("rank_by", rank_by, RANKINGS),
        checks.choice("missing", missing, MISSING_RULES),
        checks.flag("pairs", pairs),
        cost_matrix(error_costs, classes),
        isinstance(error_costs, str),
        deltas,
        checks.seed(seed),
    )
