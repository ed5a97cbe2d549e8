"""From a finished fit to its `Model`: what its clusters are like, and what repeats it."""

import time
from typing import NamedTuple

import numpy as np

from service.core import fitting
from service.core.algorithms.contract import Fit
from service.core.auto.plan import Plan
from service.core.clustering import Clustering
from service.core.density import wide
from service.core.explain.describe import describe
from service.core.explain.rules import MOST_FEATURES, Measured, Rule, most_features
from service.core.explain.sketch import with_steps
from service.core.fitting import Labelling, Rows, Training
from service.core.types import Ints
from service.errors import Notice
from service.operations import planning
from service.operations.choosing import stability_of
from service.operations.context import Context
from service.operations.inheritance import is_auto_scaled
from service.operations.numbering import first_labels
from service.operations.upload import Request, allowance_of
from service.registry.model import Model, Overall
from service.schemas.options import FitOptions
from service.tables.recipe import Learnt, Others, Recipe, find_topics, profile_others
from service.tables.recipe.kinds import Column
from service.tables.recipe.others import without_text
from service.tables.recipe.row_names import typical_names
from service.tables.recipe.topics import are_embeddings
from service.tables.recipe.wording import rule_text


class Solved(NamedTuple):
    """What the steps of a fit have found."""

    options: FitOptions  # with whatever they inherit
    learnt: Learnt
    text: Column | None  # that describes the clusters
    rows: Rows
    plan: Plan
    training: Training
    fitted: Fit
    labelling: Labelling
    keeps_old_centers: bool  # those of `based_on`
    notices: list[Notice]


def model_of(solved: Solved, request: Request[FitOptions], context: Context) -> Model:
    """With the labels of a first fit, and no id yet."""
    options, learnt, text, rows, plan, training, fitted, labelling, _, notices = solved
    centers = fitted.state.centers
    totals = labelling.totals
    clustering = Clustering(plan.algorithm, options.the_metric, fitted.state, totals.weights)
    features = _readable_features(solved, clustering, request, context)
    description = describe(rows, centers, labelling, learnt.recipe, features)
    labels = first_labels(totals.sizes, keep_order=plan.params.sets_order)
    others = _others(solved, request, context)
    trace = fitting.trace(fitted, rows, context.settings.max_trace_rows)
    return Model(
        name=options.name,
        created_at=time.time(),
        tags=options.tags or {},
        options=_resolved(solved, request.model),
        recipe=learnt.recipe,
        is_auto_scaled=is_auto_scaled(request.options, request.model),
        ignored_columns=learnt.ignored,
        n_rows=rows.n,
        clustering=clustering,
        labels=labels,
        next_label=len(labels),
        inertia=labelling.inertia,
        objective=fitted.objective,
        n_iter=fitted.ending.n_iter,
        converged=fitted.ending.converged,
        details=fitted.details.of_rows(training.row_numbers),
        scores=description.scores,
        profiles=description.profiles,
        others=others and others[:-1],
        overall=Overall(learnt.means, others[-1] if others else {}),
        rules=[_worded(rule, learnt.recipe) for rule in description.rules],
        typical_names=_typical_names(solved, request, context),
        topics=find_topics(text, labelling, rows.sample.points.weights) if text else None,
        sketch=with_steps(description.sketch, rows, trace),
        norm=description.norm,
        ranges=description.ranges,
        baseline=description.baseline,
        trace=trace,
        selection=plan.selection,
        stability=stability_of(rows, labelling.assignment.labels, plan, context),
        warnings=wide.with_advice(notices + fitted.notices, training.points) + description.notices,
    )


def _resolved(solved: Solved, base: Model | None) -> FitOptions:
    algorithm = solved.plan.algorithm
    resolved = planning.resolved(solved.options, algorithm, solved.fitted.params, solved.learnt)
    if base and solved.keeps_old_centers:  # only they repeat this fit
        return resolved.model_copy(update={"based_on": base.id})
    return resolved


def _others(solved: Solved, request: Request[FitOptions], context: Context) -> list[Others] | None:
    """Of a source, only the features are read."""
    if solved.rows.in_files:
        return None
    labels = solved.labelling.assignment.labels
    weights = solved.rows.sample.points.given_weights
    k = len(solved.labelling.totals.sizes)
    others = profile_others(request.table, solved.learnt, labels, weights, k, allowance_of(context))
    return list(map(without_text, others)) if solved.options.keep_text is False else others


def _worded(rule: Measured | None, recipe: Recipe) -> Rule | None:
    return rule.worded(rule_text(rule.conditions, recipe)) if rule else None


def _readable_features(
    solved: Solved, clustering: Clustering, request: Request[FitOptions], context: Context
) -> Ints:
    """Those that a rule may use. A place in an embedding means nothing to a reader."""
    features = np.flatnonzero(~solved.learnt.recipe.is_in_vector)
    if len(features) > MOST_FEATURES and _may_be_embeddings(solved, request, context):
        return features[:0]
    most = most_features(clustering.k)
    if len(features) <= most:
        return features
    return features[np.argsort(-clustering.influences()[features], kind="stable")[:most]]


def _may_be_embeddings(solved: Solved, request: Request[FitOptions], context: Context) -> bool:
    if solved.rows.in_files:
        return True
    return are_embeddings(request.table, solved.learnt, allowance_of(context))


def _typical_names(
    solved: Solved, request: Request[FitOptions], context: Context
) -> list[list[str]] | None:
    if solved.rows.in_files or solved.options.keep_text is False:
        return None
    typical_rows = solved.labelling.totals.typical_rows
    return typical_names(request.table, solved.learnt, typical_rows, allowance_of(context))
