"""Inputs for the headline figure. Tune nothing on them: if one guides a change, change the seed."""

import numpy as np

SEED = 41_263
# Each kind's shape is drawn from these ranges, evenly on a log scale.
ROWS = 100_000, 2_500_000
FEATURES = 2, 512
CLUSTERS = 3, 300
MOST_CELLS = 2**25


def blobs(rng, n, d, k):
    """Round groups of equal size, well apart."""
    return rng.normal(0, 8, (k, d))[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def stretched(rng, n, d, k):
    """Each group has its own covariance."""
    X = rng.normal(size=(n, d))
    groups = rng.integers(k, size=n)
    for group in range(k):
        axes = rng.normal(size=(d, d)) * rng.lognormal(0, 0.7, (d, 1)) / d**0.5
        X[groups == group] = X[groups == group] @ axes + rng.normal(0, 3, d)
    return X


def unequal(rng, n, d, k):
    """Groups of very different sizes and spreads."""
    groups = rng.choice(k, n, p=rng.dirichlet(np.full(k, 0.6)))
    spreads = rng.lognormal(0, 0.5, (k, 1))
    return rng.normal(0, 4, (k, d))[groups] + spreads[groups] * rng.normal(size=(n, d))


def heavy_tailed(rng, n, d, k):
    return rng.normal(0, 4, (k, d))[rng.integers(k, size=n)] + rng.standard_t(3, (n, d))


def nested(rng, n, d, k):
    """Six groups, each of k smaller ones."""
    centers = rng.normal(0, 6, (6, d)).repeat(k, axis=0) + rng.normal(0, 1.5, (6 * k, d))
    return centers[rng.integers(6 * k, size=n)] + rng.normal(size=(n, d))


def counts(rng, n, d, k):
    rates = rng.gamma(1.2, 5, (k, d))[rng.integers(k, size=n)]
    return rng.poisson(rates * rng.lognormal(0, 0.3, (n, 1))).astype(np.int32)


def colours(rng, n, d, k):
    """Bytes along gradients, as in a photograph."""
    ends = rng.uniform(0, 255, (2, k, d))[:, rng.integers(k, size=n)]
    along = rng.beta(2, 2, (n, 1))
    X = along * ends[0] + (1 - along) * ends[1] + rng.normal(0, 6, (n, d))
    return X.clip(0, 255).astype(np.uint8)


def wandering(rng, n, d, k):
    """Sensors in the order of time."""
    return rng.normal(0, 0.03, (n, d)).cumsum(axis=0) + rng.normal(size=(n, d))


def sparse(rng, n, d, k):
    """Amounts that are mostly 0."""
    chances = rng.beta(0.3, 2, (k, d))[rng.integers(k, size=n)]
    return (rng.random((n, d)) < chances) * rng.gamma(4, 1, (n, d))


def activations(rng, n, d, k):
    """A network's float32 layer, fed with overlapping groups."""
    causes = rng.normal(0, 1.2, (2 * k, 20))[rng.integers(2 * k, size=n)] + rng.normal(size=(n, 20))
    layer = causes.astype(np.float32) @ rng.standard_normal((20, d), np.float32)
    return np.maximum(layer + rng.standard_normal((n, d), np.float32), 0)


def ratings(rng, n, d, k):
    """Answers from 1 to 5, by kinds of people who each lean one way."""
    tastes = rng.uniform(1, 5, (k, d))[rng.integers(k, size=n)] + rng.normal(0, 0.5, (n, 1))
    return (tastes + rng.normal(0, 0.8, (n, d))).round().clip(1, 5)


def spending(rng, n, d, k):
    """Amounts in cents, with long right tails."""
    habits = rng.normal(3, 0.8, (k, d))[rng.integers(k, size=n)]
    return rng.lognormal(habits, 0.5).round(2)


def waves(rng, n, d, k):
    """Noisy curves of a few frequencies, at any phase."""
    turns = rng.uniform(0.3, 3, (k, 1))[rng.integers(k, size=n)] * np.linspace(0, 1, d)
    return np.sin(2 * np.pi * (turns + rng.random((n, 1)))) + rng.normal(0, 0.3, (n, d))


def towns(rng, n, d, k):
    """Groups whose sizes follow Zipf's law, over an even background."""
    places = rng.uniform(0, 60, (4 * k, d))[rng.zipf(1.4, n) % (4 * k)] + rng.laplace(size=(n, d))
    return np.where(rng.random((n, 1)) < 0.05, rng.uniform(0, 60, (n, d)), places)


KINDS = [
    *(blobs, stretched, unequal, heavy_tailed, nested, counts, colours),
    *(wandering, sparse, activations, ratings, spending, waves, towns),
]


def random_shape(rng):
    while True:
        n, d, k = np.exp(rng.uniform(*np.log([ROWS, FEATURES, CLUSTERS]).T))
        if n * d <= MOST_CELLS:
            return int(round(n, -4)), round(d), round(k)


def inputs():
    """Each case's name, rows and k."""
    for number, kind in enumerate(KINDS):
        rng = np.random.default_rng([SEED, number])
        n, d, k = random_shape(rng)
        yield kind.__name__.replace("_", "-"), kind(rng, n, d, k), k
