"""Passes whose result is a table by cluster. Those are too large to make for every block."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from service.core.rows import Points
from service.core.rows.blocks import even_spans
from service.core.types import Floats

Result = TypeVar("Result")

MOST_PARTS = 8
LEAST_ROWS = 8  # of a part, for each cluster, to repay making and merging its table

_NO_WEIGHTS = np.empty(0)


def parts_of(points: Points, k: int) -> list[slice]:
    """They depend on the shape alone."""
    count = min(len(points.blocks), MOST_PARTS, points.n // (LEAST_ROWS * max(k, 1)))
    return even_spans(points.n, max(count - count % 2, 1))


def by_parts(
    points: Points, k: int, work: Callable[[slice, Floats], Result], cells: int
) -> Iterator[Result]:
    """`work(rows, weights)` for each part, in order. If each row weighs 1, `weights` is empty."""
    weights = _NO_WEIGHTS if points.given_weights is None else points.given_weights
    return points.run.stream(lambda rows: work(rows, weights[rows]), parts_of(points, k), cells)
