"""The threads that all work shares, and one request's hold on them."""

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from operator import call
from typing import Any, ClassVar, TypeVar

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from service.errors import Cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

WAITING_CELLS = 2**22  # numbers in the results that wait to be reduced: 32 MB


class TooMuchWork(Exception):
    def __init__(self, work: float) -> None:
        self.work = work


def _helpers(threads: int) -> ThreadPoolExecutor:
    """The caller is one of the threads. With one more, nested maps would crowd the cores."""
    return ThreadPoolExecutor(max(threads - 1, 1), "partita-core")


@dataclass
class Run:
    """One piece of work: its random generator, progress, cancellation and limits."""

    seed: int = 0
    cancelled: Callable[[], bool] = lambda: False  # asked between blocks, so it must be cheap
    progress: Callable[[float], None] = lambda share: None
    claim: Callable[[int], None] = lambda size: None  # bytes, before they are spent; it may refuse
    max_work: float = math.inf  # multiply-adds

    threads: ClassVar[int] = joblib.cpu_count()
    pool: ClassVar[ThreadPoolExecutor] = _helpers(threads)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def aside(self, seed: int = 0) -> "Run":
        """For a part of the work that has its own random numbers, and shares only the cancel."""
        return Run(seed, self.cancelled)

    def check(self) -> None:
        """Raises if the work was cancelled. Long work calls it at least once a second."""
        if self.cancelled():
            raise Cancelled("The work was cancelled.")

    def afford(self, work: float) -> None:
        """Raises if so many multiply-adds are past the limit."""
        if work > self.max_work:
            raise TooMuchWork(work)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Results in the items' order, whichever thread made them."""
        self.check()
        if len(items) == 1:
            return [work(items[0])]
        results: dict[int, Result] = {}
        tickets = iter(range(len(items)))

        def drain() -> None:
            try:
                for ticket in tickets:
                    self.check()
                    results[ticket] = work(items[ticket])
            finally:
                deque(tickets, maxlen=0)  # after a failure, leaves nothing for the other threads

        # The caller works too, so a busy pool delays nobody and nested maps cannot deadlock.
        others = self.ask_for_help(drain, len(items))
        try:
            drain()
        finally:
            others = [other for other in others if not other.cancel()]
            while others:  # a failed one that stayed here would form a cycle with its traceback
                others.pop().result()
        return [results[ticket] for ticket in range(len(items))]

    def ask_for_help(self, task: Callable[[], Result], shares: int) -> list[Future[Result]]:
        """Have other threads run a task of so many shares too. The caller must keep it alive."""
        # A cancelled task stays in a busy pool's queue, where it must not keep arrays alive.
        weak_task = weakref.proxy(task)
        return [self.pool.submit(weak_task) for _ in range(min(self.threads, shares) - 1)]

    def both(
        self, one: Callable[[], Result], other: Callable[[], Other], in_turn: bool = False
    ) -> tuple[Result, Other]:
        """Side by side, if a thread is free."""
        if in_turn:
            return one(), other()
        results: list[Any] = self.map(call, [one, other])
        return results[0], results[1]

    def stream(
        self, work: Callable[[Item], Result], items: Sequence[Item], cells: int
    ) -> Iterator[Result]:
        """As `map`, but a wave at a time, so that memory does not grow with the items.

        `cells` is about how many numbers one result holds.
        """
        wave = self.threads * max(WAITING_CELLS // max(cells * self.threads, 1), 1)
        for start in range(0, len(items), wave):
            yield from self.map(work, items[start : start + wave])


def use_threads(count: int | None = None) -> None:
    """Set the process's thread budget. BLAS gets one thread, so that its sums repeat."""
    Run.threads = count or joblib.cpu_count()
    Run.pool = _helpers(Run.threads)
    threadpool_limits(1, user_api="blas")
