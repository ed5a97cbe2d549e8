"""The registry of models. The artifact is durable before its catalog row is committed."""

import hashlib
import os
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sql
from cachetools import LRUCache

from service.errors import Conflict, Damaged, NotFound, Superseded
from service.registry.blobs import open_blobs
from service.registry.catalog import Catalog, aliases, models, names
from service.registry.model import Model, timestamp
from service.settings import Settings

_REF = re.compile(r"([A-Za-z0-9_.-]{1,64})(?::([0-9]{1,9})|@([A-Za-z0-9_.-]{1,64}))?")


class Lineage(NamedTuple):
    last_version: int = 0
    next_label: int = 0


class Overtaken(Exception):
    """Another version of the name was stored first."""


def artifact_name(model_id: str) -> str:
    return f"models/{model_id}.joblib"


class Registry:
    def __init__(self, settings: Settings) -> None:
        folder = settings.data_dir.resolve()
        folder.mkdir(parents=True, exist_ok=True)
        embedded = sql.URL.create("sqlite", database=str(folder / "catalog.sqlite"))
        self.catalog = Catalog(sql.make_url(settings.database_url or embedded))
        self.blobs = open_blobs(settings.artifact_url or str(folder))
        self._lock = threading.Lock()
        self._loaded: LRUCache[str, tuple[Model, int]] = LRUCache(
            settings.cache_bytes, lambda entry: entry[1]
        )
        self._resolved: dict[str, str] = {}
        self._resolved_as_of: object = None
        # Every change rewrites this file, which tells the host's other processes at once.
        self._beacon = os.open(folder / "changed", os.O_RDWR | os.O_CREAT, 0o666)

    def close(self) -> None:
        self.catalog.engine.dispose()
        os.close(self._beacon)

    def _moment(self) -> object:
        """Differs after any change on this host, and after a second for those on other hosts."""
        return os.pread(self._beacon, 8, 0), int(time.monotonic() * 1.25)

    def _announce(self) -> None:
        with suppress(OSError):
            os.pwrite(self._beacon, os.urandom(8), 0)

    def cached(self, ref: str) -> Model | None:
        """The model, if that takes no query and no file."""
        moment = self._moment()
        with self._lock:
            if moment != self._resolved_as_of:
                self._resolved, self._resolved_as_of = {}, moment
            entry = self._loaded.get(self._resolved.get(ref, ""))
        return entry[0] if entry else None

    def get(self, ref: str) -> Model:
        return self.cached(ref) or self.load(ref)

    def load(self, ref: str) -> Model:
        resolved = self._resolved  # if anything changes meanwhile, this dict is dropped
        row = self.find(ref)
        with self._lock:
            entry = self._loaded.get(row.id)
        entry = entry or (Model.from_artifact(self.artifact(row)), 2 * row.bytes)  # with its tree
        with self._lock, suppress(ValueError):  # too large to cache
            self._loaded[row.id], resolved[ref] = entry, row.id
        return entry[0]

    def find(self, ref: str) -> sql.Row[Any]:
        row, query = None, sql.select(models).limit(1)
        if parts := _REF.fullmatch(ref):
            name, version, alias = parts.groups()
            if alias:
                query = query.join(aliases).where(aliases.c.name == name, aliases.c.alias == alias)
            elif version:
                query = query.where(models.c.name == name, models.c.version == int(version))
            elif name.startswith("m_"):
                query = query.where(models.c.id == name)
            else:
                query = query.where(models.c.name == name).order_by(models.c.version.desc())
            row = self.catalog.first(query)
        if not row:
            raise NotFound(
                f'There is no model "{ref[:140]}". Use an id, NAME, NAME:3 or NAME@alias.'
            )
        return row

    def artifact(self, row: sql.Row[Any]) -> bytes:
        data = self.blobs.read(artifact_name(row.id))
        if data is None:
            self.find(row.id)  # it may just have been deleted
        if data is None or hashlib.sha256(data).hexdigest() != row.sha256:
            raise Damaged(
                f"The artifact of model {row.id} is damaged or missing: it fails its checksum. "
                "Restore it from a backup, or delete the model and fit again."
            )
        return data

    def lineage(self, name: str | None) -> Lineage:
        query = sql.select(names.c.last_version, names.c.next_label).where(names.c.name == name)
        return Lineage(*(name and self.catalog.first(query)) or ())

    def add(self, model: Model, receipt: sql.Executable | None = None) -> None:
        """The receipt, if any, commits with the model or not at all."""
        assert model.id
        data = model.to_artifact()
        row = {key: getattr(model, key) for key in ("id", "name", "version", "tags", "created_at")}
        row |= {
            "algorithm": model.clustering.algorithm,
            "k": len(model.labels),
            "n_rows": model.facts["n_rows"],
        }
        row |= {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}
        self.blobs.write(artifact_name(model.id), data)
        try:
            with self.catalog.transaction() as connection:
                if receipt is not None:
                    redeem(connection, receipt)
                if model.version and not connection.execute(self._claim_version(model)).first():
                    raise Overtaken
                connection.execute(models.insert(), row)
        except (Overtaken, Superseded):  # after any other error, the commit may have happened
            self.blobs.delete(artifact_name(model.id))
            raise
        self._announce()

    def _claim_version(self, model: Model) -> Any:
        counters = {"last_version": model.version, "next_label": model.next_label}
        claim = self.catalog.upsert(names).values(name=model.name, **counters)
        follows = names.c.last_version + 1 == model.version
        claim = claim.on_conflict_do_update(index_elements=["name"], set_=counters, where=follows)
        return claim.returning(names.c.name)

    def delete(self, ref: str) -> None:
        model_id = self.find(ref).id
        try:
            with self.catalog.transaction() as connection:
                connection.execute(models.delete().where(models.c.id == model_id))
        except sql.exc.IntegrityError:
            held = ", ".join(self.aliases_of([model_id])[model_id])
            message = f"An alias points to this version ({held}). Move or delete the alias first."
            raise Conflict(message) from None
        self._announce()
        self.blobs.delete(artifact_name(model_id))

    def set_alias(self, ref: str, alias: str) -> str:
        """Returns the model's id."""
        row = self.find(ref)
        if not row.name:
            raise Conflict("Only a named model can have an alias. Fit it with `name`.")
        pointer = self.catalog.upsert(aliases).values(name=row.name, alias=alias, model_id=row.id)
        key = ["name", "alias"]
        pointer = pointer.on_conflict_do_update(index_elements=key, set_={"model_id": row.id})
        try:
            with self.catalog.transaction() as connection:
                connection.execute(pointer)
        except sql.exc.IntegrityError:
            raise NotFound(f"The model {row.id} has just been deleted.") from None
        self._announce()
        return str(row.id)

    def delete_alias(self, ref: str, alias: str) -> None:
        removal = aliases.delete().where(
            aliases.c.name == self.find(ref).name, aliases.c.alias == alias
        )
        if not self.catalog.first(removal.returning(aliases.c.alias)):
            raise NotFound(f'That model\'s name has no alias "{alias}".')
        self._announce()

    def aliases_of(self, model_ids: list[Any]) -> dict[Any, list[str]]:
        found = defaultdict(list)
        for row in self.catalog.rows(
            sql.select(aliases).where(aliases.c.model_id.in_(model_ids)).order_by(aliases.c.alias)
        ):
            found[row.model_id].append(row.alias)
        return found

    def page(self, filters: dict[str, str], size: int, token: int | None) -> dict[str, Any]:
        """Summaries, newest first. The token is the last one's number, so pages never overlap."""
        newest = sql.select(models).filter_by(**filters).order_by(models.c.number.desc())
        query = newest.limit(size + 1)
        rows = self.catalog.rows(query if token is None else query.where(models.c.number < token))
        held = self.aliases_of([row.id for row in rows])
        plain = "id", "name", "version", "tags", "algorithm", "k", "n_rows"
        summaries = [
            {key: getattr(row, key) for key in plain}
            | {"aliases": held[row.id], "created_at": timestamp(row.created_at)}
            for row in rows[:size]
        ]
        return {
            "models": summaries,
            "next_page_token": str(rows[size - 1].number) if len(rows) > size else None,
        }

    def size(self) -> tuple[int, int]:
        """Models, and the bytes of their artifacts."""
        row = self.catalog.rows(sql.select(sql.func.count(), sql.func.sum(models.c.bytes)))[0]
        return int(row[0]), int(row[-1] or 0)


def redeem(connection: sql.Connection, receipt: sql.Executable) -> None:
    """A receipt is a statement that returns a row only to the first who finishes the work."""
    if not connection.execute(receipt).first():
        raise Superseded("This work was already finished or cancelled.")
