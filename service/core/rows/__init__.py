"""Weighted rows, cut into blocks that are worked on in parallel and reduced in order."""

from service.core.rows.blocks import Block, Nearest, distance_table, draw, group, spans
from service.core.rows.distinct import count_distinct, distinct_rows, merge_equal, require_distinct
from service.core.rows.points import Blocks, Merge, Points
from service.core.rows.priced import priced

__all__ = [
    "Block",
    "Blocks",
    "Merge",
    "Nearest",
    "Points",
    "count_distinct",
    "distance_table",
    "distinct_rows",
    "draw",
    "group",
    "merge_equal",
    "priced",
    "require_distinct",
    "spans",
]
