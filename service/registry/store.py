"""The registry of models. The artifact is durable before its catalog row is committed."""

import hashlib
import re
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import sqlalchemy as sql

from service.errors import Conflict, Damaged, NotFound
from service.registry.artifact import from_artifact, to_artifact
from service.registry.blobs import Data, open_blobs
from service.registry.cache import Cache, Edition
from service.registry.catalog import Catalog, Row
from service.registry.directory import CATALOG, in_use
from service.registry.files import Files, artifact_name
from service.registry.health import Probe
from service.registry.model import Model, timestamp
from service.registry.receipts import Receipt
from service.registry.schema import aliases, models, names
from service.settings import Settings

_WORD = "[A-Za-z0-9_.-]{1,64}"
_REF = re.compile(rf"(?P<name>{_WORD})(?::(?P<version>[0-9]{{1,9}})|@(?P<alias>{_WORD}))?")
_LONGEST_REF = 129  # NAME@alias
_SUMMARY_FIELDS = ("id", "name", "version", "tags", "algorithm", "k", "n_rows")
# Built once, since every fit or answer needs them, and building costs more than running them.
_INSERT = models.insert()
_ALIASES_OF = (
    sql.select(aliases)
    .where(aliases.c.model_id.in_(sql.bindparam("ids", expanding=True)))
    .order_by(aliases.c.alias)
)
MEMORY_PER_ARTIFACT_BYTE = 2  # a loaded model may build a search tree as large as itself
TURN_POLL_SECONDS = 0.1


class Lineage(NamedTuple):
    """What a name has used up, including in versions that were deleted since."""

    last_version: int = 0
    next_label: int = 0


class Arrival(NamedTuple):
    """How an imported model joins the catalog."""

    former_id: str | None  # on the server that exported it. It stays a ref
    follows: int  # the name's last version, which its own may be more than 1 above


class Overtaken(Exception):
    """Another version of the name was stored first."""


