"""Choosing k or the algorithm, on its own or for a fit."""

from dataclasses import replace

from service.core import auto
from service.core.algorithms.contract import Algorithm, AnyAlgorithm
from service.core.algorithms.params import KParams, Params
from service.core.auto.plan import AutoParams, Plan
from service.core.fitting import Rows, training_rows
from service.core.selection import Question, choose, cost, narrowed, stabilities, stability_cost
from service.core.types import Floats, Ints
from service.operations.admission import admitted
from service.operations.context import Context
from service.operations.inputs import prepared_rows
from service.operations.planning import params_of
from service.operations.upload import Request
from service.registry.replies import Reply, to_json
from service.report.page import selection_page
from service.schemas.options import SelectOptions


def select_k(request: Request[SelectOptions], context: Context) -> Reply:
    options = request.options
    params = params_of(options, context.settings)
    with prepared_rows(request, options, context) as (learnt, rows):
        selection = _choose(rows, options, params, context, until=1).selection
    assert selection
    selection = replace(selection, warnings=learnt.notices + selection.warnings)
    if request.wanted == "html":
        return Reply(selection_page(selection), "text/html")
    return Reply(to_json(selection))


def plan_fit(
    rows: Rows, options: SelectOptions, params: Params, context: Context, until: float
) -> Plan:
    """Chooses whatever the options leave open. `until` is the request's progress after that."""
    algorithm = options.the_algorithm
    if isinstance(algorithm, Algorithm):
        if not isinstance(params, KParams) or params.k:
            return Plan(algorithm, params, None)
        _require_affordable(rows, algorithm, replace(params, k=options.k_min or 1), context)
    return _choose(rows, options, params, context, until)


def _choose(
    rows: Rows, options: SelectOptions, params: Params, context: Context, until: float
) -> Plan:
    algorithm = options.the_algorithm
    rows = rows.under(context.run(options.seed, start=context.progress, end=until))
    if isinstance(params, AutoParams):
        asked = rows, params, options.k_min, options.k_max
        with admitted(auto.cost(*asked), algorithm, context):
            return auto.choose(*asked)

    assert isinstance(algorithm, Algorithm)
    assert isinstance(params, KParams)
    question = Question(algorithm, params, options.k_min, options.k_max, options.method or "auto")
    with context.claim.stage():
        question = narrowed(rows, question, context.settings.max_k)
    with admitted(cost(rows, question), algorithm, context):
        selection = choose(rows, question)
    return Plan(algorithm, replace(params, k=selection.k_to_fit), selection)


def _require_affordable(
    rows: Rows, algorithm: AnyAlgorithm, cheapest: KParams, context: Context
) -> None:
    """Refuses, before k is chosen, a fit that is past the limits even at the lowest k."""
    with context.claim.stage():
        fit_cost = algorithm.cost(training_rows(rows.sample, algorithm).points, cheapest)
        with admitted(fit_cost, algorithm, context):
            pass


def stability_of(rows: Rows, labels: Ints, plan: Plan, context: Context) -> Floats | None:
    """(k,) for the clusters of a fit, which gave the sample these labels. None if k was given."""
    algorithm, params, selection, _ = plan
    if not (selection and selection.candidates and isinstance(params, KParams)):
        return None
    question = Question(algorithm, params)
    points = rows.sample.points
    with admitted(stability_cost(points, params.k, question), algorithm, context):
        return stabilities(points, labels, params.k, question)
