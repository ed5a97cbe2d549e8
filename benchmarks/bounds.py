"""k-means under bounds on size: its optima, its speed, and loads by weight."""

import csv

import numpy as np

from benchmarks.bench import (
    compared,
    core_fit,
    excess,
    generate,
    load,
    ms,
    post,
    public,
    race,
    service,
    shape,
    timed,
)
from tests.peaks import traced_peak
from tests.server import npy

MILLION = 1_000_000


def equal_sizes():
    with public("balanced/best_known.csv").open() as file:
        cases = list(csv.DictReader(file))
    yield "Set", "Rows", "Above the lowest known, mean of 5 seeds", "Worst seed", "Time"
    for case in cases:
        X = load(f"balanced/{case['name']}")
        k = int(case["k"])
        [ours] = race(lambda seed: core_fit(X, seed, k=k, balance=0).inertia, seeds=5)
        known = float(case["wcss"])
        above = excess(ours.result, known), excess(max(ours.result), known)
        yield case["name"], shape(*X.shape, k), *above, ms(ours.seconds)


def bounded_speed():
    yield from beside_peer(("overlapping", 20_000, 6, 20), ("skewed", 20_000, 6, 20))


def bounded_speed_large():
    """The peer takes about six minutes."""
    yield from beside_peer(("overlapping", 100_000, 2, 50))


def beside_peer(*cases):
    from k_means_constrained import KMeansConstrained

    yield "Data", "Rows", "k-means-constrained", "Partita", "Speed", "Inertia", "Worst seed"
    for kind, n, d, k in cases:
        X = generate(kind, n, d, k)
        sizes = {"size_min": round(0.9 * n / k), "size_max": round(1.1 * n / k)}
        peer = timed(KMeansConstrained(k, n_init=1, random_state=0, **sizes).fit, X)
        [ours] = race(lambda seed: core_fit(X, seed, k=k, **sizes).inertia, seeds=5)
        theirs = peer.result.inertia_
        above = excess(ours.result, theirs), excess(max(ours.result), theirs)
        yield kind, shape(n, d, k), *compared(peer, ours), *above


def bounded_million():
    yield (
        "Data",
        "No bounds",
        "`balance=0.05`",
        "Times as long",
        "In process",
        "Bytes a row, at half and all",
    )
    with service() as server:
        for kind, groups in (
            ("overlapping", 32),
            ("skewed", 32),
            ("unclustered", 32),
            ("separated", 20),
        ):
            X = generate(kind, MILLION, 8, groups)
            body = npy(X)

            def served(options):
                return post(server.port, f"/v1/models?k=32&{options}", body, "application/x-npy")

            free, bounded, free_core, bounded_core = race(
                lambda seed: served(f"seed={seed}"),
                lambda seed: served(f"seed={seed}&balance=0.05"),
                lambda seed: core_fit(X, seed, k=32).inertia,
                lambda seed: core_fit(X, seed, k=32, balance=0.05).inertia,
            )
            peaks = [
                traced_peak(lambda: core_fit(rows, k=32, balance=0.05)) // len(rows)
                for rows in (X[: MILLION // 2], X)
            ]
            yield (
                kind,
                ms(free.seconds),
                ms(bounded.seconds),
                f"{bounded.seconds / free.seconds:.1f}",
                f"{bounded_core.seconds / free_core.seconds:.1f}",
                "{} and {}".format(*peaks),
            )


def territories():
    body = public("tables/us-cities-top-1k.csv").read_bytes()
    query = "columns=lat&columns=lon&metric=haversine&weight_column=Population"
    yield "k", "`balance`", "Millions of people", "Furthest from the mean", "`parted_rows`", "Time"
    with service() as server:
        for k, balance in (4, None), (4, 0.02), (8, None), (8, 0.02), (8, 0):
            bound = "" if balance is None else f"&balance={balance}"
            model, seconds = timed(
                post, server.port, f"/v1/models?k={k}&{query}{bound}", body, "text/csv"
            )
            loads = np.array([cluster["weight"] for cluster in model["clusters"]]) / MILLION
            yield (
                k,
                "none" if balance is None else balance,
                f"{loads.min():.2f} to {loads.max():.2f}",
                f"{np.abs(loads / loads.mean() - 1).max():.3%}",
                "" if balance is None else model["parted_rows"],
                ms(seconds),
            )


SUITES = [equal_sizes, bounded_speed, bounded_speed_large, bounded_million, territories]
