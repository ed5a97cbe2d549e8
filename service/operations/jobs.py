"""Work that outlives its request: submitting it, performing it, and its result."""

import time
from collections.abc import Callable
from typing import Any

from service.distributed.listing import list_files
from service.errors import Conflict, Invalid
from service.operations.context import Context
from service.operations.planning import params_of
from service.operations.table import BY_JOB_KIND, Operation
from service.operations.upload import NO_ROWS, Opened, Upload, open_upload
from service.registry.files import body_name
from service.registry.model import new_id, timestamp
from service.registry.queue import Job, Queue
from service.registry.replies import Reply, recall, to_json
from service.settings import Settings


def job_document(job: Any) -> dict[str, Any]:
    """What a caller sees of a job. `job` maps the queue's column names to their values."""
    return {
        "id": job["id"],
        "kind": job["kind"],
        "state": job["state"],
        "progress": job["progress"],
        "error": job["error"],
        "model_id": job["reply"]["created"] if job["reply"] else None,
        "created_at": timestamp(job["created_at"]),
        "expires_at": timestamp(job["expires_at"]) if job["expires_at"] else None,
    }


class Jobs:
    def __init__(self, queue: Queue, settings: Settings, wake_runner: Callable[[], None]) -> None:
        self.queue = queue
        self.registry = queue.registry
        self.settings = settings
        self._wake_runner = wake_runner

    def submit(self, operation: Operation, upload: Upload, context: Context) -> Reply:
        """Bad options are refused at once. Bad rows fail the job."""
        self._check(open_upload(upload, operation.options, context))
        job_id = new_id("j")
        job = {
            "id": job_id,
            "kind": operation.job_kind,
            "request": {
                "format": upload.format,
                "fields": upload.fields,
                "wanted": upload.wanted,
                "bytes": len(upload.body),
            },
            "state": "queued",
            "progress": 0.0,
            "created_at": time.time(),
        }
        document = job_document(job | {"reply": None, "error": None, "expires_at": None})
        reply = Reply(to_json(document), created=job_id)
        self.queue.submit(job, memoryview(upload.body), context.receipt(reply))
        self._wake_runner()
        return reply

    def _check(self, opened: Opened[Any]) -> None:
        options = opened.options
        if options.model_ref:  # the other options may depend on that model's
            self.registry.find(options.model_ref)
        else:
            params_of(options, self.settings)
        has_file = opened.format != "json" and len(opened.body) > 0
        if options.source:
            list_files(options.source, self.settings)
        elif not opened.table and not has_file:
            raise Invalid(NO_ROWS)

    def result(self, job_id: str, context: Context) -> Reply:
        job = self.queue.get(job_id)
        if job.state != "succeeded":
            cause = f" {job.error['detail']}" if job.error else ""
            raise Conflict(f"The job has no result: its state is {job.state}.{cause}")
        return recall(self.registry, job.reply, context.claim)


def perform(job: Job, context: Context) -> Reply:
    """Do what the job's request asks. The runner calls this once for each attempt."""
    stated_bytes = job.request.get("bytes", 0)  # a job queued by release 0.1 states none
    context.claim.grow(stated_bytes)
    body = context.registry.blobs.read(body_name(job.id))
    if body is None:
        raise Conflict("The job's rows are no longer stored. Send it again.")
    context.claim.grow(len(body) - stated_bytes)
    upload = Upload(body, job.request["format"], job.request["fields"], job.request["wanted"])
    del body  # so that a fit can free it
    return BY_JOB_KIND[job.kind].run(upload, context)
