"""A small sample of the rows, in two dimensions, for the plots."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from service.core.declarations import ABOUT_ONE, integers, places, reals, shares
from service.core.explain.scores import Scored
from service.core.fitting import Labelling, Rows
from service.core.trace import Step
from service.core.types import Floats, Ints
from service.errors import Fault

MOST_PLOTTED_ROWS = 2_000
LEAST_ROWS = 1_000  # the size of sample that rows in no cluster are thinned for, at least
MOST_STEPS = 30  # of a traced fit, whose labels are kept for the plotted rows
SUBSPACE = 8  # dimensions, of which the plot takes the best two
SUBSPACE_STEPS = 4
MOST_EXACT_FEATURES = 64  # up to here, the whole covariance costs less than those steps


@dataclass(frozen=True)
class Sketch:
    """`(x - origin) @ axes.T` projects a scaled row, or a centre that the metric has restored."""

    rows: Annotated[Ints, integers("plotted")]  # rising row numbers
    points: Annotated[Floats, reals("plotted 2")]
    labels: Annotated[Ints, places("plotted", among="k", or_none=True)]
    silhouettes: Annotated[Floats, reals("plotted", -ABOUT_ONE, ABOUT_ONE, or_nan=True)]
    origin: Annotated[Floats, reals("features")]  # zeros up to two features
    # The features themselves up to two, else principal components.
    axes: Annotated[Floats, reals("2 features", -ABOUT_ONE, ABOUT_ONE)]
    explained: Annotated[Floats, shares("2")]  # of the variance along each axis
    # The labels in a traced fit's first iterations.
    steps: Annotated[Ints, places("iterations plotted", among="k", or_none=True)] | None = None

    def faults(self) -> Iterator[Fault]:
        if not len(self.rows):
            yield Fault("rows", "there must be at least one")


def sketch(rows: Rows, labelling: Labelling, scored: Scored) -> Sketch:
    points = rows.sample.points
    labels = labelling.assignment.labels
    plotted = _plotted_rows(labelling, scored.rows, points.run.rng)
    silhouettes = np.full(len(plotted), np.nan)
    _, here, there = np.intersect1d(plotted, scored.rows, assume_unique=True, return_indices=True)
    silhouettes[here] = scored.silhouettes[there]

    values = points.metric.restore(points.rows(plotted))
    d = values.shape[1]
    if d > 2:
        origin = values.mean(axis=0)
        values -= origin
        axes = _principal_axes(values, points.run.rng)
        variance = np.vdot(values, values) / len(values)  # `var` would copy the rows
    else:
        origin = np.zeros(d)
        axes = points.metric.plot_axes(d)
        variance = values.var(axis=0).sum()
    projected = values @ axes.T
    explained = projected.var(axis=0) / (variance or 1)
    numbers = rows.numbered(plotted)
    return Sketch(numbers, projected, labels[plotted], silhouettes, origin, axes, explained)


def with_steps(plot: Sketch, rows: Rows, trace: list[Step] | None) -> Sketch:
    """With each iteration's nearest centres, if the trace has too many rows to hold their labels.

    The plot's two dimensions cannot tell them.
    """
    if not trace or trace[-1].labels is not None:
        return plot
    numbers = rows.sample_numbers
    plotted = plot.rows if numbers is None else numbers.searchsorted(plot.rows)
    points = rows.sample.points.take(plotted)
    steps = [points.nearest(step.centers).labels for step in trace[:-1][:MOST_STEPS]]
    labels = np.array(steps, np.int32).reshape(-1, len(plotted))
    return replace(plot, steps=np.where(plot.labels < 0, -1, labels))


def _plotted_rows(labelling: Labelling, scored: Ints, rng: np.random.Generator) -> Ints:
    """Those that have a silhouette, and as large a share of those in no cluster."""
    labels = labelling.assignment.labels
    n = len(labels)
    if n <= MOST_PLOTTED_ROWS:
        return np.arange(n)
    rows = scored
    if labelling.sample_totals.sizes.sum() < n:
        step = n // max(len(scored), LEAST_ROWS)
        rows = np.union1d(scored, np.flatnonzero(labels < 0)[::step])
    return np.sort(rng.choice(rows, min(len(rows), MOST_PLOTTED_ROWS), replace=False))


def _principal_axes(centered: Floats, rng: np.random.Generator) -> Floats:
    """(2, d). Of many features, by subspace iteration (Halko, Martinsson and Tropp 2011)."""
    d = centered.shape[1]
    scale = max(centered.max(), -centered.min()) or 1  # keeps the products from overflowing
    if d <= MOST_EXACT_FEATURES:
        basis = np.eye(d)
        within = centered / scale
    else:
        basis = rng.standard_normal((d, SUBSPACE))
        for _ in range(SUBSPACE_STEPS):
            basis = np.linalg.qr(centered.T @ (centered @ basis / scale) / scale).Q
        within = centered @ basis / scale
    rising = np.linalg.eigh(within.T @ within).eigenvectors
    axes = (basis @ rising[:, [-1, -2]]).T
    signs = np.sign(axes[[0, 1], np.abs(axes).argmax(axis=1)])  # so that the plot never flips
    return np.ascontiguousarray(axes * signs[:, None])
