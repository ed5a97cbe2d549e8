"""Which of a new model's clusters are an old model's."""

from typing import NamedTuple

import numpy as np

from service.core.metrics import Metric
from service.core.points import Points
from service.core.types import Floats, Ints


class Matching(NamedTuple):
    old: Ints
    new: Ints
    shifts: Floats


def match_centers(old: Floats, new: Floats, metric: Metric) -> Matching:
    """One to one, closest pairs first, so that a cluster which stayed put always keeps its label.

    A cluster that vanished must not be taken for one that appeared elsewhere. So a pair counts only
    if it is closer than each of its centres is to the nearest other centre of its own model, or if
    each is the other's nearest and that holds for one of them.
    """
    pairs: dict[int, int] = {}
    apart = _distances(new, old, metric) if len(old) and len(new) else np.empty((0, 0))
    if apart.size:
        close_for_old = apart < _spacing(old, metric)[:, None]
        close_for_new = apart < _spacing(new, metric)
        mutual = (apart == apart.min(0)) & (apart == apart.min(1, keepdims=True))
        olds, news = np.nonzero(
            np.where(mutual, close_for_old | close_for_new, close_for_old & close_for_new)
        )
        taken = set()
        for i in apart[olds, news].argsort(kind="stable"):
            if olds[i] not in pairs and news[i] not in taken:
                pairs[olds[i]] = news[i]
                taken.add(news[i])
    olds, news = np.array(sorted(pairs.items()), int).reshape(-1, 2).T
    return Matching(olds, news, apart[olds, news])


def _distances(rows: Floats, others: Floats, metric: Metric) -> Floats:
    return metric.from_raw(Points(rows, None, metric).raw_distances(others))


def _spacing(centers: Floats, metric: Metric) -> Floats:
    apart = _distances(centers, centers, metric)
    np.fill_diagonal(apart, np.inf)
    return np.asarray(apart.min(0))
