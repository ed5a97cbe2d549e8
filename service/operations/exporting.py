"""A model that leaves this server as a JSON document, or as SQL."""

from functools import partial

from service.errors import Invalid
from service.operations.context import Context
from service.operations.documents import answer_bytes
from service.registry.model import Model
from service.registry.portable import to_document
from service.registry.replies import Reply
from service.schemas.exports import ExportOptions


def export(model: Model, options: ExportOptions, context: Context) -> Reply:
    if options.format == "sql":
        from service.operations.as_sql import model_as_sql  # sqlglot would slow every start

        return Reply(model_as_sql(model, options, context).encode(), "text/plain")
    if given := list(options.model_dump(exclude={"format"}, exclude_none=True)):
        raise Invalid(f"`{given[0]}` is an option of SQL. Add `format=sql`.")
    claim = partial(context.claim.grow, instead="a larger budget")
    claim(answer_bytes(model))
    return Reply(to_document(model, claim))
