"""Removing things: replies once they expire, files that no row names, and models when asked."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sql

from service.errors import Conflict, NotFound
from service.registry.catalog import Catalog, Row
from service.registry.files import FOLDERS, REPLIES, REQUESTS, artifact_name, body_name
from service.registry.queue import UNFINISHED
from service.registry.schema import aliases, jobs, models, retries
from service.registry.store import Registry

EXPIRY_SECONDS = 60  # between looks for expired replies
SWEEP_SECONDS = 600  # between looks for orphans; far longer than a write and its commit take
ABANDONED_SECONDS = 24 * 3600  # the age at which `prune` removes any orphan


class Upkeep:
    """What a running service removes by itself. Call `tidy` every `interval` seconds."""

    def __init__(self, registry: Registry, keep_seconds: float) -> None:
        self._registry = registry
        # An orphan goes at its second sweep, so within two intervals and before its time is up.
        self._sweep_interval = min(SWEEP_SECONDS, keep_seconds / 3)
        self.interval = min(EXPIRY_SECONDS, self._sweep_interval)
        self._swept_at = -math.inf
        self._suspects: set[str] = set()

    def tidy(self) -> None:
        self.expire()
        if time.monotonic() >= self._swept_at + self._sweep_interval:
            self.sweep()
            self._swept_at = time.monotonic()

    def expire(self) -> None:
        catalog = self._registry.catalog
        for table in (jobs, retries):
            expired = table.c.expires_at < time.time()
            if not catalog.first(sql.select(table.c.expires_at).where(expired).limit(1)):
                continue  # looking takes no write lock
            for row in catalog.rows(table.delete().where(expired).returning(table.c.reply)):
                if row.reply:
                    self._registry.files.discard(row.reply["body"])

    def sweep(self) -> None:
        """Removes the files that no row names, at this sweep and at the one before.

        One sweep is not enough, because a file's row may be about to commit. An artifact goes only
        if this host left it pending, so a service that is given the wrong catalog destroys none.
        """
        files = self._registry.files
        pending = files.pending()
        candidates = set(pending)
        for folder in (REPLIES, REQUESTS):
            candidates.update(self._registry.blobs.written_at(folder))
        if not candidates:
            return
        idle = {name for name in candidates if name not in pending or not files.is_busy(name)}
        named = named_files(self._registry.catalog).keys()
        for name in idle & pending & named:
            files.settle(name)
        orphans = idle - named
        for name in orphans & self._suspects:
            files.discard(name)
        self._suspects = orphans


def named_files(catalog: Catalog) -> dict[str, str | None]:
    """Every file that the catalog needs, with its SHA-256 where that is recorded."""
    named: dict[str, str | None] = {}
    for row in catalog.rows(sql.select(models.c.id, models.c.sha256)):
        named[artifact_name(row.id)] = row.sha256
    for row in catalog.rows(sql.select(jobs.c.id).where(UNFINISHED)):
        named[body_name(row.id)] = None
    for table in (jobs, retries):
        for row in catalog.rows(sql.select(table.c.reply["body"].as_string().label("file"))):
            if row.file:
                named[row.file] = None
    return named


def prunable(registry: Registry, older_than: float | None, keep: int | None) -> Iterator[Row]:
    """Models that meet every condition given, and have no alias. A count spares unnamed models."""
    held = {row.model_id for row in registry.catalog.rows(sql.select(aliases))}
    seen = Counter[str]()
    # Columns that every revision has, since pruning does not migrate the catalog.
    every = sql.select(models.c.id, models.c.name, models.c.version, models.c.created_at)
    for row in registry.catalog.rows(every.order_by(models.c.number.desc())):
        seen[row.name] += 1
        is_old = older_than is None or row.created_at < time.time() - older_than
        is_surplus = keep is None or (row.name and seen[row.name] > keep)
        if is_old and is_surplus and row.id not in held:
            yield row


def prune(registry: Registry, rows: list[Row]) -> Iterator[Row]:
    """Deletes the models, and yields each one that it deleted."""
    for row in rows:
        with suppress(Conflict, NotFound):  # aliased or deleted meanwhile
            registry.remove(row.id)
            yield row


def remove_abandoned(registry: Registry) -> None:
    """Removes old files that no row names, whichever host left them."""
    named = named_files(registry.catalog)
    if not named:  # an empty catalog may just be the wrong one
        return
    for folder in FOLDERS:
        for name, written_at in registry.blobs.written_at(folder).items():
            if name not in named and written_at < time.time() - ABANDONED_SECONDS:
                registry.files.discard(name)
