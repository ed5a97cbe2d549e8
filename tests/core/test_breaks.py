"""Cutting at the breaks labels values as the state does."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from service.core.breaks import find_breaks
from service.core.metrics import EUCLIDEAN
from service.core.rows import Nearest, Points
from service.core.states import State
from tests.core.fits import fit
from tests.hard import HARD

UNSCALED = SimpleNamespace(scaled=np.asarray, unscaled=np.asarray)


def breaks_of(state, metric=EUCLIDEAN):
    return find_breaks(state, metric, UNSCALED)


def assert_cuts_as_it_labels(state, values, metric=EUCLIDEAN):
    breaks = breaks_of(state, metric)
    assert len(breaks) == len(state.centers) - 1
    values = np.concatenate([values, breaks, np.nextafter(breaks, np.inf)])
    labels = state.assign(Points(values[:, None], None, metric)).labels
    assert (state.centers[:, 0].argsort()[breaks.searchsorted(values)] == labels).all()


@pytest.mark.parametrize("name", ["grid", "negative", "offset", "outlier", "overlapping"])
@pytest.mark.parametrize(
    "algorithm", ["kmeans", "kmedians", "kmedoids", "fuzzy_cmeans", "bisecting", "ward"]
)
def test_a_value_on_a_break_is_the_last_of_its_cluster(algorithm, name):
    X = HARD[name](150, 1, 0)
    fitted = fit(X, algorithm, k=4)
    assert_cuts_as_it_labels(fitted.state, X[:, 0], fitted.clustering.metric)


@pytest.mark.parametrize("centers", [[1, -1], [-1e100, 0, 1e100], [1, 1 + 2**-52], range(1500)])
def test_any_centres_have_breaks(centers):
    centers = np.array(centers, float)
    assert_cuts_as_it_labels(State(centers[:, None]), centers)


@dataclass(frozen=True)
class Favouring(State):
    handicaps: np.ndarray

    def assign(self, points):
        raw = points.raw_distances(self.centers)
        return Nearest((raw + self.handicaps[:, None]).argmin(axis=0), raw.min(axis=0))


def test_a_centre_may_lie_outside_its_interval_but_the_interval_must_exist():
    centers = np.array([[0.0], [1], [2]])
    assert breaks_of(Favouring(centers, np.array([5, 0, 0]))) == pytest.approx([-2, 1.5])
    assert breaks_of(Favouring(centers, np.array([0, 5, 0]))) is None


def test_clusters_that_are_no_intervals_have_no_breaks():
    X = HARD["overlapping"](200, 1, 0) + np.repeat([[0], [30]], 100, axis=0)
    assert_cuts_as_it_labels(fit(X, "gaussian_mixture", k=2, covariance="tied").state, X[:, 0])
    assert_cuts_as_it_labels(fit(X, "dbscan", eps=2, assign_noise=True).state, X[:, 0])
    assert breaks_of(fit(X, "gaussian_mixture", k=2, covariance="full").state) is None
    assert breaks_of(fit(X, "dbscan", eps=2).state) is None
    assert breaks_of(fit(np.hstack([X, X]), k=2).state) is None
    by_sign = fit(X, k=2, metric="cosine")
    assert breaks_of(by_sign.state, by_sign.clustering.metric) is None
    assert breaks_of(fit(X, k=1).state).tolist() == []
