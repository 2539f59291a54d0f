"""Each learner takes a training set's sums, and gives a model. Its fields are its options."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from rsql._util import checks
from rsql.data.dataset import Dataset
from rsql.models.learners.bayes import BayesLearner
from rsql.models.learners.likelihood import LikelihoodLearner
from rsql.models.learners.neighbors import NeighborLearner
from rsql.validation.learner import Learner

# Those whose models have the additive form.
CLASSIFIERS: dict[str, Any] = {"likelihood": LikelihoodLearner, "bayes": BayesLearner}
LEARNERS = {**CLASSIFIERS, "neighbors": NeighborLearner}


def learner_for(
    dataset: Dataset, name: object, options: Mapping[str, Any], seed: int
) -> Learner[Any]:
    """For validation, where any learner may be named, with any options."""
    kind = LEARNERS[checks.choice("classifier", name, LEARNERS)]
    known = [field.name for field in fields(kind)[1:]]
    checks.keywords("cross_validate", options, [*known, "folds", "group_by"])
    learner: Learner[Any] = kind(dataset, **options, **({"seed": seed} if "seed" in known else {}))
    return learner
