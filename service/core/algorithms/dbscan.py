"""DBSCAN (Ester, Kriegel, Sander and Xu 1996), exactly, in memory linear in rows."""

from dataclasses import dataclass, replace

import numpy as np

from service.core.algorithms.contract import Algorithm, Fit
from service.core.algorithms.params import DensityParams, option
from service.core.exemplars import Exemplars, label_by_nearest
from service.core.neighbors import Tree, search_memory, tree_cost
from service.core.rows import Nearest, Points
from service.core.types import LARGEST_VALUE, Cost, Ints, Mask
from service.errors import Notice

USUAL_MIN_SAMPLES = 5
EPS_DISTANCES = 100_000  # to neighbours, over all the rows that `eps` is chosen on
EPS_ROWS = (8, 2_000)  # the least and the most of those rows
FENCE = 1.5  # interquartile ranges above the upper quartile: Tukey's. A wider one joins groups
LEAST_FENCE = 1.2  # times the upper quartile, for evenly spaced rows
LEAST_CORE_SHARE = 0.8  # of a tree's rows. Fewer are quicker to search in a tree of their own
MOSTLY = 0.5  # of the weight. More noise than this gets a warning


@dataclass(frozen=True, kw_only=True)
class RadiusParams(DensityParams):
    eps: float | None = option(
        None,
        "For `dbscan`: the neighbourhood's radius, after scaling. Default: from the data.",
        in_data_units=True,
        dropped_by=("metric", "scale"),
        gt=0,
        le=LARGEST_VALUE,
    )


def fit(points: Points, params: RadiusParams) -> Fit:
    min_samples = params.min_samples or USUAL_MIN_SAMPLES
    tree = Tree(points)
    eps = params.eps or _eps_from_data(points, tree, min_samples)
    radius = points.metric.to_raw(eps)
    tree.afford_search(min(min_samples, USUAL_MIN_SAMPLES), points.run, radius)
    cores = tree.are_dense(points.given_weights, radius, min_samples, points.run)
    labels, is_core = _clusters(points, tree, cores, radius)

    params = replace(params, eps=eps, min_samples=min_samples)
    advice = f"Raise `eps` ({eps:g}) or lower `min_samples`, a weight."
    return fit_with_noise(points, labels, params, kept=is_core, radius=radius, advice=advice)


def _clusters(points: Points, tree: Tree, cores: Mask, radius: float) -> tuple[Ints, Mask]:
    """The labels and the mask of core rows, in the rows' own order. `cores` is in tree order."""
    labels = np.full(points.n, -1, np.int32)
    if not cores.any():
        return labels, cores
    in_tree: Ints | slice = slice(None)
    if np.count_nonzero(cores) < LEAST_CORE_SHARE * points.n:
        in_tree = np.flatnonzero(tree.unsorted(cores, points.run))
        tree = Tree(points.take(in_tree))
        cores = np.full(len(in_tree), True)
    labels[in_tree] = tree.components(cores, radius, points.run)
    is_core = labels >= 0
    others = np.flatnonzero(~is_core)
    if len(others):  # a border row joins its nearest core row
        labels[others] = label_by_nearest(tree, labels[in_tree], points.take(others), radius, cores)
    return labels, is_core


def fit_with_noise(
    points: Points, labels: Ints, params: DensityParams, *, kept: Mask, radius: float, advice: str
) -> Fit:
    """`kept` marks the rows by which new ones are labelled, within the raw `radius`. `advice`
    tells how to get less noise."""
    notices = about_noise(points, labels, params.assign_noise, advice)
    if params.assign_noise:
        kept = labels >= 0
        radius = np.inf
    exemplars = points.take(np.flatnonzero(kept))
    if params.assign_noise and 0 < exemplars.n < points.n:
        noise = points.take(np.flatnonzero(~kept))
        labels[~kept] = label_by_nearest(Tree(exemplars), labels[kept], noise, radius)
    centers = points.cluster_means(labels)
    return Fit(
        state=Exemplars(centers, exemplars.values, labels[kept], radius),
        params=params,
        notices=notices,
        assignment=Nearest(labels, points.raw_to_own(labels, centers)),
    )


def about_noise(points: Points, labels: Ints, is_assigned: bool, advice: str) -> list[Notice]:
    share = np.average(labels < 0, weights=points.given_weights)
    if share <= MOSTLY:
        return []
    fate = (
        "were noise, and joined the nearest cluster" if is_assigned and share < 1 else "are noise"
    )
    return [Notice("mostly_noise", f"{share:.0%} of the rows {fate}. {advice}")]


def _eps_from_data(points: Points, tree: Tree, min_samples: int) -> float:
    """The distance past which it is unusual for a row to become core."""
    count = min(max(min_samples, 2), points.n)
    asked = _spread_sample(points, tree, int(np.clip(EPS_DISTANCES // count, *EPS_ROWS)))
    found = tree.nearest(Tree(asked), count, points.run)
    is_enough = points.weights[found.rows].cumsum(axis=1) >= min_samples
    is_enough[:, -1] = True
    is_enough[:, 0] = count == 1  # a row's own copies say nothing about the spacing of rows
    core_distances = points.metric.from_raw(found.raw[np.arange(asked.n), is_enough.argmax(axis=1)])
    lower, upper = np.quantile(core_distances, [0.25, 0.75])
    eps = max(upper + FENCE * (upper - lower), LEAST_FENCE * upper)
    if points.n < 4 * min_samples:  # so few rows find their neighbours in other groups
        from_mean = points.metric.from_raw(points.raw_distances(points.moments.means[None]))
        eps = min(eps, from_mean.max() / 3)
    return float(f"{eps:.3g}") or 1.0


def _spread_sample(points: Points, tree: Tree, size: int) -> Points:
    """One row from each of `size` regions, so that dense and thin parts get their true shares."""
    if points.n <= size:
        return points
    edges = np.arange(size + 1) * points.n // size
    return points.take(tree.order[points.run.rng.integers(edges[:-1], edges[1:])])


def cost(points: Points, params: RadiusParams) -> Cost:
    """One tree of all rows, and at most one each of the core rows and the others. The searches are
    not counted: their work is known only once the tree is built."""
    memory, work = tree_cost(points.n, points.d)
    count = min(params.min_samples or USUAL_MIN_SAMPLES, points.n)
    for_eps = 0 if params.eps else search_memory(EPS_ROWS[0], count)
    return Cost(2 * memory + 2 * points.values.nbytes + for_eps, 2 * work)


ALGORITHM = Algorithm(
    name="dbscan",
    params=RadiusParams,
    fit=fit,
    state=Exemplars,
    cost=cost,
    cheaper_choice="algorithm=kmeans, fewer features, or a sample of the rows and then predict",
    merges_copies=True,
)
