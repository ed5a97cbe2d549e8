"""What an algorithm is, and what its `fit` hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from service.core.algorithms.params import KParams, Params
from service.core.lloyd import Ending
from service.core.metrics import METRICS
from service.core.rows import Nearest, Points
from service.core.rows.blocks import ROW_WORK
from service.core.states import State
from service.core.trace import Path
from service.core.types import Cost, Floats, Ints
from service.errors import Notice

OwnParams = TypeVar("OwnParams", bound=Params)

EVERY_METRIC = tuple(METRICS)


@dataclass(frozen=True)
class Details:
    """An algorithm's own outputs. Each field is stored, and is a field of the model's answer.

    Fields are plain values, lists or dataclasses of those.
    """

    def of_rows(self, numbers: Ints | range) -> Self:
        """With rows numbered as they were sent. `numbers` are those of the rows that `fit` saw."""
        return self

    def with_labels(self, labels: Ints) -> Self:
        """As sent: clusters go by their labels, and in their order. `labels` go by position."""
        return self


@dataclass(frozen=True)
class Fit:
    state: State
    params: Params  # with the algorithm's own choices filled in, so that they repeat the fit
    objective: float | None = None  # what the algorithm minimised
    ending: Ending = field(default=Ending(n_iter=1, converged=True))
    details: Details = field(default=Details())
    notices: list[Notice] = field(default_factory=list)
    path: Path | None = None  # of a traced fit
    assignment: Nearest | None = None  # of the fitted rows, if at hand: `state`'s, but for bounds
    is_optimal: bool = False  # no other clusters have a lower objective

    def nearest(self, fitted: Points) -> Nearest:
        """The labels of the rows that were fitted, and their raw distances."""
        return self.assignment or self.state.assign(fitted)


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What a request may name as its `algorithm`, and the options that it may then give."""

    name: str
    params: type[Params]
    metrics: tuple[str, ...] = EVERY_METRIC  # the first is the default
    takes_weights: bool = True
    streams: bool = False  # `fit` reaches rows through `Blocks` alone, so they may lie in files
    cheaper_choice: str = "a sample of the rows"  # what to use when the cost is too high

    @property
    def takes_k(self) -> bool:
        return issubclass(self.params, KParams)


@dataclass(frozen=True, kw_only=True)
class Algorithm(Offer, Generic[OwnParams]):
    params: type[OwnParams]
    fit: Callable[[Points, OwnParams], Fit]
    state: type[State] = State
    details: type[Details] = Details
    cost: Callable[[Points, OwnParams], Cost]  # of `fit` on these rows
    merges_copies: bool = False  # `fit` is given each distinct row once, with its copies' weight

    # A quicker fit for the trials that choose k, which may leave a cluster empty.
    fit_trial: Callable[[Points, OwnParams], Fit] | None = None
    sweep_rows: int = 20_000  # past this, k is chosen on a sample
    # The lowest k + 1 eigenvalues, from what `hierarchy` returned. Their gaps then choose k.
    eigenvalues: Callable[[Any], Floats] | None = None
    # A fit's BIC, by the algorithm's own likelihood. With this, k is the one with the lowest.
    bic: Callable[[Fit], float] | None = None
    # Does once the work that all k share, and returns what then gives the fit at any k.
    hierarchy: Callable[[Points, OwnParams], Callable[[int], Fit]] | None = None


AnyAlgorithm = Algorithm[Any]


def distance_work(count: float, points: Points) -> float:
    """The multiply-adds of measuring so many distances."""
    return count * (points.d + ROW_WORK)
