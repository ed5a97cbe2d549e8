"""Public labels. A later version keeps the labels of the clusters that it shares with its base."""

from dataclasses import replace
from functools import partial

import numpy as np

from service.core.matching import Matching, match_labels
from service.core.rows import Points
from service.core.types import Floats, Ints
from service.errors import Damaged, NotFound, Notice
from service.operations.context import Context
from service.operations.former import (
    Sent,
    centers_of,
    former_positions,
    in_changed_units,
    is_comparable,
    moved,
)
from service.phrases import listed
from service.registry.model import Model
from service.registry.store import Lineage
from service.schemas.answers import Changes, Kept

MATCHING_COPIES = 4  # of the base's state, as it is brought into the new model's space and searched


def first_labels(sizes: Ints, keep_order: bool) -> Ints:
    """By position: from 0 by falling size, or in the order that the clusters have."""
    if keep_order:
        return np.arange(len(sizes))
    return np.argsort(-sizes, kind="stable").argsort()


def numbered_after(
    model: Model, sent: Sent, based_on: Model | None, lineage: Lineage, context: Context
) -> Model:
    """The model with its base's labels and names. Other clusters get unused labels, in order."""
    base, notices = _base(model.name, based_on, lineage, context)
    labels = np.full(model.k, -1)
    if not base:
        return _with_labels(model, labels, lineage.next_label, notices)
    matching, old_centers = _match(base, model, sent, context)
    if len(matching.old) < min(base.k, model.k) and (converted := in_changed_units(base, sent)):
        other_matching, other_centers = _match(base, model, converted, context)
        if len(other_matching.old) > len(matching.old):
            matching, old_centers = other_matching, other_centers
            notices.append(_about_units(base, converted))
    if not len(matching.old) and not is_comparable(base, sent):
        message = (
            f"The features or metric differ from {base.id}'s, and it cannot label these rows, so "
            "every label is new."
        )
        notices.append(Notice("labels_not_matched", message))
    labels[matching.new] = base.labels[matching.old]
    model = _with_labels(model, labels, max(lineage.next_label, base.next_label), notices)
    changes = changes_between(base, model, matching, old_centers)
    kept = {each.label for each in changes.kept}
    names = {label: name for label, name in base.cluster_names.items() if label in kept}
    return replace(model, changes=changes, cluster_names=names)


def _about_units(base: Model, converted: Sent) -> Notice:
    recipe = converted.recipe
    changed = np.unique(recipe.owners[converted.factors != 1])
    message = (
        f"Taken to be in another unit than in {base.id}, so that the clusters keep their labels: "
        f"{listed([recipe.columns[place] for place in changed])}. Predict needs the new unit."
    )
    return Notice("unit_changed", message)


def _with_labels(model: Model, labels: Ints, next_label: int, notices: list[Notice]) -> Model:
    """Clusters whose label is -1 are numbered from `next_label`."""
    unmatched = model.order[labels[model.order] < 0]
    labels[unmatched] = next_label + np.arange(len(unmatched))
    next_label += len(unmatched)
    return replace(model, labels=labels, next_label=next_label, warnings=model.warnings + notices)


def _base(
    name: str | None, based_on: Model | None, lineage: Lineage, context: Context
) -> tuple[Model | None, list[Notice]]:
    """The model whose labels are kept: `based_on`, or else the name's newest version."""
    if based_on and lineage.last_version and based_on.name != name:
        message = (
            f"Labels are those of {based_on.id}, and may mean other clusters in earlier versions."
        )
        return based_on, [Notice("labels_from_elsewhere", message)]
    if based_on or not name or not lineage.last_version:
        return based_on, []
    try:
        return context.registry.load(name), []
    except (NotFound, Damaged):
        message = "The previous version is deleted or damaged, so every cluster has a new label."
        return None, [Notice("labels_not_matched", message)]


def _match(base: Model, model: Model, sent: Sent, context: Context) -> tuple[Matching, Floats]:
    """The pairs of clusters, and the old centre of each pair in the new model's space."""
    state = model.clustering.state
    old_state = base.clustering.state
    run = context.run()
    with context.claim.stage():
        context.claim.grow(MATCHING_COPIES * (old_state.nbytes + state.nbytes))
        if is_comparable(base, sent):
            move = partial(moved, base=base, sent=sent)
            matching = state.match(old_state, move, model.clustering.metric, run)
            return matching, move(old_state.centers[matching.old])
        former = former_positions(base, sent, context)
        present = sent.rows.assign(state).labels
        matching = match_labels(former, present, sent.rows.points.weights)
        if not len(matching.old):
            return matching, old_state.centers[:0]
        return matching, centers_of(former, matching.old, sent)


def changes_between(base: Model, model: Model, matching: Matching, old_centers: Floats) -> Changes:
    """`old_centers` are those of the matched clusters, in the model's space."""
    kept = []
    if len(matching.old):
        metric = model.clustering.metric
        raw = Points(old_centers, None, metric).raw_to_own(matching.new, model.clustering.centers)
        pairs = zip(base.labels[matching.old].tolist(), metric.from_raw(raw).tolist(), strict=True)
        kept = [Kept(label, shift) for label, shift in sorted(pairs)]
    return Changes(
        based_on=str(base.id),
        kept=kept,
        added=np.setdiff1d(model.labels, base.labels).tolist(),
        removed=np.setdiff1d(base.labels, model.labels).tolist(),
    )
