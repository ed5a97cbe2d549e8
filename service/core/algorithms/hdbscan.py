"""HDBSCAN (Campello, Moulavi and Sander 2013), exactly, in memory linear in rows.

Wide rows are first laid out by their neighbour graph: see `density/wide.py`.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from service.core.algorithms.contract import Algorithm, Fit
from service.core.algorithms.dbscan import about_noise, fit_with_noise
from service.core.algorithms.params import MOST_COUNT, Count, DensityParams, k_option, option
from service.core.density import wide
from service.core.density.hierarchy import NODE_BYTES, Hierarchy, cut_work
from service.core.density.spanning import counts_of, spanning_cost, spanning_tree, usual_counts
from service.core.exemplars import Exemplars
from service.core.rows import Nearest, Points
from service.core.types import LARGEST_VALUE, Cost, Ints
from service.errors import Invalid, Notice

MOST_CORE_SHARE = 0.1  # of the weight. A wider neighbourhood would span several clusters
MOST_LISTED = 2**22  # neighbours of all rows together that copies may make the default ask for
MARGIN = 2  # times the longest edge in a cluster: a new row any farther out is noise


@dataclass(frozen=True, kw_only=True)
class HierarchyParams(DensityParams):
    k: Count = k_option()
    min_cluster_size: float | None = option(
        None,
        "For `hdbscan`: the fewest rows, or the least weight, of a cluster. Default: the size that "
        "gives the clearest clusters.",
        dropped_by=("k",),
        gt=0,
        le=LARGEST_VALUE,
    )
    space: Literal["auto", "features", "graph"] = option(
        "auto",
        "For `hdbscan`: whether density is measured among the features, or in a layout of the "
        "rows' neighbour graph. Default: `auto`, the graph for embeddings and other wide rows.",
    )

    @property
    def clusters(self) -> int | None:
        return self.k or None

    def as_options(self) -> dict[str, Any]:
        return {name: value for name, value in super().as_options().items() if name != "k" or value}


def fit(points: Points, params: HierarchyParams) -> Fit:
    if _takes_graph(points, params):
        return _fit_graph(points, replace(params, space="graph"))
    return cut(hierarchy_of(points, params), params)


def _takes_graph(points: Points, params: HierarchyParams) -> bool:
    if params.space == "auto":
        return wide.is_wide(points)
    return params.space == "graph" and points.n > 1


def _fit_graph(points: Points, params: HierarchyParams) -> Fit:
    """A minimum size that the caller gave keeps density's own borders, since Ward's ignore it."""
    layout = wide.Layout(points, params.k)
    places = layout.places
    params = replace(params, min_samples=min_samples_of(places, params))
    hierarchy = hierarchy_of(places, params)
    may_redraw = not params.min_cluster_size
    if params.k:
        labels = _cut_into_k(hierarchy, params)
        labels = wide.redrawn(layout, labels) if may_redraw else labels
    else:
        nodes = hierarchy.stable_nodes(min_size_of(hierarchy, params))
        labels = wide.clear_groups(layout, hierarchy, nodes, may_redraw, params.assign_noise)
    return _fit_of_layout(layout, labels, params)


def _fit_of_layout(layout: wide.Layout, labels: Ints, params: HierarchyParams) -> Fit:
    """`labels` are the sample's. Any other row gets that of the nearest row in the sample."""
    advice = _advice(labels, params)
    points = layout.points
    sample = layout.sample
    kept = np.arange(sample.n if labels.max() >= 0 else 0)
    widest_core = float(layout.graph.cores[labels >= 0].max(initial=0))
    radius = np.inf if params.assign_noise else widest_core
    rows = sample.take(kept).values
    state = Exemplars(sample.cluster_means(labels), rows, labels[kept], radius, is_scanned=True)
    notices = []
    if sample.n < points.n:
        labels = state.assign(points).labels
        state = replace(state, centers=points.cluster_means(labels))
        message = (
            f"The neighbour graph is of {sample.n:,} of the {points.n:,} distinct rows. Each of "
            "the others has the label of its nearest among those, so very small groups are missed."
        )
        notices.append(Notice("sampled", message))
    return Fit(
        state=state,
        params=params,
        notices=notices + about_noise(points, labels, params.assign_noise, advice),
        assignment=Nearest(labels, points.raw_to_own(labels, state.centers)),
    )


