"""Steps among nearby centres, against steps among all."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core.algorithms.kmedians import all_medians
from service.core.lloyd import Lloyd
from service.core.metrics import EUCLIDEAN, MANHATTAN
from service.core.partition import Partition
from service.core.rows import Points
from service.core.search.nearby import mini_batches, neighborhoods
from service.core.seeding import SEEDINGS
from tests.data import noise, plain_distances
from tests.hard import HARD


def around(points, pilot, centers):
    return neighborhoods(points, points.nearest(pilot).labels, pilot, centers)


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize("kind", HARD)
def test_each_row_is_summed_with_the_nearest_centre_of_its_neighbourhood(kind, d):
    X = HARD[kind](700, d, 0)
    weights = 1 + np.arange(700.0) % 3
    points, centers = Points(X, weights), X[:420]
    nearby = around(points, X[[500, 501, 502, 503, 504, 500]], centers)  # the last gets no rows
    rough = nearby.partition(centers)
    labels = rough.labels
    for rows, among in zip(np.split(nearby.order, nearby.starts[1:-1]), nearby.near, strict=True):
        assert_array_equal(labels[rows], among[plain_distances(X[rows], centers[among]).argmin(1)])
    sums = np.zeros((420, d))
    np.add.at(sums, labels, weights[:, None] * X)
    assert_allclose(rough.sums[:, :d], sums, atol=1e-9)
    assert_array_equal(rough.masses, np.bincount(labels, weights, 420))

    rough.move_to(centers)
    exact = Partition(Points(X, weights), centers)
    assert_array_equal(rough.labels, exact.labels)
    assert_array_equal(rough.masses, exact.masses)


def test_a_neighbourhood_is_only_as_wide_as_its_rows_need():
    widths = []
    for d in (2, 100):
        points = Points(noise(6000, d), None)
        pilot = Lloyd(5, 0)(points, points.rows(range(20))).centers
        centers = noise(800, d, seed=1)
        nearby = around(points, pilot, centers)
        assert (nearby.partition(centers).labels == points.nearest(centers).labels).mean() > 0.9
        widths.append(np.mean([len(each) for each in nearby.near]))
    assert widths[0] < 200
    assert widths[1] > 400


@pytest.mark.parametrize(
    ("metric", "recenter"), [(EUCLIDEAN, Partition.means), (MANHATTAN, all_medians)]
)
@pytest.mark.parametrize("kind", HARD)
def test_mini_batches_go_about_as_far_as_steps_on_all_rows(kind, metric, recenter):
    points = Points(HARD[kind](20_000, 4, 0), None, metric)
    start, lloyd = SEEDINGS["kmeans_pp"](points, 6), Lloyd(10, 0, recenter)
    by_batches = Partition(points, mini_batches(around(points, start[:2], start), start, lloyd))
    assert by_batches.cost < 1.05 * lloyd(points, start).cost
