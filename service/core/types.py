"""The types that the whole core shares. Clusters are positions from 0 to k-1, and -1 is none."""

from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

Floats = NDArray[Any]  # float64, or float32 for rows that came so; native and in C order
Ints = NDArray[Any]
Mask = NDArray[np.bool_]

EffortName = Literal["fast", "balanced", "thorough"]
InitName = Literal["kmeans_pp", "random"]

FLOAT_BYTES = 8
EXACT_IN_FLOATS = 2**53  # from here on, a float stands for several whole numbers
LARGEST_VALUE = 1e100  # squares, summed over every cell and weighted, must stay finite
LARGEST_WEIGHT = 1e50


def about(description: str) -> Any:
    """Annotates a field that is sent in answers with its description in the spec."""
    return Field(description=description)


class Moments(NamedTuple):
    mass: float  # the rows' total weight
    means: Floats  # (d,)
    variances: Floats  # (d,)


class Dataset(NamedTuple):
    """Rows ready for the core: encoded, scaled, finite and within `LARGEST_VALUE`."""

    values: Floats  # (n, features)
    weights: Floats | None = None  # (n,) float64, none negative
    blank: Mask | None = None  # rows that had no feature value at all; they get label -1
    moments: Moments | None = None  # of the rows that count, if they are known already
    encoded: Floats | None = None  # in input units with NaN for gaps, unless `values` are so
    is_linear: bool = True  # it has no fills or logs, so plain means can be worked back
    columns: tuple[str, ...] = ()  # the one that each feature comes from, in the rows of a fit

    @property
    def in_input_units(self) -> Floats:
        return self.values if self.encoded is None else self.encoded


class Units(Protocol):
    """Converts rows of features between the caller's units and a dataset's."""

    @property
    def features(self) -> list[str]: ...

    def scaled(self, values: Floats) -> Floats: ...

    def one_level_each(self, contrasts: Floats) -> Floats: ...

    def unscaled(self, values: Floats) -> Floats: ...

    def unscaled_deviations(self, deviations: Floats) -> Floats: ...


class Cost(NamedTuple):
    """An estimate, for admitting a request."""

    memory: int  # bytes beyond the rows themselves
    work: float  # multiply-adds
