"""Following and cancelling jobs."""

from fastapi import APIRouter, Request, Response

from service.api.negotiation import MEDIA_TYPE_OF
from service.api.responses import Answer, as_json
from service.api.spec import content_of
from service.api.state import RequestContext, Shared
from service.core.selection import Selection
from service.operations.jobs import job_document
from service.schemas import answers

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])
Result = answers.FittedModel | Selection | answers.Prediction | answers.LabelledFiles
_RESULT_TYPES = content_of(MEDIA_TYPE_OF)


@router.get("/{id}", response_model=answers.Job)
def get_job(service: Shared, id: str) -> Response:
    return as_json(job_document(service.jobs.queue.get(id)._mapping))


@router.get("/{id}/result", response_model=Result, responses={200: {"content": _RESULT_TYPES}})
async def get_job_result(
    service: Shared, context: RequestContext, request: Request, id: str
) -> Response:
    """What the same request would have answered directly, in the form that it accepted.

    A job that has not succeeded gives a 409.
    """
    reply = await service.downloads.run(lambda: service.jobs.result(id, context), request, context)
    return Answer(reply)


@router.post("/{id}/cancel", response_model=answers.Job)
def cancel_job(service: Shared, id: str) -> Response:
    """A job that has finished stays as it is."""
    return as_json(job_document(service.jobs.queue.cancel(id)._mapping))
