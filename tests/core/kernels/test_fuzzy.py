import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.core.kernels.fuzzy import pulls
from service.core.kernels.tiles import padded, tiled
from tests.hard import HARD


@pytest.mark.parametrize("fuzziness", [1.0001, 1.01, 1.25, 1.5, 1.7, 2.0, 3.0, 100.0])
def test_pulls_are_those_of_the_formula(fuzziness):
    for kind in HARD:
        X = HARD[kind](301, 5, 0)
        weights = np.random.default_rng(0).lognormal(size=len(X))
        near, far = X[:2] + 1e-6 * np.ptp(X), X[0] + 10 * np.ptp(X)
        centers = np.vstack([near, X[2:12].reshape(2, 5, 5).mean(1), far])
        offsets = X - centers[:, None]
        squared = (offsets**2).sum(2) + 1e-300
        shares = (squared.min(0) / squared) ** (1 / (fuzziness - 1))
        pulled = (shares / shares.sum(0)) ** fuzziness * weights

        sums = pulls(tiled(X), padded(weights), centers, fuzziness)
        assert_allclose(sums[:, -1], pulled.sum(1), rtol=1e-10, atol=1e-290)
        errors = np.abs(sums[:, :-1] - np.einsum("ki,kij->kj", pulled, offsets))
        assert (errors <= 1e-10 * np.einsum("ki,kij->kj", pulled, np.abs(offsets)) + 1e-290).all()


@pytest.mark.parametrize("fuzziness", [1.1, 2.0, 5.0])
def test_a_row_on_a_centre_pulls_on_that_alone(fuzziness):
    X = np.array([[0.0], [1.0], [1e40]])
    sums = pulls(tiled(X), padded(np.array([1.0, 2.0, 3.0])), X, fuzziness)
    assert_allclose(sums, [[0, 1], [0, 2], [0, 3]], atol=1e-100)
