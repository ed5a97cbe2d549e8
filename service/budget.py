"""The memory budget. Work claims memory before it spends it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from service.errors import ShortOfMemory, TooLarge
from service.settings import Settings

DEFAULT_SHARE = 0.7  # the rest is for the interpreter, cached models and the system's file cache
_SAMPLE = "a sample of the rows"


def usable_memory(root: Path = Path("/")) -> int:
    """The bytes that this process may use: the machine's, or fewer if a cgroup says so."""
    texts = [file.read_text().strip() for file in _cgroup_limit_files(root) if file.exists()]
    limits = [int(text) for text in texts if text != "max"]
    return int(min([psutil.virtual_memory().total, *limits]))


def _cgroup_limit_files(root: Path) -> Iterator[Path]:
    """Where the limits of this process's cgroup and of its ancestors would be. See cgroups(7)."""
    memberships = root / "proc/self/cgroup"
    if not memberships.exists():
        return
    for line in memberships.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2 has one hierarchy for all controllers
            hierarchy = root / "sys/fs/cgroup"
            file_name = "memory.max"
        elif "memory" in controllers.split(","):
            hierarchy = root / "sys/fs/cgroup" / controllers
            file_name = "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in [own, *own.parents]:
            yield hierarchy / folder / file_name


class Memory:
    """One worker's budget, and how much of it is claimed, in bytes."""

    def __init__(self, settings: Settings) -> None:
        total = settings.memory_bytes or int(DEFAULT_SHARE * usable_memory())
        self.budget = total // settings.workers
        self.reserved = 0
        self.most_reserved = 0  # at any time since the start
        self.lock = threading.Lock()

    def reserve(self, change: int) -> None:
        """The caller holds the lock."""
        self.reserved += change
        if self.reserved > self.most_reserved:
            self.most_reserved = self.reserved


class Claim:
    """One request's share of the budget. It grows as more is known, and ends with the request.

    Up to `assured` bytes are granted whatever other requests hold.
    """

    def __init__(self, memory: Memory, assured: int = 0) -> None:
        self.memory = memory
        self.assured = assured
        self.size = 0

    def check(self, more: int, instead: str = _SAMPLE) -> None:
        """Refuse as `grow` would, but claim nothing. `instead` is the way out of a refusal."""
        memory = self.memory
        needed = self.size + more
        if needed > memory.budget:
            raise TooLarge(
                f"The request needs about {needed >> 20:,} MB, past the memory budget "
                f"of {memory.budget >> 20:,} MB (PARTITA_MEMORY_BYTES). Use {instead}."
            )
        if needed > self.assured and memory.reserved + more > memory.budget:
            raise ShortOfMemory(
                "Other requests hold the memory that this one needs. Try again shortly."
            )

    def grow(self, more: int, instead: str = _SAMPLE) -> None:
        memory = self.memory
        with memory.lock:
            if memory.reserved + more > memory.budget:
                self.check(more, instead)
            memory.reserve(more)
            self.size += more

    def shrink(self, less: int) -> None:
        """Give back memory that has been freed."""
        with self.memory.lock:
            less = min(less, self.size)
            self.memory.reserve(-less)
            self.size -= less

    @contextmanager
    def holding(self, more: int) -> Iterator[None]:
        """Claim working memory for one stage only."""
        self.grow(more)
        try:
            yield
        finally:
            self.shrink(more)

    @contextmanager
    def stage(self) -> Iterator[None]:
        """Whatever is claimed within is given back at the end."""
        before = self.size
        try:
            yield
        finally:
            self.settle(before)

    def settle(self, size: int) -> None:
        """Claim exactly what the finished work still holds. It is spent, so it is never refused."""
        with self.memory.lock:
            self.memory.reserve(size - self.size)
            self.size = size

    def release(self) -> None:
        self.settle(0)
