"""The metrics. Each is a space in which one of the kernels' two distances does the work.

The kernels measure a *raw* distance: the squared Euclidean one, or the Manhattan one. A metric
embeds rows so that its own distance rises with the raw one, and converts between the two.
"""

import numpy as np

from service.core.kernels import tiles
from service.core.kernels.nearest import own_distances
from service.core.types import Floats, Ints, Mask
from service.errors import Invalid

EARTH_KM = 6371.0088  # the mean radius
UNIT_ROUNDINGS = 4  # by which a row's length may miss 1


class Metric:
    """As written here, the Euclidean distance. Another metric overrides what differs."""

    name = "euclidean"
    space = "features"  # centres can be compared between metrics of one space

    # For the kernels.
    manhattan = False  # the raw distance is the Manhattan one
    spherical = False  # rows and centres are unit vectors
    form = tiles.EUCLIDEAN  # the tile form that is proportional to this metric
    raw_form = tiles.SQUARED
    raw_power = 2  # of a length, in a raw distance
    cost_per_raw = 1.0  # turns a sum of raw distances into k-means' objective

    # For the recipe.
    scales_by_default = True
    allows_scaling = True
    takes_coordinates = False  # its features are latitude and longitude

    keeps_features = True  # embedding leaves the values as they are
    centers_are_means = True  # restored, a k-means centre stands for the mean of its rows

    def embed(self, features: Floats) -> Floats:
        """(n, features) to (n, d) in this metric's space."""
        return features

    def embedding_width(self, features: int) -> int:
        """The numbers that `embed` allocates for each row."""
        return 0

    def restore(self, embedded: Floats) -> Floats:
        """Back to (n, features)."""
        return embedded

    def undefined_rows(self, embedded: Floats) -> Mask | None:
        """Rows that have no distance to anything, if there are any."""
        return None

    def project(self, centers: Floats) -> Floats:
        """The nearest places where centres may stand."""
        return unit(centers) if self.spherical else centers

    def from_raw(self, raw: Floats) -> Floats:
        return np.sqrt(raw)

    def to_raw(self, distance: float) -> float:
        return distance * distance

    def unwrap(self, features: Floats, centers: Floats, labels: Ints) -> Floats:
        """Where a place can be written in several ways, the way nearest to its cluster's centre."""
        return features

    def profile_means(self, of_features: Floats, of_embedded: Floats) -> Floats:
        """The (k, features) means to show, given the clusters' means before and after embedding."""
        return of_features

    def plot_axes(self, features: int) -> Floats:
        """(2, features): the horizontal and the vertical axis, for one or two features."""
        return np.eye(2, features)

    def clip(self, features: Floats) -> Floats:
        """The nearest rows that `embed` accepts."""
        return features


class Manhattan(Metric):
    name = "manhattan"
    manhattan = True
    form = tiles.MANHATTAN
    raw_form = tiles.MANHATTAN
    raw_power = 1

    def from_raw(self, raw: Floats) -> Floats:
        return raw

    def to_raw(self, distance: float) -> float:
        return float(distance)


class Cosine(Metric):
    """1 - cosine, which is half the squared chord between two unit vectors."""

    name = "cosine"
    space = "directions"
    spherical = True
    form = tiles.SQUARED
    cost_per_raw = 0.5
    keeps_features = False
    scales_by_default = False
    centers_are_means = False

    def embed(self, features: Floats) -> Floats:
        return unit(features)

    def embedding_width(self, features: int) -> int:
        return features + 2

    def undefined_rows(self, embedded: Floats) -> Mask | None:
        is_zero = np.asarray(np.einsum("ij,ij->i", embedded, embedded) == 0)
        return is_zero if is_zero.any() else None

    def from_raw(self, raw: Floats) -> Floats:
        return raw / 2

    def to_raw(self, distance: float) -> float:
        return distance * 2


class Haversine(Metric):
    """Kilometres along the globe. Latitude and longitude become a unit vector in space."""

    name = "haversine"
    space = "globe"
    spherical = True
    form = tiles.ARC
    cost_per_raw = EARTH_KM**2
    keeps_features = False
    scales_by_default = False
    allows_scaling = False
    takes_coordinates = True

    BOUNDS = (("latitude", -90, 90), ("longitude", -180, 360))  # some files count east to 360

    def embed(self, features: Floats) -> Floats:
        self._check(features)
        latitude, longitude = np.radians(features, dtype=np.float64).T
        from_axis = np.cos(latitude)
        x = from_axis * np.cos(longitude)
        y = from_axis * np.sin(longitude)
        return np.column_stack([x, y, np.sin(latitude)])

    def embedding_width(self, features: int) -> int:
        return 9  # the angles, the three coordinates twice, and a cosine

    def _check(self, degrees: Floats) -> None:
        if degrees.shape[1] != 2:
            raise Invalid(
                "metric=haversine needs two features, latitude and longitude, not "
                f"{degrees.shape[1]}. Choose them with `columns`."
            )
        for column, (name, low, high) in zip(degrees.T, self.BOUNDS, strict=True):
            beyond = np.flatnonzero((column < low) | (column > high))
            if len(beyond):
                raise Invalid(
                    f"Row {beyond[0] + 1} has {name} {column[beyond[0]]:g}, outside {low} to "
                    f"{high}. Send degrees, latitude before longitude."
                )

    def restore(self, embedded: Floats) -> Floats:
        x, y, z = embedded.T
        latitude = np.arctan2(z, np.hypot(x, y))
        longitude = np.arctan2(y, x)
        return np.asarray(np.degrees(np.column_stack([latitude, longitude])))

    def from_raw(self, raw: Floats) -> Floats:
        half_chord = np.minimum(np.sqrt(raw) / 2, 1)
        return np.asarray(2 * EARTH_KM * np.arcsin(half_chord))

    def to_raw(self, distance: float) -> float:
        angle = min(distance / EARTH_KM, np.pi)
        return float(2 * np.sin(angle / 2)) ** 2

    def unwrap(self, features: Floats, centers: Floats, labels: Ints) -> Floats:
        """Each longitude within half a turn of its centre's, so the date line splits no cluster."""
        if not len(centers):
            return features
        turns = np.round((features - centers[labels]) / 360)
        return np.asarray(features - turns * [0, 360])

    def profile_means(self, of_features: Floats, of_embedded: Floats) -> Floats:
        return self.restore(of_embedded)

    def plot_axes(self, features: int) -> Floats:
        """As on a map: longitude across, and latitude up."""
        return np.array([[0.0, 1.0], [1.0, 0.0]])

    def clip(self, features: Floats) -> Floats:
        lows = [low for _, low, _ in self.BOUNDS]
        highs = [high for _, _, high in self.BOUNDS]
        return np.asarray(np.clip(features, lows, highs))


def unit(values: Floats) -> Floats:
    """Rows of length 1, in their own type. A zero row stays zero.

    A row of that length but for rounding is left as it is, so most embeddings need no copy.
    """
    values = np.ascontiguousarray(values)
    n, d = values.shape
    lengths = np.sqrt(own_distances(values, np.zeros(n, np.int32), np.zeros((1, d)), False))
    is_done = (lengths == 0) | (abs(lengths - 1) <= UNIT_ROUNDINGS * np.finfo(values.dtype).eps)
    if is_done.all():
        return values
    lengths[is_done] = 1
    return np.divide(values, lengths[:, None], out=np.empty_like(values), casting="same_kind")


EUCLIDEAN = Metric()
MANHATTAN = Manhattan()
COSINE = Cosine()
METRICS = {metric.name: metric for metric in (EUCLIDEAN, MANHATTAN, COSINE, Haversine())}
