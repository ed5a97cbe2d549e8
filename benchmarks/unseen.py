"""Inputs for the headline figure. Tune nothing on them: replace any that guided a change."""

import numpy as np

SEED = 90_517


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


CASES = [
    (blobs, 150_000, 5, 12),
    (blobs, 120_000, 200, 25),
    (stretched, 600_000, 10, 9),
    (stretched, 110_000, 48, 35),
    (unequal, 2_500_000, 4, 14),
    (unequal, 350_000, 20, 5),
    (heavy_tailed, 450_000, 7, 24),
    (nested, 130_000, 3, 300),
    (nested, 220_000, 40, 48),
    (counts, 280_000, 18, 15),
    (colours, 1_400_000, 3, 32),
    (wandering, 750_000, 9, 18),
    (sparse, 160_000, 90, 22),
    (activations, 105_000, 512, 60),
]


def inputs():
    """Each case's name, rows and k."""
    for number, (kind, n, d, k) in enumerate(CASES):
        yield (
            kind.__name__.replace("_", "-"),
            kind(np.random.default_rng([SEED, number]), n, d, k),
            k,
        )
