"""Looking up, listing, aliasing and deleting models."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from service.api.responses import as_json, respond
from service.api.state import Shared
from service.core.types import AlgorithmName
from service.operations.documents import model_document
from service.registry.model import Model
from service.registry.replies import Reply
from service.registry.store import Registry
from service.report.page import model_page
from service.schemas import answers
from service.schemas.options import Name

router = APIRouter(prefix="/v1/models", tags=["models"])
REF = "A model's id, `NAME` (its newest version), `NAME:3` or `NAME@alias`."
Ref = Annotated[str, Path(description=REF, examples=["demo"])]
Alias = Annotated[Name, Path(examples=["prod"])]


def _document(registry: Registry, model: Model) -> dict[str, Any]:
    return model_document(model, registry.aliases_of([model.id])[model.id])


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
    page = service.registry.page(filters, page_size, int(page_token) if page_token else None)
    return as_json(page)


@router.get("/{ref}", response_model=answers.Model)
def get_model(service: Shared, ref: Ref) -> Response:
    return as_json(_document(service.registry, service.registry.get(ref)))


@router.delete("/{ref}", status_code=204)
def delete_model(service: Shared, ref: Ref) -> None:
    """Deletes one version. Its number is never used again."""
    service.registry.delete(ref)


@router.get("/{ref}/report", response_class=HTMLResponse)
async def get_report(service: Shared, ref: Ref) -> Response:
    """One self-contained page of charts."""

    def draw() -> bytes:
        model = service.registry.get(ref)
        return model_page(model, _document(service.registry, model))

    await service.ready.wait()
    return respond(Reply(await run_in_threadpool(draw), "text/html"))


_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.get("/{ref}/artifact", response_class=Response, responses={200: {"content": _BINARY}})
def get_artifact(service: Shared, ref: Ref) -> Response:
    """The model as a joblib file of plain dicts and arrays."""
    row = service.registry.find(ref)
    headers = {
        "Content-Disposition": f'attachment; filename="{row.id}.joblib"',
        "ETag": f'"{row.sha256}"',
    }
    return Response(
        service.registry.artifact(row), headers=headers, media_type="application/octet-stream"
    )


@router.put("/{ref}/aliases/{alias}", response_model=answers.Model)
def set_alias(service: Shared, ref: Ref, alias: Alias) -> Response:
    """Points `NAME@alias` at this version, from wherever it pointed before."""
    model_id = service.registry.get(ref).id  # a damaged model gets no alias
    return get_model(service, service.registry.set_alias(str(model_id), alias))


@router.delete("/{ref}/aliases/{alias}", status_code=204)
def delete_alias(service: Shared, ref: Ref, alias: Alias) -> None:
    service.registry.delete_alias(ref, alias)
