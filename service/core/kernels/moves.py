"""The moves of a search: add a centre, merge two centres, move one row."""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Matrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Rows,
    Tiles,
    Vector,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import DOUBLES, filled, load, minimum, multiply_add, store, total
from service.core.kernels.tiles import aligned, distance, measure


@inner
def _draw(weights: Array, closest: Array, by_tile: Array, share: float) -> int:
    """The row at this share of the running total of weight x closest."""
    target, t = share * by_tile[-1], 0
    while t < len(by_tile) - 2 and by_tile[t + 1] <= target:
        t += 1
    row, running = t * DOUBLES, by_tile[t]
    for i in range(t * DOUBLES, (t + 1) * DOUBLES):
        if running <= target and weights[i] * closest[i] > 0:
            row, running = i, running + weights[i] * closest[i]
    return row


@kernel
def add_seeds(
    form: int, X: Rows, tiles: Tiles, weights: Vector, draws: Matrix, closest: OutVector
) -> Array:
    """Greedy k-means++: for each row of `draws`, the candidate that lowers the potential most.

    `closest` holds each row's distance to the seeds so far. The trials share one pass.
    """
    (steps, trials), d = draws.shape, X.shape[1]
    seeds, drawn = np.empty(steps, np.int32), np.empty(trials, np.int32)
    candidates, by_tile = np.empty((trials, d)), np.zeros(len(tiles) + 1)
    outcomes = aligned(len(tiles) * trials + 3, DOUBLES, np.float64)
    for step in range(steps):
        for t in range(len(tiles)):
            shares = load(weights, t * DOUBLES) * load(closest, t * DOUBLES)
            by_tile[t + 1] = by_tile[t] + total(shares)
        for trial in range(trials):
            drawn[trial] = _draw(weights, closest, by_tile, draws[step, trial])
            for j in range(d):
                candidates[trial, j] = X[drawn[trial], j]
        for t in range(len(tiles)):
            measure(form, tiles[t], candidates, 0, trials, outcomes[t * trials :])
        winner, lowest = 0, np.inf
        for trial in range(trials):
            potential = filled(closest, 0)
            for t in range(len(tiles)):
                outcome = load(outcomes, (t * trials + trial) * DOUBLES)
                outcome = minimum(outcome, load(closest, t * DOUBLES))
                potential = multiply_add(outcome, load(weights, t * DOUBLES), potential)
            if total(potential) < lowest:
                winner, lowest = trial, total(potential)
        seeds[step] = drawn[winner]
        for t in range(len(tiles)):
            outcome = load(outcomes, (t * trials + winner) * DOUBLES)
            store(closest, t * DOUBLES, minimum(outcome, load(closest, t * DOUBLES)))
    return seeds


@inner
def _merge_cost(centers: Array, masses: Array, a: int, b: int, manhattan: bool) -> float:
    """Ward's cost. By Manhattan distance, the lighter cluster travels to the heavier."""
    joint = min(masses[a], masses[b]) if manhattan else 1 / (1 / masses[a] + 1 / masses[b])
    return float(joint) * distance(centers, a, centers, b, manhattan)


@kernel
def merge_centers(centers: OutMatrix, masses: OutVector, k: int, manhattan: bool) -> float:
    """Merge the cheapest pair until the first k rows hold all (Equitz 1989). Returns the last cost.

    Merging never brings a third centre's cheapest partner closer, so a stale cost is a lower bound
    and is refreshed only when it comes up.
    """
    count, last = len(centers), 0.0
    costs, partners = np.empty(count), np.zeros(count, np.int64)
    for a in range(count):
        costs[a] = np.inf
        for b in range(a):
            cost = _merge_cost(centers, masses, a, b, manhattan)
            if cost < costs[a]:
                costs[a], partners[a] = cost, b
            if cost < costs[b]:
                costs[b], partners[b] = cost, a
    while count > k:
        a = as_int(0)
        for other in range(count):
            a = other if costs[other] < costs[a] else a
        if partners[a] < 0:
            costs[a] = np.inf
            for b in range(count):
                cost = _merge_cost(centers, masses, a, b, manhattan)
                if b != a and cost < costs[a]:
                    costs[a], partners[a] = cost, b
            continue
        last, count = costs[a], count - 1
        partner = partners[a]
        a, b = min(a, partner), max(a, partner)
        share = masses[b] / (masses[a] + masses[b]) if masses[b] > 0 else 0.0
        for j in range(centers.shape[1]):
            centers[a, j] += share * (centers[b, j] - centers[a, j])
            centers[b, j] = centers[count, j]
        masses[a] += masses[b]
        masses[b], costs[b], partners[b] = masses[count], costs[count], partners[count]
        partners[a] = -1
        for other in range(count):
            if partners[other] == a or partners[other] == b:
                partners[other] = -1
            elif partners[other] == count:
                partners[other] = b
    return last


@kernel
def move_rows(
    X: Rows,
    weights: Vector,
    labels: OutIndices,
    gaps: OutVector,
    centers: OutMatrix,
    masses: OutVector,
) -> int:
    """One sweep of Hartigan's moves, with the means kept current. Returns how many rows moved.

    A row of weight w saves D m / (m - w) by leaving a cluster of mass m, and costs D m / (m + w)
    by joining one. The gaps may be stale: they only pick the rows worth measuring.
    """
    moved, lightest = 0, np.inf
    for mass in masses:
        lightest = min(lightest, mass)
    for i in range(len(X)):
        old, weight = as_int(labels[i]), weights[i]
        if masses[old] <= weight * (1 + 1e-6):
            continue
        own = distance(X, i, centers, old, False)
        new, lowest = old, own * masses[old] / (masses[old] - weight) * (1 - 1e-12)
        if (np.sqrt(own) + 0.5 * gaps[i]) ** 2 * lightest >= lowest * (lightest + weight):
            continue
        second = np.inf
        for c in range(len(centers)):
            if c != old:
                squared = distance(X, i, centers, c, False)
                second = min(second, squared)
                if squared * masses[c] < lowest * (masses[c] + weight):
                    new, lowest = c, squared * masses[c] / (masses[c] + weight)
        gaps[i] = max(np.sqrt(second) - np.sqrt(own), 0) if new == old else 0
        if new != old:
            labels[i], moved = new, moved + 1
            for c, signed in ((old, -weight), (new, weight)):
                masses[c] += signed
                for j in range(X.shape[1]):
                    centers[c, j] += signed / masses[c] * (X[i, j] - centers[c, j])
    return moved
