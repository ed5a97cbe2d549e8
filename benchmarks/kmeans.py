"""k-means: speed and optima."""

import csv
import os
import subprocess
import sys
import warnings
from contextlib import suppress
from functools import cache

import numpy as np
from sklearn.cluster import KMeans

from benchmarks import unseen
from benchmarks.bench import (
    Absent,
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
    with service() as server:
        server.api.fit(npy(generate("overlapping", 50_000, 4, 8)), format="npy", k=8)  # warms it
        yield from against_scikit_learn(server, unseen.inputs(), "generated")
        with suppress(Absent):
            skin = load("optimum/skin")
            birch = np.ascontiguousarray(load("labelled/birch1")[:, :-1])
            cases = [*(("skin", skin, k) for k in (3, 10, 25)), ("birch1", birch, 100)]
            yield from against_scikit_learn(server, cases, "public")


def against_scikit_learn(server, cases, title):
    speeds, ratios = [], []
    for name, X, k in cases:
        body = npy(X)
        peer, ours = race(
            lambda seed: KMeans(k, random_state=seed).fit(X).cluster_centers_,
            lambda seed: post(
                server.port, f"/v1/models?k={k}&seed={seed}", body, "application/x-npy"
            )["centers"],
            seeds=5 if X.size * k < 1e8 else 3,
        )
        theirs, mine = ([inertia(X, centers) for centers in each.result] for each in (peer, ours))
        speeds.append(peer.seconds / ours.seconds)
        ratios.append(np.mean(mine) / np.mean(theirs))
        yield name, shape(*X.shape, k), *compared(peer, ours), excess(mine, theirs)
    speed = np.exp(np.log(speeds).mean())
    yield f"**Mean, {title}**", "", "", "", f"**{speed:.1f}x**", f"**{excess(ratios, 1)}**"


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
