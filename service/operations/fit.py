"""The pipeline: read, recipe, admit, choose k, fit, assign, describe, number, store."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from service.core.algorithms import ALGORITHMS
from service.core.selection import WIDEST
from service.core.types import Fit, Ints, Plan, Selection, Step
from service.errors import Damaged, Invalid, NotFound, Notice
from service.operations import plans
from service.operations.admission import admit
from service.operations.context import Context
from service.operations.documents import (
    csv_reply,
    model_document,
    portray,
    selection_document,
    to_json,
    warnings_of,
)
from service.operations.inputs import choose_k, rows_of
from service.operations.numbering import number
from service.operations.upload import Request
from service.registry.model import Model, new_id
from service.registry.replies import Reply
from service.registry.store import Lineage, Overtaken
from service.report.page import selection_page
from service.schemas.options import FitOptions, SelectOptions


def select_k(request: Request[SelectOptions], context: Context) -> Reply:
    options, limits = request.options, context.settings
    plans.check(options, limits)
    with rows_of(request, context) as rows:
        plan = plans.plan_of(options, rows.learnt.recipe, limits)
        _admit_choice(options, plan, rows.sample.values.shape, context)
        selection = choose_k(rows, options, plan, context.run(options.seed, 0.1))
    document = selection_document(selection, rows.learnt.notices)
    if request.wanted == "html":
        return Reply(selection_page(document), "text/html")
    return Reply(to_json(document))


def _admit_choice(
    options: SelectOptions, plan: Plan, shape: tuple[int, ...], context: Context
) -> None:
    k = min(options.k_max or max(WIDEST, 2 * (options.k_min or 1)), shape[0])
    n = min(shape[0], max(ALGORITHMS[plan.algorithm].sweep_rows, 8 * k))
    admit(plan, (n, shape[1]), k, context.claim, context.settings)


def fit(request: Request[FitOptions], context: Context) -> Reply:
    base = context.registry.get(request.options.based_on) if request.options.based_on else None
    if base:
        request.options = plans.inherited(request.options, base)
    options, limits = request.options, context.settings
    plans.check(options, limits)
    if options.source and request.wanted == "csv":
        raise Invalid("A `source` is too large to send back as CSV. Label it with a predict job.")
    with rows_of(request, context) as rows:
        learnt, selection, shape = rows.learnt, None, rows.sample.values.shape
        plan, notices = plans.plan_of(options, learnt.recipe, limits), list(learnt.notices)
        admit(plan, shape, min(plan.k or 2, shape[0]), context.claim, limits)
        if not plan.k and "k" in ALGORITHMS[plan.algorithm].options:
            _admit_choice(options, plan, shape, context)
            selection = choose_k(rows, options, plan, context.run(options.seed, 0.1, 0.5))
            plan = plan.chosen(k=selection.k + selection.stray_clusters)
            notices += _about_choice(selection)
        fitted, description = rows.fit(plan, context.run(options.seed, max(context.progress, 0.1)))
    sizes = description.profiles.sizes
    rank = np.arange(len(sizes)) if options.initial_centers else np.argsort(-sizes, kind="stable")
    portraits = portray(description.profiles, learnt.recipe)
    facts = {
        "options": plans.resolved(options, fitted.plan, learnt),
        "n_rows": rows.n_rows,
        "ignored_columns": [{"name": name, "reason": why} for name, why in learnt.ignored.items()],
        "scores": description.scores._asdict(),
        "selection": selection and selection_document(selection),
    }

    def next_version(lineage: Lineage) -> tuple[Model, Ints | None]:
        previous, unread = (base, []) if base else _previous(options.name, lineage, context)
        labels, next_label, changes, unmatched = number(
            fitted.clustering, learnt.recipe, rank, previous, lineage.next_label
        )
        warnings = warnings_of(notices + fitted.notices + description.notices + unread + unmatched)
        start = [Step(None, None, fitted.first_centers)] if fitted.first_centers is not None else []
        model = Model(
            None,
            options.name,
            None,
            time.time(),
            options.tags or {},
            learnt.recipe,
            fitted.clustering,
            labels,
            next_label,
            portraits,
            description.sketch,
            facts | fit_facts(fitted, labels) | {"changes": changes, "warnings": warnings},
            [step._asdict() for step in start + fitted.trace] if fitted.trace else None,
        )
        return model, None if options.source else fitted.assignment.labels

    return publish(request, context, options.name, next_version, store=options.store is not False)


def _about_choice(selection: Selection) -> list[Notice]:
    if not selection.stray_clusters:
        return selection.notices
    message = (
        f"The data has {selection.k} clusters, and stray outliers take {selection.stray_clusters} "
        "more. "
        f"Remove those rows, or set k={selection.k} to merge them in."
    )
    return [Notice("stray_rows", message)]


def _previous(
    name: str | None, lineage: Lineage, context: Context
) -> tuple[Model | None, list[Notice]]:
    try:
        return context.registry.get(name) if name and lineage.last_version else None, []
    except (NotFound, Damaged):
        message = "The previous version is deleted or damaged, so every cluster has a new label."
        return None, [Notice("labels_not_matched", message)]


def fit_facts(fitted: Fit, labels: Ints) -> dict[str, Any]:
    medoids, tree = fitted.medoid_rows, fitted.tree
    return {
        "inertia": fitted.inertia,
        "objective": None if fitted.objective is None else float(fitted.objective),
        "n_iter": fitted.n_iter,
        "converged": fitted.converged,
        "medoid_rows": None if medoids is None else medoids[labels.argsort()].tolist(),
        "partition_coefficient": fitted.partition_coefficient,
        "tree": tree
        and [
            {
                "children": node.children and list(node.children),
                "label": None if node.cluster is None else int(labels[node.cluster]),
                "size": node.size,
                "inertia": node.inertia,
            }
            for node in tree
        ],
    }


def publish(
    request: Request[Any],
    context: Context,
    name: str | None,
    next_version: Callable[[Lineage], tuple[Model, Ints | None]],
    store: bool = True,
) -> Reply:
    """If another version of the name lands first, this one is made again on top of it."""
    while True:
        context.run(start=0.95).check()
        lineage = context.registry.lineage(name)
        model, positions = next_version(lineage)
        if store:
            model = replace(
                model, id=new_id("m"), version=lineage.last_version + 1 if name else None
            )
        labels = None if positions is None else model.public(positions)
        if request.wanted == "csv" and labels is not None:
            reply = csv_reply(request.table, labels, model.facts["warnings"], model.id)
        else:
            reply = Reply(to_json(model_document(model, []) | {"labels": labels}), created=model.id)
        with suppress(Overtaken):
            if store:
                context.registry.add(model, context.receipt(reply))
            return reply
