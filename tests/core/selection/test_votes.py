"""The bend of the inertia's curve."""

import numpy as np
import pytest

from service.core.selection.trials import Trial
from service.core.selection.votes import LEAST_BEND, bends_of

KS = np.arange(1.0, 13)


def bends(costs, cut_gain=0):
    trial = Trial(None, 0, cut_gain, effective_k=0, gap_error=0, labels=None, in_range=True)
    return bends_of({k: trial._replace(cost=cost) for k, cost in enumerate(costs, 1)})


def test_a_power_of_k_has_no_bend_and_a_kink_has_its_slopes_ratio():
    assert list(bends(1 / KS).values()) == pytest.approx([1] * 10)
    kinked = np.where(KS <= 4, (KS / 4) ** -3, (KS / 4) ** -1)
    assert bends(kinked)[4] == pytest.approx(3)


@pytest.mark.parametrize("poor", range(4, 11))
def test_one_fit_that_is_worse_than_the_last_makes_no_elbow(poor):
    costs = 1 / KS
    costs[poor - 1] = 1.01 * costs[poor - 2]
    assert max(bends(costs).values()) < LEAST_BEND


def test_a_curve_that_ends_in_poor_fits_falls_as_a_plain_cut_would():
    costs = 1 / np.minimum(KS, 10)
    assert bends(costs, cut_gain=0.1)[10] == pytest.approx(1)


def test_a_poor_fit_just_past_the_elbow_does_not_move_it():
    ks = np.arange(1.0, 61)
    costs = np.where(ks <= 43, (ks / 43) ** -6, (ks / 43) ** -0.2)
    costs[[41, 43]] = 1.07, 1.12  # the last true split gains little, and the fit at 44 is poor
    found = bends(costs)
    assert max(found, key=found.get) == 43
