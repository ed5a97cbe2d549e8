"""The other algorithms, each beside its peer, in process."""

import warnings

import numpy as np
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from benchmarks.bench import (
    compared,
    core_fit,
    excess,
    generate,
    load,
    ms,
    post,
    race,
    service,
    shape,
    timed,
)
from tests.server import npy

KINDS = ("separated", "overlapping")


def objectives(fits):
    return [fit.objective for fit in fits.result]


def family():
    import kmedoids
    import skfuzzy

    yield "Algorithm", "Data", "Peer", "Peer's time", "Partita's", "Speed", "Quality"
    for kind in KINDS:
        X = generate(kind, 200_000, 16, 16)
        peer, ours = race(
            *(
                lambda seed, name=name: core_fit(X, seed, algorithm=name, k=16)
                for name in ("kmeans", "kmedians")
            )
        )
        yield "kmedians", f"{kind}, {shape(*X.shape, 16)}", "our k-means", *compared(peer, ours), ""
    for kind, k in zip(KINDS, (10, 50), strict=True):
        X = generate(kind, 10_000, 16, k)
        peer, ours = race(
            lambda seed: kmedoids.fasterpam(pairwise_distances(X), k, random_state=seed).loss,
            lambda seed: core_fit(X, seed, algorithm="kmedoids", k=k),
        )
        yield (
            "kmedoids",
            f"{kind}, {shape(*X.shape, k)}",
            "kmedoids",
            *compared(peer, ours),
            f"objective {excess(objectives(ours), peer.result)}",
        )
    for kind in KINDS:
        X = generate(kind, 100_000, 4, 8)
        peer, ours = race(
            lambda seed: skfuzzy.cmeans(X.T, 8, 2, 0.005, 300, seed=seed)[4][-1],
            lambda seed: core_fit(X, seed, algorithm="fuzzy_cmeans", k=8, fuzziness=2),
        )
        yield (
            "fuzzy_cmeans",
            f"{kind}, {shape(*X.shape, 8)}",
            "scikit-fuzzy",
            *compared(peer, ours),
            f"objective {excess(objectives(ours), peer.result)}",
        )
    for kind in KINDS:
        X = generate(kind, 200_000, 16, 32)
        peer, ours = race(
            lambda seed: cluster.BisectingKMeans(32, random_state=seed).fit(X).inertia_,
            lambda seed: core_fit(X, seed, algorithm="bisecting", k=32),
            seeds=5,
        )
        yield (
            "bisecting",
            f"{kind}, {shape(*X.shape, 32)}",
            "scikit-learn",
            *compared(peer, ours),
            f"inertia {excess(objectives(ours), peer.result)}",
        )
    for n, d in [(200_000, 2), (50_000, 16)]:
        X = generate("overlapping", n, d, 10)
        eps = core_fit(X, algorithm="dbscan").params.eps
        peer, ours = race(
            lambda _: cluster.DBSCAN(eps, n_jobs=-1).fit_predict(X),
            lambda _: core_fit(X, algorithm="dbscan", eps=eps).labels,
        )
        same = (
            np.array_equal(peer.result[0] < 0, ours.result[0] < 0)
            and peer.result[0].max() == ours.result[0].max()
        )
        yield (
            "dbscan",
            f"overlapping, {shape(n, d)}",
            "scikit-learn",
            *compared(peer, ours),
            "same clusters and noise" if same else "differs",
        )
    shapes = {
        "moons": datasets.make_moons(20_000, noise=0.07, random_state=0),
        "blobs": datasets.make_blobs(20_000, 3, centers=6, cluster_std=1.5, random_state=0),
    }
    for name, (X, truth) in shapes.items():
        k = truth.max() + 1
        with warnings.catch_warnings(action="ignore"):
            peer, ours = race(
                lambda seed: cluster.SpectralClustering(
                    k, affinity="nearest_neighbors", n_jobs=-1, random_state=seed
                ).fit_predict(X),
                lambda seed: core_fit(X, seed, algorithm="spectral", k=int(k)).labels,
            )
        mine, theirs = (adjusted_rand_score(truth, each.result[0]) for each in (ours, peer))
        yield (
            "spectral",
            f"{name}, {shape(*X.shape, k)}",
            "scikit-learn",
            *compared(peer, ours),
            f"adjusted Rand {mine:.2f} against {theirs:.2f}",
        )


def family_at_size():
    yield "Through HTTP", "Time", "The server's peak memory"
    for options, X in {
        "algorithm=kmedoids&k=16": generate("overlapping", 1_000_000, 16, 16),
        "algorithm=spectral&k=2": datasets.make_moons(200_000, noise=0.08, random_state=0)[0],
        "algorithm=dbscan&eps=2": np.linspace(0, 1, 1_000_000)[:, None],
    }.items():
        with service() as server:
            seconds = timed(
                post, server.port, f"/v1/models?{options}", npy(X), "application/x-npy"
            ).seconds
            yield f"`{options}`, {shape(*X.shape)}", ms(seconds), f"{server.memory() / 1e6:,.0f} MB"


def public_shapes():
    yield "Adjusted Rand index", "kmeans", "dbscan, no `eps`", "spectral", "scikit-learn's spectral"
    for name in (
        "spiral",
        "jain",
        "chainlink",
        "atom",
        "aggregation",
        "compound",
        "chameleon_t4_8k",
        "s1",
    ):
        table = load(f"labelled/{name}")
        X, truth = table[:, :-1].copy(), table[:, -1]
        k = len(set(truth) - {0})
        found = [
            core_fit(X, algorithm=each, k=k).labels for each in ("kmeans", "dbscan", "spectral")
        ]
        with warnings.catch_warnings(action="ignore"):
            found.append(
                cluster.SpectralClustering(
                    k, affinity="nearest_neighbors", random_state=0
                ).fit_predict(X)
            )
        yield name, *(f"{adjusted_rand_score(truth, labels):.2f}" for labels in found)


SUITES = [family, family_at_size, public_shapes]
