"""The search for rules. A set of rows is a bitset, with `WORD_ROWS` of them in each word.

A *candidate* is a condition that a rule may use. Of the rows that meet a cluster's rule, its own
are *hits*, and the others *strangers*.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    Matrix,
    Rows,
    Vector,
    WordTable,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    if_set,
    lanes_within,
    load,
    load_some,
    popcount,
    prefetch,
    quick_total,
    store_transposed,
)
from service.core.kernels.tiles import aligned

WORD_ROWS = 64
ALWAYS = 0  # the candidate that every row meets, which stands for no condition
MOST_CONDITIONS = 4
LEAST_GAIN = 0.01  # in F1, that a condition must bring
MOST_ROUNDS = 6
# While a rule is first filled, missing a row costs more than taking a stranger: later conditions
# can only shed rows.
FIRST_RECALL_WEIGHT = 0.75
RECALL_WEIGHT = 0.5  # which makes the score F1


@inner
def _above(columns: Array, first: int, cut: float) -> int:
    """The bits of those of a word's values that lie above the cut, which NaN never does."""
    others = 0
    for row in range(0, WORD_ROWS, DOUBLES):
        others |= lanes_within(load(columns, first + row), cut) << row
    return ~others


@inner
def _f_score(hits: float, strangers: float, mass: float, recall_weight: float) -> float:
    """The weighted harmonic mean of precision and recall, in a cluster that weighs `mass`."""
    return hits / (recall_weight * mass + (1 - recall_weight) * (hits + strangers))


