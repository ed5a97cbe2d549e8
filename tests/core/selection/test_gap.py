import numpy as np
import pytest
from numpy.testing import assert_array_equal

from service.core.algorithms import kmeans
from service.core.algorithms.params import LloydParams
from service.core.rows import Points
from service.core.selection.gap import uniform_references
from tests.data import noise


@pytest.mark.parametrize("k", [1, 4, 40, 150])
def test_a_reference_costs_about_what_a_fit_of_it_does(k):
    reference = uniform_references(Points(noise(1500, 4), None), 150)[0]
    rows = reference.points
    fitted = kmeans.solve(rows, LloydParams(k=k, effort="fast")).partition
    assert reference.mean_cost(k) == pytest.approx(fitted.cost / rows.n, rel=0.05)


def test_a_longer_range_changes_no_reference():
    short, long = (uniform_references(Points(noise(300, 3), None), k) for k in (5, 60))
    assert len(short) == len(long) > 1
    for one, other in zip(short, long, strict=True):
        assert_array_equal(one.points.values, other.points.values)
        assert_array_equal(one.seeds, other.seeds[:5])
    assert not np.array_equal(short[0].points.values, short[1].points.values)
