"""Removing things: replies once they expire, and models only when asked."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sql

from service.errors import Conflict, NotFound
from service.registry.catalog import aliases, jobs, models, retries
from service.registry.queue import body_name
from service.registry.store import Registry, artifact_name

ABANDONED_SECONDS = 24 * 3600


def expire(registry: Registry) -> None:
    for table in (jobs, retries):
        expired = table.c.expires_at < time.time()
        if registry.catalog.first(sql.select(table.c.expires_at).where(expired).limit(1)):
            for row in registry.catalog.rows(table.delete().where(expired).returning(table)):
                for name in _files_of(row):
                    registry.blobs.delete(name)


def _files_of(row: sql.Row[Any]) -> list[str]:
    return ([row.reply["body"]] if row.reply else []) + (
        [body_name(row.id)] if "id" in row._fields else []
    )


def prunable(
    registry: Registry, older_than: float | None, keep: int | None
) -> Iterator[sql.Row[Any]]:
    """Models that meet every condition given, and have no alias. A count spares unnamed models."""
    held = {row.model_id for row in registry.catalog.rows(sql.select(aliases))}
    newer = Counter[str]()
    for row in registry.catalog.rows(sql.select(models).order_by(models.c.number.desc())):
        newer[row.name] += 1
        is_old = older_than is None or row.created_at < time.time() - older_than
        is_surplus = keep is None or (row.name and newer[row.name] > keep)
        if is_old and is_surplus and row.id not in held:
            yield row


def prune(registry: Registry, rows: list[sql.Row[Any]]) -> Iterator[sql.Row[Any]]:
    for row in rows:
        with suppress(Conflict, NotFound):  # aliased or deleted meanwhile
            registry.delete(row.id)
            yield row


def remove_abandoned(registry: Registry) -> int:
    """Files that a crash left before their catalog row was committed."""
    known = {artifact_name(row.id) for row in registry.catalog.rows(sql.select(models.c.id))}
    if not known:  # an empty catalog may just be the wrong one
        return 0
    for table in (jobs, retries):
        known.update(
            name for row in registry.catalog.rows(sql.select(table)) for name in _files_of(row)
        )
    files = {
        name: age
        for folder in ("models", "replies", "requests")
        for name, age in registry.blobs.ages(folder).items()
    }
    abandoned = [
        name for name in files.keys() - known if files[name] < time.time() - ABANDONED_SECONDS
    ]
    for name in abandoned:
        registry.blobs.delete(name)
    return len(abandoned)
