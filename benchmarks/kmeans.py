"""k-means: speed and optima."""

import csv
import os
import subprocess
import sys
import warnings
from functools import cache

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.bench import (
    compared,
    core_fit,
    excess,
    generate,
    inertia,
    load,
    ms,
    post,
    public,
    race,
    service,
    shape,
    timed,
)
from tests.server import npy

SHAPES = [
    (100_000, 2, 100),
    (1_000_000, 8, 16),
    (200_000, 32, 64),
    (100_000, 128, 256),
    (50_000, 768, 100),
]
DEFAULT_FITS = [
    ("separated", 100_000, 2, 8),
    ("overlapping", 100_000, 2, 100),
    ("unclustered", 100_000, 4, 1024),
    ("separated", 200_000, 16, 2),
    ("skewed", 300_000, 6, 20),
    ("separated", 1_000_000, 8, 16),
    ("sorted", 1_000_000, 8, 16),
    ("overlapping", 5_000_000, 3, 10),
    ("duplicated", 400_000, 12, 40),
    ("integer", 250_000, 24, 30),
    ("separated", 200_000, 32, 64),
    ("unclustered", 200_000, 32, 64),
    ("embeddings", 100_000, 128, 256),
    ("separated", 100_000, 256, 10),
    ("separated", 100_000, 768, 100),
    ("embeddings", 100_000, 768, 50),
]
SMALL_FITS = [
    ("overlapping", 50, 4, 3),
    ("overlapping", 2_000, 10, 8),
    ("overlapping", 20_000, 16, 20),
]


def lloyd():
    yield "Rows", "scikit-learn", "Partita", "Speed", "Same labels"
    for n, d, k in SHAPES:
        X = generate("overlapping", n, d, k)
        start = X[:k].copy()
        peer, ours = race(
            lambda _: KMeans(k, init=start, n_init=1, max_iter=20, tol=0).fit(X),
            lambda _: core_fit(X, k=k, start=start, max_iter=20, tol=0),
        )
        assert peer.result[0].n_iter_ == ours.result[0].ending.n_iter == 20
        same = np.mean(peer.result[0].labels_ == ours.result[0].labels)
        yield shape(n, d, k), *compared(peer, ours), f"{same:.1%}"


def lloyd_on_avx2():
    narrow = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "OPENBLAS_CORETYPE": "Haswell",
    }
    command = [sys.executable, "-m", "benchmarks", "lloyd", "--print"]
    for line in subprocess.check_output(command, env=os.environ | narrow, text=True).splitlines():
        if line.startswith("|"):
            yield line.strip("| ").split(" | ")


def default_fit():
    yield "Data", "Rows", "scikit-learn", "Partita", "Speed", "Inertia"
    speeds, ratios = [], []
    with service() as server:
        for kind, n, d, k in DEFAULT_FITS + SMALL_FITS:
            body = npy(X := generate(kind, n, d, k))
            peer, ours = race(
                lambda seed: KMeans(k, random_state=seed).fit(X).cluster_centers_,
                lambda seed: post(
                    server.port, f"/v1/models?k={k}&seed={seed}", body, "application/x-npy"
                )["centers"],
                seeds=5 if n * d * k < 2e8 else 3,
            )
            theirs, mine = (
                [inertia(X, centers) for centers in each.result] for each in (peer, ours)
            )
            speeds.append(peer.seconds / ours.seconds)
            ratios.append(np.mean(mine) / np.mean(theirs))
            yield kind, shape(n, d, k), *compared(peer, ours), excess(mine, theirs)
            if len(speeds) == len(DEFAULT_FITS):
                yield (
                    "**mean of the above**",
                    "",
                    "",
                    "",
                    f"**{np.exp(np.log(speeds).mean()):.1f}x**",
                    f"**{excess(ratios, 1)}**",
                )


def optima():
    from bkmeans import BKMeans

    cases = list(csv.DictReader(public("optimum/best_known.csv").read_text().splitlines()))
    rows = cache(lambda name: load(f"optimum/{name}"))
    best = np.array([float(case["wcss"]) for case in cases])
    proven = np.array([case["status"] == "proven" for case in cases])
    fitters = {
        "scikit-learn": lambda X, k, seed: KMeans(k, random_state=seed).fit(X).cluster_centers_,
        "bkmeans": lambda X, k, seed: (
            BKMeans(n_clusters=k, random_state=seed).fit(X).cluster_centers_
        ),
    } | {
        f"Partita `{effort}`": lambda X, k, seed, effort=effort: (
            core_fit(X, seed, k=k, effort=effort).centers
        )
        for effort in ("fast", "balanced", "thorough")
    }
    yield "Fitter", "Mean excess", "Worst", "Proven optima found", "Total time"
    for name, fitter in fitters.items():
        found, seconds = np.empty((3, len(cases))), 0.0
        for seed in range(3):
            with warnings.catch_warnings(action="ignore"):
                run = timed(
                    lambda: [fitter(rows(case["name"]), int(case["k"]), seed) for case in cases]
                )
            found[seed] = [
                inertia(rows(case["name"]), centers)
                for case, centers in zip(cases, run.result, strict=True)
            ]
            seconds += run.seconds / 3
        over = np.maximum(found / best - 1, 0)
        yield (
            name,
            f"{over.mean():.3%}",
            f"{over.max():.2%}",
            f"{(over[:, proven] < 1e-5).sum()} of {3 * proven.sum()}",
            ms(seconds),
        )


SUITES = [lloyd, lloyd_on_avx2, default_fit, optima]