@kernel
def candidate_members(columns: Matrix, features: Indices, cuts: Vector) -> Array:
    """(words, 1 + 2 cuts) bitsets of the rows above each cut, and then at or below each.

    `columns` is (features, rows), in whole words. The first bitset is left empty, for `ALWAYS`.
    """
    n = columns.shape[1]
    members = np.zeros((n // WORD_ROWS, 1 + 2 * len(cuts)), np.int64)
    for word in range(len(members)):
        for j in range(len(cuts)):
            first = features[j] * n + word * WORD_ROWS
            above = _above(columns, first, cuts[j])
            members[word, 1 + j] = above
            members[word, 1 + len(cuts) + j] = _above(columns, first, -np.inf) & ~above
    return members


@inner
def _weigh_candidates(
    members: Array, weights: Array, first: int, last: int, rule: Array, sums: Array
) -> None:
    """Fill (2, candidates) `sums` with the weight of the rows that meet the rule and each
    candidate: the cluster's own rows, and then the strangers."""
    words, candidates = members.shape
    for candidate in range(as_index(candidates)):
        sums[0, candidate] = 0
        sums[1, candidate] = 0
    for word in range(as_index(words)):
        rows = ~0
        for place in range(MOST_CONDITIONS):
            rows &= members[word, rule[place]]
        if rows:
            weight = weights[word]
            side = as_index(not first <= word < last)
            for candidate in range(as_index(candidates)):
                sums[side, candidate] += weight * popcount(rows & members[word, candidate])


@inner
def _best(scores: Array, favourite: int) -> int:
    """The place of the highest score. The favourite wins a tie."""
    chosen = as_index(favourite)
    best = scores[chosen]
    for place in range(as_index(len(scores))):
        if scores[place] > best:
            chosen = place
            best = scores[place]
    return as_int(chosen)


@kernel
def best_rule(
    members: WordTable,
    sides: Indices,
    weights: Vector,
    first: int,
    last: int,
    mass: float,
    starts: int,
) -> Array:
    """The candidates that together have the best F1, less `LEAST_GAIN` for each.

    It starts from the best single candidates, no two with the same number in `sides`. Each place of
    the rule then gets its best candidate in turn, until none changes. `weights` holds that of a row
    in each word, and the cluster's words run from `first` to before `last`.
    """
    candidates = len(sides)
    sums = np.empty((2, candidates))
    singles = np.empty(candidates)
    scores = np.empty(candidates)
    rule = best = np.zeros(MOST_CONDITIONS, np.int32)
    best_score = -np.inf
    _weigh_candidates(members, weights, first, last, rule, sums)
    for j in range(as_index(candidates)):
        singles[j] = _f_score(sums[0, j], sums[1, j], mass, RECALL_WEIGHT)
    singles[ALWAYS] = -np.inf

    for _ in range(starts):
        rule = np.zeros(MOST_CONDITIONS, np.int32)
        rule[0] = _best(singles, ALWAYS)
        for j in range(as_index(candidates)):
            singles[j] = -1 if sides[j] == sides[rule[0]] else singles[j]
        unchanged = 0
        for step in range(1, MOST_ROUNDS * MOST_CONDITIONS):
            place = step % MOST_CONDITIONS
            old = rule[place]
            rule[place] = ALWAYS
            _weigh_candidates(members, weights, first, last, rule, sums)
            is_filling = step < MOST_CONDITIONS
            recall_weight = FIRST_RECALL_WEIGHT if is_filling else RECALL_WEIGHT
            others = 0
            for other in range(MOST_CONDITIONS):
                others += rule[other] != ALWAYS
            for j in range(as_index(candidates)):
                score = _f_score(sums[0, j], sums[1, j], mass, recall_weight)
                scores[j] = score - LEAST_GAIN * (others + 1)
            scores[ALWAYS] = scores[ALWAYS] + LEAST_GAIN if others else -np.inf
            rule[place] = _best(scores, old)
            unchanged = 0 if is_filling else 1 if rule[place] != old else unchanged + 1
            if unchanged == MOST_CONDITIONS:
                break
        if scores[rule[place]] > best_score:
            best = rule
            best_score = scores[rule[place]]
    return best


@kernel
def best_gap(
    columns: Matrix,
    weights: Vector,
    first: int,
    last: int,
    mass: float,
    features: Indices,
    bounds: Matrix,
    place: int,
    order: Indices,
) -> tuple[float, float, float]:
    """The two values between which a condition's threshold is best, and what it then adds to F1.

    `columns` is (features, rows), and `order` sorts that of the condition at `place`. A row meets a
    condition if it lies above the first of its `bounds` and not above the second. The cluster's
    words run from `first` to before `last`. Both values are NaN if there is no such gap.
    """
    n = len(order)
    is_kept = np.empty(n // WORD_ROWS, np.int64)  # by the other conditions
    for word in range(len(is_kept)):
        rows = ~0
        for j in range(len(features)):
            if j != place:
                cell = features[j] * n + word * WORD_ROWS
                rows &= _above(columns, cell, bounds[j, 0]) & ~_above(columns, cell, bounds[j, 1])
        is_kept[word] = rows
    kept = np.empty(n, np.int32)
    count = 0
    for step in range(n):  # with no branch, which would be mispredicted
        row = order[step]
        kept[as_index(count)] = row
        count += (is_kept[as_index(row >> 6)] >> (row & 63)) & 1

    is_upper = bounds[place, 1] < np.inf
    feature = as_index(features[place])
    hits = strangers = missing_hits = missing_strangers = best = 0.0
    inside = outside = previous = np.nan
    for step in range(count):
        row = kept[as_index(step if is_upper else count - 1 - step)]
        weight = weights[as_index(row)]
        own_weight = weight * ((WORD_ROWS * first <= row) & (row < WORD_ROWS * last))
        value = columns[feature, as_index(row)]
        if np.isnan(value):
            missing_hits += own_weight
            missing_strangers += weight - own_weight
            continue
        score = _f_score(hits, strangers, mass, RECALL_WEIGHT)
        if score > best and value != previous:
            best = score
            inside = previous
            outside = value
        hits += own_weight
        strangers += weight - own_weight
        previous = value
    without = _f_score(hits + missing_hits, strangers + missing_strangers, mass, RECALL_WEIGHT)
    return inside, outside, best - without


@kernel
def weigh_rules(
    X: Rows, weights: Vector, labels: Indices, features: Indices, cuts: Vector, rules: IndexTable
) -> Array:
    """(k, 3) sums of weight: own rows that meet a rule, all that do, and all own rows.

    Each cut is of one of the `features`, which rise. A rule holds `MOST_CONDITIONS` pairs of cuts,
    by number. A row must lie above the first of each pair, and not above the second. No row is
    above the cut after the last. With no weights, each is 1.
    """
    n = len(X)
    sums = np.zeros((len(rules), 3))
    columns = aligned(8, WORD_ROWS, np.float64)
    row_weights = np.zeros(WORD_ROWS)
    above = np.zeros(len(cuts) + 1, np.int64)
    members = np.zeros(len(rules) + 1, np.int64)  # of each label, from -1
    for start in range(0, n, WORD_ROWS):
        count = min(WORD_ROWS, n - start)
        in_hand = -8  # the first of the eight features in `columns`
        for j in range(len(cuts)):
            if features[j] >= in_hand + 8:
                in_hand = features[j]
                _transpose(X, start, in_hand, columns)
            above[j] = _above(columns, (features[j] - in_hand) * WORD_ROWS, cuts[j])
        all_rows = 0
        for row in range(count):
            members[as_index(labels[as_index(start + row)] + 1)] |= 1 << row
            all_rows |= 1 << row
        for row in range(count if len(weights) else 0):
            row_weights[row] = weights[as_index(start + row)]
        for c in range(len(rules)):
            meeting = all_rows
            for j in range(0, 2 * MOST_CONDITIONS, 2):
                meeting &= above[as_index(rules[c, j])] & ~above[as_index(rules[c, j + 1])]
            own = members[c + 1]
            members[c + 1] = 0
            sums[c, 0] += _weight_of(meeting & own, row_weights, len(weights) > 0)
            sums[c, 1] += _weight_of(meeting, row_weights, len(weights) > 0)
            sums[c, 2] += _weight_of(own, row_weights, len(weights) > 0)
    return sums


@inner
def _transpose(X: Array, start: int, feature: int, columns: Array) -> None:
    """Eight features of a word's rows. The last row pads it."""
    n, d = X.shape
    count = d - feature
    last = (n - 1) * d + feature
    for row in range(0, WORD_ROWS, 8):
        first = (start + row) * d + feature
        for i in range(8):
            prefetch(X, first + (WORD_ROWS + i) * d)
        square = (
            load_some(X, min(first, last), count),
            load_some(X, min(first + d, last), count),
            load_some(X, min(first + 2 * d, last), count),
            load_some(X, min(first + 3 * d, last), count),
            load_some(X, min(first + 4 * d, last), count),
            load_some(X, min(first + 5 * d, last), count),
            load_some(X, min(first + 6 * d, last), count),
            load_some(X, min(first + 7 * d, last), count),
        )
        store_transposed(columns, row, WORD_ROWS, square)


@inner
def _weight_of(rows: int, weights: Array, are_given: bool) -> float:
    if not are_given:
        return float(popcount(rows))
    weight = 0.0
    for row in range(0, WORD_ROWS, DOUBLES):
        weight += quick_total(if_set(rows >> row, load(weights, row), 0.0))
    return weight
