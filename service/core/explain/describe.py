"""What the clusters are like: scores, profiles, rules, a sample to plot, and ordinary rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from service.core.algorithms.contract import distance_work
from service.core.explain.column_drift import Baseline, Layout, learn_baseline
from service.core.explain.outliers import Norm, are_tiny, learn_norm
from service.core.explain.profiles import (
    Profiles,
    clusters_of,
    in_input_units,
    overall,
    profile,
    summary_of,
)
from service.core.explain.ranges import Ranges, learn_ranges
from service.core.explain.rules import Condition, Measured, find_rules, measure
from service.core.explain.scores import LEAST_QUOTA, Clusters, Scored, Scores, score_clusters
from service.core.explain.sketch import MOST_PLOTTED_ROWS, Sketch, sketch
from service.core.fitting import Labelling, Rows
from service.core.kernels.digest import ClusterTotals
from service.core.observed import Summary, padded_width
from service.core.rows import Points
from service.core.types import FLOAT_BYTES, Floats, Ints, Units
from service.errors import Notice
from service.phrases import counted

# Scores are exact within both of these limits, and of a sample past either.
MOST_EXACT_ROWS = 5_000
MOST_EXACT_WORK = 2**30  # multiply-adds, to measure every pair of rows
SAMPLE_ROWS = 1_000

# Where the mean cluster has at least `USUAL_SIZE` rows, one of at most `TINY_SIZE` holds outliers.
USUAL_SIZE = 10
TINY_SIZE = 2
SHOWN_ROWS = 5  # of those outliers

CELL_WORK = 48  # the multiply-adds that take as long as both passes over one cell
LEAST_SHARED_WORK = 2**26  # multiply-adds that take as long as the Python in describing: 2 ms or so

ROW_BYTES = 16  # a row's weight, and its number while a sample is drawn
SAMPLE_COPIES = 2  # of the rows that are scored or plotted: as drawn, and sorted or centred
CENTER_COPIES = 16  # (k, d) tables: each thread's sums or extremes, means, variances and contrasts


class Encoding(Units, Layout, Protocol):
    """How the caller's columns became features."""


class Description(NamedTuple):
    scores: Scores
    profiles: Profiles
    rules: list[Measured | None]
    sketch: Sketch
    norm: Norm
    ranges: Ranges
    baseline: Baseline
    notices: list[Notice]


def is_mostly_python(points: Points) -> bool:
    """Whether describing so few rows is, so that two threads would only take turns."""
    silhouettes = distance_work(_most_scored_rows(points) ** 2, points)
    return silhouettes + CELL_WORK * points.n * points.d < LEAST_SHARED_WORK


def describe(
    rows: Rows, centers: Floats, labelling: Labelling, encoding: Encoding, rule_features: Ints
) -> Description:
    """In two rounds, which each have one pass over the rows.

    A pass needs no GIL. The work on samples mostly does, and takes twice as long in two threads at
    once, so it is one task that runs beside the pass. Only one task of a round may draw from the
    run's random numbers, or their order would matter.
    """
    sample = rows.sample
    points = sample.points
    in_units = in_input_units(sample)
    _claim_memory(points, centers, plotted=MOST_PLOTTED_ROWS)

    def summary_and_scores() -> tuple[Summary, Clusters, Scored]:
        summary = summary_of(sample, centers, labelling, encoding)
        return summary, *_score(rows, centers, labelling, summary)

    def from_samples() -> tuple[list[list[Condition]], Norm, Baseline]:
        conditions = find_rules(in_units, labelling, rule_features)
        return conditions, learn_norm(points, centers, labelling), learn_baseline(sample, encoding)

    def from_summary() -> tuple[Profiles, Sketch, Ranges]:
        return (
            profile(rows, centers, labelling, clusters, summary, encoding),
            sketch(rows, labelling, scored),
            learn_ranges(sample.dataset, overall(summary.extremes), encoding),
        )

    in_turn = is_mostly_python(points)
    first_round = points.run.both(summary_and_scores, from_samples, in_turn)
    (summary, clusters, scored), (conditions, norm, baseline) = first_round
    measure_rules = partial(measure, in_units, labelling.assignment.labels, conditions)
    second_round = points.run.both(measure_rules, from_summary, in_turn)
    rules, (profiles, plot, ranges) = second_round
    notices = _about_outliers(profiles, labelling.totals)
    return Description(scored.scores, profiles, rules, plot, norm, ranges, baseline, notices)


def score(
    rows: Rows, centers: Floats, labelling: Labelling, summary: Summary | None = None
) -> Scores:
    """`summary` is that of the rows, if it is at hand."""
    _claim_memory(rows.sample.points, centers, plotted=0)
    return _score(rows, centers, labelling, summary)[1].scores


def _claim_memory(points: Points, centers: Floats, plotted: int) -> None:
    """The scores' sample is freed before the plot's is drawn, so only the larger one counts."""
    scored = _most_scored_rows(points) + LEAST_QUOTA * len(centers)
    sampled = min(max(scored, plotted), points.n)
    tables = CENTER_COPIES * len(centers) * padded_width(points.d)
    numbers = SAMPLE_COPIES * sampled * points.d + tables
    points.run.claim(ROW_BYTES * points.n + FLOAT_BYTES * numbers)


def _most_scored_rows(points: Points) -> int:
    is_small = points.n <= MOST_EXACT_ROWS and distance_work(points.n**2, points) <= MOST_EXACT_WORK
    return points.n if is_small else SAMPLE_ROWS


def _score(
    rows: Rows, centers: Floats, labelling: Labelling, summary: Summary | None
) -> tuple[Clusters, Scored]:
    points = rows.sample.points
    labels = labelling.assignment.labels
    clusters = clusters_of(points, centers, rows.sample, labelling, summary)
    scored = score_clusters(points, labels, clusters, _most_scored_rows(points))
    if points.n < rows.n and not scored.scores.sample_size:
        scored = scored._replace(scores=replace(scored.scores, sample_size=points.n))
    return clusters, scored


def _about_outliers(profiles: Profiles, totals: ClusterTotals) -> list[Notice]:
    """A row that weighs as much as a cluster is no outlier for having one."""
    sizes = profiles.sizes
    if not len(sizes) or sizes.mean() < USUAL_SIZE:
        return []
    tiny = np.flatnonzero(
        (sizes <= TINY_SIZE) & are_tiny(totals) & (profiles.typical_rows[:, 0] >= 0)
    )
    if not len(tiny):
        return []
    rows = profiles.typical_rows[tiny]
    shown = ", ".join(f"row {row + 1}" for row in np.sort(rows[rows >= 0])[:SHOWN_ROWS])
    message = (
        f"Outliers have {counted(len(tiny), 'cluster')} to themselves, of only a row or two. See "
        f"{shown}, where row 1 is the first row of data. If they are mistakes, remove them, or "
        "use `algorithm=kmedoids` or `dbscan`, which outliers pull less."
    )
    return [Notice("outlier_cluster", message)]
