"""Storing a model as its name's next version, and answering with it."""

from dataclasses import replace
from typing import Any

from service.operations.context import Context
from service.operations.documents import answer_bytes, model_document
from service.operations.labelled import admit_outputs, file_reply
from service.operations.upload import Request
from service.registry.artifact import artifact_bytes
from service.registry.model import Model, new_id
from service.registry.outputs import Assigned, Outputs, fields_of, included, outputs_of
from service.registry.replies import Reply, to_json
from service.registry.store import Lineage, Overtaken

LABEL_BYTES = 8  # in an array, and again as JSON text with room to grow


def publish(
    model: Model,
    lineage: Lineage,
    assigned: Assigned | None,
    request: Request[Any],
    context: Context,
) -> Reply | None:
    """None if another process stored the name's next version first."""
    run = context.run(start=0.95)
    run.check()
    model = replace(model, id=new_id("m"), version=lineage.last_version + 1 if model.name else None)
    claimed = context.claim.size
    reply = answer(model, assigned, request, context)
    run.check()
    try:
        with context.claim.holding(artifact_bytes(model)):
            context.registry.add(model, context.receipt(reply))
    except Overtaken:
        context.claim.settle(claimed)
        return None
    return reply


def answer(
    model: Model, assigned: Assigned | None, request: Request[Any], context: Context
) -> Reply:
    """`assigned` is None for the rows of a `source`, which get no labels."""
    run = context.run()
    outputs: Outputs = {}
    n_rows = assigned.rows.points.n if assigned else 0
    if assigned:
        include = included(model, request.options.include, is_file=request.wanted != "json")
        context.claim.grow(LABEL_BYTES * n_rows)
        admit_outputs(n_rows, model, include, context)
        outputs = (fields_of if request.wanted == "json" else outputs_of)(model, assigned, include)
        run.check()
    if request.wanted != "json":
        reply = file_reply(model, outputs, model.warnings, request, context)
        return replace(reply, created=model.id)
    context.claim.grow(answer_bytes(model) + LABEL_BYTES * n_rows)
    document = model_document(model, []) | {"labels": None} | outputs
    run.check()
    return Reply(to_json(document), created=model.id)
