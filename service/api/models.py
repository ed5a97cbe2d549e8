"""Looking up, listing, aliasing and deleting models."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import HTMLResponse

from service.api.bodies import small_body
from service.api.parameters import Ref
from service.api.responses import Answer, as_json
from service.api.spec import BINARY
from service.api.state import RequestContext, Shared
from service.operations.context import Context
from service.operations.documents import answer_bytes, model_document
from service.operations.editing import edit, read_edits
from service.registry.model import Model
from service.registry.replies import Reply
from service.registry.store import Registry
from service.report.page import model_page
from service.schemas import answers
from service.schemas.edits import Edits
from service.schemas.options import AlgorithmName, Name

router = APIRouter(prefix="/v1/models", tags=["models"])
Alias = Annotated[Name, Path(examples=["prod"])]

MOST_EDIT_BYTES = 2**21  # room to name 10,000 clusters
EDITS_BODY = {
    "required": True,
    "content": {"application/json": {"schema": Edits.model_json_schema()}},
}
REPORT_BYTES = 2**24  # drawing a page was measured at up to 9 MB, once Matplotlib is loaded


def _document(registry: Registry, model: Model) -> dict[str, Any]:
    return model_document(model, registry.aliases_of([model.id])[model.id])


def _claim_document(model: Model, context: Context) -> None:
    context.claim.grow(answer_bytes(model), instead="a larger budget")


@router.get("", response_model=answers.ModelPage)
def list_models(
    service: Shared,
    name: Name | None = None,
    algorithm: AlgorithmName | None = None,
    page_size: Annotated[int, Query(ge=1, le=1000)] = 50,
    page_token: Annotated[str | None, Query(pattern=r"^[0-9]{0,9}$")] = None,
) -> Response:
    """Summaries, newest first."""
    filters = {key: value for key, value in [("name", name), ("algorithm", algorithm)] if value}
    token = int(page_token) if page_token else None
    return as_json(service.registry.page(filters, page_size, token))


@router.get("/{ref}", response_model=answers.Model)
def get_model(service: Shared, context: RequestContext, ref: Ref) -> Response:
    model = service.registry.get(ref)
    _claim_document(model, context)
    return as_json(_document(service.registry, model))


async def _edits_body(request: Request, context: RequestContext) -> bytes:
    """FastAPI would read a body of any length."""
    return await small_body(request, context, MOST_EDIT_BYTES)


@router.patch("/{ref}", response_model=answers.Model, openapi_extra={"requestBody": EDITS_BODY})
def edit_model(
    service: Shared, context: RequestContext, ref: Ref, body: Annotated[bytes, Depends(_edits_body)]
) -> Response:
    """Names this version's clusters, and changes its tags. Later fits keep the names."""
    edits = read_edits(body)
    model = service.registry.load(ref)
    _claim_document(model, context)
    return as_json(_document(service.registry, edit(model, edits, service.registry)))


@router.delete("/{ref}", status_code=204)
def delete_model(service: Shared, ref: Ref) -> None:
    """Deletes one version. Its number is never used again."""
    service.registry.delete(ref)


@router.get("/{ref}/report", response_class=HTMLResponse)
async def get_report(
    service: Shared, context: RequestContext, request: Request, ref: Ref
) -> Response:
    """One self-contained page: the clusters, a picture of them, and the method."""

    def draw() -> Response:
        model = service.registry.get(ref)
        _claim_document(model, context)
        context.claim.grow(REPORT_BYTES, instead="a larger budget")
        page = model_page(model, service.registry.aliases_of([model.id])[model.id])
        return Answer(Reply(page, "text/html"))

    await service.ready.wait()
    return await service.downloads.run(draw, request, context)


@router.get("/{ref}/artifact", response_class=Response, responses={200: {"content": BINARY}})
async def get_artifact(
    service: Shared, context: RequestContext, request: Request, ref: Ref
) -> Response:
    """The model as a joblib file of plain dicts and arrays."""

    def load() -> Response:
        row = service.registry.find(ref)
        context.claim.grow(row.bytes, instead="a larger budget")
        headers = {
            "Content-Disposition": f'attachment; filename="{row.id}.joblib"',
            "ETag": f'"{row.sha256}"',
        }
        artifact = service.registry.artifact(row)
        return Response(artifact, headers=headers, media_type="application/octet-stream")

    return await service.downloads.run(load, request, context)


@router.put("/{ref}/aliases/{alias}", response_model=answers.Model)
def set_alias(service: Shared, context: RequestContext, ref: Ref, alias: Alias) -> Response:
    """Points `NAME@alias` at this version, from wherever it pointed before."""
    model = service.registry.get(ref)  # a damaged model gets no alias
    _claim_document(model, context)
    service.registry.set_alias(str(model.id), alias)
    return as_json(_document(service.registry, model))


@router.delete("/{ref}/aliases/{alias}", status_code=204)
def delete_alias(service: Shared, ref: Ref, alias: Alias) -> None:
    service.registry.delete_alias(ref, alias)
