"""What a second thread gains, and how much of a request cannot use one."""

import http.client
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.bench import POOLS, compared, core_fit, generate, race, shape
from benchmarks.serving import JSON, NPY, dumps
from service.core.algorithms import ALGORITHMS
from service.core.run import use_threads
from tests.server import Server, npy, written

KMEANS_SHAPES = [(100_000, 2, 100), (400_000, 11, 7), (1_000_000, 8, 16), (100_000, 256, 50)]
OTHER_SHAPE = (200_000, 8, 16)
LOW_SHAPE = (200_000, 2, 8)  # for the algorithms that search for neighbours
BY_NEIGHBOURS = ("dbscan", "hdbscan", "spectral")

SAMPLES_A_SECOND = 200
SAMPLED_SECONDS = 4


def threads():
    yield "Algorithm", "Rows", "One thread", "Two", "Speed"
    cases = [("kmeans", each) for each in KMEANS_SHAPES] + [
        (name, LOW_SHAPE if name in BY_NEIGHBOURS else OTHER_SHAPE)
        for name in ALGORITHMS
        if name != "kmeans"
    ]
    with POOLS.limit():  # gives later peers back the BLAS threads that `use_threads` takes
        for name, (n, d, k) in cases:
            X = generate("overlapping", n, d, k)
            given = k if ALGORITHMS[name].takes_k else None

            def on(count, seed):
                use_threads(count)
                core_fit(X, seed, algorithm=name, k=given)

            yield name, shape(n, d, given), *compared(*race(partial(on, 1), partial(on, 2)))
        use_threads()


@contextmanager
def service_on(count):
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), threads=count)
        server.env["POLARS_MAX_THREADS"] = str(count)
        with server:
            yield server


def send(server, path, body, media_type):
    """The answer is not parsed, since that would be the client's time."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", path, body, {"Content-Type": media_type})
    response = connection.getresponse()
    answer = response.read()
    connection.close()
    assert response.status < 300, answer


def gil_share(server, request):
    """Of py-spy's samples while one request follows another, those that find the GIL held."""
    with tempfile.NamedTemporaryFile() as stacks, ThreadPoolExecutor() as pool:
        command = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--idle"]
        command += [f"--pid={server.process.pid}", "--format=raw", f"--output={stacks.name}"]
        command += [f"--rate={SAMPLES_A_SECOND}", f"--duration={SAMPLED_SECONDS}"]
        sampling = pool.submit(subprocess.check_output, command, text=True)
        while not sampling.done():
            request()
    held = int(re.search(r"Samples: (\d+)", sampling.result())[1])
    return held / (SAMPLES_A_SECOND * SAMPLED_SECONDS)


def request_threads():
    yield "Format", "Rows", "One thread", "Two", "Speed", "Serial", "Holds the GIL"
    formats = {
        "npy": (NPY, lambda X, k: npy(X)),
        "CSV": ("text/csv", lambda X, k: written(pl.DataFrame(X).write_csv, float_precision=6)),
        "JSON": (JSON, lambda X, k: dumps(data=X.round(6), k=k)),
    }
    cases = [("npy", each) for each in KMEANS_SHAPES]
    cases += [(format, KMEANS_SHAPES[1]) for format in ("CSV", "JSON")]
    with service_on(1) as on_one, service_on(2) as on_two:
        for format, (n, d, k) in cases:
            media_type, write = formats[format]
            body = write(generate("overlapping", n, d, k), k)
            path = "/v1/models" if format == "JSON" else f"/v1/models?k={k}"

            def fit(server, _=None):
                send(server, path, body, media_type)

            one, two = race(partial(fit, on_one), partial(fit, on_two), seeds=5)
            serial = 2 * two.seconds / one.seconds - 1  # by Amdahl's law
            held = gil_share(on_one, partial(fit, on_one))
            yield format, shape(n, d, k), *compared(one, two), f"{serial:.0%}", f"{held:.0%}"


SUITES = [threads, request_threads]
