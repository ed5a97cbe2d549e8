"""Each cluster's rows in figures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from service.core.declarations import integers, places, reals, shares
from service.core.explain.scores import Clusters, unit_weight
from service.core.fitting import Labelling, Rows
from service.core.kernels.digest import ClusterTotals
from service.core.observed import Summary, outermost, summarise
from service.core.placing import Placed
from service.core.rows import Points
from service.core.types import Floats, Ints, Units, about

MOST_CELLS = 4096  # clusters times the features described for each
LEAST_FEATURES = 3  # described for each cluster, however many clusters there are
CHARTED_FEATURES = 24
DISTINCTIVE_CONTRAST = 0.4  # the least that is worth a word


@dataclass(frozen=True)
class Contrast:
    feature: str
    contrast: Annotated[
        float, about("The cluster's mean less the overall mean, in overall deviations.")
    ]


@dataclass(frozen=True)
class Profiles:
    """By position. With many clusters and features, each keeps those that set it apart most."""

    sizes: Annotated[Ints, integers("k")]  # rows
    spreads: Annotated[Floats, reals("k", least=0)]  # root mean square distance to the centre
    # Nearest to the centre first, padded with -1.
    typical_rows: Annotated[Ints, integers("k 3", least=-1)]
    features: Annotated[Ints, places("k described", among="features")]  # of the next five
    means: Annotated[Floats, reals("k described")]  # in input units
    deviations: Annotated[Floats, reals("k described", least=0)]  # in input units
    # The mean's lead over all rows' mean, in all rows' deviations.
    contrasts: Annotated[Floats, reals("k described")]
    # Of the weight, in the cells that `means` are over. None where those count fills too.
    filled_shares: Annotated[Floats, shares("k described")] | None
    # The least and the greatest values in input units, or NaN for none. None from format 1.
    extremes: Annotated[Floats, reals("2 k described", or_nan=True)] | None
    charted: Annotated[Ints, places("charted", among="features")]  # they set clusters apart most
    charted_contrasts: Annotated[Floats, reals("k charted")]

    def distinctive(self, position: int, names: list[str]) -> list[Contrast]:
        """What sets a cluster apart, strongest first. `names` are those of all features."""
        return [
            Contrast(names[feature], contrast)
            for feature, contrast, _ in self.strongest[position]
            if abs(contrast) >= DISTINCTIVE_CONTRAST
        ]

    @cached_property
    def strongest(self) -> list[list[tuple[int, float, float]]]:
        """For each cluster, the few features that contrast most, with their contrasts and means."""
        places = np.argsort(-np.abs(self.contrasts), axis=1, kind="stable")[:, :LEAST_FEATURES]
        tables = self.features, self.contrasts, self.means
        chosen = (np.take_along_axis(table, places, axis=1).tolist() for table in tables)
        return [list(zip(*own, strict=True)) for own in zip(*chosen, strict=True)]


def profile(
    rows: Rows,
    centers: Floats,
    labelling: Labelling,
    embedded: Clusters,
    summary: Summary,
    units: Units,
) -> Profiles:
    """`embedded` holds the clusters' sums in the metric's space."""
    metric = rows.sample.points.metric
    clusters = _by_feature(rows, centers, labelling, summary) if metric.spherical else embedded
    # A cluster that has no row in the sample stands at its centre.
    means = units.unscaled(metric.profile_means(clusters.means, embedded.means))
    deviations = units.unscaled_deviations(np.sqrt(clusters.variances))
    filled_shares = np.ones_like(means)
    dataset = rows.sample.dataset
    if not dataset.is_linear and metric.allows_scaling:
        masses, observed_means, variances = summary.observed
        means = np.where(masses > 0, observed_means, means)
        filled_shares = _shares(masses, labelling.sample_totals.weights)
        deviations = np.sqrt(variances)
    contrasts = _contrasts(clusters)

    telling = units.one_level_each(contrasts)  # the others would say the same again

    k, d = contrasts.shape
    count = min(d, max(MOST_CELLS // max(k, 1), LEAST_FEATURES))
    strongest = np.argpartition(-np.abs(telling), count - 1)[:, :count]
    features = np.sort(strongest).astype(np.int32)
    charted = np.argsort(-(clusters.masses @ contrasts**2), kind="stable")[:CHARTED_FEATURES]

    totals = labelling.totals
    return Profiles(
        sizes=totals.sizes,
        spreads=spreads_of(totals),
        typical_rows=rows.numbered(totals.typical_rows),
        features=features,
        means=np.take_along_axis(means, features, axis=1),
        deviations=np.take_along_axis(deviations, features, axis=1),
        contrasts=np.take_along_axis(telling, features, axis=1),
        filled_shares=np.take_along_axis(filled_shares, features, axis=1),
        extremes=np.take_along_axis(summary.extremes[:, :k], features[None], axis=2),
        charted=charted,
        charted_contrasts=contrasts[:, charted],
    )


def in_input_units(rows: Placed) -> Points:
    """With NaN for gaps."""
    return Points(rows.dataset.in_input_units, rows.dataset.weights, run=rows.points.run)


def summary_of(rows: Placed, centers: Floats, labelling: Labelling, units: Units) -> Summary:
    """In input units."""
    near = units.unscaled(rows.points.metric.restore(centers))
    return summarise(in_input_units(rows), labelling.assignment.labels, near)


def clusters_of(
    points: Points, near: Floats, rows: Placed, labelling: Labelling, summary: Summary | None
) -> Clusters:
    """`points` are the rows in some space. If that is the input's, the summary spares a pass."""
    totals = labelling.sample_totals
    if summary and points.values is rows.dataset.in_input_units:
        _, means, variances = summary.observed
        return Clusters(totals.sizes, totals.weights, means, variances, unit_weight(points))
    return Clusters.of(points, labelling.assignment.labels, totals.sizes, totals.weights, near)


