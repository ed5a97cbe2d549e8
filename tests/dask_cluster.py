"""A Dask scheduler and two workers, each a real process on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from distributed import Client

from tests.server import free_port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(module, *arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", module, *map(str, arguments)], **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def dask_cluster():
    port, local = (
        free_port(),
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    address = f"tcp://127.0.0.1:{port}"
    worker = (
        "distributed.cli.dask_worker",
        address,
        *local,
        "--nthreads",
        1,
        "--no-nanny",
        "--memory-limit",
        0,
    )
    with ExitStack() as stack:
        stack.enter_context(running("distributed.cli.dask_scheduler", "--port", port, *local))
        workers = [stack.enter_context(running(*worker)) for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=60))
        client.wait_for_workers(2, timeout=60)
        yield SimpleNamespace(address=address, workers=workers, client=client)
