"""A fit's iterations, recorded one by one."""

from dataclasses import dataclass
from typing import Annotated

from service.core.declarations import places, reals
from service.core.placing import Placed
from service.core.run import Run
from service.core.states import State
from service.core.types import FLOAT_BYTES, Floats, Ints

MOST_DISTANCES = 5_000_000  # over all iterations; past this, a trace holds only centres


@dataclass(frozen=True)
class Step:
    """One iteration: distances and labels against the centres before it, and the centres after."""

    distances: Annotated[Floats, reals("traced k", least=0, or_nan=True)] | None
    labels: Annotated[Ints, places("traced", among="k", or_none=True)] | None
    centers: Annotated[Floats, reals("k d")]

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return sum(
            each.size for each in (self.distances, self.labels, self.centers) if each is not None
        )


class Path:
    """The centres at the start and after each iteration. Memory is claimed as the path grows,
    since most fits end long before `max_iter`."""

    def __init__(self, start: Floats, run: Run) -> None:
        self.run = run
        self.centers: list[Floats] = []
        self.add(start)

    def add(self, centers: Floats) -> None:
        self.run.claim(centers.nbytes)
        self.centers.append(centers)

    def labels(self, centers: Floats, rows: Placed) -> Ints:
        """As the iteration from these centres assigned the rows."""
        return rows.assign(State(centers)).labels


def steps_along(path: Path, rows: Placed, most_rows: int) -> list[Step]:
    """The first step holds only the start."""
    steps = [Step(None, None, centers) for centers in path.centers]
    distances = rows.points.n * len(path.centers) * len(path.centers[0])
    if rows.points.n > most_rows or distances > MOST_DISTANCES:
        return steps
    path.run.claim(FLOAT_BYTES * distances)
    for i, before in enumerate(path.centers[:-1], 1):
        steps[i] = Step(rows.distances_to(before), path.labels(before, rows), path.centers[i])
    return steps
