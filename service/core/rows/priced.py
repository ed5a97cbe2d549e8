"""Rows labelled where their squared distance plus a cluster's price is least."""

import numpy as np

from service.core.kernels.prices import cheapest
from service.core.rows.blocks import EXACT_WORK, Block, spans_by_work
from service.core.rows.points import Points
from service.core.types import Floats, Ints

_NO_GAPS = np.empty((0, 0))


def priced(points: Points, centers: Floats, prices: Floats) -> tuple[Ints, Floats]:
    """(n,) labels, the first of a tie, and (n,) how much dearer each row's second cluster is."""
    labels = np.empty(points.n, np.int32)
    margins = np.empty(points.n)

    def fill(block: Block) -> None:
        own, own_margins = labels[block.span], margins[block.span]
        for rows in spans_by_work(block.n, centers, EXACT_WORK):
            block.run.check()
            values = np.asarray(block.values[rows], np.float64)
            cheapest(values, centers, prices, False, own[rows], own_margins[rows], _NO_GAPS)

    points.map(fill)
    return labels, margins
