"""Choosing k: sweep coarse to fine, then let the methods vote."""

import numpy as np

from service.core.algorithms import ALGORITHMS
from service.core.distinct import count_distinct, require_distinct
from service.core.pipeline import metric_of, place
from service.core.points import Points
from service.core.run import Run
from service.core.selection.strays import find_strays
from service.core.selection.sweep import SCORED_ROWS, Sweep
from service.core.selection.votes import Verdict, votes_of, weigh
from service.core.types import Dataset, Mask, MethodName, Plan, Selection
from service.errors import Notice

WIDEST = 128
EVERY_K, EVERY_GIVEN_K = 12, 32  # so many k are all tried; past them, steps of a quarter


def select_k(
    dataset: Dataset,
    plan: Plan,
    run: Run,
    k_min: int | None = None,
    k_max: int | None = None,
    method: MethodName = "auto",
) -> Selection:
    algorithm, first = ALGORITHMS[plan.algorithm], k_min or 1
    everything, _ = place(dataset, metric_of(plan), run).counted()
    require_distinct(everything, first, "k_min")
    points = sample = _sample(everything, max(algorithm.sweep_rows, 8 * (k_max or first)), first)
    strays = np.zeros(points.n, bool)
    if method == "auto" and (strays := find_strays(points)).any():
        points = points.take(np.flatnonzero(~strays))
        if count_distinct(points, first) < first:
            points, strays = sample, np.zeros(sample.n, bool)
    supported = max(points.n // 5, min(points.n // 2, 8), 2) + 1  # the last only shows the bend
    last = count_distinct(points, k_max or max(min(WIDEST + 1, supported), 2 * first))
    sweep = Sweep(points, plan, with_gap=method in ("auto", "gap") and not algorithm.eigenvalues)
    every = range(first, min(first + (EVERY_GIVEN_K if k_max else EVERY_K), last + 1))
    sweep.add(set(every))
    if algorithm.eigenvalues:
        _add_eigengaps(sweep, algorithm.eigenvalues(points, last + 1, plan), first)
    else:
        steps = int(np.ceil(np.log(last / every[-1]) / np.log(1.25)))
        sweep.add({round(k) for k in np.geomspace(every[-1], last, steps + 1)})
        while sweep.add(_between(sweep, method)):
            pass
    votes = votes_of(sweep.trials)
    verdict = _verdict(sweep, votes, method)
    notices, extra = [], 0
    if verdict.k == last > 1 and verdict.k == k_max != k_min:
        notices.append(
            Notice("k_at_limit", f"k={last} ends the range. Raise `k_max` to look further.")
        )
    if strays.any():
        extra = _stray_clusters(sample, strays, plan, verdict.k)
        message = f"{strays.sum()} stray rows, far from all others, were left out of these curves."
        notices.append(Notice("stray_rows", message))
        verdict = verdict._replace(confidence="medium" if verdict.confidence == "high" else "low")
    scale = everything.weights.sum() / sample.weights.sum()
    candidates = [
        t.candidate._replace(inertia=t.candidate.inertia * scale) for t in sweep.trials.values()
    ]
    sample_size = sample.n if sample is not everything else None
    scored = SCORED_ROWS if points.n > SCORED_ROWS else sample_size
    return Selection(
        verdict.k, method, *verdict[1:], votes, candidates, sample_size, scored, extra, notices
    )


def _sample(points: Points, size: int, least_distinct: int) -> Points:
    sample = points.sample(size)
    return sample if count_distinct(sample, least_distinct) == least_distinct else points


def _between(sweep: Sweep, method: MethodName) -> set[int]:
    """Halve the steps on both sides of each vote that counts."""
    ks, votes = list(sweep.trials), votes_of(sweep.trials)
    chosen = {_verdict(sweep, votes, method).k, *(votes.values() if method == "auto" else ())}
    places = [ks.index(k) for k in chosen if k < ks[-1] or method != "auto"]
    return {(ks[i] + ks[j]) // 2 for i in places for j in (max(i - 1, 0), min(i + 1, len(ks) - 1))}


def _verdict(sweep: Sweep, votes: dict[str, int], method: MethodName) -> Verdict:
    overall = weigh(sweep.trials, votes)
    if method == "auto":
        return overall
    name = method.replace("_", "-")
    if method not in votes:
        return Verdict(
            overall.k,
            "low",
            f"The {name} curve gives no answer in this range, so the other methods chose.",
        )
    confidence = overall.confidence if overall.k == votes[method] else "low"
    return Verdict(votes[method], confidence, f"k={votes[method]} is best by the {name} method.")


def _add_eigengaps(sweep: Sweep, values: np.ndarray, first: int) -> None:
    values = np.maximum(values, 1e-9)  # below this, parts are as good as separate
    gaps = {k: float(values[k] / values[k - 1]) for k in range(max(first, 2), len(values))}
    sweep.add(set(sorted(gaps, key=gaps.__getitem__)[-1:]))
    for k, trial in sweep.trials.items():
        sweep.trials[k] = trial._replace(candidate=trial.candidate._replace(eigengap=gaps.get(k)))


def _stray_clusters(points: Points, strays: Mask, plan: Plan, k: int) -> int:
    """How many clusters the strays take before the other rows get their k."""
    algorithm, total = ALGORITHMS[plan.algorithm], k
    while True:
        found = algorithm.fit(points, total, plan.chosen(thrift=16, trace=False))
        labels = points.nearest(found.centers).labels if found.labels is None else found.labels
        taken = total - len(np.unique(labels[~strays]))
        if total - taken >= k:
            return total - k
        total = k + taken
