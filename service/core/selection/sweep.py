"""Which k to try: every small one, then growing steps, then those around each bend."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.params import LloydParams
from service.core.rows import Points, merge_equal
from service.core.selection.gap import uniform_references
from service.core.selection.stability import stabilities
from service.core.selection.trials import ECONOMY, Trials, try_k
from service.core.selection.types import SEED, Question
from service.core.selection.votes import (
    SHARP_BEND,
    WIDE_EIGENGAP,
    bends_of,
    curve_of,
    votes_of,
    window,
)
from service.core.types import Floats, Ints

WIDEST = 128  # k, unless the caller asks for more
ROWS_A_CLUSTER = 5  # for a k to be supported
SMALL_K = 8  # up to here, two rows a cluster will do
EVERY_K = 12  # so many k are all tried
EVERY_GIVEN_K = 32  # the same, in a range that the caller gave
GROWTH = 1.25  # of k at each step, past those
HINT_OF_BEND = 1.15  # what the least elbow looks like from half a step away
BIC_LOOKAHEAD = 1.5  # times the best k so far: two steps, since one fit may be unlucky
PILOT_RESAMPLES = 2
PILOT_MARGIN = 0.1  # of stability, by which so few resamples seldom fall short
LEAST_EIGENVALUE = 1e-9  # below this, parts of a graph are as good as separate


class Sweep:
    """The fits at many k. Each is the same whatever the range, which only says which may win."""

    def __init__(self, sample: Points, question: Question) -> None:
        self.sample = sample
        self.question = question
        # Copies of a row are weight, not evidence: with them, every curve improves to the end.
        self.points, self.places, _ = merge_equal(sample)
        self.supported = _supported_k(self.points.n, sample.n)
        widest = question.k_max or max(self.supported, 2 * question.lowest_k)
        self.limit = min(widest, self.points.n, question.most_k)
        self.trials: Trials = {}
        needs_gap = question.method in ("auto", "gap") and not question.algorithm.eigenvalues
        self.references = uniform_references(self.points, self.limit) if needs_gap else []
        self.compact_k: int | None = None  # where a graph is swept: that of `compact_groups`
        self.cut = None
        if hierarchy := question.algorithm.hierarchy:
            self.cut = hierarchy(self.points, question.params.for_trial(self.limit, ECONOMY))

    def run(self) -> None:
        question = self.question
        first = question.lowest_k
        every = range(first, self.limit + 1)[: EVERY_GIVEN_K if question.k_max else EVERY_K]
        self._try(set(every))
        if eigenvalues := question.algorithm.eigenvalues:
            if groups := compact_groups(self.sample, question.k_min, question.k_max):
                self.compact_k = groups.k
                self._try({groups.k})
            self._add_eigengaps(eigenvalues(self.cut))
        elif question.algorithm.bic and question.method in ("auto", "bic"):
            while untried := self._around_lowest_bic() - self.trials.keys():
                self._try(untried)
        elif first < self.limit:
            # A bend at either end of the range is read from fits beyond that end.
            lowest = window(first)[0]
            highest = window(self.limit)[1]
            steps = {k for k in _steps(highest) if k > first}
            self._try({lowest, max(first - 1, 1), self.limit, self.limit + 1, *steps})
            while untried := self._around_peaks() - self.trials.keys():
                self._try(untried)

    def stability(self, k: int) -> float:
        """The mean over the clusters at k. Once measured, it is part of that candidate."""
        trial = self.trials[k]
        if trial.candidate.stability is not None:
            return trial.candidate.stability
        mean = float(stabilities(self.sample, trial.labels[self.places], k, self.question).mean())
        self.trials[k] = trial._replace(candidate=replace(trial.candidate, stability=mean))
        return mean

    def most_stability(self, k: int) -> float:
        """A generous guess at `stability`, from its first few resamples."""
        labels = self.trials[k].labels[self.places]
        pilot = stabilities(self.sample, labels, k, self.question, PILOT_RESAMPLES)
        return min(float(pilot.mean()) + PILOT_MARGIN, 1)

    def _try(self, ks: set[int]) -> None:
        run = self.points.run
        first = self.question.lowest_k
        new = {k for k in ks if k <= self.points.n and k not in self.trials}
        slowest_first = sorted(new, reverse=True)
        tried = self.points.fit_each(
            lambda k: try_k(
                self.points, self.question, k, self.references, first <= k <= self.limit, self.cut
            ),
            slowest_first,
        )
        self.trials.update(zip(slowest_first, tried, strict=True))
        self.trials = dict(sorted(self.trials.items()))
        run.progress(len(self.trials) / (len(self.trials) + EVERY_K))  # the total is not known

    def _around_peaks(self) -> set[int]:
        """Halfway to the next k tried, on both sides of each bend and of the vote asked for."""
        peaks = {k for k, bend in bends_of(self.trials).items() if bend >= HINT_OF_BEND}
        if vote := votes_of(self.trials).get(self.question.method):
            peaks.add(vote)
        return self._halfway(peaks)

    def _around_lowest_bic(self) -> set[int]:
        """Further steps until it has risen for a while, and then the k beside it."""
        bics = curve_of(self.trials, "bic")
        best = min(bics, key=bics.__getitem__)
        ahead = [min(k, self.limit) for k in _steps(round(best * BIC_LOOKAHEAD)) if k > max(bics)]
        return set(ahead) - self.trials.keys() or self._halfway({best})

    def _halfway(self, peaks: set[int]) -> set[int]:
        ks = list(self.trials)
        halfway: set[int] = set()
        for k in peaks:
            place = ks.index(k)
            halfway.update((k + other) // 2 for other in ks[max(place - 1, 0) : place + 2])
        return halfway

    def _add_eigengaps(self, eigenvalues: Floats) -> None:
        """Each k's gap is the ratio of the next eigenvalue to the k-th."""
        values = np.maximum(eigenvalues, LEAST_EIGENVALUE)
        ks = range(max(self.question.lowest_k, 2), len(values))
        gaps = {k: float(values[k] / values[k - 1]) for k in ks}
        if gaps:
            wide = {k for k, gap in gaps.items() if gap >= WIDE_EIGENGAP}
            self._try(wide or {max(gaps, key=gaps.__getitem__)})
        for k, trial in self.trials.items():
            self.trials[k] = trial._replace(
                candidate=replace(trial.candidate, eigengap=gaps.get(k))
            )


