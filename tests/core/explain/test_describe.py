from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.decomposition import PCA

from service.core.explain.scores import agreement
from tests.core.fits import fit
from tests.data import blobs


def described(X, weights=None, **plan):
    found = fit(X, weights=weights, **plan)
    return found.labels, found.describe()


def peer_scores(X, labels):
    scorers = (
        metrics.silhouette_score,
        metrics.calinski_harabasz_score,
        metrics.davies_bouldin_score,
    )
    return [score(X, labels) for score in scorers]


def test_scores_equal_scikit_learns_with_weights_as_repeated_rows():
    X, counts = blobs(700, 5, 6, spread=4)[0], np.random.default_rng(0).integers(0, 4, 700)
    labels, description = described(X, counts.astype(float), k=5)
    assert_allclose(
        astuple(description.scores)[:3],
        peer_scores(X.repeat(counts, 0), labels.repeat(counts)),
        1e-7,
    )
    assert description.scores.sample_size is None


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "haversine"])
def test_the_silhouette_uses_the_models_metric(metric):
    X = blobs(spread=3)[0] + 5
    labels, description = described(X, k=3, metric=metric)
    expected = metrics.silhouette_score(np.radians(X), labels, metric=metric)
    assert description.scores.silhouette == pytest.approx(expected)


def test_sampled_scores_are_close_and_say_so():
    X = blobs(7000, 3, 5, spread=3)[0]
    labels, description = described(X, k=5)
    assert_allclose(astuple(description.scores)[:3], peer_scores(X, labels), rtol=0.05)
    assert 1000 <= description.scores.sample_size < 1100


def test_a_singleton_has_silhouette_zero():
    _, description = described(np.array([[0.0], [2], [10]]), k=2)
    assert_allclose(description.sketch.silhouettes, [0.8, 0.75, 0])


@pytest.mark.parametrize("d", [40, 80])
def test_the_plot_shows_principal_components(d):
    X = blobs(500, d, 4)[0]
    sketch = described(X, k=4)[1].sketch
    assert_allclose(sketch.explained, PCA(2).fit(X).explained_variance_ratio_, rtol=1e-6)


@pytest.mark.parametrize("classes", [(1, 1), (1, 4), (3, 3), (7, 2)])
def test_agreement_equals_scikit_learns(classes):
    rng = np.random.default_rng(0)
    first = rng.integers(classes[0], size=200) - 1
    second = (first + (rng.random(200) < 0.3) * rng.integers(9, size=200)) % classes[1]
    expected = (
        metrics.adjusted_rand_score(first, second),
        metrics.normalized_mutual_info_score(first, second),
    )
    assert_allclose(astuple(agreement(first, second)), expected, atol=1e-12)
