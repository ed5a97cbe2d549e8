"""Answers that are kept for a while: a job's result, and the first answer to a retried request."""

import time
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import sqlalchemy as sql

from service.errors import Invalid, NotFound
from service.registry.catalog import retries
from service.registry.model import new_id
from service.registry.store import Registry


@dataclass(frozen=True)
class Reply:
    body: bytes
    media_type: str = "application/json"
    created: str | None = None  # the id of the model or job that the request made
    warnings: list[str] = field(default_factory=list)  # codes, for a body that cannot hold them


class Receipts(Protocol):
    def __call__(self, reply: Reply) -> sql.Executable:
        """Keep the reply, and return the statement that records it. See `redeem`."""


def keep(registry: Registry, reply: Reply) -> dict[str, Any]:
    registry.blobs.write(blob := f"replies/{new_id('r')}", reply.body)
    return vars(reply) | {"body": blob}


def recall(registry: Registry, kept: dict[str, Any]) -> Reply:
    if (body := registry.blobs.read(kept["body"])) is None:
        raise NotFound("That answer is no longer kept.")
    return replace(Reply(**kept), body=body)


@dataclass(frozen=True)
class Retry:
    """A request with an idempotency key. Twins may both do the work, but only one commits."""

    registry: Registry
    key: str
    fingerprint: str
    keep_seconds: float

    def first_reply(self) -> Reply | None:
        row = self.registry.catalog.first(sql.select(retries).where(retries.c.key == self.key))
        if row and row.fingerprint != self.fingerprint:
            raise Invalid(
                "This Idempotency-Key was already used for a different request. Use a new key."
            )
        return recall(self.registry, row.reply) if row else None

    def __call__(self, reply: Reply) -> sql.Executable:
        row = {
            "key": self.key,
            "fingerprint": self.fingerprint,
            "reply": keep(self.registry, reply),
        }
        insert = self.registry.catalog.upsert(retries).values(
            **row, expires_at=time.time() + self.keep_seconds
        )
        return insert.on_conflict_do_nothing().returning(retries.c.key)  # type: ignore[no-any-return]
