"""The service around the core: JSON, files, predict, latency under load, memory and start-up."""

import multiprocessing
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import fastexcel
import httpx
import numpy as np
import openpyxl
import orjson
import polars as pl
from sklearn.cluster import KMeans

from benchmarks.bench import (
    Absent,
    compared,
    excess,
    generate,
    ms,
    post,
    race,
    service,
    shape,
    timed,
)
from service.budget import Claim, Memory
from service.operations.context import Context
from service.operations.upload import Upload, read_upload
from service.schemas.options import FitOptions
from service.settings import Settings
from tests.dask_cluster import is_listening, running
from tests.peaks import Peak
from tests.server import Server, free_port, npy, until, written

JSON, NPY = "application/json", "application/x-npy"
BYTES = "application/octet-stream"
SMALL_SHAPES = [(200, 10), (2_000, 64)]


def dumps(**document):
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def json_fit():
    yield "Data", "Rows", "FastAPI with scikit-learn", "Partita", "Speed"
    port = free_port()
    with service() as server, running("uvicorn", "benchmarks.plain_api:app", "--port", port):
        until(lambda: is_listening(port))
        for kind in ("separated", "overlapping"):
            body = dumps(data=generate(kind, 200_000, 16, 16), k=16)
            peer, ours = race(
                *(
                    lambda _, at=at: post(at, "/v1/models", body, JSON)
                    for at in (port, server.port)
                ),
                seeds=5,
            )
            yield kind, shape(200_000, 16, 16), *compared(peer, ours)


def small_fits():
    yield "Data", "Rows", "scikit-learn", "npy", "JSON", "CSV", "Speed, from npy", "Inertia"
    with service() as server:
        for (n, d), kind, k in product(SMALL_SHAPES, ("separated", "overlapping"), (3, 10)):
            X = generate(kind, n, d, k)

            def fit(body, media_type, seed):
                path = f"/v1/models?k={k}&seed={seed}"
                return post(server.port, path, body, media_type)["inertia"]

            peer, *ours = race(
                lambda seed: KMeans(k, n_init=10, random_state=seed).fit(X).inertia_,
                partial(fit, npy(X), NPY),
                partial(fit, dumps(data=X), JSON),
                partial(fit, written(pl.DataFrame(X).write_csv), "text/csv"),
                seeds=7,
            )
            times = [ms(each.seconds) for each in (peer, *ours)]
            speed = f"{peer.seconds / ours[0].seconds:.1f}x"
            yield kind, shape(n, d, k), *times, speed, excess(ours[0].result, peer.result)


def workbook(frame):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [frame.columns, *frame.rows()]:
        sheet.append(row)
    return written(book.save)


def reading():
    yield "File", "Peer", "Its time", "Partita", "Partita's time over the peer's"
    frame = pl.DataFrame(generate("overlapping", 1_000_000, 16, 8))
    sheet = frame[:100_000, :8]

    def load_sheet(body):
        return fastexcel.read_excel(body).load_sheet(0).to_polars()

    def read_ours(body, format):
        context = Context(Settings(), None, Claim(Memory(Settings())))
        return read_upload(Upload(body, format), FitOptions, context).table

    for format, rows, body, name, read in [
        ("csv", frame, written(frame.write_csv), "Polars", pl.read_csv),
        ("parquet", frame, written(frame.write_parquet), "Polars", pl.read_parquet),
        ("xlsx", sheet, workbook(sheet), "fastexcel", load_sheet),
    ]:
        peer, ours = race(lambda _: read(body).height, lambda _: read_ours(body, format).n, seeds=7)
        assert peer.result == ours.result
        times = ms(peer.seconds), ms(ours.seconds), f"{ours.seconds / peer.seconds:.2f}"
        yield f"{shape(*rows.shape)}, {format}", name, *times


