"""Models that leave this server."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from service.api.parameters import Ref
from service.api.responses import Answer
from service.api.state import RequestContext, Shared
from service.operations.exporting import export
from service.schemas.exports import ExportOptions

router = APIRouter(prefix="/v1/models", tags=["models"])
SQL = {"text/plain": {"schema": {"type": "string"}}}


@router.get("/{ref}/export", response_model=dict[str, Any], responses={200: {"content": SQL}})
async def export_model(
    service: Shared,
    context: RequestContext,
    request: Request,
    ref: Ref,
    options: Annotated[ExportOptions, Query()],
) -> Response:
    """The model as one JSON document, which another server can import, or as a SQL query."""

    def write() -> Response:
        model = service.registry.load(ref)
        response = Answer(export(model, options, context))
        filename = f"{model.id}.{options.format}"
        response.headers["Content-Disposition"] = f'attachment; filename="{filename}"'
        return response

    return await service.downloads.run(write, request, context)
