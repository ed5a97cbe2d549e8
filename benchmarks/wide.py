"""k-means on float32 embeddings, and how near one pass comes to what the machine can do."""

import time
from functools import partial

import numba
import numpy as np
import polars as pl

from benchmarks.bench import compared, core_fit, excess, generate, inertia, ms, public, race, shape
from service.core.kernels.lanes import (
    SINGLES,
    add_byte_products,
    filled,
    load,
    multiply_add,
    store,
)
from service.core.lloyd import Lloyd
from service.core.metrics import unit
from service.core.partition import Partition
from service.core.rows import Points
from service.core.run import Run

GENERATED = [
    ("embeddings", 50_000, 768, 100),
    ("embeddings", 100_000, 128, 256),
    ("decaying", 80_000, 512, 500),
    ("isotropic", 100_000, 128, 1024),
    ("decaying", 150_000, 256, 2048),
    ("embeddings", 200_000, 128, 4096),
    ("embeddings", 110_000, 768, 4096),
]
REAL = [
    ("Banking77", 100_000, 100),
    ("MNIST", 50_000, 256),
    ("Banking77", 120_000, 1024),
    ("Banking77", 100_000, 4096),
]
MOST_FAISS_CENTERS = 256  # it takes minutes with more
PASSES = [
    ("overlapping", 5_000_000, 3, 10),
    ("overlapping", 1_000_000, 8, 16),
    ("unclustered", 100_000, 4, 1024),
    ("overlapping", 200_000, 32, 64),
    ("separated", 100_000, 256, 10),
    ("embeddings", 100_000, 128, 256),
    ("embeddings", 50_000, 768, 100),
    ("embeddings", 100_000, 384, 1024),
]
NEIGHBORS = 20
PEAK_STEPS = 2**22


def vectors(kind, n, d, k):
    if kind == "embeddings":
        return generate(kind, n, d, k)
    X = generate("overlapping", n, d, k).astype(np.float32)
    if kind == "isotropic":
        return X
    # Variances that fall as the 0.7th power of their rank, along random axes.
    axes = np.linalg.qr(np.random.default_rng(2027).normal(size=(d, d))).Q
    return unit(X @ (np.arange(1, d + 1)[:, None] ** -0.35 * axes).astype(np.float32))


def resampled(name, n):
    """n unit vectors, each a real one moved at random along the lines to three neighbours."""
    if name == "MNIST":
        real, _ = np.load(public("large/mnist10k.npz")).values()
    else:
        real = pl.read_parquet(public("large/banking77.parquet"))["embedding"].to_numpy()
    real = unit(real.astype(np.float32))
    neighbors = np.argpartition(-real @ real.T, NEIGHBORS)[:, :NEIGHBORS]
    rng = np.random.default_rng(2027)
    rows = rng.integers(len(real), size=n)
    X = real[rows]
    for _ in range(3):
        others = neighbors[rows, rng.integers(NEIGHBORS, size=n)]
        X += 0.4 * rng.standard_normal((n, 1), np.float32) * (real[others] - real[rows])
    return unit(X)


def by_faiss(X, k, seed):
    import faiss

    options = {"spherical": True, "max_points_per_centroid": len(X)}
    (model := faiss.Kmeans(X.shape[1], k, seed=seed, **options)).train(X)
    model.index.search(X, 1)
    return model.centroids


def by_superkmeans(X, k, seed):
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, X.shape[1], seed=seed)
    model.assign(X, centers := model.train(X))
    return centers


def against_peers(inputs):
    yield "Data", "Rows", "Partita", "Peer", "Peer's time", "Partita's", "Speed", "Inertia"
    for name, X, k in inputs:
        rivals = [("effort", "fast", "superkmeans", by_superkmeans)]
        if k <= MOST_FAISS_CENTERS:
            rivals.append(("metric", "cosine", "faiss", by_faiss))
        for option, value, peers_name, rival in rivals:
            peer, ours = race(
                partial(rival, X, k), lambda seed: core_fit(X, seed, k=k, **{option: value}).centers
            )
            costs = ([inertia(X, centers) for centers in each.result] for each in (ours, peer))
            row = name, shape(*X.shape, k), f"`{option}={value}`", peers_name
            yield *row, *compared(peer, ours), excess(*costs)


def embeddings():
    return against_peers((kind, vectors(kind, n, d, k), k) for kind, n, d, k in GENERATED)


def real_embeddings():
    return against_peers((name, resampled(name, n), k) for name, n, k in REAL)


def in_registers(add_product):
    """A loop of nothing but products, four vectors at a time."""

    @numba.njit(nogil=True)
    def loop(values):
        a, b, c, d = (
            load(values, 0),
            load(values, SINGLES),
            load(values, 2 * SINGLES),
            load(values, 3 * SINGLES),
        )
        factor = filled(values, values[0])
        for _ in range(PEAK_STEPS):
            a = add_product(factor, factor, a)
            b = add_product(factor, factor, b)
            c = add_product(factor, factor, c)
            d = add_product(factor, factor, d)
        for place, sums in enumerate((a, b, c, d)):
            store(values, place * SINGLES, sums)

    return loop


def least_seconds(work):
    """Of seven runs, with no pause between them."""
    times = []
    for _ in range(7):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def peak_rate(add_product, dtype):
    """Lanes' products a second, on all threads."""
    loop = in_registers(add_product)
    values = [np.zeros(4 * SINGLES, dtype) for _ in range(Run.threads)]
    return Run.threads * 4 * SINGLES * PEAK_STEPS / least_seconds(lambda: Run().map(loop, values))


def passes():
    yield "Rows", "Screen", "Time", "GB/s", "Of the bandwidth", "Products/ns", "Of the peak"
    memory = np.ones((64, 2**20))
    bandwidth = memory.nbytes / least_seconds(lambda: Run().map(np.max, memory))
    peaks = {
        "float32": peak_rate(multiply_add, np.float32),
        "bytes": 4 * peak_rate(add_byte_products, np.int32),
    }
    for screen, peak in peaks.items():
        yield "**The machine**", screen, "", f"{bandwidth / 1e9:.0f}", "", f"{peak / 1e9:.0f}", ""
    for kind, n, d, k in PASSES:
        points = Points(generate(kind, n, d, k), None)
        partition = Lloyd(3, 0)(points, points.rows(range(k)))
        screen = "bytes" if partition.checkpoint.codebook else "float32"
        seconds = least_seconds(partial(Partition, points, partition.centers))
        read, products = points.values.nbytes / seconds, n * d * k / seconds
        yield (
            f"{shape(n, d, k)}, {points.values.dtype}",
            screen,
            ms(seconds),
            f"{read / 1e9:.1f}",
            f"{read / bandwidth:.0%}",
            f"{products / 1e9:.0f}",
            f"{products / peaks[screen]:.0%}",
        )


SUITES = [embeddings, real_embeddings, passes]