def formats():
    """Every route that takes rows, through every format, small and large."""
    writers = {
        "npy": ("npy", lambda frame: npy(frame.to_numpy(order="c"))),
        "JSON `data`": ("json", lambda frame: dumps(data=frame.to_numpy(order="c"))),
        "JSON `records`": ("json", lambda frame: frame.write_json().encode()),
        "NDJSON": ("ndjson", lambda frame: written(frame.write_ndjson)),
        "CSV": ("csv", lambda frame: written(frame.write_csv)),
        "CSV, decimal commas": (
            "csv",
            lambda frame: frame.write_csv(separator=";", decimal_comma=True).encode(),
        ),
        "Parquet": ("parquet", lambda frame: written(frame.write_parquet)),
        "Arrow": ("arrow", lambda frame: written(frame.write_ipc_stream)),
        "xlsx": ("xlsx", workbook),
    }
    routes = {
        "fit": "models?k=8&name=m&",
        "predict": "models/m/predict?",
        "evaluate": "models/m/evaluate?",
        "update": "models/m/update?",
        "select_k": "k-selection?",
    }
    yield "200 / 100,000 rows of 8", *routes
    frames = [pl.DataFrame(generate("overlapping", n, 8, 8)) for n in (200, 100_000)]
    with service() as server:
        for name, (format, write) in writers.items():
            times = [
                [
                    race(
                        lambda _: post(
                            server.port,
                            f"/v1/{path}format={format}",
                            body,
                            BYTES,
                        )
                    )[0].seconds
                    for path in routes.values()
                ]
                for body in map(write, frames)
            ]
            yield name, *(f"{ms(small)} / {ms(large)}" for small, large in zip(*times, strict=True))


def requests_a_second(url, body, media_type, key=""):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        Path(folder, "post.lua").write_text(
            f'wrk.method = "POST"; wrk.body = io.open("{folder}/body", "rb"):read("*a")'
        )
        headers = ["-H", f"Content-Type: {media_type}", "-H", f"Authorization: Bearer {key}"]
        report = subprocess.check_output(
            ["wrk", "-t1", "-c8", "-d3s", "-s", f"{folder}/post.lua", *headers, url], text=True
        )
    assert "Non-2xx" not in report, report
    return float(re.search(r"Requests/sec:\s*([\d.]+)", report)[1])


