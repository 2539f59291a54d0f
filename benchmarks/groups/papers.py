"""The tables of both papers beside ours, as Markdown. A cell `a / b` is the paper's, then ours."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier

import rsql
from benchmarks import printed, real
from benchmarks.suite import Suite

COMPLETE_ROWS_ONLY = ("breast_cancer_wisconsin", "dermatology", "lung_cancer")
TREE = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0)
NEAREST = make_pipeline(MinMaxScaler(), KNeighborsClassifier(1))


def run(suite: Suite) -> None:
    def show(
        title: str, header: str, figures: Mapping[str, Any], row: Callable[..., Iterable[str]]
    ) -> None:
        print(f"\n### {title}\n\n| Data | {header} |\n|{' --- |' * (header.count('|') + 2)}")
        for name in list(figures)[: 1 if suite.quick else None]:
            print(f"| {name} | {' | '.join(row(name, figures[name]))} |", flush=True)

    show("Ahmad and Dey, Table 1", "The eight leading attributes", {"heart": None}, _leading)
    show(
        "Table 2: nearest neighbours",
        "Kept | All | All, weighted | Kept only | Kept only, weighted",
        printed.NEIGHBORS,
        _neighbors,
    )
    show(
        "Tables 3 and 4: the classifier",
        "Top σ | Kept | Error | Ours, the paper's count | C4.5 / tree | PEBLS / 1-NN",
        printed.CLASSIFIER,
        _classifier,
    )
    readings = "Error | Ours, automatic selection | Ours, all pairs of the paper's count"
    show("Table 5: pairs", readings, printed.PAIRS, _pairs)
    show(
        "Table 7: penalty per 100 rows",
        "The paper's Δ | Ours, tuned | C4.5 / tree",
        printed.COSTS,
        _costs,
    )
    show(
        "Caballero et al., Table 1: UMDA, number × length",
        "f1 | f2 | f3 | Exhaustive",
        printed.UMDA,
        _umda,
    )
    show(
        "Table 2: the length of RSReduct",
        "Heuristic 1 | Heuristic 2 | Heuristic 3 | Shortest",
        printed.RSREDUCT,
        _rsreduct,
    )


@cache
def _frame(name: str) -> pl.DataFrame:
    return pl.read_csv(real.file(f"{name}.csv"), infer_schema_length=None)


def _table(name: str) -> rsql.DecisionTable:
    return rsql.table(_frame(name), "class", binning="width")


def _rough_table(name: str, bins: int | None) -> rsql.DecisionTable:
    """The rows that come nearest to the counts that Caballero et al. print."""
    frame = _frame(name)[: 132 if name == "hayes_roth" else None]
    frame = frame.drop_nulls() if name in COMPLETE_ROWS_ONLY else frame
    return rsql.table(frame, "class", bins=bins, binning="width")


def _error(name: str, **options: Any) -> str:
    found = _table(name).cross_validate(**{"classifier": "likelihood", **options})
    return f"{100 * found.error:.1f}"


def _predicted_by(estimator: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    frame = _frame(name)
    features = frame.drop("class").to_dummies(pl.selectors.string()).to_numpy()
    actual, folds = frame["class"].to_numpy(), StratifiedKFold(10, shuffle=True, random_state=0)
    return actual, cross_val_predict(estimator, features, actual, cv=folds)


def _leading(name: str, _: None) -> Iterable[str]:
    yield ", ".join(_table(name).significance().scores["attribute"][:8])


def _neighbors(name: str, figures: tuple[Any, ...]) -> Iterable[str]:
    kept, *errors = figures
    yield f"{kept} / {len(_table(name).significance().selected)}"
    for error, (top, weighted) in zip(errors, product((None, kept), (False, True)), strict=True):
        yield f"{error} / {_error(name, classifier='neighbors', top=top, weighted=weighted)}"


def _classifier(name: str, figures: tuple[Any, ...]) -> Iterable[str]:
    highest, kept, error, *others = figures
    found = _table(name).significance()
    yield f"{highest} / {found.scores['significance'][0]:.2f}"
    yield f"{kept} / {len(found.selected)}"
    yield f"{error} / {_error(name, selection='paper')}"
    yield _error(name, top=kept)
    for theirs, estimator in zip(others, (TREE, NEAREST), strict=True):
        yield f"{theirs} / {100 * np.not_equal(*_predicted_by(estimator, name)).mean():.1f}"


def _pairs(name: str, error: float) -> Iterable[str]:
    yield f"{error} / {_error(name, pairs=True, selection='paper')}"
    yield _error(name, pairs=True)
    frame, kept, wrong = _frame(name), printed.CLASSIFIER[name][1], 0.0
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    for training, tested in folds.split(frame, frame["class"]):
        table = rsql.table(frame[training], "class", binning="width")
        leading = table.significance().scores["attribute"][:kept].to_list()
        model = table.fit(pairs=True, attributes=leading)
        wrong += model.evaluate(frame[tested]).error * len(tested)
    yield f"{100 * wrong / len(frame):.1f}"


def _costs(name: str, figures: tuple[Any, ...]) -> Iterable[str]:
    costly, other, delta, penalty, of_tree = figures
    table = _table(name)
    confusion = table.cross_validate(selection="paper", bias={costly: delta}).confusion
    paid = sum(count * (5 if a == costly else 1) for a, p, count in confusion.rows() if a != p)
    yield f"{penalty} / {100 * paid / table.n_rows:.1f}"
    tuned = table.cross_validate(classifier="likelihood", error_costs={(costly, other): 5})
    yield f"{100 * tuned.penalty:.1f}"
    actual, predicted = _predicted_by(TREE, name)
    losses = (actual != predicted) * np.where(actual == costly, 5, 1)
    yield f"{of_tree} / {100 * losses.mean():.1f}"


def _umda(name: str, figures: tuple[Any, ...]) -> Iterable[str]:
    table = _rough_table(name, None)
    for fitness, (length, number) in zip(("f1", "f2", "f3"), figures, strict=True):
        found = table.evolve_reducts(fitness=fitness, preserve="pairs")
        yield f"{number} × {length} / {len(found)} × {len(found[0].attributes)}"
    length = len(table.shortest_reduct(preserve="pairs").attributes)
    yield f"{len(table.all_reducts(max_size=length, preserve='pairs'))} × {length}"


def _rsreduct(name: str, lengths: tuple[int, ...]) -> Iterable[str]:
    table = _rough_table(name, 10)
    for heuristic, length in enumerate(lengths, 1):
        yield f"{length} / {len(table.reduct(heuristic=heuristic).attributes)}"
    shortest = table.shortest_reduct(time_limit=5)
    yield f"{'' if shortest.optimal else 'at most '}{len(shortest.attributes)}"
