"""Assigning new rows to a stored model's clusters."""

from typing import Any

from service.core.placing import place
from service.distributed.labelling import label_source
from service.operations.context import Context
from service.operations.labelled import admit_outputs, check_form, file_reply
from service.operations.upload import Request
from service.registry.outputs import Assigned, fields_of, included, out_of_range, outputs_of
from service.registry.replies import Reply, to_json
from service.schemas.options import BatchOptions, PredictOptions


def predict(request: Request[Any], context: Context) -> Reply:
    model = request.the_model
    options: PredictOptions = request.options
    is_json = request.wanted == "json"
    include = included(model, options.include, is_file=not is_json)
    if is_json:
        include = ["distances", *include]
    check_form(request)
    admit_outputs(request.table.n, model, include, context)

    allowance = request.allowance
    dataset, notices = model.recipe.transform(request.table, (), options.na_values, allowance)
    notices += out_of_range(model, dataset)
    rows = place(dataset, model.clustering.metric, allowance.run)
    assigned = Assigned(rows, rows.assign(model.clustering.state))
    outputs = (fields_of if is_json else outputs_of)(model, assigned, include)
    allowance.run.check()
    if not is_json:
        return file_reply(model, outputs, notices, request, context)
    answer = {"model_id": model.id, "version": model.version, **outputs}
    return Reply(to_json(answer | {"warnings": notices}))


def predict_batch(request: Request[BatchOptions], context: Context) -> Reply:
    """As `predict`, but the rows may lie in files, which are then written out with their labels."""
    options = request.options
    if not options.source:
        return predict(request, context)
    return Reply(to_json(label_source(options, request.the_model, context.settings, context.run())))