@contextmanager
def mlserver(X):
    program, port = (
        Path(os.environ.get("MLSERVER", ".venv-mlserver/bin/mlserver")).absolute(),
        free_port(),
    )
    if not program.exists() or not shutil.which("wrk"):
        raise Absent("it needs wrk and MLServer")
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": free_port(),
        "metrics_endpoint": None,
        "parallel_workers": 0,
        "debug": False,
    }
    model = {
        "name": "m",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "model.joblib"},
    }
    train = (
        "import joblib, numpy, sklearn.cluster as cluster;"
        "joblib.dump(cluster.KMeans(16).fit(numpy.load('X.npy')), 'model.joblib')"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {
            "settings.json": dumps(**settings),
            "model-settings.json": dumps(**model),
            "X.npy": npy(X),
        }.items():
            Path(folder, name).write_bytes(content)
        subprocess.run([program.with_name("python"), "-c", train], cwd=folder, check=True)
        quiet = {
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
            "env": os.environ | {"OMP_NUM_THREADS": "1"},
        }
        with subprocess.Popen([program, "start", folder], cwd=folder, **quiet) as process:
            url = f"http://127.0.0.1:{port}/v2/models/m"
            try:
                until(lambda: is_listening(port) and httpx.get(f"{url}/ready").is_success, 60)
                yield f"{url}/infer"
            finally:
                process.kill()


def predict():
    X = generate("overlapping", 5000, 16, 16)
    with mlserver(X) as peer_url, service(api_keys="key") as server:
        yield "Requests a second", "MLServer (JSON)", "Partita", "Speed"
        server.api.fit(X, k=16, name="m", headers={"authorization": "Bearer key"})
        record = {f"x{j}": value for j, value in enumerate(X[0])}
        for name, rows, body, media_type in [
            ("1 row, JSON", X[:1], dumps(data=X[:1]), JSON),
            ("1 row, JSON `records`", X[:1], dumps(records=[record]), JSON),
            ("1,000 rows, JSON", X[:1000], dumps(data=X[:1000]), JSON),
            ("1,000 rows, npy", X[:1000], npy(X[:1000]), NPY),
        ]:
            tensor = dumps(
                inputs=[
                    {"name": "x", "shape": rows.shape, "datatype": "FP64", "data": rows.ravel()}
                ]
            )
            peer, ours = (
                np.median(each.result)
                for each in race(
                    lambda _: requests_a_second(peer_url, tensor, JSON),
                    lambda _: requests_a_second(
                        f"{server.url}/v1/models/m/predict", body, media_type, "key"
                    ),
                )
            )
            yield name, f"{peer:,.0f}", f"{ours:,.0f}", f"{ours / peer:.1f}x"


def _fit_for(seconds, port, body, media_type):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        post(port, "/v1/models?k=32", body, media_type)


def latency():
    yield "One-row predicts during fits of", "Median", "p99", "Worst"
    X = generate("overlapping", 2_000_000, 16, 32)
    loads = {
        "nothing": None,
        "600,000 x 16, JSON": (dumps(data=X[:600_000]), JSON),
        "2,000,000 x 16, npy": (npy(X), NPY),
    }
    with service() as server:
        server.api.fit(X[:999], k=8, name="m")
        for name, load in loads.items():
            fitter = multiprocessing.get_context("fork").Process(
                target=_fit_for, args=(8, server.port, *load) if load else (0,) * 4
            )
            fitter.start()
            waits, deadline = [], time.monotonic() + 8
            while (started := time.monotonic()) < deadline:
                post(server.port, "/v1/models/m/predict", dumps(data=X[:1]), JSON)
                waits.append(time.monotonic() - started)
                time.sleep(0.01)
            fitter.join()
            assert fitter.exitcode == 0
            yield name, *map(ms, np.quantile(waits, [0.5, 0.99, 1]))


def memory():
    yield "Fit", "Time", "Body", "Peak above idle", "Over the float64 matrix"

    def parquet(X):
        return written(pl.DataFrame(X).write_parquet)

    def with_gaps(X):
        is_gap = np.random.default_rng(0).random(X.shape) < 0.02
        return written(pl.DataFrame(np.where(is_gap, np.nan, X), nan_to_null=True).write_parquet)

    def csv(X, decimals=None):
        return written(pl.DataFrame(X).write_csv, float_precision=decimals)

    long = 1_000_000, 16, 16
    for (n, d, k), name, write, query in [
        ((500_000, 8, 16), "npy", npy, "format=npy"),
        ((100_000, 128, 1024), "npy", npy, "format=npy"),
        (long, "npy", npy, "format=npy"),
        (long, "Parquet", parquet, "format=parquet"),
        (long, "Parquet, scaled", parquet, "format=parquet&scale=standard"),
        (long, "Parquet, 2% missing", with_gaps, "format=parquet"),
        (long, "CSV, 4 decimals", partial(csv, decimals=4), "format=csv"),
        (long, "CSV, every digit", csv, "format=csv"),
    ]:
        X = generate("overlapping", n, d, k)
        body = write(X)
        with service() as server:
            # A small fit first, so that idle counts the reader's libraries.
            post(server.port, f"/v1/models?k=2&{query}", write(X[:200]), BYTES)
            peak = Peak(server)
            model, seconds = timed(post, server.port, f"/v1/models?k={k}&{query}", body, BYTES)
            assert model["n_rows"] == n
            used = peak.above_idle()
        sizes = (f"{size / 1e6:,.0f} MB" for size in (len(body), used))
        yield f"{shape(n, d, k)}, {name}", ms(seconds), *sizes, f"{used / X.nbytes:.1f}x"


def start_up():
    yield "Start", "Until ready"
    with tempfile.TemporaryDirectory() as folder:
        for name, count in [("the very first", 1), ("later ones", 5)]:
            times = []
            for _ in range(count):
                server = Server(Path(folder))
                server.env["NUMBA_CACHE_DIR"] = f"{folder}/kernels"
                times.append(timed(server.start).seconds)
                server.__exit__()
            yield name, ms(np.median(times))


SUITES = [small_fits, json_fit, reading, formats, predict, latency, memory, start_up]
