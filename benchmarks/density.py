"""DBSCAN and HDBSCAN beside their peers, in process: speed, and clusters on public shapes."""

import warnings

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from benchmarks.bench import compared, core_fit, generate, load, public, race, shape
from service.core.density.spanning import spanning_tree
from service.core.rows import Points

MIN_SAMPLES = 5  # with the row itself, which fast-plscan and quitefastmst do not count
SIZES = [(100_000, 2), (1_000_000, 2), (300_000, 4), (100_000, 10)]

# The kind of rows, their shape, `eps` and `min_samples`: from mostly noise to one cluster.
GENERATED_RADII = [
    ("overlapping", 20_000, 2, 0.2, 5),
    ("overlapping", 200_000, 2, 0.01, 5),
    ("overlapping", 200_000, 2, 0.05, 5),
    ("overlapping", 200_000, 2, 0.5, 5),
    ("overlapping", 200_000, 2, 0.2, 100),
    ("overlapping", 200_000, 3, 0.2, 5),
    ("overlapping", 200_000, 3, 0.6, 100),
    ("unclustered", 200_000, 2, 0.003, 5),
    ("unclustered", 200_000, 3, 0.1, 10),
    ("separated", 2_000_000, 2, 0.03, 10),
]
# The file, its features, `eps` and `min_samples`.
PUBLIC_RADII = [
    ("labelled/birch1", 2, 6000, 20),
    ("optimum/skin", 3, 5, 10),
    ("optimum/skin", 3, 20, 500),
]


def radius_cases():
    for kind, n, d, *options in GENERATED_RADII:
        yield kind, generate(kind, n, d, 10), *options
    for name, d, *options in PUBLIC_RADII:
        yield name.split("/")[1], load(name)[:, :d].copy(), *options


def dbscan():
    from dbscan import DBSCAN

    def found(labels):
        return f"{labels.max() + 1:,} and {np.count_nonzero(labels < 0):,}"

    yield "Data", "`eps`", "`min_samples`", "Peer's time", "Partita's", "Speed", "Clusters, noise"
    for name, X, eps, min_samples in radius_cases():
        peer, ours = race(
            lambda _: DBSCAN(X, eps, min_samples)[0],
            lambda _: core_fit(X, algorithm="dbscan", eps=eps, min_samples=min_samples).labels,
        )
        mine, theirs = (found(each.result[0]) for each in (ours, peer))
        outcome = f"{mine}, the same" if mine == theirs else f"{mine}, against {theirs}"
        yield f"{name}, {shape(*X.shape)}", eps, min_samples, *compared(peer, ours), outcome


def hdbscan():
    import fast_hdbscan
    import fast_plscan

    peers = {
        "fast-plscan": (fast_plscan.PLSCAN(min_samples=MIN_SAMPLES - 1), SIZES),
        # It is the slower by far, and would take minutes on all the sizes.
        "fast_hdbscan": (
            fast_hdbscan.HDBSCAN(min_cluster_size=100, min_samples=MIN_SAMPLES),
            [(100_000, 2), (30_000, 10)],
        ),
    }
    yield "Data", "Peer", "Peer's time", "Partita's", "Speed"
    for name, (model, sizes) in peers.items():
        model.fit(generate("separated", 2000, 2, 10))  # fast_hdbscan compiles at its first call
        for n, d in sizes:
            X = generate("separated", n, d, 10)
            peer, ours = race(
                lambda _: model.fit(X),
                lambda _: core_fit(X, algorithm="hdbscan", min_samples=MIN_SAMPLES),
                seeds=1,
            )
            yield shape(n, d), name, *compared(peer, ours)


def spanning_trees():
    import quitefastmst

    yield "Data", "quitefastmst", "Partita", "Speed", "Total length"
    for n, d in SIZES:
        X = generate("separated", n, d, 10)
        peer, ours = race(
            lambda _: quitefastmst.mst_euclid(X, M=MIN_SAMPLES - 1)[0].sum(),
            lambda _: np.sqrt(spanning_tree(Points(X, None), MIN_SAMPLES).reaches).sum(),
        )
        difference = abs(ours.result[0] / peer.result[0] - 1)
        yield shape(n, d), *compared(peer, ours), f"differs by {difference:.0e}"


def labelled_shapes():
    """The rows and classes of each labelled set with up to three features, the largest aside."""
    for path in sorted(public("labelled").glob("*.csv.gz")):
        table = load(f"labelled/{path.name.removesuffix('.csv.gz')}")
        if table.shape[1] <= 4 and len(table) < 100_000:
            yield table[:, :-1].copy(), table[:, -1].astype(int)


def agreement(truth, labels):
    """Without class 0, which is the authors' noise. A row labelled -1 is a cluster of its own."""
    alone = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    return adjusted_rand_score(truth[truth > 0], alone[truth > 0])


def density_shapes():
    import fast_plscan
    import genieclust
    import lumbermark

    def ours(X, **options):
        return core_fit(X, algorithm="hdbscan", **options).labels

    def classic(X):
        return HDBSCAN(max(len(X) // 50, 5), MIN_SAMPLES, copy=True).fit_predict(X)

    methods = {
        ("`hdbscan`", "no"): lambda X, k: ours(X),
        ("`hdbscan`, `assign_noise`", "no"): lambda X, k: ours(X, assign_noise=True),
        ("scikit-learn's HDBSCAN, at 2% of the rows", "no"): lambda X, k: classic(X),
        ("fast-plscan", "no"): lambda X, k: fast_plscan.PLSCAN().fit_predict(X),
        ("`hdbscan`", "yes"): lambda X, k: ours(X, k=k),
        ("Lumbermark", "yes"): lambda X, k: lumbermark.Lumbermark(k).fit_predict(X),
        ("Genie", "yes"): lambda X, k: genieclust.Genie(k).fit_predict(X),
    }
    sets = [(X, truth, len(set(truth) - {0})) for X, truth in labelled_shapes()]
    yield "Method", "Given k", f"Mean adjusted Rand index on {len(sets)} shapes", "Shapes over 0.9"
    for name, method in methods.items():
        with warnings.catch_warnings(action="ignore"):
            scores = np.array([agreement(truth, method(X, k)) for X, truth, k in sets])
        yield *name, f"{scores.mean():.3f}", np.count_nonzero(scores > 0.9)


SUITES = [dbscan, hdbscan, spanning_trees, density_shapes]
