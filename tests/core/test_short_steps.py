"""Lloyd's steps in one kernel, against the same steps taken one at a time from Python."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core import lloyd as lloyd_module
from service.core.lloyd import Lloyd
from service.core.metrics import COSINE, EUCLIDEAN
from service.core.momentum import KMEANS_MOMENTUM
from service.core.partition import Partition
from service.core.rows import Points
from service.core.run import Run
from service.core.short_steps import count_pieces, has_short_steps
from service.errors import Cancelled
from tests.data import noise

ENDLESS = Lloyd(300, 0, momentum=KMEANS_MOMENTUM)


def settled(lloyd, points, start):
    partition = Partition(points, start)
    return partition, lloyd.settle(partition)


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE])
@pytest.mark.parametrize("n", [300, 40_001])
@pytest.mark.parametrize(
    "lloyd", [Lloyd(7, 0), replace(ENDLESS, max_iter=12), replace(ENDLESS, least_shift=1e-4)]
)
def test_they_are_the_steps_that_python_takes(lloyd, n, metric):
    X = metric.embed(noise(n, 3) - 0.3)
    points = Points(X, 1 + noise(n, 1).ravel() ** 2, metric)
    start = X[[0, 0, 1, 2, 3, 4]]  # one cluster starts empty
    assert has_short_steps(points, len(start))
    plain, plain_ending = settled(replace(lloyd, watch=lambda centers: None), points, start)
    labels = plain.labels
    found, ending = settled(lloyd, points, start)
    assert ending == plain_ending
    assert_array_equal(found.labels, labels)
    assert_allclose(found.centers, plain.centers, atol=1e-12)
    assert_allclose(found.sums, plain.sums, atol=1e-7)
    assert_allclose(lloyd(points, start).centers, plain.centers, atol=1e-12)


def test_they_give_the_same_bits_on_any_threads_and_beside_other_fits(monkeypatch):
    X = noise(20_000, 2)
    assert count_pieces(Points(X, None), 20) > 1

    def centers(_=None):
        return ENDLESS(Points(X, None), X[:20]).centers

    monkeypatch.setattr(Run, "threads", 1)
    alone = centers()
    with ThreadPoolExecutor(6) as helpers, ThreadPoolExecutor(3) as requests:
        monkeypatch.setattr(Run, "threads", 6)
        monkeypatch.setattr(Run, "pool", helpers)
        for together in requests.map(centers, range(9)):
            assert_array_equal(together, alone)


def test_a_busy_pool_keeps_no_rows_of_finished_steps(monkeypatch):
    is_over = threading.Event()
    X = noise(20_000, 2).copy()
    rows = weakref.ref(X)
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(Run, "pool", pool)
        monkeypatch.setattr(Run, "threads", 2)
        pool.submit(is_over.wait, 60)
        Lloyd(3, 0)(Points(X, None), X[:20])
        del X
        is_alive = rows() is not None
        is_over.set()
    assert not is_alive


def test_they_pause_for_a_cancel_and_go_on_as_they_were(monkeypatch):
    X = noise(5000, 2)
    whole, ending = settled(ENDLESS, Points(X, None), X[:9])
    monkeypatch.setattr(lloyd_module, "steps_between_checks", lambda points, k: 3)
    paused, paused_ending = settled(ENDLESS, Points(X, None), X[:9])
    assert paused_ending == ending
    assert np.array_equal(paused.centers, whole.centers)
    answers = iter([False, False, True])
    with pytest.raises(Cancelled):
        ENDLESS(Points(X, None, run=Run(cancelled=lambda: next(answers, True))), X[:9])
