"""The rule of `auto`: the k with the highest product of bend, silhouette, stability and detail.

docs/choosing-k.md explains it, and the benchmark measures how often each confidence is right.
"""

import heapq
import math
from typing import NamedTuple

from service.core.selection.cloud import FEW_ROWS, is_one_cloud
from service.core.selection.sweep import Sweep
from service.core.selection.trials import Trial
from service.core.selection.types import Confidence
from service.core.selection.votes import (
    LEAST_BEND,
    SHARP_BEND,
    WIDE_EIGENGAP,
    Curve,
    bends_of,
    curve_of,
)

# These three lie within a wide range that does equally well on real and generated tables.
STABILITY_POWER = 4  # a stability of 0.85 halves a score
FULL_DETAIL = 4  # equal clusters. Fewer score less, since the silhouette favours coarse cuts
FEW = 8  # more clusters than these need an elbow, since any rows can be cut ever finer

CLEAR_BEND = 1.6  # below it, a sharper bend is right no more often
STABLE = 0.85  # Hennig's "highly stable"
WEAK_SILHOUETTE = 0.5  # up to here, Kaufman and Rousseeuw (1990) call a structure weak
LEAST_SILHOUETTE = 0.01  # keeps a score positive
CLEAR_EIGENGAP = 5.0  # a featureless chain of rows gives 4
BEYOND_DOUBT = 0.95  # the stability of a mixture that has found groups, and not fitted a shape
CLEAR_BIC_LEAD = 10.0  # "very strong" evidence (Kass and Raftery 1995)


class Verdict(NamedTuple):
    k: int
    confidence: Confidence
    reason: str
    is_weak: bool = False  # the rows have no clear number of groups


def verdict(sweep: Sweep, is_noise: bool) -> Verdict:
    """`is_noise` if every column has few values and is unrelated to the others."""
    lowest = sweep.question.lowest_k
    if sweep.limit == lowest:
        cause = "The rows are all the same" if sweep.points.n == 1 else "The range allows no other"
        return Verdict(lowest, "low", f"{cause}, so k is {lowest}.")
    if is_noise and lowest == 1:
        return _one_cluster(
            "The columns' values combine as if by chance, and form no groups.", sweep
        )
    if gaps := curve_of(sweep.trials, "eigengap"):
        return _by_eigengap(gaps, sweep)
    if sweep.question.algorithm.bic:
        return _by_bic(curve_of(sweep.trials, "bic"), sweep)

    bends = bends_of(sweep.trials)
    if max(bends.values(), default=0) < SHARP_BEND and (one := _as_one_cluster(sweep)):
        return one
    k = _best(sweep, bends)
    return _judged(k, bends.get(k, 1), sweep)


def _as_one_cluster(sweep: Sweep) -> Verdict | None:
    if sweep.question.lowest_k > 1 or not is_one_cloud(sweep.points):
        return None
    reason = "The rows form one cloud: they split no better than random rows of the same spread."
    return _one_cluster(reason, sweep)


def _one_cluster(reason: str, sweep: Sweep) -> Verdict:
    return Verdict(1, "medium" if sweep.sample.n >= FEW_ROWS else "low", reason, is_weak=True)


def _best(sweep: Sweep, bends: Curve) -> int:
    """Stability is slow to measure, so each k starts from the most that it could score, and only
    the leader is measured more closely, until one leads when measured in full."""
    promises = {
        k: _promise(sweep.trials[k], bends.get(k, 1))
        for k, silhouette in curve_of(sweep.trials, "silhouette").items()
        if k <= max(FEW, sweep.question.lowest_k)
        or bends.get(k, 1) >= LEAST_BEND
        or silhouette == 1
    }
    measures = sweep.most_stability, sweep.stability
    queue = sorted((-promise, k, 0) for k, promise in promises.items())
    while queue:
        negated, k, step = heapq.heappop(queue)
        if step == len(measures):
            return k
        score = min(-negated, promises[k] * measures[step](k) ** STABILITY_POWER)
        heapq.heappush(queue, (-score, k, step + 1))
    return sweep.question.lowest_k


