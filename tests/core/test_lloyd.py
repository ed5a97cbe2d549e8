import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core import block_labels, run
from service.core.kernels.steps import with_momentum
from service.core.lloyd import History, Lloyd
from service.core.metrics import COSINE, EUCLIDEAN, MANHATTAN
from service.core.momentum import KMEANS_MOMENTUM
from service.core.partition import Partition
from service.core.rows import Points, count_distinct
from service.core.run import Run
from service.errors import Cancelled
from tests.data import blobs, noise, plain_distances, plain_lloyd
from tests.hard import HARD
from tests.peaks import traced_peak


@pytest.mark.parametrize(("n", "d", "k"), [(500, 1, 4), (40_000, 2, 6), (9_000, 19, 5)])
def test_given_starts_follow_plain_lloyd(n, d, k):
    X = (noise(n, d) * 9 + 15 * blobs(n, d, k)[0]).round()
    weights = np.random.default_rng(0).integers(1, 4, n).astype(float)
    start = np.unique(X[:50], axis=0)[::5][:k].copy()
    for given in (None, weights):
        labels, centers = plain_lloyd(X, start, given)
        found = Lloyd(300, 0)(Points(X, given), start)
        assert_array_equal(found.labels, labels)
        assert_array_equal(found.centers, centers)


@pytest.mark.parametrize("momentum", [0, KMEANS_MOMENTUM])
@pytest.mark.parametrize("kind", HARD)
def test_it_ends_where_a_plain_step_would_change_nothing(kind, momentum):
    X = HARD[kind](2000, 4, 0)
    partition = Partition(Points(X, None), X[:6])
    assert Lloyd(500, 0, momentum=momentum).settle(partition).converged
    distances = plain_distances(X, partition.centers)
    assert_array_equal(partition.labels, distances.argmin(1))
    assert partition.cost == pytest.approx(distances.min(1).sum())
    means = [X[partition.labels == c].mean(0) for c in range(6)]
    assert_allclose(partition.centers, means, 1e-13, 1e-10)


@pytest.mark.parametrize("steps", [4, 500])
@pytest.mark.parametrize("kind", HARD)
def test_rough_steps_end_with_exact_labels_and_sums(kind, steps, monkeypatch):
    monkeypatch.setattr("service.core.partition.LIKELY_DRIFT", 0.01)  # so that many rows are late
    monkeypatch.setattr("service.core.short_steps.SHORT_ROWS", 0)
    X = HARD[kind](1000, 64, 0)
    partition = Partition(Points(X, None), X[:6])
    ending = Lloyd(steps, 0, momentum=KMEANS_MOMENTUM).settle(partition)
    assert_array_equal(partition.labels, plain_distances(X, partition.centers).argmin(1))
    means = [X[partition.labels == c].mean(0) for c in range(6)]
    assert_allclose(partition.means(), means, 1e-10, 1e-10)
    if steps == 500:
        assert ending.converged
        assert_allclose(partition.centers, means, 1e-10, 1e-10)


def test_a_rough_move_spares_rows_and_mislabels_few():
    X = noise(4000, 64)
    exact, rough = (Lloyd(6, 0, watch=len)(Points(X, None), X[:20]) for _ in range(2))
    exact.move_to(exact.means())
    before = rough.points.room().margins.copy()
    assert rough.move_roughly_to(rough.means(), least_shift=0)
    assert (rough.points.room().margins < before).mean() > 0.5
    assert (rough.labels != exact.labels).mean() < 0.001


def test_momentum_pushes_only_centres_that_keep_their_course():
    centers, targets = np.array([[1.0]]), np.array([[2.0]])
    assert with_momentum(centers, targets, np.array([[0.0]]), 0.5, False) == 3
    assert with_momentum(centers, targets, np.array([[4.0]]), 0.5, False) == 2


def test_an_outlier_that_passes_through_a_cluster_leaves_no_trace():
    X = np.array([[0.1], [0.2], [0.3], [7.1], [7.2], [1e30]])
    found = Lloyd(300, 0)(Points(X, None), np.array([[0.0], [7.0], [1e60]]))
    assert_allclose(np.sort(found.centers.ravel()), [0.2, 7.15, 1e30])


@pytest.mark.parametrize("block", [0, 1])
def test_a_block_that_loses_its_labels_changes_nothing(block):
    points = Points(noise(70_000, 2), None)
    expected = Lloyd(20, 0)(points, points.rows(range(5))).centers

    def forgetful(partition):
        points.blocks[block].step = None
        return Partition.means(partition)

    assert_allclose(Lloyd(20, 0, forgetful)(points, points.rows(range(5))).centers, expected)


@pytest.mark.parametrize("values", [[0.3, 0.1 + 0.2, 5], 1e15 + np.arange(10)], ids=["0.3", "1e15"])
def test_piles_a_rounding_apart_each_get_their_exact_centre(values):
    X = np.repeat(values, 100)[:, None]
    partition = Partition(Points(X, None), X[: len(values)])
    assert Lloyd(300, 0).settle(partition).converged
    assert sorted(partition.centers[:, 0]) == list(values)
    assert partition.cost == 0


