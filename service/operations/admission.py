"""The memory budget, and the refusal of work that no budget would cover."""

import threading
from pathlib import Path

import psutil

from service.core.algorithms import ALGORITHMS
from service.core.types import Plan
from service.errors import TooLarge, Unavailable
from service.settings import Limits, Settings

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Memory:
    def __init__(self, settings: Settings) -> None:
        texts = (path.read_text().strip() for path in map(Path, _CGROUP_LIMITS) if path.exists())
        machine = min(
            [psutil.virtual_memory().total, *(int(text) for text in texts if text.isdigit())]
        )
        self.budget = (settings.memory_bytes or int(0.7 * machine)) // settings.workers
        self.reserved, self.lock = 0, threading.Lock()


class Claim:
    """One request's share of the budget. It grows as more is known, and ends with the request."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.size = memory, 0

    def grow(self, more: int, instead: str = "a sample of the rows") -> None:
        memory = self.memory
        if self.size + more > memory.budget:
            raise TooLarge(
                f"The request needs about {(self.size + more) >> 20:,} MB, past the memory budget "
                f"of {memory.budget >> 20:,} MB (PARTITA_MEMORY_BYTES). Use {instead}."
            )
        with memory.lock:
            if memory.reserved + more > memory.budget:
                raise Unavailable(
                    "Other requests hold the memory that this one needs. Try again shortly."
                )
            memory.reserved, self.size = memory.reserved + more, self.size + more

    def release(self) -> None:
        with self.memory.lock:
            self.memory.reserved, self.size = self.memory.reserved - self.size, 0


def admit(plan: Plan, shape: tuple[int, ...], k: int, claim: Claim, limits: Limits) -> None:
    algorithm, (n, d) = ALGORITHMS[plan.algorithm], shape
    cost = algorithm.cost(n, d, k)
    if cost.work > limits.max_work:
        raise TooLarge(
            f"{plan.algorithm} on {n:,} rows of {d:,} features would take about {cost.work:.0e} "
            f"operations, past the limit of {limits.max_work:.0e} (PARTITA_MAX_WORK). Use "
            f"{algorithm.instead}."
        )
    graph = 64 * n * min(plan.n_neighbors or 0, n)
    trace = 64 * k * d * min(plan.max_iter or 300, 1000) * plan.trace
    claim.grow(cost.memory + graph + trace, algorithm.instead)
