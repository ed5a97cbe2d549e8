"""A short rule for each cluster: comparisons in input units that pick out its rows.

A rule is searched on a sample, among thresholds at quantiles. Each threshold then moves to the
roundest number in its best gap. The result is measured on every row.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import accumulate, cycle, islice
from operator import add
from typing import Annotated, Literal, NamedTuple

import numpy as np

from service.core.declarations import shares
from service.core.fitting import Labelling
from service.core.kernels.digest import pick_by_cluster
from service.core.kernels.features import columns_of
from service.core.kernels.rules import (
    ALWAYS,
    LEAST_GAIN,
    MOST_CONDITIONS,
    WORD_ROWS,
    best_gap,
    best_rule,
    candidate_members,
    weigh_rules,
)
from service.core.observed import outermost, present_counts
from service.core.rows import Points, group
from service.core.types import FLOAT_BYTES, Floats, Ints, about

MOST_CLUSTERS = 100
MOST_FEATURES = 64
LEAST_FEATURES = 16
SEARCHED_PAIRS = 1024  # of a cluster and a feature, between those two bounds

SAMPLE_ROWS = 2048  # past this, a cluster gives its share of them, and at least an equal one
QUANTILES = 16  # at which each feature is cut
MOST_SMALL_CLUSTERS = 8  # whose ends are cuts too
MOST_STARTS = 3  # of a cluster's search
SEARCHES = 64  # for all clusters together, though each has one
ROW_BYTES = 32  # a row's weight and group, with their copies
SAMPLE_COPIES = 4  # numbers for each cell of the sample: itself, sorted, its order, and its bits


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
        """A cell meets it if it lies above the first, and not above the second."""
        if self.operator == "=":
            return math.nextafter(self.value, -math.inf), self.value
        return (self.value, math.inf) if self.operator == ">" else (-math.inf, self.value)


class Measured(NamedTuple):
    conditions: list[Condition]
    precision: float
    recall: float

    def worded(self, text: str) -> Rule:
        return Rule(text, self.precision, self.recall)


class _Sample(NamedTuple):
    """Rows by cluster, and then noise. Each group is padded with empty rows to whole words."""

    columns: Floats  # (features, rows)
    rising: Floats  # each of those sorted, with missing cells last
    quantiles: Floats  # (features, QUANTILES + 1) from the least value to the greatest
    weights: Floats  # (rows,) scaled up to add up to their group's
    word_weights: Floats  # (words,) the mean of those
    first_words: list[int]  # (k + 2) of each group, and the end
    masses: list[float]  # (k + 1)

    def rows_of(self, group: int) -> slice:
        return slice(WORD_ROWS * self.first_words[group], WORD_ROWS * self.first_words[group + 1])

    def target(self, cluster: int) -> tuple[int, int, float]:
        """Its first word, the one after its last, and its mass."""
        return self.first_words[cluster], self.first_words[cluster + 1], self.masses[cluster]


class _Candidates(NamedTuple):
    """Cuts of features. Candidate 1 + i lies above cut i, and 1 + cuts + i at or below it."""

    features: Ints  # (cuts,)
    cuts: Floats  # (cuts,)
    members: Ints  # (words, 1 + 2 cuts) the rows that meet each, as bitsets
    sides: Ints  # (1 + 2 cuts,) equal for those on one side of one feature

    def condition(self, candidate: int) -> Condition:
        is_below, cut = divmod(candidate - 1, len(self.cuts))
        return Condition(self.features.item(cut), "<=" if is_below else ">", self.cuts.item(cut))


class _Feature(NamedTuple):
    """What is worked out only for those that a rule uses."""

    order: Ints  # (rows,) that sorts its column, with missing cells last
    least: float
    greatest: float
    is_pair: bool  # it has no other values, and both are whole

    @staticmethod
    def of(sample: _Sample, feature: int) -> "_Feature":
        order = np.fmin(sample.columns[feature], np.inf).argsort()  # NaN is slow to sort
        least, greatest = sample.quantiles[feature, ::QUANTILES].tolist()
        rising = sample.rising[feature]
        is_whole = least.is_integer() and greatest.is_integer()
        is_pair = is_whole and rising[rising.searchsorted(least, "right")] == greatest
        return _Feature(order.astype(np.int32), least, greatest, is_pair)

    def restated(self, condition: Condition, number: int) -> Condition:
        """With the feature's number among all, and by `=` where one value meets it."""
        _, operator, value = condition
        if self.is_pair:
            return Condition(number, "=", self.greatest if operator == ">" else self.least)
        if operator == "<=" and value == self.least:
            return Condition(number, "=", value)
        return Condition(number, operator, value)


