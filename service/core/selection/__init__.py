"""Choosing k: set strays aside, fit a sample at many k, and weigh the fits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from service.core.bounded import Load
from service.core.fitting import Rows
from service.core.rows import Points, count_distinct, require_distinct
from service.core.selection.loose import loose_features
from service.core.selection.rule import Verdict, verdict
from service.core.selection.stability import stabilities, stability_cost
from service.core.selection.strays import clusters_taken, without_strays
from service.core.selection.sweep import EVERY_GIVEN_K, EVERY_K, WIDEST, Sweep
from service.core.selection.trials import ECONOMY, SCORED_ROWS
from service.core.selection.types import (
    SEED,
    Confidence,
    MethodName,
    Question,
    Selection,
    for_width,
)
from service.core.selection.votes import Votes, votes_of
from service.core.types import Cost
from service.errors import Invalid, Notice
from service.phrases import listed

__all__ = [
    "MethodName",
    "Question",
    "Selection",
    "choose",
    "cost",
    "narrowed",
    "stabilities",
    "stability_cost",
]

ROWS_A_CLUSTER = 8  # in the sample, at least
FITS_A_SWEEP = 4  # k grows by a quarter at each step, so all the fits cost about so many widest
SAMPLE_COPIES = 8  # without loose columns, merged, scored, and as the gap's references


def narrowed(rows: Rows, question: Question, max_k: int) -> Question:
    """To the k at which the bounds on the clusters' sizes can hold."""
    sizes = question.params.sizes
    if not sizes:
        return question
    points = rows.sample.require_counted()
    load = Load(points.n, points.given_weights)
    ks = sizes.possible_ks(load, question.lowest_k, question.k_max or max_k)
    if ks[0] > question.lowest_k and (distinct := count_distinct(points, ks[0])) < ks[0]:
        raise Invalid(
            f"{sizes.in_words} needs {ks[0]:,} clusters or more, but the distinct rows number "
            f"only {distinct:,}. Use wider bounds."
        )
    return replace(question, k_min=ks[0], most_k=ks[-1])


def choose(rows: Rows, question: Question) -> Selection:
    counted = rows.sample.require_counted()
    require_distinct(counted, question.lowest_k, "k_min")
    rest, strays = counted, None
    if question.method == "auto":
        rest, strays = without_strays(_reseeded(counted), question.lowest_k)
    rest = _reseeded(rest)
    sample = _sample(rest, question)
    telling, loose = _without_loose(_reseeded(sample), rows.sample.dataset.columns, question)

    sweep = Sweep(_reseeded(telling or sample), question)
    sweep.run()
    votes = votes_of(sweep.trials)
    overall = verdict(sweep, is_noise=telling is None)
    k, confidence, reason, _ = _by_method(question.method, votes, overall)

    warnings = _about_range(k, confidence, sweep)
    # In a range that is too short, a weak best says nothing about the rows.
    warnings += _about_structure(k, overall.is_weak and not warnings)
    warnings += _about_loose(loose)
    stray_clusters = 0
    if strays:
        message = f"Stray rows, far from all others, were left out of these curves: {strays.n}."
        warnings.append(Notice("stray_rows", message))
        confidence = "medium" if confidence == "high" else "low"
        if not question.params.sizes.has_floor:
            stray_clusters = clusters_taken(sample, rest.weights.sum(), strays, question, k)

    # Inertia is given as if of all rows.
    scale = rest.weights.sum() / sample.weights.sum() * (rows.n / rows.sample.points.n)
    candidates = [
        replace(trial.candidate, inertia=float(trial.candidate.inertia * scale))
        for trial in sweep.trials.values()
        if trial.in_range
    ]
    is_whole = sample.n == rest.n and rows.n == rows.sample.points.n
    sample_size = None if is_whole else sample.n
    scored_rows = for_width(SCORED_ROWS, sweep.points)
    return Selection(
        k=k,
        method=question.method,
        confidence=confidence,
        reason=reason,
        votes=votes,
        candidates=candidates,
        sample_size=sample_size,
        silhouette_sample_size=scored_rows if sweep.points.n > scored_rows else sample_size,
        stray_clusters=stray_clusters,
        warnings=warnings,
    )


def _reseeded(points: Points) -> Points:
    """So that a step's draws depend neither on the request's seed nor on the steps before it."""
    return points.under(replace(points.run, seed=SEED))


