"""What one process shares between its requests."""

import asyncio
import gc
import os
import threading
from typing import Annotated

import joblib
import numpy as np
from fastapi import Depends, Request
from uvicorn.config import STARTUP_FAILURE

from service.api.lanes import Lane
from service.api.problems import problem_of
from service.api.spare import Spare
from service.budget import Claim, Memory
from service.core.kernels.compiler import compile_all
from service.core.run import use_threads
from service.logs import log, log_failure
from service.operations.context import Context
from service.operations.jobs import Jobs, perform
from service.operations.quick import QuickPath
from service.operations.runner import Runner
from service.operations.table import LaneName
from service.registry.queue import Queue
from service.registry.store import Registry
from service.settings import Settings

# Holds one row of any width. It is no more than a connection's own buffers, so it is never refused.
ASSURED_BYTES = 2**18
SHORT_WORK_QUEUE = 256  # places beyond PARTITA_MAX_QUEUE, in the lanes whose work is short
RECYCLED_BYTES = 2**23
SPARE_SHARE = 1 / 8  # of the memory budget, and on top of it


class Service:
    def __init__(self, settings: Settings) -> None:
        threads = settings.threads or joblib.cpu_count()
        use_threads(max(threads // settings.workers, 1))
        _recycle_small_arrays()
        self.settings = settings
        self.registry = Registry(settings)
        self.memory = Memory(settings)
        self.spare = Spare(int(SPARE_SHARE * self.memory.budget))
        queue = Queue(self.registry, settings)
        self.runner = Runner(queue, self.memory, settings, perform, problem_of)
        self.jobs = Jobs(queue, settings, self.runner.wake)
        self.quick_path = QuickPath(settings, self.registry)
        self.ready = asyncio.Event()

        # Each kind of work has a lane of its own, so that none waits behind another kind.
        # FastAPI's own threads are left to short queries, such as the health checks.
        self.heavy = Lane(settings.concurrency, settings.max_queue)
        self.quick = self._short_work_lane()
        self.downloads = self._short_work_lane()
        self.lanes: dict[LaneName, Lane] = {
            "heavy": self.heavy,
            "predicts": self._short_work_lane(),
            "submissions": self._short_work_lane(),
        }

    def _short_work_lane(self) -> Lane:
        return Lane(2 * self.settings.concurrency, SHORT_WORK_QUEUE + self.settings.max_queue)

    def new_context(self) -> Context:
        return Context(self.settings, self.registry, Claim(self.memory, ASSURED_BYTES))

    def start(self) -> None:
        """Returns at once, so that the health checks are answered while the kernels compile."""
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._warm_up, args=[loop], daemon=True).start()

    def _warm_up(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            compile_all()
        except BaseException as error:
            log_failure(error, stage="compiling the kernels")
            os._exit(STARTUP_FAILURE)  # with this status, the supervisor of the workers ends too
        loop.call_soon_threadsafe(self._become_ready)

    def _become_ready(self) -> None:
        gc.freeze()  # a full collection of what was imported would stall every request
        self.ready.set()
        self.runner.start()
        log("ready")

    def stop(self) -> None:
        self.runner.stop()
        self.registry.close()


def _recycle_small_arrays() -> None:
    """glibc keeps freed memory for reuse, up to twice the largest block yet freed: see mallopt(3).

    Until a large one is, each small fit gets fresh pages, whose faults take a sixth of its time.
    """
    np.empty(RECYCLED_BYTES, np.uint8)


async def _service(request: Request) -> Service:
    return request.scope["service"]  # type: ignore[no-any-return]


async def _context(request: Request) -> Context:
    return request.scope["context"]  # type: ignore[no-any-return]


# The gateway puts both into each request's scope.
Shared = Annotated[Service, Depends(_service)]
RequestContext = Annotated[Context, Depends(_context)]