def _advice(labels: Ints, params: HierarchyParams) -> str:
    """On how to get less noise."""
    if not params.min_cluster_size and labels.max() < 0:
        return "No groups stand out more than they would by chance. To force some, give `k`."
    return "Lower `min_cluster_size` or `min_samples`, or give `k`."


def hierarchy_of(points: Points, params: HierarchyParams) -> Hierarchy:
    """Nearly all the work. One serves any number of cuts with the same `min_samples`."""
    return Hierarchy(points, spanning_tree(points, min_samples_of(points, params)))


def cut(hierarchy: Hierarchy, params: HierarchyParams) -> Fit:
    points = hierarchy.points
    params = replace(params, min_samples=min_samples_of(points, params), space="features")
    size = params.min_cluster_size
    if params.k:
        labels = _cut_into_k(hierarchy, params)
    else:
        size = min_size_of(hierarchy, params)
        labels = hierarchy.labels(hierarchy.stable_nodes(size))
    advice = _advice(labels, params)
    params = replace(params, min_cluster_size=size)
    # Noise is kept too, or a row of it that lies near a cluster would be predicted to be in it.
    kept = np.full(points.n, labels.max() >= 0)
    radius = _radius(hierarchy, labels)
    return fit_with_noise(points, labels, params, kept=kept, radius=radius, advice=advice)


def min_samples_of(points: Points, params: HierarchyParams) -> int:
    """By default a few distinct rows, however many copies each has.

    Few keep thin shapes apart. More rows hold more flukes, and so call for a few more.
    """
    if params.min_samples:
        return params.min_samples
    counts = counts_of(points)
    rows = max(round(np.log10(points.n)) + 1, 3)
    affordable = max(MOST_LISTED / points.n, rows) * counts.min()
    typical = usual_counts(points).typical
    copies = (rows - 0.5) * typical  # mid-row, so that no core hangs on a single copy
    wanted = min(copies, MOST_CORE_SHARE * counts.sum(), affordable, MOST_COUNT)
    return max(math.ceil(wanted), 2)


def min_size_of(hierarchy: Hierarchy, params: HierarchyParams) -> float:
    """By default no less than a neighbourhood, which light rows fill with less weight."""
    if params.min_cluster_size:
        return params.min_cluster_size
    weights = hierarchy.points.weights
    neighborhood = max(hierarchy.tree.min_samples, 2) * min(weights.mean(), 1)
    return hierarchy.best_min_size(least=float(max(neighborhood, weights.min())))


def _cut_into_k(hierarchy: Hierarchy, params: HierarchyParams) -> Ints:
    splits = hierarchy.splits(params.min_cluster_size or 0)
    if len(splits) + 1 < params.k:
        raise Invalid(
            f"k is {params.k}, but with `min_cluster_size` {params.min_cluster_size:g} the rows "
            f"hold at most {len(splits) + 1}. Lower one of them."
        )
    return hierarchy.cut_into(params.k, splits)


def _radius(hierarchy: Hierarchy, labels: Ints) -> float:
    """Raw. Where each cluster is one row's copies, it is half the way to the nearest other."""
    tree = hierarchy.tree
    power = hierarchy.points.metric.raw_power
    first, second = labels[tree.ends].T
    inside = tree.reaches[(first == second) & (first >= 0)]
    if len(inside):
        return float(inside[-1] * MARGIN**power)
    return float(tree.reaches[0] / 2**power) if len(tree.reaches) else 0.0


def cost(points: Points, params: HierarchyParams) -> Cost:
    """The k-d tree and the lists are freed before the hierarchy is built."""
    if _takes_graph(points, params):
        return wide.cost(points, params.k, min_samples_of(points, params))
    memory, work = spanning_cost(points, min_samples_of(points, params))
    cutting = NODE_BYTES * points.n
    return Cost(max(memory, cutting) + 2 * points.values.nbytes, work + cut_work(params.k))


ALGORITHM = Algorithm(
    name="hdbscan",
    params=HierarchyParams,
    fit=fit,
    state=Exemplars,
    cost=cost,
    cheaper_choice="algorithm=kmeans, fewer features, or a sample of the rows and then predict",
    merges_copies=True,
)
