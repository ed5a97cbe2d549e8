"""Public labels. A later version keeps the labels of the clusters that it shares with its base."""

from typing import Any, NamedTuple

import numpy as np

from service.core.matching import match_centers
from service.core.metrics import METRICS
from service.core.types import Clustering, Ints
from service.errors import Notice
from service.registry.model import Model
from service.tables.recipe import Recipe
from service.tables.table import fold


class Numbering(NamedTuple):
    labels: Ints
    next_label: int
    changes: dict[str, Any] | None
    notices: list[Notice]


def number(
    clustering: Clustering, recipe: Recipe, rank: Ints, base: Model | None, next_label: int
) -> Numbering:
    """Clusters that are new get unused labels, in the order of `rank`."""
    labels, kept, notices = np.full(len(rank), -1), [], []
    if base:
        next_label, metric = max(next_label, base.next_label), METRICS[clustering.metric]
        theirs, ours = (
            [fold(name) for name in base.recipe.features],
            [fold(name) for name in recipe.features],
        )
        if sorted(theirs) == sorted(ours) and METRICS[base.clustering.metric].embed is metric.embed:
            places = {name: j for j, name in enumerate(theirs)}
            centers = base.in_input_units(base.clustering.centers)
            centers = (
                centers if theirs == ours else centers.take([places[name] for name in ours], axis=1)
            )
            old, new, shifts = match_centers(
                metric.embed(recipe.scaled(centers)), clustering.centers, metric
            )
            labels[new] = base.labels[old]
            kept = sorted(zip(labels[new].tolist(), shifts.tolist(), strict=True))
        else:
            message = (
                f"The features or metric differ from those of {base.id}, so no cluster keeps its "
                "label."
            )
            notices.append(Notice("labels_not_matched", message))
    fresh = rank[labels[rank] < 0]
    labels[fresh] = np.arange(next_label, next_label + len(fresh))
    changes = changes_from(base, kept, labels) if base else None
    return Numbering(labels, next_label + len(fresh), changes, notices)


def changes_from(base: Model, kept: list[tuple[int, float]], labels: Ints) -> dict[str, Any]:
    return {
        "based_on": base.id,
        "kept": [{"label": label, "shift": shift} for label, shift in kept],
        "added": np.setdiff1d(labels, base.labels).tolist(),
        "removed": np.setdiff1d(base.labels, labels).tolist(),
    }
