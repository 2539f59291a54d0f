"""Fitting a model on a whole table."""

from __future__ import annotations

from dataclasses import replace

from rsql.data.dataset import Dataset
from rsql.models.fitted import Fitted
from rsql.models.learners.counting import Trained, Training
from rsql.models.learners.neighbors import NeighborOptions, all_rows, space_of
from rsql.models.learners.options import FitOptions
from rsql.models.model import Model
from rsql.models.neighbor_model import NeighborModel
from rsql.models.schema import TrainingSchema
from rsql.significance.cautions import selection_cautions


def model_of(dataset: Dataset, trained: Trained, options: FitOptions) -> Model:
    notes = (*trained.notes, *selection_cautions(trained.scored, sorted(trained.choice.subsets)))
    return Model(Fitted(trained.form, options.classifier, _schema(dataset), options.costs, notes))


def fit(dataset: Dataset, options: FitOptions) -> Model:
    return model_of(dataset, Training.of(dataset, options.seed).train(options), options)


def fit_neighbors(dataset: Dataset, options: NeighborOptions) -> NeighborModel:
    rows = all_rows(dataset, dataset.rows)
    training = replace(Training.of(dataset, 0), sample=lambda: rows)
    return NeighborModel(space_of(training, options, dataset.choices.binning), _schema(dataset))


def _schema(dataset: Dataset) -> TrainingSchema:
    source, weight = dataset.source, dataset.choices.weight
    width = len(source.columns) if source.is_headerless else None
    return TrainingSchema(dataset.choices.target, weight.name if weight else None, width)
