"""A fit: prepare the rows, choose the algorithm and k, admit, fit, describe and publish."""

from functools import partial

from service.core import fitting
from service.core.algorithms.contract import Fit
from service.core.auto.plan import Plan
from service.core.fitting import Labelling, Rows, Training
from service.errors import Invalid, Notice
from service.operations import ordering, planning
from service.operations.admission import admitted
from service.operations.choosing import plan_fit
from service.operations.context import Context
from service.operations.describing import Solved, model_of
from service.operations.former import Sent
from service.operations.inheritance import inherited
from service.operations.inputs import prepared_rows
from service.operations.labelled import check_form
from service.operations.numbering import numbered_after
from service.operations.packing import until_packed
from service.operations.publishing import answer, publish
from service.operations.refit import from_old_centers
from service.operations.upload import Request, allowance_of
from service.registry.model import Model
from service.registry.outputs import Assigned
from service.registry.replies import Reply
from service.registry.store import Lineage
from service.schemas.options import FitOptions
from service.tables.recipe import text_column

# A job's progress after these stages.
CHOSEN = 0.5
FITTED = 0.9


def fit(request: Request[FitOptions], context: Context) -> Reply:
    options = request.options
    base = request.model
    allowance = allowance_of(context)
    notices: list[Notice] = []
    if base:
        options, notices = inherited(options, base, request.sent, allowance)
    params = planning.params_of(options, context.settings)
    _check_request(request, options)

    with prepared_rows(request, options, context) as (learnt, rows):
        notices += learnt.notices
        text = None
        if _reads_text(options):
            text = text_column(request.table, learnt, options.text_column, allowance, notices)
        order = ordering.order_values(request.sent, learnt.recipe, options, allowance)

        plan = plan_fit(rows, options, params.scaled(learnt.recipe), context, until=CHOSEN)
        notices += plan.selection.notices_for_fit if plan.selection else []

        rows = rows.under(context.run(options.seed, start=context.progress, end=FITTED))
        training = fitting.training_rows(rows.sample, plan.algorithm)
        sent = Sent(request.sent, learnt.recipe, rows.sample)
        attempt = partial(_attempt, rows, training, sent, base, context)
        most_k = min(options.k_max or context.settings.max_k, training.points.n)
        plan, (fitted, labelling, is_kept), raised = until_packed(attempt, plan, most_k)
        notices += raised

    solved = Solved(
        options, learnt, text, rows, plan, training, fitted, labelling, is_kept, notices
    )
    model = model_of(solved, request, context)
    means = ordering.cluster_means(model, order, labelling.assignment.labels, rows.sample.points)
    model = ordering.numbered_by(model, means)
    assigned = None if rows.in_files else Assigned(rows.sample, labelling.assignment)

    def following(lineage: Lineage) -> Model:
        version = numbered_after(model, sent, base, lineage, context)
        return ordering.with_order_checked(version, means)

    if options.store is False:
        lineage = context.registry.lineage(model.name)
        return answer(following(lineage), assigned, request, context)
    with context.registry.turn(model.name, context.run().check):
        while True:  # until no other process stores a version in between
            lineage = context.registry.lineage(model.name)
            if reply := publish(following(lineage), lineage, assigned, request, context):
                return reply


def _attempt(
    rows: Rows, training: Training, sent: Sent, base: Model | None, context: Context, plan: Plan
) -> tuple[Fit, Labelling, bool]:
    """Also says whether the fit from the base's centres was kept."""
    algorithm, params, _, ready = plan
    fitting.require_separable(rows, training, params.clusters or 1)
    solve = partial(fitting.fit, rows, training, algorithm)
    with admitted(algorithm.cost(training.points, params), algorithm, context):
        fresh = solve(params, ready)
        kept = from_old_centers(base, sent, fresh, solve, context) if base else None
    fitted, labelling = kept or fresh
    return fitted, labelling, bool(kept)


def _check_request(request: Request[FitOptions], options: FitOptions) -> None:
    if options.source and (request.wanted != "json" or options.include):
        raise Invalid(
            "A `source` is too large to send back, so accept JSON and leave out `include`. Label "
            "it with a predict job."
        )
    if options.text_column and not _reads_text(options):
        raise Invalid(
            "No text is read with a `source` or keep_text=false. Leave out `text_column`."
        )
    check_form(request)


def _reads_text(options: FitOptions) -> bool:
    return not options.source and options.keep_text is not False
