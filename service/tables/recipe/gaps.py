"""Missing cells: how many there are, and the moments of the rows once they are filled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from service.core.observed import Observed
from service.core.types import Floats, Ints, Mask, Moments
from service.errors import Invalid, Notice
from service.phrases import counted, listed, quoted


class GapCounts(NamedTuple):
    """Of one batch of rows, or of several added up."""

    by_column: Ints  # the missing cells, in rows that have some value
    mostly_missing: int  # rows
    blank: int  # rows that have no value at all

    @staticmethod
    def of(cells: Mask) -> "GapCounts":
        """`cells` tells which are missing, by row and column."""
        width = cells.shape[1]
        by_row = cells.sum(1, dtype=np.int32)
        blank = int(np.count_nonzero(by_row == width))
        mostly = int(np.count_nonzero(by_row > width // 2))
        return GapCounts(cells.sum(0) - blank, mostly - blank, blank)

    @staticmethod
    def total(parts: Sequence["GapCounts"]) -> "GapCounts":
        by_column, mostly_missing, blank = zip(*parts, strict=True)
        return GapCounts(np.sum(by_column, axis=0), sum(mostly_missing), sum(blank))

    def notices(self, columns: list[str]) -> list[Notice]:
        notices = []
        if filled := int(self.by_column.sum()):
            names = listed([columns[place] for place in np.flatnonzero(self.by_column)])
            message = (
                f"{counted(filled, 'missing cell')} in {names} got the column's mean. To refuse "
                "them, set `missing=error`."
            )
            notices.append(Notice("missing_filled", message))
        if self.mostly_missing:
            message = (
                f"Mostly missing: {counted(self.mostly_missing, 'row')}. Such rows' clusters say "
                "little. Remove them, or set aside the sparse columns with `exclude`. "
                "`missing=error` refuses them."
            )
            notices.append(Notice("mostly_missing", message))
        if self.blank:
            message = (
                f"Missing every feature, and so labelled -1: {counted(self.blank, 'row')}. "
                "`missing=error` refuses them."
            )
            notices.append(Notice("empty_rows", message))
        return notices


def blank_rows(values: Floats) -> Mask:
    """(n,) those with no value at all. A row is looked at only as far as its first value."""
    are_blank: Mask = np.isnan(values[:, 0])
    rows = np.flatnonzero(are_blank)
    for column in values.T[1:]:
        if not len(rows):
            break
        are_blank[rows] = np.isnan(column[rows])
        rows = rows[are_blank[rows]]
    return are_blank


def filled_moments(observed: Observed, mass: float, features: list[str]) -> Moments:
    """Those of rows which weigh `mass`, once each gap holds its feature's mean."""
    if not observed.masses.all():
        name = quoted(features[observed.masses.argmin()])
        raise Invalid(
            f"The feature {name} has no value in any row that counts. Set it aside with `exclude`."
        )
    return Moments(mass, observed.means, observed.masses / mass * observed.variances)
