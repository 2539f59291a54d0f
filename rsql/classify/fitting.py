"""Fitting a model on a whole table."""

from __future__ import annotations

from dataclasses import replace

from rsql.classify.fitted import Fitted
from rsql.classify.model import Model
from rsql.classify.neighbor_model import NeighborModel
from rsql.classify.neighbors import NeighborOptions, all_rows, space_of
from rsql.classify.options import FitOptions
from rsql.classify.recall import Recall
from rsql.classify.training import Trained, Training
from rsql.dataset import Dataset
from rsql.significance.cautions import selection_cautions


def model_of(dataset: Dataset, trained: Trained, options: FitOptions) -> Model:
    notes = (*trained.notes, *selection_cautions(trained.scored, sorted(trained.choice.features)))
    return Model(
        Fitted(trained.scorecard, options.classifier, _recall(dataset), options.costs, notes)
    )


def fit(dataset: Dataset, options: FitOptions) -> Model:
    return model_of(dataset, Training.of(dataset, options.seed).train(options), options)


def fit_neighbors(dataset: Dataset, options: NeighborOptions) -> NeighborModel:
    rows = all_rows(dataset, dataset.rows)
    training = replace(Training.of(dataset, 0), sample=lambda: rows)
    return NeighborModel(space_of(training, options, dataset.choices.binning), _recall(dataset))


def _recall(dataset: Dataset) -> Recall:
    source, weight = dataset.source, dataset.choices.weight
    width = len(source.columns) if source.is_headerless else None
    return Recall(dataset.choices.target, weight.name if weight else None, width)
