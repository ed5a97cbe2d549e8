"""The exact k-means of one feature, beside ckwrap."""

import numpy as np

from benchmarks.bench import compared, core_fit, generate, inertia, post, race, service, shape
from tests.server import npy

CASES = [
    ("overlapping", 1_000_000, 10),
    ("separated", 1_000_000, 10),
    ("unclustered", 1_000_000, 10),
    ("skewed", 1_000_000, 10),
    ("skewed", 100_000, 1_000),
    ("skewed", 100_000, 10),
    ("skewed", 10_000, 7),
    ("skewed", 300, 5),
]


def one_feature():
    import ckwrap

    yield "Data", "Rows", "ckwrap", "Partita", "Speed", "Through HTTP", "Speed", "Inertia"
    with service() as server:
        for kind, n, k in CASES:
            X = generate(kind, n, 1, k)
            body = npy(X)
            peer, ours, served = race(
                lambda _: ckwrap.ckmeans(X[:, 0], k).centers[:, None],
                lambda _: core_fit(X, k=k).centers,
                lambda _: post(server.port, f"/v1/models?k={k}", body, "application/x-npy"),
            )
            ratio = inertia(X, np.array(served.result[0]["centers"])) / inertia(X, peer.result[0])
            through_http = compared(peer, served)[1:]
            yield kind, shape(n, 1, k), *compared(peer, ours), *through_http, f"{ratio - 1:+.0e}"


SUITES = [one_feature]
