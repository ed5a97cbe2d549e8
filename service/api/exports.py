"""Models that leave this server, and models that come from another."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from service.api.parameters import Ref
from service.api.responses import respond
from service.api.state import RequestContext, Shared
from service.operations.exporting import export_json

router = APIRouter(prefix="/v1/models", tags=["models"])
ExportFormat = Annotated[Literal["json"], Query(description="`json` holds the whole model.")]


@router.get("/{ref}/export", response_model=dict[str, Any])
async def export_model(
    service: Shared,
    context: RequestContext,
    request: Request,
    ref: Ref,
    format: ExportFormat = "json",
) -> Response:
    """The model as one JSON document, which another server can import."""

    def write() -> Response:
        model = service.registry.load(ref)
        response = respond(export_json(model, context))
        response.headers["Content-Disposition"] = f'attachment; filename="{model.id}.{format}"'
        return response

    return await service.downloads.run(write, request, context)
