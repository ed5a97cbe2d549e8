"""The one path from a table to the matrix. A model stores its recipe, and predict repeats it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from service.core.declarations import LEAST_POSITIVE, OnePer, integers, reals
from service.core.kernels.features import rescale
from service.core.observed import sum_of_squares
from service.core.rows import spans
from service.core.types import FLOAT_BYTES, LARGEST_VALUE, Dataset, Floats, Ints, Mask
from service.errors import Fault, Invalid, Notice
from service.phrases import fold, listed, quoted
from service.schemas.options import MOST_NA_VALUES, SelectOptions, Text
from service.tables.allowance import UNMETERED, Allowance
from service.tables.recipe.choice.columns import choose_columns
from service.tables.recipe.encoding import encode_columns, take_numbers
from service.tables.recipe.gaps import GapCounts, blank_rows
from service.tables.recipe.kinds import Column, Kind, Number, kind_from_plain
from service.tables.recipe.kinds.number import without_codes
from service.tables.recipe.kinds.vector import Vector
from service.tables.table import MOST_FAULTS, NameIndex, Table, default_names

GAP_ROW_BYTES = 26  # while the rows with no value are found


class Steps(NamedTuple):
    """(features,) each, in the order in which they apply."""

    log_shifts: Floats
    offsets: Floats
    divisors: Floats


class Prepared(NamedTuple):
    dataset: Dataset
    notices: list[Notice]


@dataclass(frozen=True)
class Recipe:
    columns: Annotated[list[str], OnePer("columns")]
    kinds: Annotated[list[Kind], OnePer("columns")]
    # Of the table that it was learnt from, if that had no header.
    unnamed_width: Annotated[int, integers(least=1)] | None
    na_values: Annotated[list[Text], Field(max_length=MOST_NA_VALUES)]
    missing: Literal["mean", "error"]
    fills: Annotated[Floats, reals("features")]  # what a missing cell gets
    # These apply in order, or are all None if the features stay as they are. A shift is the s in
    # log(1 + |x| / s), with the sign of x, and 0 for no log. Divisors hold columns' weights too.
    log_shifts: Annotated[Floats, reals("features", least=0)] | None = None
    offsets: Annotated[Floats, reals("features")] | None = None
    divisors: Annotated[Floats, reals("features", least=LEAST_POSITIVE)] | None = None
    # The decimal mark, which settles what a later sheet leaves in doubt.
    decimal: Annotated[str, Field(pattern="^[.,]$")] | None = None
    is_place: bool = False  # its features are latitude and longitude

    def faults(self) -> Iterator[Fault]:
        width = sum(kind.width for kind in self.kinds)
        if not self.columns:
            yield Fault("columns", "there must be at least one")
        if width != len(self.fills):
            yield Fault("kinds", f"they make {width:,} features, not {len(self.fills):,}")
        if len({step is None for step in (self.log_shifts, self.offsets, self.divisors)}) > 1:
            yield Fault("offsets", "it comes with `log_shifts` and `divisors`, or all are null")

    def to_plain(self) -> dict[str, Any]:
        """As dicts, lists and arrays. Equal kinds share one dict, which is then stored once."""
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        kinds = {kind: kind.to_plain() for kind in set(self.kinds)}
        return plain | {"kinds": [kinds[kind] for kind in self.kinds]}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Recipe":
        given = dict(plain)
        given["kinds"] = list(map(kind_from_plain, plain["kinds"]))
        return Recipe(**given)

    @cached_property
    def features(self) -> list[str]:
        named = zip(self.columns, self.kinds, strict=True)
        return [feature for name, kind in named for feature in kind.features(name)]

    @cached_property
    def owners(self) -> Ints:
        """Each feature's place in `columns`."""
        return np.repeat(np.arange(len(self.kinds)), [kind.width for kind in self.kinds])

    @cached_property
    def first_features(self) -> Ints:
        """Each column's first place in `features`."""
        return self.owners.searchsorted(np.arange(len(self.columns)))

    @cached_property
    def is_amount(self) -> Mask:
        """(features,)."""
        return np.array([kind.is_amount for kind in self.kinds])[self.owners]

    @cached_property
    def is_one_hot(self) -> Mask:
        """(features,)."""
        return np.array([kind.is_one_hot for kind in self.kinds])[self.owners]

    @cached_property
    def is_in_vector(self) -> Mask:
        """(features,)."""
        return np.array([isinstance(kind, Vector) for kind in self.kinds])[self.owners]

    @cached_property
    def log_columns(self) -> list[str]:
        if self.log_shifts is None:
            return []
        return [self.columns[place] for place in self.owners[self.log_shifts > 0]]

    @cached_property
    def text_columns(self) -> list[str]:
        """Those in which any word may be data."""
        named = zip(self.columns, self.kinds, strict=True)
        return [name for name, kind in named if kind.takes_any_word]

    @cached_property
    def _keeps_numbers(self) -> bool:
        return all(kind.keeps_numbers for kind in self.kinds)

    @cached_property
    def _is_shuffled(self) -> bool:
        """Whether it takes all columns of an unnamed table, but in another order."""
        width = len(self.columns)
        return self.unnamed_width == width and self.columns != default_names(width)

    @cached_property
    def _flat(self) -> "Recipe":
        """For a matrix that holds the features themselves, such as embeddings."""
        kinds: list[Kind] = [Number()] * len(self.features)
        return replace(self, columns=self.features, kinds=kinds, unnamed_width=None)

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self.columns)

    def require(self, name: str, option: str) -> int:
        """The place in `columns` of a name that an option gives."""
        place = self._index.find(name)
        if place is None:
            raise Invalid(
                f"`{option}` names {quoted(name)}, but the features are {listed(self.columns)}."
            )
        return place

    def column_weights(self, by_name: Mapping[str, float] | None) -> Floats:
        """(columns,) from the option of that name."""
        weights = np.ones(len(self.columns))
        for name, weight in (by_name or {}).items():
            if weight:  # the others are no features
                weights[self.require(name, "column_weights")] = weight
        return weights

    def has_columns_of(self, other: "Recipe") -> bool:
        """Whether the two describe rows alike, so that their clusters can be compared."""

        def signatures(recipe: Recipe) -> dict[str, Any]:
            named = zip(recipe.columns, recipe.kinds, strict=True)
            return {fold(name): kind.signature for name, kind in named}

        return len(self.columns) == len(other.columns) and signatures(self) == signatures(other)

    def transform(
        self,
        table: Table,
        aside: Collection[str] = (),
        na_values: list[str] | None = None,
        allowance: Allowance = UNMETERED,
    ) -> Prepared:
        """`aside` names columns that the caller has another use for, such as weights."""
        if table.is_bare_matrix and table.width == len(self.features) != len(self.columns):
            return self._flat.transform(table, (), na_values, allowance)
        notices = list(table.notices)
        positions = self.locate(table, aside)
        values = self.encode(table, positions, notices, allowance, na_values or ())
        gaps = self.find_gaps(values, table, positions, allowance)
        if not gaps:
            return Prepared(self.finish(values, None, allowance), notices)
        notices += gaps.notices(self.columns)
        return Prepared(self.finish(values, blank_rows(values), allowance), notices)

    def locate(self, table: Table, aside: Collection[str] = ()) -> Sequence[int]:
        """The columns' positions: by name where both sides have names, and otherwise in order."""
        if table.header is None and table.width == len(self.columns) and not self._is_shuffled:
            return range(table.width)
        if table.header == self.columns and not table.absent:
            return range(table.width)
        found = [table.find(name) for name in self.columns]
        positions = [position for position in found if position is not None]
        is_complete = len(positions) == len(found)
        if table.header is None and is_complete and table.width == self.unnamed_width:
            return positions
        if table.header is None or (self.unnamed_width and not is_complete):
            return self._in_order(table, aside)
        if not is_complete:
            lacking = listed([name for name in self.columns if table.find(name) is None])
            raise Invalid(
                f"The model needs the columns {lacking}, but the rows have {listed(table.names)}."
            )
        for name in (table.names[position] for position in positions):
            if name in table.absent:
                raise Invalid(
                    f"At {table.place(table.absent[name], name)}: every record needs this key. "
                    "Send null for a missing value."
                )
        return positions

    def _in_order(self, table: Table, aside: Collection[str]) -> list[int]:
        taken = {table.find(name) for name in aside}
        numeric = choose_columns(table, SelectOptions(), UNMETERED).features
        free = [position for position in numeric if position not in taken]
        if len(free) != len(self.columns):
            hint = " One row is a list in a list: [[1, 2]]." if table.width == 1 else ""
            raise Invalid(
                f"The model needs {len(self.columns)} columns ({listed(self.columns)}), but the "
                f"rows have {len(free)}.{hint}"
            )
        return free

    def encode(
        self,
        table: Table,
        positions: Sequence[int],
        notices: list[Notice],
        allowance: Allowance,
        more_na_values: Sequence[str] = (),
    ) -> Floats:
        """(n, features) in input units, with NaN for missing."""
        na_values = [*self.na_values, *more_na_values]
        if table.matrix is not None and self._keeps_numbers:
            values = take_numbers(table.matrix, positions, na_values, allowance)
        elif self._keeps_numbers and (numbers := table.numbers(positions)) is not None:
            values = without_codes(numbers, na_values, allowance)
        else:
            columns = [Column(table, position, na_values, allowance) for position in positions]
            values = encode_columns(columns, self.kinds, notices, allowance)
        if self.is_place and self.missing != "error" and np.isnan(values).any():
            # Half a place is none: the mean longitude of two cities may be an ocean from both.
            allowance.keep(values.nbytes)
            return np.where(np.isnan(values).any(1, keepdims=True), np.nan, values)
        return values

    def find_gaps(
        self, values: Floats, table: Table, positions: Sequence[int], allowance: Allowance
    ) -> GapCounts | None:
        """None if no cell is missing. Refuses those that are infinite or too large to square."""
        if sum_of_squares(values, allowance.run) < LARGEST_VALUE**2:
            return None
        allowance.keep(GAP_ROW_BYTES * len(values))
        largest = min(LARGEST_VALUE, float(np.finfo(values.dtype).max))
        blocks = [values[rows] for rows in spans(*values.shape)]

        def refuse(are_bad: Callable[[Floats], Mask], problem: str, way_out: str) -> None:
            have_bad = allowance.run.map(lambda block: bool(are_bad(block).any()), blocks)
            if any(have_bad):
                feature = are_bad(blocks[have_bad.index(True)]).argmax() % values.shape[1]
                bad = np.flatnonzero(are_bad(values[:, feature]))[:MOST_FAULTS].tolist()
                raise table.fault(positions[self.owners[feature]], bad, problem, way_out)

        def are_huge(cells: Floats) -> Mask:
            return (cells > largest) | (cells < -largest)

        refuse(are_huge, "{} is infinite, or too large to square", "Keep values within 1e100.")
        if self.missing == "error":
            refuse(np.isnan, "the cell is missing", "Fill it in, or fit with `missing=mean`.")
        parts = allowance.run.map(self._count_gaps, blocks)
        return GapCounts.total(list(filter(None, parts))) if any(parts) else None

    def _count_gaps(self, values: Floats) -> GapCounts | None:
        """A column is missing where its first feature is."""
        gaps = np.isnan(values)
        if not gaps.any():
            return None
        is_one_each = len(self.features) == len(self.columns)
        return GapCounts.of(gaps if is_one_each else gaps[:, self.first_features])

    def finish(self, values: Floats, blank: Mask | None, allowance: Allowance) -> Dataset:
        """Encoded rows, filled and scaled in one copy. If neither is needed, there is no copy.

        `blank` tells the rows that have no value, and is None if no cell is missing.
        """
        if blank is None and self.offsets is None:
            return Dataset(values)
        allowance.keep(FLOAT_BYTES * values.size)
        finished = np.empty(values.shape)
        allowance.run.map(
            lambda rows: rescale(values[rows], self.fills, *self.steps, finished[rows]),
            spans(*values.shape),
        )
        return Dataset(
            finished,
            blank=blank if blank is not None and blank.any() else None,
            encoded=values,
            is_linear=blank is None and not self.log_columns,
        )

    @cached_property
    def steps(self) -> Steps:
        """As arrays, also where they change nothing."""
        if self.log_shifts is None or self.offsets is None or self.divisors is None:
            zeros = np.zeros_like(self.fills)
            return Steps(log_shifts=zeros, offsets=zeros, divisors=np.ones_like(zeros))
        return Steps(self.log_shifts, self.offsets, self.divisors)

    def with_only_logs(self, shifts: Floats) -> "Recipe":
        unmoved = np.zeros_like(shifts)
        return replace(self, log_shifts=shifts, offsets=unmoved, divisors=np.ones_like(shifts))

    def scaled(self, values: Floats) -> Floats:
        """Rows, or one row, from input units to the dataset's. Gaps stay."""
        if self.offsets is None:
            return values
        rows = np.ascontiguousarray(values, np.float64).reshape(-1, len(self.offsets))
        scaled = np.empty(rows.shape)
        rescale(rows, np.full(rows.shape[1], np.nan), *self.steps, scaled)
        return scaled.reshape(values.shape)

    def scaled_feature(self, values: Floats, feature: int) -> Floats:
        """(n,) values of one feature, with no gaps."""
        scaled = np.empty((len(values), 1))
        shift, offset, divisor = (step[feature : feature + 1] for step in self.steps)
        rescale(values[:, None], np.zeros(1), shift, offset, divisor, scaled)
        return scaled[:, 0]

    def unscaled(self, values: Floats) -> Floats:
        if self.offsets is None:
            return values
        shifts, offsets, divisors = self.steps
        values = np.asarray(values * divisors + offsets)
        if not self.log_columns:
            return values
        sizes = shifts * np.expm1(np.minimum(np.abs(values), np.log(LARGEST_VALUE)))
        return np.asarray(np.where(shifts > 0, np.copysign(sizes, values), values))

    def one_level_each(self, contrasts: Floats) -> Floats:
        """(k, features) with 0 for a category's levels, but for the one that a cluster favours."""
        kept = contrasts.copy()
        for first, kind in zip(self.first_features, self.kinds, strict=True):
            if kind.is_one_hot:
                levels = kept[:, first : first + kind.width]
                levels[np.arange(kind.width) != levels.argmax(axis=1)[:, None]] = 0
        return kept

    def unscaled_deviations(self, deviations: Floats) -> Floats:
        """For features that are not on a log scale."""
        return deviations if self.divisors is None else deviations * self.divisors
