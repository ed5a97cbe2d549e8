"""A fitted model. Its arrays go by the core's positions, which `labels` makes public."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated

import numpy as np

from service.core.algorithms.contract import Details
from service.core.breaks import find_breaks
from service.core.clustering import Clustering
from service.core.declarations import LARGEST_INERTIA, OnePer, integers, reals, shares
from service.core.explain.column_drift import Baseline
from service.core.explain.outliers import Norm
from service.core.explain.profiles import Profiles
from service.core.explain.ranges import Ranges
from service.core.explain.rules import Rule
from service.core.explain.scores import Scores
from service.core.explain.sketch import Sketch
from service.core.selection import Selection
from service.core.trace import Step
from service.core.types import Floats, Ints
from service.errors import Fault, Notice
from service.schemas.answers import Changes, Reason
from service.schemas.edits import ClusterName
from service.schemas.options import FitOptions, Name, Tags
from service.tables.recipe import Others, Recipe, Topic, wording
from service.tables.recipe.others import is_within

LARGEST_NUMBER = 10**8  # of a version or a label, well within the catalog's 32 bits
LATEST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def timestamp(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class Overall:
    """All the rows of a fit together, which a cluster's figures are shown beside."""

    means: Annotated[Floats, reals("features")]  # in input units
    others: Others


@dataclass(frozen=True, kw_only=True)
class Model:
    id: str | None = None  # until it is stored
    name: Name | None
    version: Annotated[int, integers(least=1, most=LARGEST_NUMBER)] | None = None
    created_at: Annotated[float, reals(least=0, most=LATEST_TIME)]  # seconds since 1970

    # What can be edited. The catalog has these as they are now, and the artifact as they began.
    tags: Tags
    cluster_names: dict[int, ClusterName] = field(default_factory=dict)  # by label

    # How it labels rows.
    options: FitOptions  # as resolved
    recipe: Recipe
    is_auto_scaled: bool  # whether its scaling and logs were chosen for it
    clustering: Clustering
    labels: Annotated[Ints, integers("k", most=LARGEST_NUMBER)]  # the public one of each position
    # Above every label that this model or its forebears used.
    next_label: Annotated[int, integers(most=LARGEST_NUMBER)]

    # How its fit went.
    n_rows: Annotated[int, integers(least=1)]
    ignored_columns: dict[str, Reason]
    inertia: Annotated[float, reals(least=0, most=LARGEST_INERTIA)]
    objective: float | None
    n_iter: Annotated[int, integers()]
    converged: bool
    details: Details
    trace: list[Step] | None  # its first step holds only the start
    selection: Selection | None
    changes: Changes | None = None
    warnings: list[Notice]

    # What its clusters are like.
    scores: Scores
    profiles: Profiles
    others: Annotated[list[Others], OnePer("k")] | None
    overall: Overall
    topics: Annotated[list[Topic], OnePer("k")] | None  # where text came with the rows
    rules: Annotated[list[Rule | None], OnePer("k")] | None  # None from format 1 or an update
    typical_names: Annotated[list[list[str]], OnePer("k")] | None  # where a column names the rows
    sketch: Sketch
    stability: Annotated[Floats, shares("k")] | None  # where k was chosen

    # What ordinary rows are like.
    norm: Norm
    ranges: Ranges | None  # None from format 1
    baseline: Baseline | None  # None from format 1

    def faults(self) -> Iterator[Fault]:
        yield from self._faults_in_labelling()
        yield from self._faults_in_description()

    def _faults_in_labelling(self) -> Iterator[Fault]:
        labels = set(self.labels.tolist())
        if len(labels) < self.k:
            yield Fault("labels", "no two clusters may have the same label")
        if self.next_label <= max(labels, default=-1):
            yield Fault("next_label", "it must be above every label")
        if not labels.issuperset(self.cluster_names):
            yield Fault("cluster_names", "each key must be the label of a cluster")
        if not all(self.cluster_names.values()):
            yield Fault("cluster_names", "a name cannot be blank, so leave its label out")

        metric = self.clustering.metric
        features = len(self.recipe.fills)
        if metric.takes_coordinates and (features != 2 or self.recipe.offsets is not None):
            yield Fault("recipe", f"{metric.name} needs a latitude and a longitude, unscaled")
        elif self.clustering.centers.shape[1] != metric.embed(np.zeros((1, features))).shape[1]:
            yield Fault("clustering.state.centers", f"they do not suit {features:,} features")

    def _faults_in_description(self) -> Iterator[Fault]:
        typical_counts = np.count_nonzero(self.profiles.typical_rows >= 0, axis=1).tolist()
        if self.typical_names and list(map(len, self.typical_names)) != typical_counts:
            yield Fault("typical_names", "each cluster needs one for each of its typical rows")

        if self.profiles.sizes.sum(dtype=float) > self.n_rows:
            yield Fault("n_rows", "it must be at least the sum of the clusters' sizes")
        if not all(is_within(own, self.overall.others) for own in self.others or ()):
            yield Fault("others", "each figure needs its like in `overall.others`")

        if self.trace and not self.k:
            yield Fault("trace", "a model with no clusters has none")

        traced = [len(step.labels) for step in self.trace or () if step.labels is not None]
        if traced and self.sketch.rows.max(initial=0) >= traced[0]:
            yield Fault("sketch.rows", "each must be a row that `trace` labels")

    @cached_property
    def k(self) -> int:
        return len(self.labels)

    @cached_property
    def order(self) -> Ints:
        """Positions, by rising label: the order of `clusters` in an answer."""
        return self.labels.argsort()

    @cached_property
    def breaks(self) -> Floats | None:
        """(k - 1,) where one feature passes from cluster to cluster. A break belongs below."""
        return find_breaks(self.clustering.state, self.clustering.metric, self.recipe)

    @cached_property
    def _labels_then_none(self) -> Ints:
        return np.append(self.labels, -1).astype(np.int32)

    def public(self, positions: Ints) -> Ints:
        """The labels of these positions. -1 stays -1."""
        return self._labels_then_none.take(positions, mode="wrap")

    def cluster_name(self, position: int) -> str | None:
        return self.cluster_names.get(int(self.labels[position]))

    def topic(self, position: int) -> Topic:
        return self.topics[position] if self.topics else Topic([], [])

    def rule(self, position: int) -> Rule | None:
        return self.rules[position] if self.rules else None

    def description(self, position: int) -> str:
        return self._descriptions[position]

    @cached_property
    def _descriptions(self) -> list[str]:
        """By a cluster's text if it has any, and otherwise by its features. No two are equal."""
        are_places = self.clustering.metric.takes_coordinates
        by_features = wording.descriptions(self.profiles, self.recipe, are_places=are_places)
        firsts = [self.topic(each).description or by_features[each] for each in range(self.k)]
        return wording.told_apart(firsts, self.profiles, self.labels, self.recipe)

    def in_input_units(self, centers: Floats) -> Floats:
        return self.recipe.unscaled(self.clustering.metric.restore(centers))
