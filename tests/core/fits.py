"""A fit with no server, for tests and benchmarks."""

from dataclasses import fields
from types import SimpleNamespace

import numpy as np

from service.core import fitting
from service.core.algorithms import ALGORITHMS
from service.core.clustering import Clustering
from service.core.explain.describe import describe
from service.core.metrics import METRICS
from service.core.placing import place
from service.core.run import Run
from service.core.types import Dataset


def as_they_are(d):
    """The encoding of features that are the caller's columns."""
    same = ("scaled", "unscaled", "unscaled_deviations", "one_level_each")
    layout = {"owners": np.arange(d), "is_one_hot": np.zeros(d, bool)}
    return SimpleNamespace(**dict.fromkeys(same, np.asarray), **layout)


def rows_of(X, weights=None, metric="euclidean", run=None):
    return fitting.Rows(place(Dataset(X, weights), METRICS[metric], run or Run()))


def fit(X, algorithm="kmeans", weights=None, metric=None, run=None, **options):
    """An algorithm that takes no k ignores it."""
    algorithm = ALGORITHMS[algorithm]
    if "k" not in algorithm.params.options():
        options.pop("k", None)
    metric = metric or algorithm.metrics[0]
    rows = rows_of(X, weights, metric, run)
    training = fitting.training_rows(rows.sample, algorithm)
    fitted, labelling = fitting.fit(rows, training, algorithm, algorithm.params(**options))
    d = X.shape[1]
    own = {field.name: getattr(fitted, field.name) for field in fields(fitted)}
    return SimpleNamespace(
        **own | {"details": fitted.details.of_rows(training.row_numbers)},
        rows=rows,
        centers=fitted.state.centers,
        labels=labelling.assignment.labels,
        distances=labelling.assignment.distances,
        inertia=labelling.inertia,
        clustering=Clustering(algorithm, METRICS[metric], fitted.state, labelling.totals.weights),
        describe=lambda: describe(
            rows, fitted.state.centers, labelling, as_they_are(d), np.arange(d)
        ),
    )
