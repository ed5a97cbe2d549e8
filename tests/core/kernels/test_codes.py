"""The screen in bytes against plain float64 distances. It is right on any processor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core.kernels.codes import CROWDED, LENGTH, LOSS, STEP, nearest_by_codes
from service.core.lloyd import Lloyd
from service.core.rows import Points, codebook
from service.core.rows.codebook import Codebook, codebook_for
from tests.core.kernels.test_nearest import EXTREME
from tests.data import blobs, noise, plain_distances
from tests.hard import HARD


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(codebook, "MULTIPLIES_BYTES", True)


def check(X, rows, centers, among=None):
    labels, margins = Codebook(centers).nearest(X, rows, among)
    numbers = np.arange(len(centers)) if among is None else among
    distances = plain_distances(X[rows], centers[numbers])
    assert_array_equal(labels, numbers[distances.argmin(1)])
    first, second = np.sort(np.sqrt(distances))[:, :2].T
    assert (margins >= 0).all()
    assert (margins <= second - first).all()


def crowded_share(X, centers):
    book, n = Codebook(centers), len(X)
    encoded = book.origin, book.codes, book.scales, book.excess
    labels, margins = np.empty(n, np.int32), np.empty(n)
    rows, among = np.arange(n, dtype=np.int32), np.arange(len(centers), dtype=np.int32)
    count = nearest_by_codes(X, rows, among, centers, *encoded, labels, margins)
    assert count == np.count_nonzero(labels == CROWDED)
    return count / n


def test_a_code_knows_its_length_and_what_it_lost():
    centers = noise(9, 70) ** 3
    book = Codebook(centers)
    offsets = centers - book.origin
    decoded = book.codes.view(np.int8)[:, :70] * book.scales[STEP, :, None].astype(float)
    assert (np.abs(offsets - decoded).max(1) < 0.501 * book.scales[STEP]).all()
    assert_allclose(book.scales[LENGTH], np.linalg.norm(offsets, axis=1), 1e-6)
    assert_allclose(book.scales[LOSS], np.linalg.norm(offsets - decoded, axis=1), 1e-4)


@pytest.mark.parametrize("kind", sorted(EXTREME.keys() - {"huge", "one far outlier"}))
def test_it_agrees_with_float64_and_never_overstates_its_margin(kind):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        n, d, k = rng.integers(70, 200), rng.choice([1, 2, 7, 33, 64, 130]), rng.integers(2, 70)
        X = EXTREME[kind](noise(n, d, seed), rng)
        centers = (X[:k].astype(float) + X[rng.integers(n, size=k)] * (seed % 2)) / (1 + seed % 2)
        check(X, np.arange(n, dtype=np.int32), centers)


@pytest.mark.parametrize("kind", HARD)
def test_chosen_rows_get_their_nearest_centre(kind):
    for d in (3, 40):
        X = HARD[kind](400, d, 0)
        check(X, np.arange(1, 400, 3, dtype=np.int32), X[:41])
        check(X, np.arange(1, 400, 3, dtype=np.int32), X[:90], np.arange(3, 90, 2, dtype=np.int32))


@pytest.mark.parametrize("size", [1e-30, 1e-19, 1e-16, 1e13, 1e19, 1e40, 1e100])
def test_rows_at_the_ends_of_float32_are_right_and_such_centres_get_no_codebook(size):
    X, centers = noise(300, 128) * size, noise(128, 128, seed=1)
    rows = np.arange(300, dtype=np.int32)
    expected = Points(X[:255], None).nearest(centers).labels  # too few rows for a codebook
    assert_array_equal(Codebook(centers).nearest(X, rows)[0][:255], expected)
    if size < 1e15:
        check(X, rows, centers * size)
    else:
        assert codebook_for(300, centers * size, manhattan=False) is None


def test_only_rows_among_centres_too_close_for_bytes_are_left_to_float32():
    X = noise(300, 64)
    assert crowded_share(X, X[:100] / 2) == 0
    X[::3] += 1000
    assert crowded_share(X, X[:100]) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lloyd_takes_the_same_steps_with_a_codebook_as_without(dtype, monkeypatch):
    X = blobs(2500, 128, 40, spread=8)[0].astype(dtype)
    points, start = Points(X, None), X[:128].astype(float)
    coded = Lloyd(8, 0)(points, start)
    labels = coded.labels
    assert coded.checkpoint.codebook
    assert_array_equal(points.nearest(coded.centers).labels, labels)
    monkeypatch.setattr(codebook, "MULTIPLIES_BYTES", False)
    plain = Lloyd(8, 0)(points, start)
    assert_array_equal(coded.centers, plain.centers)
    assert_array_equal(labels, plain.labels)
