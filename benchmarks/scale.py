"""Parquet files too large for a request: streamed, and on Dask beside dask-ml."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.bench import compared, excess, generate, inertia, ms, race, service, shape, timed
from tests.dask_cluster import dask_cluster
from tests.server import ok


def write(folder, X, files):
    for number, rows in enumerate(np.array_split(X, files)):
        pl.DataFrame(rows).write_parquet(Path(folder, f"{number:03}.parquet"))


def fit(server, folder, **options):
    return ok(server.api.post("/v1/models", json={"source": folder} | options, timeout=1800))


def streamed():
    yield shape(50_000_000, 8), "Time", "The server's peak memory"
    with (
        tempfile.TemporaryDirectory() as folder,
        service(sources=folder, output_root=f"{folder}/_out") as server,
    ):
        write(folder, generate("overlapping", 50_000_000, 8, 8), files=10)
        model, seconds = timed(fit, server, folder, scale="standard")
        yield (
            f"scale, choose k ({model['k']}) and fit, in {model['n_iter']} iterations",
            ms(seconds),
            f"{server.memory() / 1e6:,.0f} MB",
        )
        job = ok(server.api.post("/v1/jobs/predict", json={"source": folder, "model": model["id"]}))
        job, seconds = timed(server.api.finished, job, 1800)
        assert job["state"] == "succeeded"
        yield "write labelled Parquet", ms(seconds), f"{server.memory() / 1e6:,.0f} MB"


def on_dask():
    import dask.dataframe
    from dask_ml.cluster import KMeans

    def by_dask_ml(seed):
        rows = dask.dataframe.read_parquet(folder).to_dask_array(lengths=True).persist()
        return KMeans(16, random_state=seed, max_iter=20).fit(rows).cluster_centers_

    yield "From Parquet, on two workers", "dask-ml", "Partita", "Speed", "Inertia"
    X = generate("overlapping", 5_000_000, 8, 16)
    with (
        tempfile.TemporaryDirectory() as folder,
        dask_cluster() as cluster,
        service(sources=folder, dask_scheduler=cluster.address) as server,
    ):
        write(folder, X, files=8)
        peer, ours = race(by_dask_ml, lambda seed: fit(server, folder, k=16, seed=seed)["centers"])
    costs = ([inertia(X, centers) for centers in each.result] for each in (ours, peer))
    yield shape(*X.shape, 16), *compared(peer, ours), excess(*costs)


SUITES = [streamed, on_dask]
