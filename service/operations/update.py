"""The next version of a model, moved by new rows."""

import time
from dataclasses import replace

import numpy as np

from service.core import fitting
from service.core.clustering import Clustering
from service.core.explain.describe import score
from service.core.explain.profiles import (
    Profiles,
    overall,
    summary_of,
    with_extremes,
    with_running_means,
)
from service.core.explain.ranges import widened
from service.core.fitting import Labelling
from service.core.matching import Matching
from service.core.observed import Summary
from service.operations.context import Context
from service.operations.evaluate import weighted_rows
from service.operations.labelled import check_form
from service.operations.numbering import changes_between
from service.operations.ordering import feature_means, with_order_checked
from service.operations.publishing import publish
from service.operations.upload import Request
from service.registry.model import Model
from service.registry.outputs import Assigned
from service.registry.replies import Reply
from service.schemas.options import UpdateOptions


def update(request: Request[UpdateOptions], context: Context) -> Reply:
    assert request.ref
    check_form(request)
    name = request.the_model.name
    claimed = context.claim.size
    with context.registry.turn(name, context.run().check):
        while True:  # until no other process stores a version in between
            lineage = context.registry.lineage(name)
            base = context.registry.load(request.ref)  # afresh, so that racing updates all count
            model, assigned = _moved(base, request, context)
            model = replace(model, next_label=max(base.next_label, lineage.next_label))
            if reply := publish(model, lineage, assigned, request, context):
                return reply
            del model, assigned
            context.claim.settle(claimed)


def _moved(
    base: Model, request: Request[UpdateOptions], context: Context
) -> tuple[Model, Assigned]:
    """The model, and the clusters that it gives the rows."""
    options = request.options
    rows, notices = weighted_rows(request, base, context)
    decay = 1 if options.decay is None else options.decay
    with context.claim.stage():  # the rows that count may be copied
        clustering = base.clustering.updated(rows.sample, decay)
    labelling = fitting.label(rows, clustering.state)
    summary = summary_of(rows.sample, clustering.centers, labelling, base.recipe)
    extremes = summary.extremes

    model = replace(
        base,
        created_at=time.time(),
        tags=base.tags if options.tags is None else options.tags,
        n_rows=base.n_rows + rows.n,
        clustering=clustering,
        inertia=labelling.inertia,
        objective=None,
        n_iter=1,
        converged=True,
        scores=score(rows, clustering.centers, labelling, summary),
        profiles=with_extremes(_profiles(base, clustering, summary, labelling, decay), extremes),
        ranges=base.ranges and widened(base.ranges, overall(extremes), base.recipe),
        rules=None,  # they were measured on the old centres' clusters
        trace=None,
        selection=None,
        stability=None,
        warnings=notices,
    )
    model = with_order_checked(model, feature_means(model))
    every = np.arange(base.k, dtype=np.int32)
    changes = changes_between(base, model, Matching(old=every, new=every), base.clustering.centers)
    return replace(model, changes=changes), Assigned(rows.sample, labelling.assignment)


def _profiles(
    base: Model, clustering: Clustering, summary: Summary, labelling: Labelling, decay: float
) -> Profiles:
    """The base's, with the sizes and means that the new rows give them."""
    profiles = replace(base.profiles, sizes=base.profiles.sizes + labelling.totals.sizes)
    if not clustering.metric.centers_are_means:
        return profiles
    # Format 1 counted fills in its means, and places are averaged on the globe, as centres are.
    if profiles.filled_shares is None or not clustering.metric.allows_scaling:
        centers = base.in_input_units(clustering.centers)
        return replace(profiles, means=np.take_along_axis(centers, profiles.features, axis=1))
    past = decay * base.clustering.weights
    return with_running_means(profiles, past, summary, labelling)
