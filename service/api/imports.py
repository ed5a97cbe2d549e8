"""Models that come from another server."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from service.api.parameters import IdempotencyKey
from service.api.responses import Answer
from service.api.spec import TEXT
from service.api.state import RequestContext, Shared
from service.api.uploads import receive_upload
from service.operations import idempotency, importing
from service.schemas import answers
from service.schemas.options import Name

router = APIRouter(prefix="/v1/models", tags=["models"])
NewName = Annotated[
    Name | None,
    Query(description="Makes it the next version of that name. Default: the document's own."),
]
DOCUMENT = {
    "required": True,
    "description": "What `export_model` gave.",
    "content": {"application/json": {"schema": {"type": "object", "additionalProperties": True}}},
}


@router.post(
    "/import",
    status_code=201,
    response_model=answers.Model,
    responses={201: {"headers": {"Location": TEXT}}},
    openapi_extra={"requestBody": DOCUMENT},
)
async def import_model(
    service: Shared,
    context: RequestContext,
    request: Request,
    key: IdempotencyKey,
    name: NewName = None,  # read from the upload, since a form may hold it too
) -> Response:
    """Checks an exported JSON document, and stores its model."""
    service.heavy.check_room()  # spares an upload that would be refused
    upload = await receive_upload(request, context, "json")
    work = partial(importing.import_model, upload, context)
    if key:
        sent_key = key.encode("latin-1")
        work = partial(idempotency.once, work, sent_key, "import_model", upload, context)
    await service.ready.wait()
    return Answer(await service.heavy.run(work, request, context), 201)
