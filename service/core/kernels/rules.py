"""The search for rules. A set of rows is a bitset, and each word of it holds one cluster's rows."""

from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutIndices,
    OutVector,
    Rows,
    Vector,
    WordTable,
    as_index,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    absolute,
    filled,
    if_less,
    load,
    minimum,
    popcount,
    prefetch,
    store,
)

ALWAYS = 0  # the candidate that every row meets, which stands for no condition
MOST_ROUNDS = 6
# While a rule is first filled, missing a row costs more than taking a stranger: later conditions
# can only shed rows.
FIRST_RECALL_WEIGHT = 0.75
RECALL_WEIGHT = 0.5  # which makes the score F1


@inner
def _f_score(hits: float, strangers: float, mass: float, recall_weight: float) -> float:
    """The weighted harmonic mean of precision and recall, in a cluster that weighs `mass`."""
    return hits / (recall_weight * mass + (1 - recall_weight) * (hits + strangers))


@kernel
def improve_rule(
    members: WordTable,
    weights: Vector,
    first: int,
    last: int,
    mass: float,
    least_gain: float,
    rule: OutIndices,
    hits: OutVector,
    strangers: OutVector,
) -> float:
    """Give each place of the rule in turn its best candidate, until none changes.

    `members` is (words, candidates), and `weights` that of a row in each word. The cluster's words
    run from `first` to before `last`. Returns F1, less `least_gain` for each condition.
    """
    words, candidates = members.shape
    places = len(rule)
    best = 0.0
    unchanged = 0
    for step in range(1, MOST_ROUNDS * places):
        place = step % places
        old = rule[place]
        rule[place] = ALWAYS
        for candidate in range(as_index(candidates)):
            hits[candidate] = 0
            strangers[candidate] = 0
        for word in range(as_index(words)):
            rows = members[word, ALWAYS]
            for other in range(places):
                rows &= members[word, rule[other]]
            if not rows:
                continue
            weight = weights[word]
            sums = hits if first <= word < last else strangers
            for candidate in range(as_index(candidates)):
                sums[candidate] += weight * popcount(rows & members[word, candidate])

        is_filling = step < places
        recall_weight = FIRST_RECALL_WEIGHT if is_filling else RECALL_WEIGHT
        others = 0
        for other in range(places):
            others += rule[other] != ALWAYS
        for candidate in range(as_index(candidates)):
            score = _f_score(hits[candidate], strangers[candidate], mass, recall_weight)
            hits[candidate] = score - least_gain * (others + 1)
        hits[ALWAYS] = hits[ALWAYS] + least_gain if others else -np.inf
        chosen = as_index(old)
        best = hits[chosen]
        for candidate in range(as_index(candidates)):
            if hits[candidate] > best:
                chosen = candidate
                best = hits[candidate]
        rule[place] = chosen
        unchanged = 0 if is_filling else 1 if rule[place] != old else unchanged + 1
        if unchanged == places:
            break
    return best


@kernel
def best_gap(
    columns: Matrix,
    order: Indices,
    signed_weights: Vector,
    mass: float,
    features: Indices,
    bounds: Matrix,
    place: int,
) -> tuple[float, float, float]:
    """The two values between which a condition's threshold is best, and what it then adds to F1.

    `columns` is (features, rows), and `order` sorts that of the condition at `place`. A row meets a
    condition if it lies strictly within its `bounds`. A stranger's weight is negative. Both values
    are NaN if there is no such gap.
    """
    n = len(order)
    kept = np.empty(n)
    for row in range(as_index(n)):
        kept[row] = signed_weights[row]
    for other in range(len(features)):
        if other == place:
            continue
        feature = as_index(features[other])
        low = bounds[other, 0]
        high = bounds[other, 1]
        for row in range(as_index(n)):
            meets = (low < columns[feature, row]) & (columns[feature, row] < high)
            kept[row] = kept[row] if meets else 0

    is_upper = bounds[place, 1] < np.inf
    hits = strangers = all_hits = all_strangers = best = 0.0
    inside = outside = previous = np.nan
    for step in range(n):
        row = as_index(order[step if is_upper else n - 1 - step])
        if not kept[row]:
            continue
        all_hits += max(kept[row], 0)
        all_strangers += max(-kept[row], 0)
        value = columns[features[place], row]
        if np.isnan(value):
            continue
        score = _f_score(hits, strangers, mass, RECALL_WEIGHT)
        if score > best and value != previous:
            best = score
            inside = previous
            outside = value
        hits += max(kept[row], 0)
        strangers += max(-kept[row], 0)
        previous = value
    return inside, outside, best - _f_score(all_hits, all_strangers, mass, RECALL_WEIGHT)


@kernel
def weigh_rules(
    X: Rows,
    weights: Vector,
    labels: Indices,
    used: Indices,
    starts: Indices,
    places: Indices,
    bounds: Matrix,
) -> Array:
    """(k, 3, lanes) sums of weight: own rows that meet a rule, all that do, and all own rows.

    Cluster c has the conditions from `starts[c]` to before `starts[c + 1]`. Condition j holds
    feature `used[places[j]]` strictly within `bounds[j]`. With no weights, each is 1.
    """
    n, d = X.shape
    k = len(starts) - 1
    # A tile has the used features, and then the weights and the labels.
    tile = np.zeros((len(used) + 2, DOUBLES))
    sums = np.zeros((k, 3, DOUBLES))
    for start in range(0, n, DOUBLES):
        first = as_index(start)
        count = as_index(min(DOUBLES, n - start))
        for cell in range((start + DOUBLES) * d, min(start + 2 * DOUBLES, n) * d, 8):
            prefetch(X, cell)
        for j in range(as_index(len(used))):
            feature = as_index(used[j])
            for lane in range(count):
                tile[j, lane] = X[first + lane, feature]
        store(tile, len(used) * DOUBLES, filled(tile, 0.0))
        for lane in range(count):
            tile[-2, lane] = weights[first + lane] if len(weights) else 1.0
            tile[-1, lane] = labels[first + lane]
        weight = load(tile, len(used) * DOUBLES)
        label = load(tile, (len(used) + 1) * DOUBLES)
        for c in range(k):
            meeting = weight
            for j in range(as_index(starts[c]), as_index(starts[c + 1])):
                value = load(tile, places[j] * DOUBLES)
                meeting = _within(bounds[j, 0], value, bounds[j, 1], meeting)
            own = if_less(absolute(label - c), 0.5, weight, 0.0)
            _add(sums, 3 * c, minimum(own, meeting))
            _add(sums, 3 * c + 1, meeting)
            _add(sums, 3 * c + 2, own)
    return sums


@inner
def _within(low: float, values: Any, high: float, weights: Any) -> Any:
    """The weights, with 0 in the lanes whose value is not strictly within the bounds."""
    return if_less(low, values, if_less(values, high, weights, 0.0), 0.0)


@inner
def _add(sums: Array, place: int, lanes: Any) -> None:
    store(sums, place * DOUBLES, load(sums, place * DOUBLES) + lanes)
