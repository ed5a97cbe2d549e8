"""What the fields of a stored model may hold, declared in their annotations.

    centers: Annotated[Floats, reals("k d")]
    labels: Annotated[Ints, places("exemplars", among="k", or_none=True)]

A shape names its dimensions. The first field with a name sets that size for the whole model. Later
ones may also reckon from it, as `2k-1` does, or allow two sizes, as `1|k` does. A field with no
shape is one number. What these cannot say, a dataclass says in a method `faults`, which yields a
`Fault` for each of its fields that is wrong.

Only an imported model is checked against them, by `registry/portable/`.
"""

import math
from dataclasses import dataclass

from service.core.types import LARGEST_VALUE

# Room for sums of the largest values and for columns' weights. A weighted square is still finite.
LARGEST_REAL = 1e10 * LARGEST_VALUE
LARGEST_INERTIA = 1e300
LARGEST_COUNT = 2**53
ABOUT_ONE = 1.001  # what rounding may make of 1
LEAST_POSITIVE = math.ulp(0)


@dataclass(frozen=True, kw_only=True)
class Numbers:
    """Of an array, or of one number."""

    shape: str
    dtypes: tuple[str, ...]  # a value of another precision becomes the first of these
    least: float
    most: float | str  # a dimension's name stands for its last place
    allows_nan: bool = False


@dataclass(frozen=True)
class OnePer:
    """Of a list, whose length is this dimension."""

    dimension: str


def reals(
    shape: str = "",
    least: float = -LARGEST_REAL,
    most: float = LARGEST_REAL,
    *,
    or_nan: bool = False,
    or_single: bool = False,
) -> Numbers:
    dtypes = ("float64", "float32") if or_single else ("float64",)
    return Numbers(shape=shape, dtypes=dtypes, least=least, most=most, allows_nan=or_nan)


def shares(shape: str = "") -> Numbers:
    return reals(shape, 0, ABOUT_ONE)


def integers(shape: str = "", least: int = 0, most: int = LARGEST_COUNT) -> Numbers:
    return Numbers(shape=shape, dtypes=("int64",), least=least, most=most)


def places(shape: str = "", *, among: str, or_none: bool = False) -> Numbers:
    """Indices along the dimension `among`. None is -1."""
    return Numbers(shape=shape, dtypes=("int32",), least=-1 if or_none else 0, most=among)
