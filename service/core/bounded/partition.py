"""A partition whose loads are bounded, for Lloyd to move (Bradley, Bennett and Demiriz 2000)."""

import numpy as np

from service.core.bounded.load import Bounds
from service.core.bounded.transport import transport
from service.core.partition import Partition
from service.core.rows import Points
from service.core.types import Floats

STILL = 2.0**-48  # of the means' size. A shorter step is rounding


class Bounded(Partition):
    """Its rows follow the cheapest flow within the bounds, and not their nearest centres. Each
    step's prices are the start of the next."""

    points: Points
    manhattan = False
    has_empty = False  # the lower bound is above 0

    def __init__(
        self, points: Points, centers: Floats, bounds: Bounds, prices: Floats | None = None
    ) -> None:
        self.points = points
        self.centers = self.middles = centers
        self.bounds = bounds
        self.prices = np.zeros(len(centers)) if prices is None else prices
        self._assign()

    @property
    def masses(self) -> Floats:
        return self.flow.loads

    @property
    def costs(self) -> Floats:
        return np.asarray(self._squares.sum(axis=1))

    def means(self) -> Floats:
        masses = self.masses
        steps = self._offsets / np.where(masses > 0, masses, 1)[:, None]
        means = self.points.metric.project(self.centers + steps)
        is_still = np.abs(means - self.centers).max() <= STILL * np.abs(means).max()
        return self.centers if is_still else means

    def move_to(self, centers: Floats) -> float:
        shift = float(np.square(centers - self.centers).sum())
        if shift > 0:
            self.centers = centers
            self._assign()
        return shift

    def _assign(self) -> None:
        lows, highs = (np.full(len(self.centers), bound) for bound in self.bounds)
        self.flow = transport(self.points, self.centers, self.prices, lows, highs)
        self.prices = self.flow.prices
        self._offsets, self._squares = self.flow.moments(self.points, self.centers)
        self._cost = None
