"""The two axes on which a model's rows and centres are drawn."""

from functools import cached_property

import numpy as np

from service.core.rows import Points
from service.core.types import Floats
from service.registry.model import Model
from service.report.colors import cluster_colors
from service.report.wording import amount, name

TURN = 360  # degrees
MOST_BREAKS = 20  # that are drawn and listed


class Plane:
    """Its places are in the scaled space: the features themselves, or two principal components."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.sketch = model.sketch
        self.metric = model.clustering.metric
        self.is_map = self.metric.takes_coordinates
        self.is_projection = len(model.recipe.features) > 2
        self.has_input_units = self.metric.keeps_features and not self.is_projection
        self.points = self._unwrapped(self.sketch.points)
        self.centers = self.project(model.clustering.centers)

    @cached_property
    def colors(self) -> list[str]:
        """By position. The last, at -1, is for rows in no cluster."""
        return cluster_colors(self.model.labels, self.centers, self.points, self.sketch.labels)

    @cached_property
    def breaks(self) -> Floats:
        """In input units. Empty unless a few of them divide the model's only feature."""
        breaks = self.model.breaks if self.model.k <= MOST_BREAKS + 1 else None
        return np.empty(0) if breaks is None else breaks

    @property
    def written_breaks(self) -> list[str]:
        """With the digits that tell each from the centres beside it."""
        centers = np.sort(self.in_input_units(self.centers[:, 0], 0))
        gaps = np.diff(centers).tolist()
        return [amount(each, gap / 10) for each, gap in zip(self.breaks, gaps, strict=False)]

    @property
    def titles(self) -> list[str]:
        """Of the horizontal axis and of the vertical one, as far as they need any."""
        recipe = self.model.recipe
        if self.is_projection or self.is_map:
            return []
        titles = []
        for feature in self.sketch.axes.argmax(axis=1)[: len(recipe.features)]:
            title = name(recipe.features[feature])
            if not self.has_input_units:
                title += " (each row scaled to length 1)"
            elif recipe.steps.log_shifts[feature]:
                title += " (log scale)"
            titles.append(title)
        return titles

    def project(self, centers: Floats) -> Floats:
        """(k, 2), from the metric's space."""
        offsets = self.metric.restore(centers) - self.sketch.origin
        return self._unwrapped(offsets @ self.sketch.axes.T)

    def lift(self, places: Floats) -> Points:
        """Places as rows of the metric's space. A projection has no way back."""
        assert not self.is_projection
        if self.is_map:
            places = _from_longitude(-TURN / 2, places)
        features = self.metric.clip(places @ self.sketch.axes)
        return Points(self.metric.embed(features), None, self.metric)

    def in_input_units(self, values: Floats, axis: int) -> Floats:
        rows = np.outer(values, self.sketch.axes[axis])
        return self.model.recipe.unscaled(rows)[:, axis]

    def from_input_units(self, values: Floats, axis: int) -> Floats:
        return self.model.recipe.scaled_feature(values, axis)

    def _unwrapped(self, places: Floats) -> Floats:
        return _from_longitude(self._seam, places) if self.is_map else places

    @cached_property
    def _seam(self) -> float:
        """The longitude at which the globe is cut: the middle of the widest gap between rows."""
        longitudes = np.sort(self.sketch.points[:, 0] % TURN)
        gaps = np.diff(longitudes, append=longitudes[0] + TURN)
        return float(longitudes[gaps.argmax()] + gaps.max() / 2)


def _from_longitude(west: float, places: Floats) -> Floats:
    """The same places, with longitudes in the turn that starts at `west`."""
    return np.column_stack([west + (places[:, 0] - west) % TURN, places[:, 1]])
