"""A reply as HTTP."""

from typing import Any

from fastapi import Response

from service.operations.table import Operation
from service.registry.replies import Reply, to_json

# The report is a page of ours with callers' words in it, so it may load and send nothing. The
# sandbox keeps it from the key that the upload page holds. Printing is a modal.
REPORT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; sandbox allow-scripts allow-modals; frame-ancestors 'self'"
)


def success_status(operation: Operation) -> int:
    return {None: 200, "model": 201, "job": 202}[operation.creates]


def respond(reply: Reply, status_if_created: int = 200) -> Response:
    headers = {}
    if reply.created:
        collection = "jobs" if reply.created.startswith("j_") else "models"
        headers["Location"] = f"/v1/{collection}/{reply.created}"
    if reply.warnings:
        headers["Partita-Warnings"] = ", ".join(reply.warnings)
    if reply.media_type == "text/html":
        headers["Content-Security-Policy"] = REPORT_POLICY
    status = status_if_created if reply.created else 200
    return Response(reply.body, status, headers or None, reply.media_type)


def as_json(document: Any) -> Response:
    return respond(Reply(to_json(document)))
