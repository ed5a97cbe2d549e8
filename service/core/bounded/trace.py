"""The trace of a fit under bounds."""

from service.core.bounded.partition import Bounded
from service.core.bounded.rounding import Rounding
from service.core.placing import Placed
from service.core.rows import Nearest
from service.core.states import Means
from service.core.trace import Path
from service.core.types import Floats, Ints


class BoundedPath(Path):
    """A trace whose labels hold the bounds at every step."""

    def __init__(self, start: Floats, rounding: Rounding) -> None:
        super().__init__(start, rounding.rows.run)
        self.rounding = rounding

    def labels(self, centers: Floats, rows: Placed) -> Ints:
        rounding = self.rounding
        partition = Bounded(rounding.distinct, centers, rounding.wanted)
        whole = rounding.whole(centers, partition.flow)
        state = Means(centers, partition.prices)
        return rows.assign(state, Nearest(whole.labels, whole.raw)).labels
