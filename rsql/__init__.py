"""Which columns of a labelled table matter, which few are enough, and how to predict from them.

Start with `rsql.table(source, target)`. Only the names here and in `rsql.sklearn` are public.
"""

from rsql._version import __version__ as __version__
from rsql.additive.selection import Selection
from rsql.api.analysis import Analysis
from rsql.api.integrations import register
from rsql.api.model import Model, load
from rsql.api.neighbor_model import NeighborModel
from rsql.api.scorecard import Scorecard
from rsql.api.table import DecisionTable, table
from rsql.data.related.options import Related
from rsql.errors import RsqlError
from rsql.papers.roughsets.searches import Reduct, Reducts
from rsql.papers.significance.result import Significance
from rsql.validation.evaluation import Evaluation

__all__ = [
    "Analysis",
    "DecisionTable",
    "Evaluation",
    "Model",
    "NeighborModel",
    "Reduct",
    "Reducts",
    "Related",
    "RsqlError",
    "Scorecard",
    "Selection",
    "Significance",
    "load",
    "register",
    "table",
]
