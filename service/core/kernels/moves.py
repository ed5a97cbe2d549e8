"""The moves of a search: add a centre, split a cluster, merge two centres, move one row."""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Rows,
    Tiles,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.draws import uniform
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    load,
    minimum,
    multiply_add,
    quick_total,
    store,
)
from service.core.kernels.tiles import SPARE_ROWS, aligned, distance, measure

SHORTEST_SPLIT = 0.03  # of the way from a centre to a row; steps are log-uniform from here to 1
STALE = -1  # the partner of a centre whose cheapest merge must be looked for again
LEAST_REMAINDER = 1e-6  # of its own weight, that a row must leave behind: no cluster is emptied
LEAST_GAIN = 1e-12  # a move must save this share of its cost, so that rounding moves no row
MARGIN_TRUST = 0.5  # the share of a row's margin that is assumed to survive the sweep's moves


@inner
def _first_above(rising: Array, value: float) -> int:
    """By a binary search. The last place, if there is none."""
    low, high = as_int(0), len(rising) - 1
    while low < high:
        middle = (low + high) // 2
        if rising[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@inner
def _draw(weights: Array, closest: Array, by_tile: Array, share: float) -> int:
    """The row at this share of the running total of weight x closest.

    `by_tile` is that total before each tile, and after the last.
    """
    target = share * by_tile[-1]
    t = _first_above(by_tile, target) - 1
    row = t * DOUBLES
    running = by_tile[t]
    for i in range(t * DOUBLES, (t + 1) * DOUBLES):
        cost = weights[as_index(i)] * closest[as_index(i)]
        row = i if (running <= target) & (cost > 0) else row
        running += cost
    return row


@inner
def _try_seeds(
    form: int, tiles: Array, weights: Array, closest: Array, candidates: Array, outcomes: Array
) -> int:
    """Fill `outcomes` with the distances to the candidates. Returns the one that gains most."""
    trials = len(candidates)
    for t in range(len(tiles)):
        measure(form, tiles[t], candidates, 0, trials, outcomes[t * trials :])
    winner = 0
    lowest = np.inf
    for trial in range(trials):
        potential = filled(closest, 0)
        for t in range(len(tiles)):
            outcome = load(outcomes, (t * trials + trial) * DOUBLES)
            outcome = minimum(outcome, load(closest, t * DOUBLES))
            potential = multiply_add(outcome, load(weights, t * DOUBLES), potential)
        if quick_total(potential) < lowest:
            winner = trial
            lowest = quick_total(potential)
    return winner


@kernel
def add_seeds(
    form: int, X: Rows, tiles: Tiles, weights: Vector, draws: Matrix, closest: OutVector
) -> tuple[Array, Array]:
    """Greedy k-means++: for each row of `draws`, the candidate that lowers the potential most.

    `draws` is (steps, trials), uniform from 0 to 1. `closest` holds each row's distance to the
    seeds so far. It and `weights` are padded to the tiles. Returns (steps,) row numbers, and what
    each took off the potential.
    """
    steps, trials = draws.shape
    d = X.shape[1]
    seeds = np.empty(steps, np.int32)
    gains = np.empty(steps)
    drawn = np.empty(trials, np.int32)
    candidates = np.empty((trials, d))
    by_tile = np.zeros(len(tiles) + 1)
    outcomes = aligned(len(tiles) * trials + SPARE_ROWS, DOUBLES, np.float64)
    for t in range(len(tiles)):
        shares = load(weights, t * DOUBLES) * load(closest, t * DOUBLES)
        by_tile[t + 1] = by_tile[t] + quick_total(shares)
    for step in range(steps):
        for trial in range(trials):
            drawn[trial] = _draw(weights, closest, by_tile, draws[step, trial])
            for j in range(d):
                candidates[trial, j] = X[drawn[trial], j]
        winner = _try_seeds(form, tiles, weights, closest, candidates, outcomes)
        before = by_tile[-1]
        potential = 0.0
        for t in range(len(tiles)):
            outcome = load(outcomes, (t * trials + winner) * DOUBLES)
            outcome = minimum(outcome, load(closest, t * DOUBLES))
            store(closest, t * DOUBLES, outcome)
            potential += quick_total(outcome * load(weights, t * DOUBLES))
            by_tile[t + 1] = potential
        seeds[step] = drawn[winner]
        gains[step] = before - potential
    return seeds, gains


@kernel
def split(
    X: Rows, weights: Vector, centers: Matrix, labels: Indices, raw: Vector, most: int, counter: int
) -> Array:
    """The centres, and from 1 to `most` more. Each of those lies on the way from a centre to one of
    its rows, which is drawn by its cost. A short step halves a cluster, and a long one takes its
    outliers. The draws are those from `counter` on."""
    k, d = centers.shape
    running_costs = np.empty(len(X))
    cost = 0.0
    for i in range(len(X)):
        cost += raw[i] * weights[i]
        running_costs[i] = cost
    result = np.empty((k + 1 + int(uniform(counter) * most), d))
    for c in range(len(result)):
        own, row, step = c, 0, 0.0
        if c >= k:
            row = _first_above(running_costs, uniform(counter + 2 * c) * cost)
            own = as_int(labels[row])
            step = SHORTEST_SPLIT ** uniform(counter + 2 * c + 1)
        for j in range(d):
            result[c, j] = centers[own, j] + step * (X[row, j] - centers[own, j])
    return result


@inner
def _merge_cost(centers: Array, masses: Array, a: int, b: int, manhattan: bool) -> float:
    """Ward's cost. By Manhattan distance, the lighter cluster travels to the heavier."""
    joint = min(masses[a], masses[b]) if manhattan else 1 / (1 / masses[a] + 1 / masses[b])
    return float(joint) * distance(centers, a, centers, b, manhattan)


@kernel
def find_partners(
    centers: Matrix,
    masses: Vector,
    manhattan: bool,
    start: int,
    stop: int,
    costs: OutVector,
    partners: OutIndices,
) -> None:
    """Pair `centers[start:stop]` with all before them, and keep each centre's cheapest merge."""
    for a in range(start, stop):
        costs[a] = np.inf
        for b in range(a):
            cost = _merge_cost(centers, masses, a, b, manhattan)
            if cost < costs[a]:
                costs[a] = cost
                partners[a] = b
            if cost < costs[b]:
                costs[b] = cost
                partners[b] = a


@inner
def _absorb(
    centers: Array, masses: Array, costs: Array, partners: Array, a: int, b: int, last: int
) -> None:
    """Centre a takes in centre b, and the last centre takes b's place."""
    share = masses[b] / (masses[a] + masses[b]) if masses[b] > 0 else 0.0
    for j in range(centers.shape[1]):
        centers[a, j] += share * (centers[b, j] - centers[a, j])
        centers[b, j] = centers[last, j]
    masses[a] += masses[b]
    masses[b] = masses[last]
    costs[b] = costs[last]
    partners[b] = partners[last]
    partners[a] = STALE
    for other in range(last):
        if partners[other] == a or partners[other] == b:
            partners[other] = STALE
        elif partners[other] == last:
            partners[other] = b


@kernel
def merge_cheapest(
    centers: OutMatrix,
    masses: OutVector,
    manhattan: bool,
    count: int,
    k: int,
    steps: int,
    costs: OutVector,
    partners: OutIndices,
) -> tuple[int, float]:
    """At most `steps` steps from `count` centres towards k. Returns the count and the last cost.

    Merging never brings a third centre's cheapest partner closer, so a stale cost is a lower bound
    and is refreshed only when it comes up.
    """
    last_cost = 0.0
    for _ in range(steps):
        if count <= k:
            break
        a = as_int(0)
        for other in range(count):
            a = other if costs[other] < costs[a] else a
        partner = as_int(partners[a])
        if partner == STALE:
            costs[a] = np.inf
            for b in range(count):
                cost = _merge_cost(centers, masses, a, b, manhattan)
                if b != a and cost < costs[a]:
                    costs[a] = cost
                    partners[a] = b
        else:
            last_cost = costs[a]
            count -= 1
            _absorb(centers, masses, costs, partners, min(a, partner), max(a, partner), count)
    return count, last_cost


@kernel
def move_rows(
    X: Rows,
    weights: Vector,
    labels: OutIndices,
    margins: OutVector,
    rivals: IndexTable,
    centers: OutMatrix,
    masses: OutVector,
) -> int:
    """One sweep of Hartigan's moves, with the means kept current. Returns how many rows moved.

    A row of weight w saves D m / (m - w) by leaving a cluster of mass m, and costs D m / (m + w)
    by joining one. The margins may be stale: they only pick the rows that are worth measuring.
    `rivals` lists the clusters that each row may join. With no columns, it may join any.
    """
    lightest = np.inf
    for mass in masses:
        lightest = min(lightest, mass)
    listed = rivals.shape[1]
    moved = 0
    for i in range(len(X)):
        old = as_int(labels[i])
        weight = weights[i]
        if masses[old] <= weight * (1 + LEAST_REMAINDER):
            continue
        own = distance(X, i, centers, old, False)
        lowest = own * masses[old] / (masses[old] - weight) * (1 - LEAST_GAIN)
        next_nearest = (np.sqrt(own) + MARGIN_TRUST * margins[i]) ** 2
        if next_nearest * lightest >= lowest * (lightest + weight):
            continue

        new = old
        second = np.inf
        for place in range(listed or len(centers)):
            c = as_int(rivals[i, place]) if listed else place
            if c != old:
                squared = distance(X, i, centers, c, False)
                second = min(second, squared)
                if squared * masses[c] < lowest * (masses[c] + weight):
                    new = c
                    lowest = squared * masses[c] / (masses[c] + weight)
        if new == old:
            margins[i] = max(np.sqrt(second) - np.sqrt(own), 0)
            continue

        labels[i] = new
        margins[i] = 0
        moved += 1
        for c, signed in ((old, -weight), (new, weight)):
            masses[c] += signed
            for j in range(X.shape[1]):
                centers[c, j] += signed / masses[c] * (X[i, j] - centers[c, j])
    return moved
