"""A model that leaves this server as a JSON document."""

from service.operations.context import Context
from service.operations.documents import answer_bytes
from service.operations.upload import allowance_of
from service.registry.model import Model
from service.registry.portable import to_document
from service.registry.replies import Reply


def export_json(model: Model, context: Context) -> Reply:
    context.claim.grow(answer_bytes(model), instead="a larger budget")
    return Reply(to_document(model, allowance_of(context)))
