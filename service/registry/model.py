"""A fitted model. Its arrays go by the core's positions, which `labels` makes public."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from service.core.algorithms.contract import Details
from service.core.clustering import Clustering
from service.core.explain.outliers import Norm
from service.core.explain.profiles import Profiles, in_words
from service.core.explain.ranges import Ranges
from service.core.explain.scores import Scores
from service.core.explain.sketch import Sketch
from service.core.selection import Selection
from service.core.trace import Step
from service.core.types import Floats, Ints
from service.errors import Notice
from service.schemas.answers import Changes, Reason
from service.schemas.options import FitOptions
from service.tables.recipe import Others, Recipe, Topic


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def timestamp(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class Overall:
    """All the rows of a fit together, which a cluster's figures are shown beside."""

    means: Floats  # (features,) in input units
    others: Others


@dataclass(frozen=True, kw_only=True)
class Model:
    id: str | None = None  # until it is stored
    name: str | None
    version: int | None = None
    created_at: float  # seconds since 1970

    # What can be edited. The catalog has these as they are now, and the artifact as they began.
    tags: dict[str, str]
    cluster_names: dict[int, str] = field(default_factory=dict)  # by label

    # How it labels rows.
    options: FitOptions  # as resolved
    recipe: Recipe
    is_auto_scaled: bool  # whether its scaling and logs were chosen for it
    clustering: Clustering
    labels: Ints  # (k,) the public label of each position
    next_label: int  # above every label that this model or its forebears used

    # How its fit went.
    n_rows: int
    ignored_columns: dict[str, Reason]
    inertia: float
    objective: float | None
    n_iter: int
    converged: bool
    details: Details
    trace: list[Step] | None  # its first step holds only the start
    selection: Selection | None
    changes: Changes | None = None
    warnings: list[Notice]

    # What its clusters are like.
    scores: Scores
    profiles: Profiles
    others: list[Others] | None  # by position
    overall: Overall
    topics: list[Topic] | None  # by position, where text came with the rows
    sketch: Sketch
    stability: Floats | None  # (k,), where k was chosen

    # What ordinary rows are like.
    norm: Norm
    ranges: Ranges | None  # None from format 1

    @property
    def k(self) -> int:
        return len(self.labels)

    @cached_property
    def order(self) -> Ints:
        """Positions, by rising label: the order of `clusters` in an answer."""
        return self.labels.argsort()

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

    def description(self, position: int) -> str:
        """By the cluster's text if it has any, and otherwise by its features."""
        by_text = self.topic(position).description
        return by_text or in_words(self.profiles.distinctive(position, self.recipe.features))

    def in_input_units(self, centers: Floats) -> Floats:
        return self.recipe.unscaled(self.clustering.metric.restore(centers))