class Registry:
    def __init__(self, settings: Settings) -> None:
        folder = settings.data_dir.resolve()
        with ExitStack() as opened:
            opened.enter_context(in_use(folder))
            embedded = sql.URL.create("sqlite", database=str(folder / CATALOG))
            self.catalog = Catalog(settings.database_url or embedded)
            opened.callback(self.catalog.close)
            self.blobs = open_blobs(settings.artifact_url or str(folder))
            self._cache = Cache(settings.cache_bytes, folder)
            opened.callback(self._cache.close)
            self._opened = opened.pop_all()
        self.files = Files(self.blobs, folder)
        self.probes = [Probe("database", self.catalog.check), Probe("storage", self.blobs.check)]
        self._turns: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._turns_lock = threading.Lock()

    def close(self) -> None:
        self._opened.close()

    def cached(self, ref: str) -> Model | None:
        """The model, if that takes no query and no file."""
        return self._cache.get(ref)

    def get(self, ref: str) -> Model:
        """The model, as of at most a second ago if another host has changed what the ref means."""
        return self.cached(ref) or self.load(ref)

    def load(self, ref: str) -> Model:
        """The model that the ref means at this moment."""
        meanings = self._cache.meanings()
        row = self.find(ref)
        edition = Edition(row.id, row.edits)
        size = MEMORY_PER_ARTIFACT_BYTE * row.bytes
        model = self._cache.load_once(
            edition, size, lambda: _as_edited(from_artifact(self.artifact(row)), row)
        )
        meanings[ref] = weakref.ref(model)
        return model

    def find(self, ref: str) -> Row:
        """The model's row in the catalog."""
        parts = _REF.fullmatch(ref)
        row = self.catalog.first(_lookup(**parts.groupdict()).limit(1)) if parts else None
        if not row:
            shown = ref[:_LONGEST_REF]
            raise NotFound(f'There is no model "{shown}". Use an id, NAME, NAME:3 or NAME@alias.')
        return row

    def artifact(self, row: Row) -> bytes:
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
        if not name:
            return Lineage()
        row = self.catalog.first(sql.select(names).where(names.c.name == name))
        return Lineage(row.last_version, row.next_label) if row else Lineage()

    @contextmanager
    def turn(self, name: str | None, check: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Lets one thread of this process at a time publish under the name.

        Unnamed models wait for nobody. `check` is called while waiting, and raises to give up.
        Another process can still store a version first, so `add` may still raise `Overtaken`.
        """
        lock = threading.RLock()
        if name:
            with self._turns_lock:
                lock = self._turns.setdefault(name, lock)  # forgotten with its last user
        while not lock.acquire(timeout=TURN_POLL_SECONDS):
            check()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def storing(
        self, files: Mapping[str, Data], receipt: Receipt | None
    ) -> Iterator[sql.Connection]:
        """A transaction that stores the files, the receipt and the block's rows, or none."""
        self.catalog.database.keep_reserve()
        if receipt is not None:
            files = {**files, **receipt.files}
        with ExitStack() as written:
            for name, data in files.items():
                written.enter_context(self.files.adding(name, data))
            with self.catalog.transaction() as connection:
                if receipt is not None:
                    receipt.redeem(connection)
                yield connection

    def add(
        self, model: Model, receipt: Receipt | None = None, arrival: Arrival | None = None
    ) -> None:
        """The receipt, if any, commits with the model or not at all."""
        assert model.id
        artifact = to_artifact(model)
        former_id, follows = arrival or Arrival(None, follows=(model.version or 0) - 1)
        row = _catalog_row(model, artifact) | {"former_id": former_id}
        with self.storing({artifact_name(model.id): artifact}, receipt) as connection:
            if (
                model.version
                and not connection.execute(self._claim_version(model, follows)).first()
            ):
                raise Overtaken
            connection.execute(_INSERT, row)
        self._cache.announce_change()

    def _claim_version(self, model: Model, last_version: int) -> Any:
        """A statement that returns a row only if the name is new, or still at that version."""
        counters = {"last_version": model.version, "next_label": model.next_label}
        claim = self.catalog.upsert(names).values(name=model.name, **counters)
        follows = names.c.last_version == last_version
        claim = claim.on_conflict_do_update(index_elements=["name"], set_=counters, where=follows)
        return claim.returning(names.c.name)

    def edit(self, model: Model, change: Callable[[Model], Model]) -> Model:
        """Stores the tags and names that `change` gives it. Racing edits all count."""
        while True:  # until no other edit comes in between
            row = self.find(str(model.id))
            edited = change(_as_edited(model, row))
            is_as_read = (models.c.id == row.id) & (models.c.edits == row.edits)
            update = models.update().where(is_as_read).returning(models.c.id)
            if self.catalog.first(update.values(edits=row.edits + 1, **_editable(edited))):
                self._cache.announce_change()
                return edited

    def delete(self, ref: str) -> None:
        self.remove(self.find(ref).id)

    def remove(self, model_id: str) -> None:
        """The model is gone once its row is. If its file cannot go at once, it goes later."""
        removal = models.delete().where(models.c.id == model_id).returning(models.c.id)
        try:
            with self.files.removing(artifact_name(model_id)):
                is_removed = self.catalog.first(removal)
                self._cache.announce_change()
        except sql.exc.IntegrityError:
            held = ", ".join(self.aliases_of([model_id])[model_id])
            message = f"An alias points to this version ({held}). Move or delete the alias first."
            raise Conflict(message) from None
        if not is_removed:
            raise NotFound(f"The model {model_id} has just been deleted.")

    def set_alias(self, ref: str, alias: str) -> str:
        """Returns the model's id."""
        row = self.find(ref)
        if not row.name:
            raise Conflict("Only a named model can have an alias. Fit it with `name`.")
        pointer = self.catalog.upsert(aliases).values(name=row.name, alias=alias, model_id=row.id)
        key = ["name", "alias"]
        pointer = pointer.on_conflict_do_update(index_elements=key, set_={"model_id": row.id})
        try:
            self.catalog.rows(pointer.returning(aliases.c.alias))
        except sql.exc.IntegrityError:
            raise NotFound(f"The model {row.id} has just been deleted.") from None
        self._cache.announce_change()
        return str(row.id)

    def delete_alias(self, ref: str, alias: str) -> None:
        name = self.find(ref).name
        removal = aliases.delete().where(aliases.c.name == name, aliases.c.alias == alias)
        if not self.catalog.first(removal.returning(aliases.c.alias)):
            raise NotFound(f'That model\'s name has no alias "{alias}".')
        self._cache.announce_change()

    def aliases_of(self, model_ids: list[Any]) -> dict[Any, list[str]]:
        found = defaultdict(list)
        for row in self.catalog.rows(_ALIASES_OF, ids=model_ids):
            found[row.model_id].append(row.alias)
        return found

    def page(self, filters: dict[str, str], size: int, token: int | None) -> dict[str, Any]:
        """Summaries, newest first. The token is the last one's number, so pages never overlap."""
        query = sql.select(models).filter_by(**filters).order_by(models.c.number.desc())
        if token is not None:
            query = query.where(models.c.number < token)
        rows = self.catalog.rows(query.limit(size + 1))  # one more tells whether a page follows
        shown = rows[:size]
        held = self.aliases_of([row.id for row in shown])
        return {
            "models": [_summary(row, held[row.id]) for row in shown],
            "next_page_token": str(shown[-1].number) if len(rows) > size else None,
        }

    def size(self) -> tuple[int, int]:
        """Models, and the bytes of their artifacts."""
        count = sql.func.count().label("models")
        total = sql.func.coalesce(sql.func.sum(models.c.bytes), 0).label("bytes")
        [row] = self.catalog.rows(sql.select(count, total))
        return int(row.models), int(row.bytes)


def _lookup(name: str, version: str | None, alias: str | None) -> sql.Select[Any]:
    query = sql.select(models)
    if alias:
        return query.join(aliases).where(aliases.c.name == name, aliases.c.alias == alias)
    if version:
        return query.where(models.c.name == name, models.c.version == int(version))
    if name.startswith("m_"):
        has_id = (models.c.id == name) | (models.c.former_id == name)
        return query.where(has_id).order_by(models.c.number)
    return query.where(models.c.name == name).order_by(models.c.version.desc())


def _editable(model: Model) -> dict[str, Any]:
    return {"tags": model.tags, "cluster_names": model.cluster_names}


def _as_edited(model: Model, row: Row) -> Model:
    by_label = {int(label): name for label, name in row.cluster_names.items()}  # JSON keys are text
    return replace(model, tags=row.tags, cluster_names=by_label)


def _catalog_row(model: Model, artifact: bytes) -> dict[str, Any]:
    return {
        "id": model.id,
        "name": model.name,
        "version": model.version,
        **_editable(model),
        "created_at": model.created_at,
        "algorithm": model.clustering.algorithm.name,
        "k": model.k,
        "n_rows": model.n_rows,
        "sha256": hashlib.sha256(artifact).hexdigest(),
        "bytes": len(artifact),
    }


def _summary(row: Row, its_aliases: list[str]) -> dict[str, Any]:
    summary = {field: getattr(row, field) for field in _SUMMARY_FIELDS}
    return summary | {"aliases": its_aliases, "created_at": timestamp(row.created_at)}