def most_features(k: int) -> int:
    """That `find_rules` should be given."""
    return min(max(SEARCHED_PAIRS // max(k, 1), LEAST_FEATURES), MOST_FEATURES)


def find_rules(points: Points, labelling: Labelling, features: Ints) -> list[list[Condition]]:
    """By position, and empty for none. Rules use only `features`.

    `points` are in input units, with NaN for missing.
    """
    k = len(labelling.totals.sizes)
    rules: list[list[Condition]] = [[] for _ in range(k)]
    if not (1 < k <= MOST_CLUSTERS and len(features)):
        return rules
    sample = _sample(points, labelling, features)
    candidates = _candidates(sample)
    if not len(candidates.cuts):
        return rules
    starts = min(max(SEARCHES // k, 1), MOST_STARTS)
    feature_at = cache(partial(_Feature.of, sample))
    for cluster, rule in enumerate(rules):
        points.run.check()
        found = _search(sample, candidates, cluster, starts)
        for each in _polished(sample, feature_at, cluster, found):
            rule.append(feature_at(each.feature).restated(each, features.item(each.feature)))
    return rules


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
    given = points.given_weights
    if given is not None:
        # The search gives all of a word's rows one weight, so like weights go together.
        rows = rows[given[rows].argsort(kind="stable")]
    rows = rows[group(groups[rows], len(sizes))[0]]
    weights = np.ones(len(rows)) if given is None else given[rows]
    owners = groups[rows]

    first_words = [0, *accumulate(words.tolist())]
    paddings = WORD_ROWS * words - quotas
    places = np.arange(len(rows)) + (paddings.cumsum() - paddings)[owners]
    width = WORD_ROWS * first_words[-1]
    points.run.claim(SAMPLE_COPIES * FLOAT_BYTES * width * len(features))
    sources = np.full(width, -1, np.int32)
    sources[places] = rows
    columns = columns_of(points.values, sources, features.astype(np.int32))
    rising = np.sort(columns)

    weights = weights / np.bincount(owners, weights)[owners] * masses[owners]
    padded = np.bincount(places, weights, width)
    row_words = places // WORD_ROWS
    word_weights = np.bincount(row_words, weights) / np.bincount(row_words)
    return _Sample(
        columns, rising, _quantiles(rising), padded, word_weights, first_words, masses.tolist()
    )


def _quantiles(rising: Floats) -> Floats:
    lasts = np.maximum(present_counts(rising) - 1, 0)
    return np.take_along_axis(rising, lasts * np.arange(QUANTILES + 1) // QUANTILES, axis=1)


def _candidates(sample: _Sample) -> _Candidates:
    ends = sample.quantiles
    if more := list(_ends_of_small_clusters(sample)):
        ends = np.sort(np.column_stack([ends, *more]))
    is_useful = (sample.quantiles[:, :1] <= ends[:, :-1]) & (ends[:, :-1] < ends[:, 1:])
    features = is_useful.nonzero()[0].astype(np.int32)
    cuts = ends[:, :-1][is_useful]
    members = candidate_members(sample.columns, features, cuts)
    members[:, ALWAYS] = np.packbits(sample.weights > 0, bitorder="little").view(np.int64)
    sides = np.concatenate([[0], features + 1, ~features], dtype=np.int32)
    return _Candidates(features, cuts, members, sides)


def _ends_of_small_clusters(sample: _Sample) -> Iterator[Floats]:
    """(features,) cuts just around each, since quantiles are too far apart to single it out."""
    masses = sample.masses
    quantile_mass = sum(masses) / QUANTILES
    small = [c for c in range(len(masses) - 1) if 0 < masses[c] < quantile_mass]
    for cluster in sorted(small, key=masses.__getitem__)[:MOST_SMALL_CLUSTERS]:
        least, greatest = outermost(sample.columns[:, sample.rows_of(cluster)].T)
        yield np.nextafter(least, -np.inf)
        yield greatest


def _search(sample: _Sample, candidates: _Candidates, cluster: int, starts: int) -> list[Condition]:
    target = sample.target(cluster)
    best = best_rule(candidates.members, candidates.sides, sample.word_weights, *target, starts)
    return [candidates.condition(candidate) for candidate in best.tolist() if candidate != ALWAYS]


def _polished(
    sample: _Sample,
    feature_at: Callable[[int], _Feature],
    cluster: int,
    conditions: list[Condition],
) -> list[Condition]:
    """With the best round thresholds, and without the conditions that those make needless."""
    features = np.array([each.feature for each in conditions], np.int32)
    bounds = np.array([each.bounds for each in conditions])
    task = sample.columns, sample.weights, *sample.target(cluster), features, bounds
    moved = list(conditions)
    gains = [0.0] * len(moved)
    # All but the last come twice, since the others have moved meanwhile.
    for place in [*range(len(moved)), *range(len(moved) - 1)]:
        feature, operator, _ = moved[place]
        *gap, gain = best_gap(*task, place, feature_at(feature).order)
        gains[place] = gain
        if not math.isnan(gap[0]):
            moved[place] = Condition(feature, operator, roundest(min(gap), max(gap)))
            bounds[place] = moved[place].bounds
    if len(moved) == 1 or min(gains) >= LEAST_GAIN:
        return moved
    del moved[gains.index(min(gains))]
    return _polished(sample, feature_at, cluster, moved)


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
    """On every row. `rules` go by position."""
    if not any(rules):
        return [None] * len(rules)
    # Conditions share their cuts, and rows are compared with each cut once.
    ends = [[(each.feature, cut) for each in rule for cut in each.bounds] for rule in rules]
    distinct = sorted({(feature, cut) for own in ends for feature, cut in own if cut < math.inf})
    features = np.array([feature for feature, _ in distinct], np.int32)
    cuts = np.array([cut for _, cut in distinct])
    numbers = {end: number for number, end in enumerate(distinct)}
    table = np.full((len(rules), 2 * MOST_CONDITIONS), len(cuts), np.int32)
    for row, own in zip(table, ends, strict=True):
        if own:  # a short rule repeats its conditions, and no row meets an empty one
            row[:] = [numbers.get(end, len(cuts)) for end in islice(cycle(own), len(row))]

    def weigh(rows: slice, weights: Floats) -> Floats:
        return weigh_rules(points.values[rows], weights, labels[rows], features, cuts, table)

    masses = reduce(add, points.by_parts(len(rules), weigh, 3 * len(rules))).tolist()
    return [
        Measured(rule, hits / meeting, hits / own) if hits else None
        for rule, (hits, meeting, own) in zip(rules, masses, strict=True)
    ]