def overall(extremes: Floats) -> Floats:
    """(2, features) from a summary's."""
    return outermost(np.concatenate(extremes))


def with_extremes(profiles: Profiles, extremes: Floats) -> Profiles:
    """Widened by those of new rows. A model that has none, from format 1, gains none."""
    if profiles.extremes is None:
        return profiles
    new = np.take_along_axis(extremes[:, :-1], profiles.features[None], axis=2)
    return replace(profiles, extremes=outermost(np.concatenate([profiles.extremes, new])))


def with_running_means(
    profiles: Profiles, past_weights: Floats, new: Summary, labelling: Labelling
) -> Profiles:
    """With the plain means that the clusters have once the new rows have joined them."""
    assert profiles.filled_shares is not None
    masses, means, _ = new.observed
    masses = np.take_along_axis(masses, profiles.features, axis=1)
    means = np.take_along_axis(means, profiles.features, axis=1)

    totals = masses + profiles.filled_shares * past_weights[:, None]
    steps = masses / np.where(totals > 0, totals, 1) * (means - profiles.means)
    filled_shares = _shares(totals, past_weights + labelling.totals.weights)
    return replace(profiles, means=profiles.means + steps, filled_shares=filled_shares)


def _shares(masses: Floats, weights: Floats) -> Floats:
    """(k, m) masses as shares of their clusters' weights, and 1 in a cluster that has none."""
    column = weights[:, None]
    return np.divide(masses, column, out=np.ones_like(masses), where=column > 0)


def _by_feature(rows: Rows, centers: Floats, labelling: Labelling, summary: Summary) -> Clusters:
    """The clusters' sums as the rows were before the metric embedded them."""
    dataset = rows.sample.dataset
    embedded = rows.sample.points
    labels = labelling.assignment.labels
    near = embedded.metric.restore(centers)
    values = embedded.metric.unwrap(dataset.values, near, labels)
    points = Points(values, dataset.weights, run=embedded.run)
    return clusters_of(points, near, rows.sample, labelling, summary)


def _contrasts(clusters: Clusters) -> Floats:
    if not clusters.masses.any():
        return np.zeros_like(clusters.means)
    offsets = clusters.offsets
    variances = clusters.masses @ (clusters.variances + offsets**2) / clusters.masses.sum()
    return np.asarray(offsets / np.where(variances > 0, np.sqrt(variances), np.inf))


def spreads_of(totals: ClusterTotals) -> Floats:
    """0 for a cluster with no rows."""
    return np.sqrt(totals.inertia / np.where(totals.weights > 0, totals.weights, 1))
