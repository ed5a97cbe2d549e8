"""Algorithms' options. Validation, the spec, resolved `options` and `based_on` derive from these.

An algorithm's own options are fields of a subclass in its file. Those here are shared.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from service.core.bounded import Sizes
from service.core.lloyd import Ending
from service.core.rows import Blocks
from service.core.types import LARGEST_VALUE, EffortName, Floats, InitName, Units
from service.errors import Invalid, Notice
from service.phrases import listed

MAX_ITER = 300
MOST_COUNT = 1_000_000
UNCHOSEN = 0  # as k
CHOOSING_OPTIONS = ("k_min", "k_max", "method")

Count = Annotated[int, Field(ge=1, le=MOST_COUNT)]
Number = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Center = Annotated[list[Number], Field(fail_fast=True)]


@dataclass(frozen=True)
class Option:
    """How a request may set a parameter."""

    description: str  # for the spec. It states the default, which the spec does not declare
    limits: dict[str, Any]  # as Pydantic's `Field` takes them
    one_fit: bool  # it is not inherited by `based_on`, and takes no part in choosing k
    in_data_units: bool  # giving it turns `scale=auto` off
    dropped_by: tuple[str, ...]  # giving any of these drops a value inherited by `based_on`


def option(
    default: Any,
    description: str,
    *,
    one_fit: bool = False,
    in_data_units: bool = False,
    dropped_by: tuple[str, ...] = (),
    **limits: Any,
) -> Any:
    about = Option(description, limits, one_fit, in_data_units, dropped_by)
    return field(default=default, metadata={Option: about})


def k_option() -> Any:
    return option(
        UNCHOSEN,
        "The number of clusters. Default: the service chooses.",
        dropped_by=(*CHOOSING_OPTIONS, "initial_centers"),
    )


@dataclass(frozen=True, kw_only=True)
class Params:
    """Fields made by `option` are options. A value of None is left for the fit to choose."""

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        return {each.name: each.metadata[Option] for each in fields(cls) if Option in each.metadata}

    @classmethod
    def from_options(cls, given: dict[str, Any]) -> Self:
        """Refuses options that contradict each other."""
        return cls(**given)

    def as_options(self) -> dict[str, Any]:
        """The options that repeat a fit."""
        values = {name: getattr(self, name) for name in self.options()}
        return {name: value for name, value in values.items() if value is not None}

    def scaled(self, units: Units) -> Self:
        """With whatever was given in input units scaled as the rows are."""
        return self

    @property
    def clusters(self) -> int | None:
        """How many there will be, if that is known before the fit."""
        return None

    @property
    def sizes(self) -> Sizes:
        """The bounds on each cluster. False if there are none."""
        return Sizes()

    @property
    def sets_order(self) -> bool:
        """Whether the caller has put the clusters in order. Otherwise the largest comes first."""
        return False


@dataclass(frozen=True, kw_only=True)
class KParams(Params):
    """For an algorithm that is told how many clusters to find."""

    k: Count = k_option()
    effort: EffortName = option(
        "balanced", "How hard to search for a better optimum. Default: `balanced`."
    )
    economy: int = 1  # divides the effort, for the many fits that choose k

    @property
    def clusters(self) -> int | None:
        return self.k or None

    def for_trial(self, k: int, economy: int) -> Self:
        """For one of the fits that choose k."""
        defaults = type(self)()
        one_fit = [name for name, about in self.options().items() if about.one_fit]
        reset = {name: getattr(defaults, name) for name in one_fit}
        return replace(self, k=k, economy=economy, **reset)


@dataclass(frozen=True, kw_only=True)
class SearchParams(KParams):
    """For an algorithm that iterates from one or more starts."""

    init: InitName = option(
        "kmeans_pp",
        "Default: `kmeans_pp`. `random` is the textbook start.",
        dropped_by=("initial_centers",),
    )
    n_init: int | None = option(
        None,
        "Independent starts. Default: by `effort`.",
        dropped_by=("initial_centers",),
        ge=1,
        le=1000,
    )
    max_iter: Count | None = option(
        None, "Default: 300; fewer for `effort=fast` on large inputs.", dropped_by=("effort",)
    )

    @property
    def most_iterations(self) -> int:
        return self.max_iter or MAX_ITER

    def notices_of(self, ending: Ending) -> list[Notice]:
        if ending.converged or self.effort == "fast":
            return []
        message = f"The centres had not settled after {ending.n_iter} iterations. "
        if ending.n_iter < self.most_iterations:
            return [Notice("not_converged", message + "They circle: use `algorithm=kmedians`.")]
        return [Notice("not_converged", message + "Raise `max_iter`.")]


@dataclass(frozen=True, kw_only=True)
class Restartable(SearchParams):
    """For an algorithm that can improve on given centres, in place of a search."""

    start: Floats | None = None  # (k, features), scaled


@dataclass(frozen=True, kw_only=True)
class TolParams(SearchParams):
    """For an algorithm whose centres converge gradually."""

    tol: float = option(
        1e-4,
        "Stop when the summed squared centre shift is this share of the mean feature variance. 0 "
        "runs until no label changes. Default: 0.0001.",
        ge=0,
        le=1e6,
    )

    def least_shift(self, points: Blocks) -> float:
        """`tol`, in these rows' units."""
        return float(self.tol * points.moments.variances.mean())


@dataclass(frozen=True, kw_only=True)
class LloydParams(Restartable, TolParams):
    """For an algorithm that moves k centres together, from a start that the caller may give."""

    initial_centers: list[Center] | None = option(
        None,
        "Plain Lloyd from these centres, in input units. Sets k and the clusters' order.",
        one_fit=True,
        in_data_units=True,
        min_length=1,
        fail_fast=True,
    )
    trace: bool = option(
        False,
        "Record every iteration. A traced fit is plain Lloyd from the best of `n_init` starts. "
        "Default: false.",
        one_fit=True,
    )

    @classmethod
    def from_options(cls, given: dict[str, Any]) -> Self:
        if "initial_centers" not in given:
            return cls(**given)
        k = len(given["initial_centers"])
        if given.get("k", k) != k:
            raise Invalid(f"k is {given['k']}, but there are {k} `initial_centers`. Leave k out.")
        if "init" in given or given.get("n_init", 1) > 1:
            raise Invalid("`initial_centers` is the one start. Leave out `init` and `n_init`.")
        return replace(cls(**given), k=k)

    def as_options(self) -> dict[str, Any]:
        options = super().as_options()
        if self.initial_centers:
            for unused in ("effort", "init", "n_init"):
                options.pop(unused, None)
        return options

    def scaled(self, units: Units) -> Self:
        if not self.initial_centers:
            return self
        width = len(units.features)
        if any(len(center) != width for center in self.initial_centers):
            raise Invalid(
                f"Each of `initial_centers` needs {width} values, for {listed(units.features)}. "
                "To have a model's features, fit `based_on` it."
            )
        return replace(self, start=units.scaled(np.array(self.initial_centers, np.float64)))

    @property
    def sets_order(self) -> bool:
        return self.start is not None


def assign_noise_option() -> Any:
    return option(
        False, "Noise joins the cluster of the nearest row that is in one. Default: false."
    )


@dataclass(frozen=True, kw_only=True)
class DensityParams(Params):
    min_samples: Count | None = option(
        None,
        "The rows, its own included, that make a row's neighbourhood dense. Default: 5 for "
        "`dbscan`, and from the data for `hdbscan`.",
    )
    assign_noise: bool = assign_noise_option()
