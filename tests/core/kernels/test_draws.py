import numpy as np
from numpy.testing import assert_allclose

from service.core.kernels.draws import draw_rows, sensitivities


def test_rows_are_drawn_with_their_chances_and_independently():
    chances = np.tile([0, 0.01, 0.5, 1, 7], 20_000)
    weights = np.full(len(chances), 2.0)
    taken = np.zeros((2, len(chances)), bool)
    for own, counter in zip(taken, (0, 2**52 + 12_345), strict=True):
        rows, raised = draw_rows(chances, weights, counter)
        own[rows] = True
        assert_allclose(raised, 2 / np.minimum(chances[rows], 1))
        assert_allclose(own.reshape(-1, 5).mean(0), [0, 0.01, 0.5, 1, 1], rtol=0.2, atol=0)
    halves = taken[:, 2::5]
    assert abs(np.corrcoef(*halves)[0, 1]) < 0.03
    assert abs(np.corrcoef(halves[0, 1:], halves[0, :-1])[0, 1]) < 0.03


def test_sensitivities():
    rng = np.random.default_rng(0)
    weights, raw = rng.random((2, 50))
    labels = rng.integers(3, size=50, dtype=np.int32)
    per_row = rng.random(3)
    expected = weights * (raw * 0.3 + per_row[labels])
    assert_allclose(sensitivities(weights, labels, raw, 0.3, per_row), expected)
