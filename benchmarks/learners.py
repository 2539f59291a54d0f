"""Other tools' predictions for a split's test rows: a number, or a probability for each class."""

from __future__ import annotations

import time
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.real import Split
from benchmarks.suite import Unavailable


def explained(split: Split, predicted: np.ndarray) -> float:
    """The share of the loss removed, against the training rows' mean or class shares."""
    train, test = (frame["target"].to_numpy() for frame in split[:2])
    if split.task == "regression":
        return 1 - np.mean((test - predicted) ** 2) / np.mean((test - train.mean()) ** 2)
    classes, counts = np.unique(train, return_counts=True)
    own = np.searchsorted(classes, test)
    chances = predicted[np.arange(len(own)), own].clip(np.finfo(float).eps)
    return 1 - np.log(chances).mean() / np.log(counts[own] / len(train)).mean()


def linear(split: Split) -> np.ndarray:
    """Logistic or ridge regression, with its penalty chosen by cross-validation."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", min_frequency=10),
            make_column_selector(dtype_include="category"),
        ),
        remainder=numbers,
    )
    if split.task == "regression":
        model = RidgeCV(np.logspace(-2, 4, 13))
    else:
        model = LogisticRegressionCV(
            Cs=np.logspace(-3, 1, 5), cv=3, scoring="neg_log_loss", max_iter=300
        )
    train, y, test = tables(split)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _predicted(make_pipeline(encoder, model).fit(train, y), test)


def lightgbm(split: Split) -> np.ndarray:
    return _predicted(fitted_lightgbm(split), tables(split)[2])


def fitted_lightgbm(split: Split, **options: Any) -> Any:
    """At a rate of 0.05, stopped early on the last fifth of the training rows."""
    peer = _peer("lightgbm", "lightgbm")
    kind = peer.LGBMRegressor if split.task == "regression" else peer.LGBMClassifier
    train, y, _ = tables(split)
    cut = len(y) - len(y) // 5
    model = kind(learning_rate=0.05, n_estimators=5000, random_state=0, verbose=-1, **options)
    stopping = [peer.early_stopping(50, verbose=False)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(train[:cut], y[:cut], eval_set=[(train[cut:], y[cut:])], callbacks=stopping)
    return model


def lightgbm_range(split: Split, level: float) -> tuple[np.ndarray, np.ndarray]:
    """A quantile model for each end."""
    shares, test = ((1 - level) / 2, (1 + level) / 2), tables(split)[2]
    low, high = (
        fitted_lightgbm(split, objective="quantile", alpha=x).predict(test) for x in shares
    )
    return low, high


def catboost(split: Split) -> np.ndarray:
    """With its defaults, stopped early on the last fifth of the training rows."""
    peer, (train, y, test) = _peer("catboost", "catboost"), tables(split)
    symbols, cut = list(train.select_dtypes("category")), len(y) - len(y) // 5
    train, test = (x.assign(**{name: x[name].cat.codes for name in symbols}) for x in (train, test))
    kind = peer.CatBoostRegressor if split.task == "regression" else peer.CatBoostClassifier
    model = kind(cat_features=symbols, verbose=False, allow_writing_files=False)
    model.fit(train[:cut], y[:cut], eval_set=(train[cut:], y[cut:]), early_stopping_rounds=50)
    return _predicted(model, test)


def skrub(split: Split) -> np.ndarray:
    """Its `TableVectorizer`, told to add the weekday and the day of the year, and then LightGBM."""
    peer = _peer("skrub", "skrub")
    encoder = peer.TableVectorizer(
        datetime=peer.DatetimeEncoder(add_weekday=True, add_day_of_year=True)
    )
    train, test = (each.drop("target").to_pandas() for each in split[:2])
    tables = encoder.fit_transform(train), encoder.transform(test)
    encoded = (
        pl.DataFrame(table.to_numpy(float), orient="row").with_columns(own["target"])
        for table, own in zip(tables, split[:2], strict=True)
    )
    return lightgbm(Split(next(encoded), next(encoded), split.task))


def ebm(split: Split) -> np.ndarray:
    """InterpretML's explainable boosting machine, with two outer bags."""
    peer = _peer("interpret.glassbox", "interpret-core")
    is_number = split.task == "regression"
    kind = peer.ExplainableBoostingRegressor if is_number else peer.ExplainableBoostingClassifier
    train, y, test = tables(split)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _predicted(kind(outer_bags=2, random_state=0, n_jobs=-1).fit(train, y), test)


def optbinning(split: Split, positive: object) -> tuple[np.ndarray, float]:
    """Its scorecard on all the columns, with its defaults: the chances of one class, and the
    seconds that the fit took."""
    peer, (train, y, test) = _peer("optbinning", "optbinning"), tables(split)
    symbols = list(train.select_dtypes("category"))
    train, test = (each.astype(dict.fromkeys(symbols, object)) for each in (train, test))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        start = time.perf_counter()
        bins = peer.BinningProcess(list(train), categorical_variables=symbols)
        card = peer.Scorecard(bins, LogisticRegression(max_iter=1000))
        card.fit(train, (y == positive).astype(int), metric_missing="empirical")
        seconds = time.perf_counter() - start
        return card.predict_proba(test)[:, 1], seconds


def _peer(module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise Unavailable(f"run: pip install {package}") from error


def tables(split: Split) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    """Times become numbers, and text becomes categories."""
    both = pl.concat(split[:2]).drop("target")
    both = both.with_columns((pl.selectors.temporal() | pl.selectors.boolean()).cast(pl.Int64))
    table = both.cast({pl.selectors.numeric(): pl.Float64}).to_pandas()
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    return table[: len(split.train)], split.train["target"].to_numpy(), table[len(split.train) :]


def _predicted(model: Any, rows: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(rows) if hasattr(model, "predict_proba") else model.predict(rows)
