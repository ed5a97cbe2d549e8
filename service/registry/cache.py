"""Loaded models, and which model each ref meant a moment ago."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from service.registry.model import Model

REF_SECONDS = 0.8  # so that a change made on another host is seen within a second
TOKEN_BYTES = 8

Meanings = dict[str, weakref.ref[Model]]  # by ref. A model that is evicted is not kept alive


class Edition(NamedTuple):
    """A model as of one edit of its tags and names."""

    id: str
    edits: int


class _Entry(NamedTuple):
    model: Model
    size: int


class Cache:
    def __init__(self, most_bytes: int, data_dir: Path) -> None:
        self._lock = threading.Lock()
        self._models: LRUCache[Edition, _Entry] = LRUCache(most_bytes, lambda entry: entry.size)
        self._loading: dict[Edition, Future[Model]] = {}
        self._meanings: tuple[object, Meanings] = None, {}  # and the moment that they hold for
        # Every change rewrites this file, which tells the host's other processes at once.
        self._changed = os.open(data_dir / "changed", os.O_RDWR | os.O_CREAT, 0o666)
        self.announce_change()  # takes its disk block while there is room

    def close(self) -> None:
        os.close(self._changed)

    def announce_change(self) -> None:
        self._meanings = None, {}
        with suppress(OSError):
            os.pwrite(self._changed, os.urandom(TOKEN_BYTES), 0)

    def meanings(self) -> Meanings:
        """Any change replaces the dict, so a late entry in it does no harm."""
        moment = os.pread(self._changed, TOKEN_BYTES, 0), time.monotonic() // REF_SECONDS
        as_of, meanings = self._meanings
        if moment != as_of:
            meanings = {}
            self._meanings = moment, meanings
        return meanings

    def get(self, ref: str) -> Model | None:
        """This counts as no use of the model, but each ref in use is loaded about once a second."""
        meaning = self.meanings().get(ref)
        return meaning() if meaning else None

    def load_once(self, edition: Edition, size: int, load: Callable[[], Model]) -> Model:
        """Threads that ask together share one load, even of a model too large to keep."""
        mine: Future[Model] = Future()
        with self._lock:
            entry: _Entry | None = self._models.get(edition)
            if entry:
                return entry.model
            loading = self._loading.setdefault(edition, mine)
        if loading is not mine:
            return loading.result()
        try:
            model = load()
            with self._lock, suppress(ValueError):  # larger than the whole cache
                self._models[edition] = _Entry(model, size)
            mine.set_result(model)
            return model
        except BaseException as error:
            mine.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._loading[edition]
