import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris

from service.core.block_labels import Checkpoint
from service.core.lloyd import Lloyd
from service.core.momentum import KMEANS_MOMENTUM
from service.core.partition import Partition
from service.core.rows import Blocks, Points
from service.core.run import Run
from service.core.search import BUDGETS, moves, sampling, search
from service.core.search.searched import AnyRows
from service.core.search.two_level import rough_partition, two_level_start
from service.core.seeding import SEEDINGS
from service.errors import Cancelled
from tests.data import blobs, groups, noise, plain_distances
from tests.hard import HARD


def fit(X, k, effort="balanced", run=None):
    points = Points(X, None, run=run)
    lloyd = Lloyd(300, 1e-4 * points.moments.variances.mean(), momentum=KMEANS_MOMENTUM)
    partition = search(points, k, lloyd, BUDGETS[effort], "kmeans_pp", None)
    lloyd.settle(partition)
    return partition


def test_the_default_finds_the_optimum_of_tiny_inputs():
    labellings = np.array(list(itertools.product(range(3), repeat=8)))
    members = labellings[:, None] == np.arange(3)[:, None]
    for seed in range(15):
        X = noise(8, 2, seed)
        explained = ((members @ X) ** 2).sum(2) / np.maximum(members.sum(2), 1)
        assert fit(X, k=3).cost == pytest.approx((X**2).sum() - explained.sum(1).max())


def test_thorough_finds_the_proven_optima_of_iris():
    proven = {4: 57.2284732, 7: 34.2982297, 9: 27.7860924, 10: 25.8340548}  # du Merle et al. 2000
    for k, inertia in proven.items():
        assert fit(load_iris().data, k=k, effort="thorough").cost == pytest.approx(inertia)


