"""Each algorithm's use of a sample, against the same fit on every row."""

import numpy as np
import pytest

from service.core import halving
from service.core.algorithms import dbscan, kmedoids
from service.core.run import Run
from tests.core.fits import fit
from tests.hard import HARD

ROWS = 4000
EVERY_ROW = 10**9


@pytest.mark.parametrize("name", HARD)
def test_splits_tried_on_a_sample_are_nearly_as_good(name, monkeypatch):
    X = HARD[name](ROWS, 3, 0)

    def mean_inertia():
        """On the corners of a cube, one seed differs from the next by a tenth."""
        return np.mean([fit(X, "bisecting", k=5, run=Run(seed)).inertia for seed in range(50)])

    sampled = mean_inertia()
    monkeypatch.setattr(halving, "TRIAL_ROWS", EVERY_ROW)
    assert sampled <= 1.03 * mean_inertia()


@pytest.mark.parametrize("name", HARD)
def test_medoids_from_a_sample_are_nearly_as_good_and_say_so(name, monkeypatch):
    X = HARD[name](ROWS // 2, 5, 0)
    distinct = len(np.unique(X, axis=0))
    size = max(distinct // 4, 20)
    whole = fit(X, "kmedoids", k=5, n_init=3)
    monkeypatch.setitem(kmedoids.MOST_ROWS, "balanced", size)
    sampled = fit(X, "kmedoids", k=5, n_init=3)
    assert sampled.objective <= 1.08 * whole.objective
    assert np.array_equal(sampled.centers, X[sampled.details.medoid_rows])
    assert [notice.code for notice in sampled.notices] == ["sampled"] * (size < distinct)
    assert not whole.notices


@pytest.mark.parametrize("min_samples", [5, 50, 400])
@pytest.mark.parametrize("name", HARD)
def test_eps_from_a_sample_is_close_whatever_the_seed(name, min_samples, monkeypatch):
    X = HARD[name](ROWS, 6 if name == "lattice" else 3, 0)

    def eps(seed):
        return fit(X, "dbscan", min_samples=min_samples, run=Run(seed)).params.eps

    sampled = [eps(seed) for seed in range(3)]
    monkeypatch.setattr(dbscan, "EPS_ROWS", (EVERY_ROW, EVERY_ROW))
    assert sampled == pytest.approx([eps(0)] * 3, rel=0.1)
