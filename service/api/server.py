"""Running the app under uvicorn, in one process or several."""

import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from service.logs import LOGGING, log
from service.registry.store import Registry
from service.settings import Settings


class Protocol(HttpToolsProtocol):
    """Lets a route take a large body as it arrives. As messages, it is copied twice more."""

    def on_body(self, body: bytes) -> None:
        scope: Any = self.scope
        if write := scope.get("write_body"):
            write(body)
            self.flow.pause_reading()  # one piece for each turn of the loop, so others get theirs
            self.loop.call_soon(self.flow.resume_reading)
        else:
            super().on_body(body)


def serve(settings: Settings, listener: socket.socket) -> None:
    registry = Registry(settings)
    registry.catalog.migrate()
    registry.close()
    config = uvicorn.Config(
        f"{__name__}:worker_app",
        factory=True,
        workers=settings.workers,
        http=Protocol,
        ws="none",
        lifespan="on",
        log_config=LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and load balancers keep an idle connection
        timeout_graceful_shutdown=settings.drain_seconds,
        timeout_worker_healthcheck=60,
    )
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log(
        "listening",
        url=f"http://{host}:{listener.getsockname()[1]}",
        data_dir=str(settings.data_dir),
    )
    if settings.workers == 1:
        # uvicorn raises the signal again once it has drained, which would end the process unclean.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(0))
        uvicorn.Server(config).run([listener])
        return
    with tempfile.TemporaryDirectory(prefix="partita-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        Multiprocess(config, sockets=[listener]).run()


def worker_app() -> ASGIApp:
    # Imported here, after `serve` has chosen where the metrics are kept.
    from service.api.app import create_app
    from service.api.gateway import Gateway

    # A small request gives up the GIL several times, and may wait this long for it each time.
    sys.setswitchinterval(0.0005)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_follow, args=[parent], daemon=True).start()
    return Gateway(create_app(settings := Settings()), settings)


def _follow(parent: multiprocessing.process.BaseProcess) -> None:
    """A worker that outlived a killed supervisor would hold the port."""
    parent.join()
    os.kill(os.getpid(), signal.SIGKILL)