def test_the_default_beats_ten_starts_of_scikit_learn():
    X = blobs(3000, 2, 60, spread=2.5)[0]
    assert fit(X, k=60).cost < KMeans(60, n_init=10, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_a_sampled_search_keeps_small_far_clusters(effort):
    X, truth = blobs(150_000, 4, 4)
    X[:3], X[3:8], truth[:3], truth[3:8] = X[:3] + 9000, X[3:8] - 9000, 4, 5
    assert groups(fit(X, k=6, effort=effort).labels) == groups(truth)


def test_a_sample_with_too_few_distinct_rows_still_gives_k_clusters():
    X = np.zeros((100_000, 2))
    X[:9, 0] = np.arange(9)
    assert fit(X, k=9).cost == 0


def test_far_apart_tight_groups_are_resolved():
    X, truth = blobs(600, 2, 3, spread=0.5)
    found = fit(np.vstack([X, X + 1e9]), k=6)
    assert groups(found.labels) == groups([*truth, *truth + 3])


@pytest.mark.parametrize(("n", "effort"), [(20_000, "balanced"), (500, "thorough")])
def test_cancelling_stops_the_search(n, effort):
    checks = itertools.count()
    with pytest.raises(Cancelled):
        fit(noise(n, 4), k=20, effort=effort, run=Run(cancelled=lambda: next(checks) > 30))
    assert next(checks) < 40


def test_starts_side_by_side_give_the_same_bits_on_any_threads(monkeypatch):
    found = []
    for threads in (1, 3):
        monkeypatch.setattr(Run, "threads", threads)
        found.append(fit(noise(600, 5), k=9).centers)
    assert_array_equal(*found)


@pytest.mark.parametrize("effort", ["fast", "balanced"])
@pytest.mark.parametrize("kind", HARD)
def test_a_sampled_search_is_about_as_good_as_restarts_on_all_rows(kind, effort):
    X = HARD[kind](30_000, 4, 0)
    points = Points(X, None)
    restarts = [Lloyd(30, 0)(points, SEEDINGS["kmeans_pp"](points, 6)).cost for _ in range(3)]
    found = fit(X, 6, effort)
    assert found.masses.all()
    assert found.cost < 1.1 * min(restarts)


@pytest.mark.parametrize("kind", HARD)
def test_a_coreset_costs_what_all_rows_do(kind):
    X = HARD[kind](40_000, 4, 0)
    points = Points(X, None)
    pilot = sampling.pilot_fit(points, 5, Lloyd(30, 0), "kmeans_pp")
    coreset = sampling.coreset(points, Checkpoint.at(points, pilot.centers), 8000)
    assert coreset.n < 8400
    for centers in (pilot.centers, X[:5]):
        expected = plain_distances(X, centers).min(1).sum()
        assert Partition(coreset, centers).cost == pytest.approx(expected, rel=0.1)


def test_rows_in_memory_are_gathered_as_any_blocks_are():
    points = Points(noise(9000, 70), np.arange(1.0, 9001))

    def choose(block):
        rows = np.flatnonzero(block.values[:, 0] > 1)
        return rows, 2 * block.weights[rows]

    gathered, expected = points.gather(choose), Blocks.gather(points, choose)
    assert_array_equal(gathered.values, expected.values)
    assert_array_equal(gathered.weights, expected.weights)


@pytest.mark.parametrize("kind", HARD)
def test_a_two_level_start_is_about_as_good_as_seeding_all_centres_together(kind):
    points = Points(HARD[kind](6000, 4, 0), None)
    lloyd = Lloyd(3, 0)
    start = two_level_start(points, 60, lloyd)
    assert start.shape == (60, 4)
    together = lloyd(points, SEEDINGS["kmeans_pp"](points, 60))
    assert lloyd(points, start).cost <= 1.1 * together.cost + 1e-9


def test_a_two_level_start_gives_long_tails_more_than_their_share_of_seeds():
    points = Points(np.exp(2 * noise(8000, 3)), None)
    lloyd = Lloyd(3, 0)
    together = lloyd(points, SEEDINGS["kmeans_pp"](points, 400))
    assert lloyd(points, two_level_start(points, 400, lloyd)).cost < 1.1 * together.cost


def test_a_fast_fit_of_wide_rows_finds_every_group_on_any_number_of_threads(monkeypatch):
    X, truth = blobs(13_000, 256, 78)
    X[:3], X[3:8], truth[:3], truth[3:8] = X[:3] + 9000, X[3:8] - 9000, 78, 79
    starts = []
    monkeypatch.setattr(
        "service.core.search.rough_partition",
        lambda *arguments: starts.append(rough_partition(*arguments)) or starts[-1],
    )
    for threads in (1, 3):
        monkeypatch.setattr(Run, "threads", threads)
        assert groups(fit(X.astype(np.float32), k=80, effort="fast").labels) == groups(truth)
    assert_array_equal(*(start.centers for start in starts))


def test_the_default_mends_a_start_in_two_levels(monkeypatch):
    X, truth = blobs(700, 32, 90)
    monkeypatch.setattr("service.core.search.MOST_SEEDING_WORK", 0)
    starts = []
    monkeypatch.setattr(
        "service.core.search.rough_partition",
        lambda *arguments: starts.append(rough_partition(*arguments)) or starts[-1],
    )
    budget = BUDGETS["balanced"].divided(1024)
    found = search(Points(X, None), 90, Lloyd(30, 0), budget, "kmeans_pp", None)
    assert starts
    assert groups(found.labels) == groups(truth)


def test_the_rivals_of_most_wide_rows_hold_their_second_nearest_centre():
    X = noise(1000, 128)
    rivals = AnyRows(Points(X, None), Lloyd(1, 0)).rivals(X[:100] / 2)
    first, second = plain_distances(X, X[:100] / 2).argsort(1)[:, :2].T
    assert (rivals == first[:, None]).any(1).all()
    assert (rivals == second[:, None]).any(1).mean() > 0.8


def test_the_search_is_skipped_only_where_restarts_find_nothing_better():
    skipped = 0
    for seed, spread in itertools.product(range(8), (0.3, 1, 3)):
        points = Points(blobs(200, 2, 4, seed, spread)[0], None)
        found = [Lloyd(99, 0)(points, SEEDINGS["random"](points, 4)) for _ in range(10)]
        for partition in found:
            if not moves.could_improve(points, partition):
                skipped += 1
                assert partition.cost == pytest.approx(min(each.cost for each in found))
    assert skipped


@pytest.mark.parametrize("values", [[0.3, 0.1 + 0.2, 5], 1e15 + np.arange(10)], ids=["0.3", "1e15"])
def test_piles_a_rounding_apart_are_told_apart(values):
    assert fit(np.repeat(values, 100)[:, None], len(values)).masses.tolist() == [100] * len(values)