class Groups(NamedTuple):
    k: int
    labels: Ints  # (n,)


def compact_groups(points: Points, k_min: int | None, k_max: int | None) -> Groups | None:
    """Those of k-means at its sharpest bend, or None if no bend is sharp."""
    question = Question(kmeans.ALGORITHM, LloydParams(), k_min, k_max, "elbow", wants_scores=False)
    sweep = Sweep(Points(points.values, points.given_weights, run=points.run.aside(SEED)), question)
    sweep.run()
    bends = bends_of(sweep.trials)
    if max(bends.values(), default=0) < SHARP_BEND:
        return None
    k = max(bends, key=bends.__getitem__)
    return Groups(k, sweep.trials[k].labels[sweep.places])


def _steps(highest: int) -> list[int]:
    """1, 2, ... 12, 15, 19, 24 and so on, until `highest` is reached or passed."""
    ks = [1]
    while (k := ks[-1]) < highest:
        ks.append(k + 1 if k < EVERY_K else round(k * GROWTH))
    return ks


def _supported_k(distinct: int, n_rows: int) -> int:
    """The most clusters that the rows can show."""
    if distinct <= min(EVERY_K, n_rows / 2):  # a few piles of copies may each be a cluster
        return distinct
    return min(max(distinct // ROWS_A_CLUSTER, min(distinct // 2, SMALL_K), 2), WIDEST)
