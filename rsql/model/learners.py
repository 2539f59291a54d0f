"""Each learner takes a training set's sums, and gives a model. Its fields are its options."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from rsql._util import checks
from rsql.additive.learner import AdditiveLearner
from rsql.data.dataset import Dataset
from rsql.data.training import Learner
from rsql.errors import RsqlError, listing
from rsql.papers.classifiers.bayes import BayesLearner
from rsql.papers.classifiers.likelihood import LikelihoodLearner
from rsql.papers.classifiers.neighbors import NeighborLearner

# The models of these have the additive form.
CLASSIFIERS: dict[str, Any] = {
    "likelihood": LikelihoodLearner,
    "bayes": BayesLearner,
    "additive": AdditiveLearner,
}
LEARNERS = {**CLASSIFIERS, "neighbors": NeighborLearner}


def _options(kind: Any) -> dict[str, Any]:
    return {each.name: each.default for each in fields(kind)[1:] if not each.kw_only}


_DEFAULTS = {name: x for kind in LEARNERS.values() for name, x in _options(kind).items()}


def learner_name(dataset: Dataset, name: str) -> str:
    """For a number, the default classifier means the additive model."""
    if not dataset.target.is_number or name == "additive":
        return name
    if name != "likelihood":
        raise RsqlError(
            f"The classifier {name!r} predicts classes, and {dataset.target.column.name!r} is "
            "taken as a number. Use the additive model, or open the table with "
            "task='classification'."
        )
    return "additive"


def learner_for(dataset: Dataset, name: str, options: Mapping[str, Any], seed: int) -> Learner[Any]:
    """Another learner's option is refused, unless it is left as `fit` has it."""
    kind = LEARNERS[name]
    own = _options(kind)
    checks.keywords(
        "cross_validate", options, [*_DEFAULTS, "classifier", "folds", "group_by", "order_by"]
    )
    for option, value in options.items():
        usual = "auto" if option == "selection" else _DEFAULTS[option]
        if option not in own and not (type(value) is type(usual) and value == usual):
            raise RsqlError(
                f"The {name} model has no option {option!r}. Leave it out, and choose from "
                f"{listing(own, 10)}."
            )
    given = {option: value for option, value in {**options, "seed": seed}.items() if option in own}
    learner: Learner[Any] = kind(dataset, **given)
    return learner
