"""Which columns of a labelled table matter, which few are enough, and how to predict from them.

Start with `rsql.table(source, target)`. Only the names here and in `rsql.sklearn` are public.
"""

from rsql.api.analysis import Analysis
from rsql.api.decision_table import DecisionTable, table
from rsql.errors import RsqlError
from rsql.integrations import namespace as _namespace  # noqa: F401 (adds `frame.rsql`)
from rsql.integrations.macros import register
from rsql.models.model import Model, load
from rsql.models.neighbor_model import NeighborModel
from rsql.models.scorecard import Scorecard
from rsql.models.selection.result import Selection
from rsql.roughsets.results import Reduct, Reducts
from rsql.significance.result import Significance
from rsql.validation.evaluation import Evaluation

__version__ = "1.0.0"

__all__ = [
    "Analysis",
    "DecisionTable",
    "Evaluation",
    "Model",
    "NeighborModel",
    "Reduct",
    "Reducts",
    "RsqlError",
    "Scorecard",
    "Selection",
    "Significance",
    "load",
    "register",
    "table",
]