def _promise(trial: Trial, bend: float) -> float:
    """The score, were every cluster stable."""
    silhouette = max(trial.candidate.silhouette or 0, LEAST_SILHOUETTE)
    detail = math.sqrt(min(trial.effective_k, FULL_DETAIL))
    return max(bend, 1) * silhouette * detail


def _judged(k: int, bend: float, sweep: Sweep) -> Verdict:
    if k == 1:
        return Verdict(1, "low", "There are too few rows to compare groups of them.")
    silhouette = sweep.trials[k].candidate.silhouette or 0
    if k == sweep.points.n and silhouette == 1:
        return Verdict(k, "medium", f"The rows are copies of only {k} distinct rows.")
    if sweep.stability(k) < STABLE:
        reason = (
            f"Of the numbers tried, {k} best balances detail, separation and repeatability, but "
            "the groups shift when the rows are resampled."
        )
        return Verdict(k, "low", reason, is_weak=True)
    if bend < CLEAR_BEND:
        is_weak = silhouette <= WEAK_SILHOUETTE
        reason = (
            f"Much the same {k} groups come back when the rows are resampled, and they "
            f"{'lie close together' if is_weak else 'are well apart'}, but another number could "
            "also serve."
        )
        return Verdict(k, "low", reason, is_weak)
    is_sharp = bend >= SHARP_BEND
    reason = (
        f"Going to {k} groups fits the rows {'much ' if is_sharp else ''}better, a further group "
        f"adds {'far ' if is_sharp else ''}less, and much the same groups come back when the rows "
        "are resampled."
    )
    return Verdict(k, "high" if is_sharp else "medium", reason)


def _by_eigengap(gaps: Curve, sweep: Sweep) -> Verdict:
    """A graph's clusters may have any shape, of which distances to centres say nothing.

    A graph in separate parts has the widest gap at their number, so a wide one at a larger k wins.
    And a few links join compact groups that touch, where any gap shows too few of them.
    """
    wide = [k for k, gap in gaps.items() if gap >= WIDE_EIGENGAP]
    k = max(wide) if wide else max(gaps, key=gaps.__getitem__)
    compact = sweep.compact_k
    if compact and (compact > k or gaps[k] < CLEAR_EIGENGAP):
        reason = f"The rows form {compact} compact groups, though neighbours link some of them."
        return Verdict(compact, "medium", reason)
    if gaps[k] >= CLEAR_EIGENGAP:
        reason = (
            f"Linked to their nearest neighbours, the rows form {k} groups with few links between."
        )
        return Verdict(k, "high" if wide else "medium", reason)
    if one := _as_one_cluster(sweep):
        return one
    reason = f"No number of clusters stands out clearly, but neighbours part most easily into {k}."
    return Verdict(k, "low", reason, is_weak=True)


def _by_bic(bics: Curve, sweep: Sweep) -> Verdict:
    """BIC also adds clusters to fit a shape that is not Gaussian, so stability must bear it out."""
    k, runner_up = sorted(bics, key=bics.__getitem__)[:2]
    if k == 1:
        # With few rows for its parameters, BIC prefers one cluster to any groups.
        reason = f"The rows show no clear bell-shaped groups, but {runner_up} come closest."
        return _as_one_cluster(sweep) or Verdict(runner_up, "low", reason, is_weak=True)
    reason = f"{k} bell-shaped groups describe the rows best without needless detail (by BIC)"
    if sweep.stability(k) < STABLE:
        return Verdict(k, "low", reason + ", but resampled rows give other groups.", is_weak=True)
    is_clear = bics[runner_up] - bics[k] >= CLEAR_BIC_LEAD and sweep.stability(k) >= BEYOND_DOUBT
    is_sure = is_clear and not is_one_cloud(sweep.points)
    return Verdict(k, "high" if is_sure else "medium", reason + ".")
