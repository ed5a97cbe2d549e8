"""A reply as HTTP."""

from functools import cache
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


class Answer(Response):
    """Starlette's own constructor would spell the headers anew each time."""

    background = None

    def __init__(self, reply: Reply, status_if_created: int = 200) -> None:
        self.body = reply.body
        self.status_code = 200
        length = b"content-length", b"%d" % len(reply.body)
        self.raw_headers = [length, *_headers_of(reply.media_type)]
        if reply.created:
            self.status_code = status_if_created
            collection = "jobs" if reply.created.startswith("j_") else "models"
            self.headers["Location"] = f"/v1/{collection}/{reply.created}"
        if reply.warnings:
            self.headers["Partita-Warnings"] = ", ".join(reply.warnings)


@cache
def _headers_of(media_type: str) -> list[tuple[bytes, bytes]]:
    charset = "; charset=utf-8" if media_type.startswith("text/") else ""
    headers = [(b"content-type", f"{media_type}{charset}".encode())]
    if media_type == "text/html":
        headers.append((b"content-security-policy", REPORT_POLICY.encode()))
    return headers


def as_json(document: Any) -> Response:
    return Answer(Reply(to_json(document)))