def test_means_far_from_zero_are_right_to_the_last_bit():
    X = noise(50_000, 2) * 30 + 1e15
    partition = Partition(Points(X, None), X[:4])
    expected = [(X[partition.labels == c] - 1e15).mean(0) + 1e15 for c in range(4)]
    assert_array_equal(partition.means(), expected)


@pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN, COSINE], ids=lambda metric: metric.name)
@pytest.mark.parametrize("kind", HARD)
def test_no_cluster_is_empty_however_soon_it_stops(kind, metric):
    X = metric.embed(HARD[kind](400, 3, 0))
    points = Points(X, None, metric)
    k = count_distinct(points, 30)
    for max_iter in (1, 2, 20):
        path = []
        found = Lloyd(max_iter, 0, watch=path.append)(points, X[[0] * k])
        assert_array_equal(np.bincount(found.labels, minlength=k), found.masses)
        assert found.masses.all()
        assert_array_equal(path[-1], found.centers)


@pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN])
@pytest.mark.parametrize("kind", HARD)
def test_filled_clusters_take_every_row_that_is_now_nearest_to_them(kind, metric):
    X = HARD[kind](600, 3, 0)
    partition = Partition(Points(X, None, metric), X[[0, 1, 2, 0, 1, 0]])
    partition.fill_empty()
    labels = Points(X, None, metric).nearest(partition.centers).labels
    assert_array_equal(partition.labels, labels)
    assert_array_equal(partition.masses, np.bincount(labels))


def test_with_too_few_distinct_rows_each_gets_a_cluster():
    X = np.repeat([[1.0], [2.0]], 5, axis=0)
    assert sorted(Lloyd(1, 0)(Points(X, None), np.zeros((4, 1))).masses) == [0, 0, 5, 5]


@pytest.mark.parametrize("kind", HARD)
def test_empty_clusters_go_to_the_farthest_rows_of_all_blocks(kind):
    X = HARD[kind](5000, 64, 0)
    targets = X[[0] * 6]
    assert Partition(Points(X, None), X[[0] * 6]).refill(targets)
    farthest = np.sort(plain_distances(X, X[:1])[:, 0])[::-1]
    assert_allclose(plain_distances(targets[1:], X[:1])[:, 0], farthest[:5])


def walk(places):
    """Lloyd, with a `recenter` that puts the one centre at each of these places in turn."""
    places = iter(places)
    lloyd = Lloyd(20, 0, lambda _: np.array([[next(places)]], float))
    return lloyd.settle(Partition(Points(np.zeros((2, 1)), None, MANHATTAN), np.zeros((1, 1))))


def test_a_cycle_ends_it_and_nothing_else_is_taken_for_one():
    assert walk(itertools.cycle([1, 5, 2])) == (5, False)
    assert walk([1, 5, 1 + 1e-15, 5 - 1e-15]) == (4, False)
    assert walk(2**step for step in range(20)) == (20, False)
    assert walk(range(1, 21)) == (20, False)


@pytest.mark.parametrize("kind", ["lattice", "flags", "repeated"])
def test_history_repeats_exactly_when_a_step_does(kind):
    places = HARD[kind](300, 2, 0)[:, None]
    history, seen = History(places[0]), set()
    for before, after in itertools.pairwise(places):
        step = (*before[0], *after[0])
        assert history.repeats(before, after) == (step in seen)
        seen.add(step)


def test_a_block_relabelled_in_spans_gives_the_same_fit_and_can_be_cancelled(monkeypatch):
    X = HARD["lattice"](2000, 5, 0)
    expected = Lloyd(10, 0)(Points(X, None), X[:9]).centers
    monkeypatch.setattr(block_labels, "SCREENING_WORK", 20_000)
    assert_array_equal(Lloyd(10, 0)(Points(X, None), X[:9]).centers, expected)
    checks = itertools.count()
    with pytest.raises(Cancelled):
        Partition(Points(X, None, run=Run(cancelled=lambda: next(checks) > 5)), X[:9])


def test_the_sums_of_all_blocks_are_never_held_together(monkeypatch):
    monkeypatch.setattr(run, "WAITING_CELLS", 1)
    monkeypatch.setattr(Run, "threads", 1)
    points = Points(noise(40 * 2048, 64).astype(np.float32), None)
    centers = points.rows(range(500))
    assert traced_peak(lambda: Partition(points, centers)) < 15 * centers.nbytes


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    monkeypatch.setattr(run, "WAITING_CELLS", 1)
    X, found = noise(20_000, 64), []
    for threads in (1, 3):
        monkeypatch.setattr(Run, "threads", threads)
        found.append(Lloyd(5, 0)(Points(X, None), X[:7]))
    assert_array_equal(found[0].centers, found[1].centers)
    assert found[0].cost == found[1].cost
