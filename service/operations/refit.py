"""A second try at a fit, from the centres of the model that it is `based_on`.

Many partitions are about equally good, and a fresh search may find another of them every month. So
the old one stays, as the new rows have moved it, unless the fresh one is clearly better.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from service.core.algorithms.contract import Fit
from service.core.algorithms.params import Params, Restartable
from service.core.fitting import Labelling
from service.core.types import Floats, Ints
from service.errors import Invalid
from service.operations.context import Context
from service.operations.former import (
    Sent,
    centers_of,
    former_positions,
    in_changed_units,
    is_comparable,
    moved,
)
from service.registry.model import Model

CLEARLY_BETTER = 0.05  # the share of the objective that a fresh search must save

Result = tuple[Fit, Labelling]


def from_old_centers(
    base: Model, sent: Sent, fresh: Result, fit: Callable[[Params], Result], context: Context
) -> Result | None:
    """None if the fresh result stands: it is optimal, clearly better, the same or the only one."""
    fitted, labelling = fresh
    params = fitted.params
    if not isinstance(params, Restartable) or params.start is not None or params.k != base.k:
        return None
    if fitted.is_optimal:
        return None
    start = _old_centers(base, in_changed_units(base, sent) or sent, context)
    if start is None:
        return None
    try:
        old, old_labelling = fit(replace(params, start=start))
    except Invalid:  # a cluster was left with no rows
        return None
    assert fitted.objective is not None and old.objective is not None
    if fitted.objective < (1 - CLEARLY_BETTER) * old.objective:
        return None
    if _group_alike(labelling.assignment.labels, old_labelling.assignment.labels, base.k):
        return None
    return old, old_labelling


def _old_centers(base: Model, sent: Sent, context: Context) -> Floats | None:
    """(k, features), scaled as the new rows are. None if any has no place among them."""
    if is_comparable(base, sent):
        centers = moved(base.clustering.centers, base, sent)
    else:
        positions = former_positions(base, sent, context)
        every = np.arange(base.k)
        if not np.isin(every, positions).all():
            return None
        centers = centers_of(positions, every, sent)
    return sent.rows.points.metric.restore(centers)


def _group_alike(labels: Ints, others: Ints, k: int) -> bool:
    """Whether two labellings with k clusters each differ only in their numbers."""
    counterparts = np.empty(k + 1, others.dtype)  # the last is for -1
    counterparts[labels] = others
    return np.array_equal(counterparts[labels], others)
