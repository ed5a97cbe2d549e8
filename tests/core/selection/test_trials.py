import pytest
from numpy.testing import assert_allclose

from service.core.algorithms import kmeans
from service.core.rows import Points, merge_equal
from service.core.selection import Question
from service.core.selection.trials import ECONOMY
from tests.data import plain_distances
from tests.hard import HARD


@pytest.mark.parametrize("kind", HARD)
def test_a_trial_of_k_means_is_about_as_good_as_a_fit(kind):
    points = merge_equal(Points(HARD[kind](400, 4, 0), None)).points
    params = kmeans.KMeansParams(k=6)
    trial = Question(kmeans.ALGORITHM, params).fit(points, 6, ECONOMY)
    raw = trial.nearest(points).raw
    assert_allclose(raw, plain_distances(points.values, trial.state.centers).min(1))
    assert raw @ points.weights < 1.05 * kmeans.fit(points, params).objective
