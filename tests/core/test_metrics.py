import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core.metrics import COSINE
from tests.data import noise


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cosine_scales_each_row_on_its_own_and_copies_only_if_it_must(dtype):
    X = (noise(50, 21) * np.logspace(-30, 30, 50)[:, None]).astype(dtype)
    X[7] = 0
    lengths = np.linalg.norm(X.astype(float), axis=1, keepdims=True)
    embedded = COSINE.embed(X)
    assert embedded.dtype == dtype
    assert_allclose(embedded, X / np.where(lengths, lengths, 1), 4 * np.finfo(dtype).eps)
    assert_array_equal(np.flatnonzero(COSINE.undefined_rows(embedded)), [7])
    assert COSINE.embed(embedded) is embedded
    assert_array_equal(COSINE.embed(np.vstack([embedded, X])), np.vstack([embedded, embedded]))
