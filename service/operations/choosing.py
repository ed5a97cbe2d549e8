"""Choosing k, on its own or for a fit."""

from service.core import selection
from service.core.algorithms import ALGORITHMS
from service.core.types import Plan, Selection
from service.distributed.source import Source
from service.operations import plans
from service.operations.admission import admit
from service.operations.context import Context
from service.operations.documents import selection_document, to_json
from service.operations.inputs import Sent, rows_of
from service.operations.upload import Request
from service.registry.replies import Reply
from service.report.page import selection_page
from service.schemas.options import SelectOptions


def select_k(request: Request[SelectOptions], context: Context) -> Reply:
    plans.check(request.options, context.settings)
    with rows_of(request, context) as rows:
        plan = plans.plan_of(request.options, rows.learnt.recipe, context.settings)
        chosen = choose_k(rows, request.options, plan, context, until=1)
    document = selection_document(chosen, rows.learnt.notices)
    if request.wanted == "html":
        return Reply(selection_page(document), "text/html")
    return Reply(to_json(document))


def choose_k(
    rows: Sent | Source, options: SelectOptions, plan: Plan, context: Context, until: float
) -> Selection:
    """`until` is the request's progress once this is done."""
    n, d = rows.sample.values.shape
    widest = min(options.k_max or max(selection.WIDEST, 2 * (options.k_min or 1)), n)
    swept = min(n, max(ALGORITHMS[plan.algorithm].sweep_rows, 8 * widest))
    admit(plan, (swept, d), widest, context.claim, context.settings)
    run, asked = context.run(options.seed, 0.1, until), options.given(*plans.CHOOSING)
    chosen = selection.select_k(rows.sample, plan, run, **asked)
    if n == rows.n_rows:
        return chosen
    scaled = [each._replace(inertia=each.inertia * rows.n_rows / n) for each in chosen.candidates]
    return chosen._replace(candidates=scaled, sample_size=chosen.sample_size or n)
