"""A short rule for each cluster: comparisons in input units that pick out its rows.

A rule is searched on a sample, among thresholds at quantiles. Each threshold then moves to the
roundest number in its best gap. The result is measured on every row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Annotated, Literal, NamedTuple

import numpy as np

from service.core.declarations import shares
from service.core.fitting import Labelling
from service.core.kernels.digest import pick_by_cluster
from service.core.kernels.rules import ALWAYS, best_gap, improve_rule, weigh_rules
from service.core.observed import outermost
from service.core.rows import Points
from service.core.types import FLOAT_BYTES, Floats, Ints, Mask, about

MOST_CONDITIONS = 4
LEAST_GAIN = 0.01  # in F1, that a condition must bring
MOST_CLUSTERS = 100
MOST_FEATURES = 64
LEAST_FEATURES = 16
SEARCHED_PAIRS = 1024  # of a cluster and a feature, between those two bounds

WORD_ROWS = 64
SAMPLE_ROWS = 2048  # past this, a cluster gives its share of them, and at least an equal one
QUANTILES = 16  # at which each feature is cut
MOST_SMALL_CLUSTERS = 8  # whose ends are cuts too
MOST_STARTS = 3  # of a cluster's search
SEARCHES = 64  # for all clusters together, though each has one
ROW_BYTES = 32  # a row's weight and group, with their copies
SAMPLE_COPIES = 8  # numbers for each cell of the sample: sorted, its order, and a byte a cut


@dataclass(frozen=True)
class Rule:
    text: str
    precision: Annotated[float, shares(), about("Of the rows that meet it, the cluster's share.")]
    recall: Annotated[float, shares(), about("Of the cluster's rows, the share that meets it.")]


class Condition(NamedTuple):
    """A missing cell meets none."""

    feature: int
    operator: Literal[">", "<=", "="]
    value: float

    @property
    def bounds(self) -> tuple[float, float]:
        """A cell meets it if it lies strictly between them."""
        below = math.nextafter(self.value, -math.inf)
        above = math.nextafter(self.value, math.inf)
        if self.operator == "=":
            return below, above
        return (self.value, math.inf) if self.operator == ">" else (-math.inf, above)


class Measured(NamedTuple):
    conditions: list[Condition]
    precision: float
    recall: float

    def worded(self, text: str) -> Rule:
        return Rule(text, self.precision, self.recall)


class _Sample(NamedTuple):
    """Rows by cluster, and then noise. Each group is padded with empty rows to whole words."""

    columns: Floats  # (features, rows)
    order: Ints  # (features, rows) that sorts each column, with missing cells last
    weights: Floats  # (rows,) scaled up to add up to their group's
    word_weights: Floats  # (words,) the mean of those
    first_words: list[int]  # (k + 2) of each group, and the end
    masses: list[float]  # (k + 1)

    def rows_of(self, group: int) -> slice:
        return slice(WORD_ROWS * self.first_words[group], WORD_ROWS * self.first_words[group + 1])

    def least(self, feature: int) -> float:
        return float(self.columns[feature, self.order[feature, 0]])


class _Candidates(NamedTuple):
    """Cuts of features. Candidate 1 + i lies above cut i, and 1 + cuts + i at or below it."""

    features: Ints  # (cuts,)
    cuts: Floats  # (cuts,)
    members: Ints  # (words, 1 + 2 cuts) the rows that meet each, as bitsets

    def condition(self, candidate: int) -> Condition:
        is_below, cut = divmod(candidate - 1, len(self.cuts))
        return Condition(int(self.features[cut]), "<=" if is_below else ">", float(self.cuts[cut]))


def most_features(k: int) -> int:
    """That `find_rules` should be given."""
    return min(max(SEARCHED_PAIRS // max(k, 1), LEAST_FEATURES), MOST_FEATURES)


def find_rules(points: Points, labelling: Labelling, features: Ints) -> list[Measured | None]:
    """By position. `points` are in input units, with NaN for missing. Rules use only `features`."""
    k = len(labelling.totals.sizes)
    if not (1 < k <= MOST_CLUSTERS and len(features)):
        return [None] * k
    sample = _sample(points, labelling, features)
    candidates = _candidates(sample)
    if not len(candidates.cuts):
        return [None] * k
    starts = _starts(sample, candidates, count=min(max(SEARCHES // k, 1), MOST_STARTS))
    pairs = _pairs(sample)
    rules = []
    for cluster in range(k):
        points.run.check()
        found = _search(sample, candidates, cluster, starts[cluster])
        rule = []
        for feature, operator, value in _polished(sample, cluster, found):
            if pair := pairs.get(feature):
                rule.append(Condition(int(features[feature]), "=", pair[operator == ">"]))
            elif operator == "<=" and value == sample.least(feature):
                rule.append(Condition(int(features[feature]), "=", value))
            else:
                rule.append(Condition(int(features[feature]), operator, value))
        rules.append(rule)
    return measure(points, labelling.assignment.labels, rules)


def _groups(points: Points, labelling: Labelling) -> tuple[Ints, Ints, Floats]:
    """Each row's group, with k for noise and -1 for no weight, and the groups' sizes and masses."""
    labels = labelling.assignment.labels
    totals = labelling.sample_totals
    k = len(totals.sizes)
    if points.given_weights is None and totals.sizes.sum() == points.n:
        return labels, np.append(totals.sizes, 0), np.append(totals.weights, 0)
    points.run.claim(ROW_BYTES * points.n)
    groups = np.where(labels < 0, np.int32(k), labels)
    masses = np.bincount(groups, points.weights, k + 1)
    groups[points.weights == 0] = -1
    return groups, np.bincount(groups + 1, minlength=k + 2)[1:], masses


def _sample(points: Points, labelling: Labelling, features: Ints) -> _Sample:
    groups, sizes, masses = _groups(points, labelling)
    wanted = SAMPLE_ROWS * np.maximum(sizes / sizes.sum(), 1 / len(sizes))
    words = np.ceil(np.minimum(sizes, wanted) / WORD_ROWS).astype(np.int32)
    quotas = np.minimum(sizes, WORD_ROWS * words).astype(np.int32)
    rows = pick_by_cluster(groups, quotas)
    # The search gives all of a word's rows one weight, so like weights go together.
    weights = np.ones(len(rows)) if points.given_weights is None else points.given_weights[rows]
    ranks = np.lexsort((weights, groups[rows]))
    rows = rows[ranks]
    weights = weights[ranks]
    owners = groups[rows]

    first_words = np.append(0, words.cumsum())
    paddings = WORD_ROWS * first_words[:-1] - (quotas.cumsum() - quotas)
    places = np.arange(len(rows)) + paddings[owners]
    width = WORD_ROWS * first_words[-1]
    points.run.claim(SAMPLE_COPIES * FLOAT_BYTES * width * len(features))
    sources = np.full(width, -1)
    sources[places] = rows
    cells = features[:, None] + points.d * sources  # one flat index is far quicker than two
    columns = points.values.take(cells).astype(np.float64, copy=False)
    columns[:, sources < 0] = np.nan
    padded = np.zeros(width)
    padded[places] = weights / np.bincount(owners, weights)[owners] * masses[owners]
    by_word = padded.reshape(-1, WORD_ROWS)
    word_weights = by_word.sum(axis=1) / np.maximum(np.count_nonzero(by_word, axis=1), 1)
    order = np.fmin(columns, np.inf).argsort().astype(np.int32)  # NaN is slow to sort
    return _Sample(columns, order, padded, word_weights, first_words.tolist(), masses.tolist())


def _candidates(sample: _Sample) -> _Candidates:
    columns = sample.columns
    is_present = ~np.isnan(columns)
    lasts = np.maximum(is_present.sum(axis=1, keepdims=True) - 1, 0)
    each = np.arange(len(columns))[:, None]
    quantiles = columns[each, sample.order[each, lasts * np.arange(QUANTILES + 1) // QUANTILES]]
    ends = np.sort(np.column_stack([quantiles, *_ends_of_small_clusters(sample)]))
    cuts = ends[:, :-1]
    is_useful = (quantiles[:, :1] <= cuts) & (cuts < ends[:, 1:])
    features = is_useful.nonzero()[0]

    above = _bitsets(columns[:, None] > cuts[:, :, None])[is_useful]
    below = _bitsets(is_present)[features] & ~above
    members = np.vstack([_bitsets(sample.weights > 0), above, below]).T.copy()
    return _Candidates(features, cuts[is_useful], members)


def _ends_of_small_clusters(sample: _Sample) -> Iterator[Floats]:
    """(features,) cuts just around each, since quantiles are too far apart to single it out."""
    masses = sample.masses
    small = [c for c in range(len(masses) - 1) if 0 < masses[c] < sum(masses) / QUANTILES]
    for cluster in sorted(small, key=masses.__getitem__)[:MOST_SMALL_CLUSTERS]:
        least, greatest = outermost(sample.columns[:, sample.rows_of(cluster)].T)
        yield np.nextafter(least, -np.inf)
        yield greatest


def _pairs(sample: _Sample) -> dict[int, list[float]]:
    """The two values of each feature that has just two, both whole. It is compared by `=`."""
    ends = outermost(sample.columns.T).T
    has_middle = ((sample.columns > ends[:, :1]) & (sample.columns < ends[:, 1:])).any(axis=1)
    is_pair = ~has_middle & (ends == ends.round()).all(axis=1)
    return {feature: ends[feature].tolist() for feature in is_pair.nonzero()[0].tolist()}


def _bitsets(masks: Mask) -> Ints:
    return np.packbits(masks, axis=-1).view(np.uint64)


def _starts(sample: _Sample, candidates: _Candidates, count: int) -> Ints:
    """(k, count) the best single conditions, no two on the same side of one feature."""
    by_word = np.bitwise_count(candidates.members[:, 1:]) * sample.word_weights[:, None]
    hits = np.array([by_word[slice(*words)].sum(axis=0) for words in pairwise(sample.first_words)])
    scores = (hits / (hits.sum(axis=0) + np.array(sample.masses)[:, None]))[:-1]
    sides = np.append(candidates.features, ~candidates.features)
    starts = []
    for _ in range(count):
        best = scores.argmax(axis=1)
        starts.append(1 + best)
        scores[sides == sides[best][:, None]] = -1
    return np.transpose(starts)


def _search(
    sample: _Sample, candidates: _Candidates, cluster: int, starts: Ints
) -> list[Condition]:
    first, last = sample.first_words[cluster : cluster + 2]
    task = candidates.members, sample.word_weights, first, last, sample.masses[cluster], LEAST_GAIN
    hits, strangers = np.empty((2, candidates.members.shape[1]))
    rules = np.full((len(starts), MOST_CONDITIONS), ALWAYS, np.int32)
    rules[:, 0] = starts
    scores = [improve_rule(*task, rule, hits, strangers) for rule in rules]
    best = rules[scores.index(max(scores))].tolist()
    return [candidates.condition(candidate) for candidate in best if candidate != ALWAYS]


def _polished(sample: _Sample, cluster: int, conditions: list[Condition]) -> list[Condition]:
    """With the best round thresholds, and without the conditions that those make needless."""
    signed_weights = -sample.weights
    signed_weights[sample.rows_of(cluster)] *= -1
    mass = sample.masses[cluster]
    features = np.array([each.feature for each in conditions], np.int32)
    bounds = np.array([each.bounds for each in conditions])
    moved = list(conditions)
    gains = [0.0] * len(moved)
    # All but the last come twice, since the others have moved meanwhile.
    for place in [*range(len(moved)), *range(len(moved) - 1)]:
        feature, operator, _ = moved[place]
        order = sample.order[feature]
        *gap, gain = best_gap(sample.columns, order, signed_weights, mass, features, bounds, place)
        gains[place] = gain
        if not math.isnan(gap[0]):
            moved[place] = Condition(feature, operator, roundest(min(gap), max(gap)))
            bounds[place] = moved[place].bounds
    if len(moved) == 1 or min(gains) >= LEAST_GAIN:
        return moved
    del moved[gains.index(min(gains))]
    return _polished(sample, cluster, moved)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to before `high`; of those, the middlemost."""
    if low <= 0 < high:
        return 0.0
    middle = (low + high) / 2
    # One multiple at most of the first step lies in the gap, and one at least of the last.
    coarsest = math.floor(math.log10(high - low)) + 1
    for exponent in range(coarsest, coarsest - 3, -1):
        half = round(2 * middle, -exponent) / 2
        for value in (round(middle, -exponent), round(low, -exponent), half):
            if low <= value < high:
                return value
    return low


def measure(points: Points, labels: Ints, rules: list[list[Condition]]) -> list[Measured | None]:
    """On every row. `rules` go by position, and each has a condition."""
    conditions = [each for rule in rules for each in rule]
    used = sorted({each.feature for each in conditions})
    starts = np.array([0, *accumulate(map(len, rules))], np.int32)
    places = np.array([used.index(each.feature) for each in conditions], np.int32)
    bounds = np.array([each.bounds for each in conditions])
    features = np.array(used, np.int32)

    def weigh(rows: slice, weights: Floats) -> Floats:
        values = points.values[rows]
        sums = weigh_rules(values, weights, labels[rows], features, starts, places, bounds)
        return np.asarray(sums.sum(axis=2))

    masses = np.sum(list(points.by_parts(len(rules), weigh, 3 * len(rules))), axis=0).tolist()
    return [
        Measured(rule, hits / meeting, hits / own) if hits else None
        for rule, (hits, meeting, own) in zip(rules, masses, strict=True)
    ]
