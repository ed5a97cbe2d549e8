"""The four metrics, each as a space in which the kernels' two distances do the work.

Cosine and haversine rows become unit vectors, where both grow with the straight chord.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from service.core.kernels import tiles
from service.core.types import Floats, MetricName
from service.errors import Invalid

EARTH_KM = 6371.0088  # the mean radius


def _same(values: Floats) -> Floats:
    return values


def unit(values: Floats) -> Floats:
    """Rows of length 1. A zero row stays zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64))
    return np.divide(values, np.where(lengths > 0, lengths, 1)[:, None], order="C")


def _onto_globe(degrees: Floats) -> Floats:
    if degrees.shape[1] != 2:
        raise Invalid(
            "metric=haversine needs two features, latitude and longitude, not "
            f"{degrees.shape[1]}. Choose them with `columns`."
        )
    for column, (name, bound) in enumerate([("latitude", 90), ("longitude", 180)]):
        if len(beyond := np.flatnonzero(np.abs(degrees[:, column]) > bound)):
            raise Invalid(
                f"Row {beyond[0] + 1} has {name} {degrees[beyond[0], column]:g}, outside -{bound} "
                f"to {bound}. Send degrees, latitude before longitude."
            )
    latitude, longitude = np.radians(degrees, dtype=np.float64).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def _off_globe(vectors: Floats) -> Floats:
    x, y, z = vectors.T
    return np.asarray(np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T, order="C")


@dataclass(frozen=True)
class Metric:
    """A kernel's raw distance is the squared Euclidean one, or the Manhattan one."""

    name: MetricName
    form: int  # the tile form that is proportional to this metric
    from_raw: Callable[[Floats], Floats]
    to_raw: Callable[[float], float]
    embed: Callable[[Floats], Floats] = _same
    restore: Callable[[Floats], Floats] = _same
    manhattan: bool = False
    spherical: bool = False
    cost_per_raw: float = 1.0  # turns a sum of raw distances into k-means' objective

    def project(self, centers: Floats) -> Floats:
        """The nearest places where centres may stand."""
        return unit(centers) if self.spherical else centers

    @property
    def raw_form(self) -> int:
        return tiles.MANHATTAN if self.manhattan else tiles.SQUARED


EUCLIDEAN = Metric("euclidean", tiles.EUCLIDEAN, np.sqrt, lambda length: length * length)
MANHATTAN = Metric("manhattan", tiles.MANHATTAN, _same, float, manhattan=True)
COSINE = Metric(
    "cosine",
    tiles.SQUARED,
    lambda raw: raw / 2,
    lambda distance: distance * 2,
    embed=unit,
    spherical=True,
    cost_per_raw=0.5,
)
HAVERSINE = Metric(
    "haversine",
    tiles.ARC,
    lambda raw: 2 * EARTH_KM * np.arcsin(np.minimum(np.sqrt(raw) / 2, 1)),
    lambda km: float(2 * np.sin(min(km / EARTH_KM, np.pi) / 2)) ** 2,
    embed=_onto_globe,
    restore=_off_globe,
    spherical=True,
    cost_per_raw=EARTH_KM**2,
)
METRICS = {metric.name: metric for metric in (EUCLIDEAN, MANHATTAN, COSINE, HAVERSINE)}
