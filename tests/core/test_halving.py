import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core import halving
from service.core.halving import Splitter
from service.core.kernels.halves import lay_out, settle
from service.core.rows import Points
from service.core.run import Run
from service.errors import Invalid
from tests.core.fits import fit
from tests.data import noise
from tests.hard import HARD


def splitter_of(X, weights=None, max_iter=300):
    return Splitter(Points(X, weights), "kmeans_pp", starts=3, max_iter=max_iter, least_shift=0)


@pytest.mark.parametrize(("d", "dtype"), [(3, np.float64), (11, np.float32), (16, np.float64)])
@pytest.mark.parametrize("kind", HARD)
def test_a_split_is_a_fixed_point_of_lloyd_on_every_row(kind, d, dtype, monkeypatch):
    monkeypatch.setattr(halving, "PIECE_WORK", 2**13)
    X = HARD[kind](3000, d, 0)
    if dtype == np.float32:  # which cannot hold a large offset
        X = (X - X[0]).astype(dtype)
    for weights in (None, np.random.default_rng(0).lognormal(size=len(X))):
        splitter = splitter_of(X, weights)
        children, ending = splitter.split(splitter.root())
        assert ending.converged
        labels, raw = splitter.points.nearest(np.array([child.center for child in children]))
        for side, child in enumerate(children):
            rows = np.flatnonzero(labels == side)
            given = splitter.points.weights[rows]
            assert_array_equal(splitter.order[child.span], rows)
            assert_allclose(child.center, np.average(X[rows], 0, given), atol=1e-9 * np.ptp(X))
            assert child.inertia == pytest.approx(given @ raw[rows])


def test_a_step_is_lloyds_and_its_gain_is_the_fall_in_inertia():
    X = noise(100, 5)
    tiles, weights = lay_out(X, np.arange(100, dtype=np.int32), np.empty(0))
    means, gain, _, _ = settle(tiles, weights, np.zeros((2, 6)), X[None, :2], 1, 0.0, 0.0)
    labels = Points(X, None).nearest(X[:2]).labels
    assert_allclose(means, [X[labels == side].mean(0) for side in (0, 1)])
    assert gain == pytest.approx(((X - X.mean(0)) ** 2).sum() - ((X - means[labels]) ** 2).sum())


def test_a_clean_cut_beats_one_through_a_group_that_gains_a_little_more():
    along = np.concatenate([np.full(100, -10), np.linspace(-2, 2, 20), np.full(100, 10)])
    X = np.array([(x, y) for x in along for y in (-9, 9)])
    tiles, weights = lay_out(X, np.arange(len(X), dtype=np.int32), np.empty(0))
    through, clean = [[-9.0, 0], [9.0, 0]], [[0, -9.0], [0, 9.0]]

    def tried(*starts):
        return settle(tiles, weights, np.zeros((2, 3)), np.array(starts), 30, 0.0, 0.0)

    assert tried(through)[1] > tried(clean)[1]
    assert_array_equal(tried(through, clean)[0], tried(clean)[0])


@pytest.mark.parametrize("kind", HARD)
def test_starts_tried_a_few_at_a_time_give_the_same_split(kind, monkeypatch):
    points = Points(HARD[kind](500, 3, 0), None)

    def halves():
        return Splitter(points.under(Run()), "kmeans_pp", 15, 300, least_shift=0).root().halves

    together = halves()
    monkeypatch.setattr(halving, "EXACT_WORK", 1)
    assert_array_equal(halves(), together)


def test_max_iter_ends_a_split():
    splitter = splitter_of(noise(20_000, 8), max_iter=2)
    assert splitter.split(splitter.root()).ending == (2, False)


def test_rows_that_differ_by_rounding_are_all_parted():
    X = 1 + np.finfo(float).eps * np.indices((2, 2, 2)).reshape(3, -1).T.repeat(3, axis=0)
    for seed in range(5):
        assert fit(X, "bisecting", k=8, run=Run(seed)).inertia == 0
    with pytest.raises(Invalid, match="Lower k"):
        fit(X, "bisecting", k=9)


def test_splits_made_ahead_change_nothing(monkeypatch):
    monkeypatch.setattr(halving, "LEAST_SHARED_WORK", 0)
    X = np.exp(noise(5000, 4))
    fits = []
    for threads in (1, 4):
        monkeypatch.setattr(Run, "threads", threads)
        fits.append(fit(X, "bisecting", k=30))
    assert fits[0].details == fits[1].details
    assert_array_equal(fits[0].labels, fits[1].labels)
    assert_array_equal(fits[0].distances, fits[1].distances)
