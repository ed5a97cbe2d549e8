"""The passes over features with gaps, against NumPy and SciPy on the cells that count."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from service.core.kernels.features import (
    columns_of,
    rescale,
    small_share,
    weigh_bins,
    whitened_lengths,
)
from service.core.observed import Observed, observe, observe_clusters, sum_of_squares, summarise
from service.core.rows import Points
from service.core.run import Run
from service.core.types import LARGEST_VALUE
from service.tables.recipe.shapes import MANY_VALUES, shapes_of
from tests.hard import HARD

N = 300


@pytest.fixture(params=[(kind, dtype) for kind in HARD for dtype in ("f8", "f4")], ids=str)
def points(request):
    """With gaps, and with weights from 0 to 3."""
    kind, dtype = request.param
    rng = np.random.default_rng(1)
    X = HARD[kind](N, 3, 0).astype(dtype)
    X[rng.random(X.shape) < 0.2] = np.nan
    return Points(X, rng.integers(4, size=N).astype(float))


def counted_cells(points, feature, rows=slice(None)):
    cells = points.rows(rows)[:, feature].repeat(points.weights[rows].astype(int))
    return cells[~np.isnan(cells)]


def test_moments_by_cluster(points):
    labels = (np.arange(N) % 3 - 1).astype(np.int32)
    observed = observe_clusters(points, labels, np.tile(observe(points).means, (2, 1)))
    for cluster, feature in np.ndindex(2, points.d):
        cells = counted_cells(points, feature, labels == cluster)
        found = [each[cluster, feature] for each in observed]
        assert_allclose(found, [len(cells), cells.mean(), cells.var()], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("copies", [1, 250])
def test_extremes_by_cluster(points, copies):
    X = np.sort(np.tile(points.values, (copies, 1)), axis=0)  # so that the threads' parts differ
    labels = (np.arange(len(X)) % 3 - 1).astype(np.int32)
    least, greatest = summarise(Points(X, None), labels, np.zeros((3, points.d))).extremes
    for label in (0, 1, -1):
        assert least[label].tolist() == np.nanmin(X[labels == label], axis=0).tolist()
        assert greatest[label].tolist() == np.nanmax(X[labels == label], axis=0).tolist()
    assert np.isnan([least[2], greatest[2]]).all()


@pytest.mark.parametrize("d", [1, 7, 8, 9, 17])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_every_width_is_summarised_rescaled_and_whitened_as_by_numpy(d, dtype):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(40_000, d)).astype(dtype)
    plain = X.astype(float)
    labels = rng.integers(3, size=len(X), dtype=np.int32)
    centers = rng.normal(size=(3, d))

    observed, extremes = summarise(Points(X, None), labels, centers)
    for cluster in range(3):
        own = plain[labels == cluster]
        found = [each[cluster] for each in observed]
        assert_allclose(found, [[len(own)] * d, own.mean(0), own.var(0)])
        assert extremes[:, cluster].tolist() == [own.min(0).tolist(), own.max(0).tolist()]

    whitening = rng.normal(size=(d, d))
    lengths = np.linalg.norm((plain - centers[labels]) @ whitening, axis=1)
    assert_allclose(whitened_lengths(X, labels, centers, whitening), lengths)

    fills, offsets, divisors = centers
    shifts = (np.arange(d) == d - 1) / 2
    scaled = np.full((len(X) + 1, d), 7.0)
    rescale(X, fills, shifts, offsets, divisors, scaled[:-1])
    plain[:, -1] = np.sign(plain[:, -1]) * np.log1p(2 * np.abs(plain[:, -1]))
    assert_allclose(scaled[:-1], (plain - offsets) / divisors, atol=1e-9)
    assert (scaled[-1] == 7).all()


@pytest.mark.parametrize("n", [3, 100_001])
def test_the_sum_of_squares_misses_no_cell(n):
    X = np.full((n, 2), 2.0)
    assert sum_of_squares(X, Run()) == 8 * n
    X[-1, -1] = np.nan
    assert np.isnan(sum_of_squares(X, Run()))


def test_pooled_parts_give_the_moments_of_the_whole(points):
    spans = [slice(0, 1), slice(1, 100), slice(100, N)]
    parts = [observe(Points(points.values[rows], points.weights[rows])) for rows in spans]
    assert_allclose(Observed.pooled(parts), observe(points), rtol=1e-6, atol=1e-9)


def test_columns_are_gathered_and_binned_as_by_numpy(points):
    rows = np.arange(-1, N, 2, dtype=np.int32)
    columns = columns_of(points.values, rows, np.array([2, 0], np.int32))
    assert np.isnan(columns[:, 0]).all()
    assert_allclose(columns[:, 1:], points.values[rows[1:]].T[[2, 0]], rtol=0)

    cuts = np.nanquantile(columns, [0.2, 0.5, 0.8], axis=1, method="lower").T.copy()
    weights = points.weights[rows]
    for column, own, found in zip(columns, cuts, weigh_bins(columns, weights, cuts), strict=True):
        bins = own.searchsorted(column, "left") + own.searchsorted(column, "right")
        assert_allclose(found, np.bincount(np.where(np.isnan(column), 7, bins), weights, 8))


def test_shapes(points):
    shapes = shapes_of(points)
    for feature in range(points.d):
        cells = counted_cells(points, feature)
        counts = np.unique(cells, return_counts=True)[1]
        assert (shapes.least[feature], shapes.greatest[feature]) == (cells.min(), cells.max())
        assert shapes.value_counts[feature] == min(len(counts), MANY_VALUES)
        assert shapes.usual_sizes[feature] == pytest.approx(np.abs(cells[cells != 0]).mean())
        commonest = counts.max() / len(cells)
        assert max(shapes.usual_shares[feature], 0.5) == pytest.approx(max(commonest, 0.5))
        if len(counts) > 1:
            found = [shapes.skewness[feature], shapes.kurtosis[feature]]
            assert_allclose(found, [stats.skew(cells), stats.kurtosis(cells) + 3], atol=1e-5)


def test_rescaling(points):
    fills, shifts, offsets, divisors = np.array([[1, -2, 3], [0, 0.5, 0], [4, 5, 0], [2, 3, 1e-99]])
    scaled = np.empty((N, 3))
    rescale(points.values, fills, shifts, offsets, divisors, scaled)
    plain = np.where(np.isnan(points.values), fills, points.values)
    plain[:, 1] = np.sign(plain[:, 1]) * np.log1p(np.abs(plain[:, 1]) / shifts[1])
    assert_allclose(scaled, ((plain - offsets) / divisors).clip(-LARGEST_VALUE, LARGEST_VALUE))


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("reach", [4, 9])
def test_the_share_of_small_values_is_that_of_a_plain_count(step, reach):
    X = np.random.default_rng(0).integers(-5, 6, (200, 3)).astype(float)
    plausible = np.outer([-reach, reach], np.ones(3))
    small = np.outer([-1.0, 1.0], [1, 2, 3])
    rows = X[::step]
    shares = ((rows != 0) & (abs(rows) < small[1])).sum(0) / (rows != 0).sum(0)
    expected = shares.max() if (abs(rows) < reach).all() else 1
    assert small_share(X, step, plausible, small, np.zeros(3)) == expected