def _without_loose(
    sample: Points, columns: Sequence[str], question: Question
) -> tuple[Points | None, list[str]]:
    """The rows in the other columns, or None if there is no other. And the columns left out."""
    is_loose = loose_features(sample, columns)
    if is_loose.all():
        return None, []
    if not is_loose.any():
        return sample, []
    values = sample.values.compress(~is_loose, axis=1)
    telling = Points(values, sample.given_weights, sample.metric, sample.run)
    if count_distinct(telling, question.lowest_k) < question.lowest_k:
        return sample, []
    return telling, list(dict.fromkeys(compress(columns, is_loose)))


def _sample_size(question: Question) -> int:
    highest_named = question.k_max or question.lowest_k
    return max(question.algorithm.sweep_rows, ROWS_A_CLUSTER * highest_named)


def _sample(points: Points, question: Question) -> Points:
    """In an order that their values decide. All the rows, if a sample has too few distinct ones."""
    sample = points.sample(_sample_size(question))
    if count_distinct(sample, question.lowest_k) < question.lowest_k:
        sample = points
    direction = np.random.default_rng(SEED).standard_normal(sample.d)
    return sample.take(np.einsum("ij,j->i", sample.values, direction).argsort())


def _by_method(method: MethodName, votes: Votes, overall: Verdict) -> Verdict:
    """A method that was asked for is trusted only as far as `auto` agrees with it."""
    if method == "auto":
        return overall
    name = method.replace("_", "-")
    if method not in votes:
        return Verdict(overall.k, "low", f"The {name} method gives no answer, so `auto` chose.")
    k = votes[method]
    confidence = overall.confidence if overall.k == k else "low"
    return Verdict(k, confidence, f"k={k} is best by the {name} method.")


def _about_structure(k: int, is_weak: bool) -> list[Notice]:
    if k == 1:
        message = (
            "No groups were found in the range of k, so the rows are one cluster. To split them, "
            "set `k`."
        )
        return [Notice("one_cluster", message)]
    if is_weak:
        message = (
            f"The rows have no clear number of groups, so k={k} is one reasonable way to divide "
            "them. Set `k` for another, choose other `columns`, or try `algorithm=auto`, which "
            "also finds groups that are not round."
        )
        return [Notice("weak_structure", message)]
    return []


def _about_loose(columns: list[str]) -> list[Notice]:
    if not columns:
        return []
    message = (
        "Columns with few values that add no groups of their own had no say in the choice of k: "
        f"{listed(columns)}. They still count in a fit, unless you `exclude` them."
    )
    return [Notice("loose_columns", message)]


def _about_range(k: int, confidence: Confidence, sweep: Sweep) -> list[Notice]:
    """A range may be too short if the answer is at its end, or if the groups still get clearer."""
    k_max = sweep.question.k_max
    if not (k_max and sweep.question.lowest_k < k_max < sweep.supported):
        return []
    clearest = max(sweep.trials.values(), key=lambda trial: trial.candidate.silhouette or 0)
    is_rising = clearest.candidate.k >= k_max and confidence != "high"
    if not (is_rising or k in (1, k_max)):
        return []
    message = f"The range ends at k={k_max}, which may be too few. Raise `k_max` to look further."
    return [Notice("k_at_limit", message)]


def cost(rows: Rows, question: Question) -> Cost:
    """The memory of the widest fit on each thread, and the work of all the fits."""
    points = rows.sample.points
    widest = min(question.k_max or max(WIDEST, 2 * question.lowest_k), points.n, question.most_k)
    sample = Points(points.values[: _sample_size(question)], None, points.metric)

    def one_fit(k: int) -> Cost:
        return question.algorithm.cost(sample, question.params.for_trial(k, ECONOMY))

    ks = range(question.lowest_k, widest + 1)
    all_tried = ks[: EVERY_GIVEN_K if question.k_max else EVERY_K]
    work = sum(one_fit(k).work for k in all_tried)
    if len(all_tried) < len(ks):
        work += FITS_A_SWEEP * one_fit(widest).work
    if question.algorithm.hierarchy:
        work = one_fit(widest).work
    at_once = min(points.run.threads, len(ks))
    copies = points.values.nbytes + SAMPLE_COPIES * sample.values.nbytes
    return Cost(at_once * one_fit(widest).memory + copies, work)
