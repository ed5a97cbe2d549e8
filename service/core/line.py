"""The best k-means of one feature, whose clusters are runs of its sorted values.

With a penalty for each run, one pass of dynamic programming finds the best runs of any number. The
penalty is then searched until they number k (Aggarwal, Schieber and Tokuyama 1994; Grønlund and
others 2017). So neither time nor memory grows with k.
"""

import math
from typing import NamedTuple

import numpy as np

from service.core.kernels.line import extend_runs
from service.core.rows import Points
from service.core.run import Run
from service.core.types import Cost, Floats, Ints

STEP_VALUES = 2**20  # that a pass settles before a cancel is looked for
# With no groups in the values, the sum of squares falls as 1 / k^2, and so its slope as 1 / k^3.
SLOPE_POWER = 3
MOST_MISSES = 2  # guesses in a row that find no new number of runs
MOST_PENALTY = 2**10  # times the sum of squares, whose last digits a larger one would drown

# A summary shows the penalty, so that all the values mostly need one pass.
BINS_A_RUN = 16
LEAST_BINS = 2**9
LEAST_REDUCTION = 64  # values a bin, for the summary to repay its three searches

ROW_BYTES = 80  # a value and its weight, a pass's 36, and 24 while runs are summed or rows sorted
ROW_WORK = 3000  # the multiply-adds that take as long as a sort, several passes and the labels


class Runs(NamedTuple):
    edges: Ints  # (k + 1,) rising from 0 to the number of values
    means: Floats  # (k,)
    squares: float  # about the means
    penalty: float = 0  # at which they were found, if they were

    @property
    def k(self) -> int:
        return len(self.means)


def best_centers(points: Points, k: int) -> Floats:
    """(k, 1), rising. There must be k distinct rows."""
    return Line.of(points).best_runs(k).means[:, None]


def cost(n: int) -> Cost:
    return Cost(memory=ROW_BYTES * n, work=ROW_WORK * n)


class Line:
    """Rising values, and their weights."""

    def __init__(self, values: Floats, weights: Floats, run: Run) -> None:
        self.values = values
        self.weights = weights
        self.run = run
        self.n = len(values)

    @staticmethod
    def of(points: Points) -> "Line":
        """Copies become one value, so that nothing can part them."""
        values = points.values[:, 0]
        weights = points.weights
        if points.given_weights is None:
            values = np.sort(values)
        else:
            order = values.argsort()
            points.run.check()
            values = values[order]
            weights = weights[order]
        points.run.check()
        is_new = values[1:] != values[:-1]
        if not is_new.all():
            firsts = np.flatnonzero(np.append(True, is_new))
            values = values[firsts]
            weights = np.add.reduceat(weights, firsts)
        return Line(values.astype(np.float64, copy=False), weights, points.run)

    def best_runs(self, k: int) -> Runs:
        """The k runs with the least sum of squares."""
        fewer = self._runs(np.array([0, self.n]))
        more = Runs(np.arange(self.n + 1), self.values, 0)
        guess = self._penalty_of_summary(k)
        misses = 0
        while fewer.k < k < more.k:
            # At the chord's slope the two tie. So any number between does better, or all tie.
            chord = (fewer.squares - more.squares) / (more.k - fewer.k)
            is_chord = misses == MOST_MISSES or more.k - fewer.k == 2
            found = self._penalised(chord if is_chord else guess or _guess(fewer, more, k))
            guess = 0
            if fewer.k < found.k < more.k:
                misses = 0
            elif is_chord:
                return self._runs(_spliced(fewer.edges, more.edges, k))
            else:
                misses += 1
            if fewer.k <= found.k <= k:
                fewer = found
            elif k < found.k <= more.k:
                more = found
        return fewer if fewer.k == k else more

    def _penalty_of_summary(self, k: int) -> float:
        """Midway among those that cut a summary into k runs, or 0 if that is not worth asking."""
        bins = max(BINS_A_RUN * k, LEAST_BINS)
        if k == 1 or self.n < LEAST_REDUCTION * bins:
            return 0
        # Bins of equal counts resolve the crowds, and those of equal widths the tails and gaps.
        by_width = self.values.searchsorted(np.linspace(self.values[0], self.values[-1], bins))
        edges = np.union1d(by_width, np.arange(bins + 1) * self.n // bins)
        masses = np.add.reduceat(self.weights, edges[:-1])
        summary = Line(self._runs(edges).means, masses, self.run)
        before, at, after = (summary.best_runs(count).squares for count in (k - 1, k, k + 1))
        middle = math.sqrt(max(before - at, 0)) * math.sqrt(max(at - after, 0))
        return min(middle, at)

    def _penalised(self, penalty: float) -> Runs:
        """The runs with the least sum of squares plus `penalty` for each."""
        runs = self._runs(self._best_edges(penalty))
        while penalty > MOST_PENALTY * runs.squares > 0:
            penalty = runs.squares  # one more run cannot save more, so their number stays
            runs = self._runs(self._best_edges(penalty))
        return runs._replace(penalty=penalty)

    def _best_edges(self, penalty: float) -> Ints:
        totals = np.zeros(self.n + 1)
        starts = np.zeros(self.n + 1, np.int32)
        sides = np.empty((3, self.n + 1))
        done = 0
        while done < self.n:
            self.run.check()
            goal = min(done + STEP_VALUES, self.n)
            done = extend_runs(
                self.values, self.weights, penalty, done, goal, totals, starts, sides
            )
        edges = [self.n]
        while edges[-1]:
            edges.append(starts.item(edges[-1]))
        return np.array(edges[::-1])

    def _runs(self, edges: Ints) -> Runs:
        """Summed again about rough means, so that a large offset costs no precision."""
        firsts = edges[:-1]
        lengths = np.diff(edges)
        masses = np.add.reduceat(self.weights, firsts)
        rough = np.add.reduceat(self.weights * self.values, firsts) / masses
        rough = rough.clip(self.values[firsts], self.values[edges[1:] - 1])
        offsets = self.values - rough.repeat(lengths)
        shifts = np.add.reduceat(self.weights * offsets, firsts) / masses
        offsets -= shifts.repeat(lengths)
        squares = np.einsum("i,i,i", self.weights, offsets, offsets)
        return Runs(edges, rough + shifts, float(squares))


def _guess(fewer: Runs, more: Runs, k: int) -> float:
    """A penalty that may give k runs, as a power law of their number."""
    if fewer.penalty and more.penalty:
        share = math.log(k / fewer.k) / math.log(more.k / fewer.k)
        return float(fewer.penalty ** (1 - share) * more.penalty**share)
    if more.penalty:
        return more.penalty * (more.k / k) ** SLOPE_POWER
    slope = (SLOPE_POWER - 1) * fewer.squares / fewer.k
    return min(slope, fewer.penalty or slope) * (fewer.k / k) ** SLOPE_POWER


def _spliced(fewer: Ints, more: Ints, k: int) -> Ints:
    """The edges of k runs: those of `more`, and from a run that lies within one of `fewer`, those.

    If both are best at one penalty, then so is this.
    """
    extra = k + 1 - len(fewer)
    joint = 1 + int(np.argmax(more[extra + 1 : k + 1] <= fewer[1:]))
    return np.concatenate([more[: extra + joint], fewer[joint:]])
