"""rsql as scikit-learn estimators, which take text and missing values as they are.

>>> import polars as pl
>>> X = pl.DataFrame({"size": [1] * 6, "color": ["red", None] * 3})
>>> ReductSelector().fit(X, ["a", "b"] * 3).get_feature_names_out().tolist()
['color']
"""

from rsql.errors import missing_extra

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(str(missing_extra("sklearn", "rsql.sklearn"))) from error

from rsql.sklearn.predictors import AdditiveClassifier, AdditiveRegressor, SignificanceClassifier
from rsql.sklearn.selectors import AdditiveSelector, ReductSelector, SignificanceSelector

__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "AdditiveSelector",
    "ReductSelector",
    "SignificanceClassifier",
    "SignificanceSelector",
]
