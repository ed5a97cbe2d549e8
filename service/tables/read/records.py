"""JSON objects, gathered into columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from service.core.types import EXACT_IN_FLOATS, FLOAT_BYTES, Floats
from service.errors import Invalid
from service.phrases import fold, quoted
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.read.json_data import spelt
from service.tables.table import LazyColumns, Table, unique_names

_SERIES_BYTES = 1000  # what Polars keeps for a piece, whatever its length
_NULL = type(None)
_PLAIN = {int, float, _NULL}


@dataclass
class _Column:
    pieces: list[pl.Series] = field(default_factory=list)
    first_absent: int | None = None  # the first record that lacks the key
    has_floats: bool = False


class Values(NamedTuple):
    """What some records hold under one key."""

    series: pl.Series
    has_floats: bool


class Records:
    """Collects records, a piece at a time."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.n = 0
        self.columns: dict[str, _Column] = {}
        self.spellings: dict[str, str] = {}  # a key's first spelling, by its folded form

    def add(self, records: list[Any]) -> None:
        if set(map(type, records)) - {dict}:
            number = next(i for i, each in enumerate(records, self.n) if not isinstance(each, dict))
            raise Invalid(
                f"Record {number + 1} is not an object. Each record maps column names to values."
            )
        keys = dict.fromkeys(chain.from_iterable(records))
        self.allowance.check_shape(1, len(keys))
        if respelt := self._respelt(list(keys)):
            records = [_renamed(record, respelt) for record in records]
            keys = dict.fromkeys(chain.from_iterable(records))
        self._make_room(keys, len(records))
        for key, column in self.columns.items():
            self._extend(column, typed(self._values_of(key, records)))
        self.n += len(records)

    def add_columns(self, columns: dict[str, Values], n: int) -> bool:
        """Adds records that all have these keys, unless they lack or respell an earlier one."""
        if self._respelt(list(columns)) or self.columns.keys() - columns.keys():
            return False
        self._make_room(columns, n)
        for key, values in columns.items():
            self._extend(self.columns[key], values)
        self.n += n
        return True

    def _make_room(self, keys: dict[str, Any], n: int) -> None:
        self.allowance.check_shape(self.n + n, len(keys | self.columns))
        for key in keys:
            if key not in self.columns:
                self.columns[key] = self._new_column()
        self.allowance.keep((TEXT_CELL_BYTES * n + _SERIES_BYTES) * len(self.columns))

    def _respelt(self, keys: list[str]) -> dict[str, str]:
        """The first spelling of each key that has another: "Age" where "age" came before."""
        firsts = {key: self.spellings.setdefault(fold(key), key) for key in keys}
        return {key: first for key, first in firsts.items() if first != key}

    def _new_column(self) -> _Column:
        if not self.n:
            return _Column()
        self.allowance.keep(TEXT_CELL_BYTES * self.n)
        return _Column([pl.Series().clear(self.n)], first_absent=0)

    def _values_of(self, key: str, records: list[dict[str, Any]]) -> list[Any]:
        self.allowance.run.check()
        try:
            return [record[key] for record in records]
        except KeyError:
            column = self.columns[key]
            if column.first_absent is None:
                lacking = (i for i, record in enumerate(records, self.n) if key not in record)
                column.first_absent = next(lacking)
            return [record.get(key) for record in records]

    def _extend(self, column: _Column, values: Values) -> None:
        piece = values.series
        if not piece.dtype.is_numeric():  # until now, it lay within what the parse has claimed
            self.allowance.keep(int(piece.estimated_size()))
        column.pieces.append(piece)
        column.has_floats = column.has_floats or values.has_floats

    def table(self, place: Callable[[int], str]) -> Table:
        """`place` words where a record stands."""
        names = unique_names(self.columns)
        columns = list(self.columns.values())
        cells = [self._joined(column.pieces) for column in columns]
        texts = [j for j, series in enumerate(cells) if series.dtype == pl.String]
        return Table(
            cells or np.empty((0, 0)),
            names,
            _by_key(place),
            absent={
                name: column.first_absent
                for name, column in zip(names, columns, strict=True)
                if column.first_absent is not None
            },
            point_columns=frozenset(j for j in texts if columns[j].has_floats),
        )

    def _joined(self, pieces: list[pl.Series]) -> pl.Series:
        dtypes = {piece.dtype for piece in pieces}
        if len(dtypes) == 1:
            return pl.concat(pieces)
        if len(dtypes - {pl.Null}) > 1 and not all(map(_fits_in_floats, pieces)):
            pieces = list(map(self._as_text, pieces))
        frames = [piece.to_frame("values") for piece in pieces]
        return pl.concat(frames, how="vertical_relaxed").to_series()

    def _as_text(self, piece: pl.Series) -> pl.Series:
        if piece.dtype in (pl.String, pl.Null):
            return piece
        longest_float = 24  # characters
        self.allowance.keep(int(piece.estimated_size()) * longest_float // FLOAT_BYTES)
        return _texts(piece.to_list())


class FewRecords(LazyColumns):
    """A tiny body's records, which all have the same keys. Its table is the one `Records` makes.

    A series for each column would cost a one-row predict more than all the rest of it.
    """

    def __init__(self, records: list[dict[str, Any]], allowance: Allowance) -> None:
        self.n = len(records)
        self.keys = list(records[0])
        allowance.check_shape(self.n, len(self.keys))
        allowance.keep((TEXT_CELL_BYTES * self.n + _SERIES_BYTES) * len(self.keys))
        self.rows = [list(record.values()) for record in records]
        self._made: dict[int, pl.Series] = {}
        self.with_others: list[int] = []
        if not _are_plain(list(chain.from_iterable(self.rows))):
            self.with_others = [j for j in range(len(self)) if not _are_plain(self._cells(j))]

    @staticmethod
    def suit(records: list[Any]) -> bool:
        are_objects = set(map(type, records)) == {dict} and all(records)
        return are_objects and len(set(map(tuple, records))) == 1

    def __len__(self) -> int:
        return len(self.keys)

    def _cells(self, position: int) -> list[Any]:
        return [row[position] for row in self.rows]

    def __getitem__(self, position: Any) -> Any:
        if position not in self._made:
            cells = self._cells(position)
            self._made[position] = _series(cells, set(map(type, cells)) - {_NULL})
        return self._made[position]

    def numbers(self, positions: Sequence[int]) -> Floats | None:
        if any(position in positions for position in self.with_others):
            return None
        return np.array([[row[j] for j in positions] for row in self.rows], np.float64)

    def others(self) -> list[pl.Series]:
        return [self[position] for position in self.with_others]

    def table(self, place: Callable[[int], str]) -> Table:
        texts = [j for j in self.with_others if self[j].dtype == pl.String]
        with_floats = frozenset(j for j in texts if float in map(type, self._cells(j)))
        return Table(self, unique_names(self.keys), _by_key(place), point_columns=with_floats)


def _by_key(place: Callable[[int], str]) -> Callable[[int, str], str]:
    return lambda row, name: f"{place(row)}, key {quoted(name)}"


def _renamed(record: dict[str, Any], respelt: dict[str, str]) -> dict[str, Any]:
    """A record that has both spellings of a key keeps them apart."""
    return {
        key if respelt.get(key) in record else respelt.get(key, key): value
        for key, value in record.items()
    }


def _fits_in_floats(piece: pl.Series) -> bool:
    if piece.dtype.is_integer():
        return not _has_long_numbers(piece)
    return piece.dtype in (pl.Float64, pl.Null)


def _has_long_numbers(numbers: pl.Series) -> bool:
    """Whether any is past the whole numbers that floats keep apart, as a long code may be."""
    return (numbers.abs() >= EXACT_IN_FLOATS).any()


def _are_plain(cells: list[Any]) -> bool:
    """Whether they are numbers or null, and floats would keep any whole ones among them apart."""
    types = set(map(type, cells))
    return types <= _PLAIN and not (int in types and _any_is_long(cells))


def _any_is_long(numbers: Sequence[float | None]) -> bool:
    return any(abs(number) >= EXACT_IN_FLOATS for number in numbers if number)


def typed(values: list[Any]) -> Values:
    types = set(map(type, values)) - {_NULL}
    return Values(_series(values, types), has_floats=float in types)


def _series(values: list[Any], types: set[type]) -> pl.Series:
    """Numbers, lists of numbers, or else text: nothing is coerced to a number here."""
    if not types:
        return pl.Series(values, dtype=pl.Null)
    if types <= {int, float}:
        numbers = pl.Series(values, dtype=pl.Float64 if float in types else pl.Int128)
        return _texts(values) if len(types) > 1 and _has_long_numbers(numbers) else numbers
    if types == {str}:
        return pl.Series(values, dtype=pl.String)
    if types != {list}:
        return _texts(values)
    if set(map(type, chain.from_iterable(filter(None, values)))) - _PLAIN:
        return _texts(values)
    if None not in values and len(set(map(len, values))) == 1 and values[0]:
        return pl.Series(np.array(values, np.float64)).arr.to_list()
    return pl.Series(values, dtype=pl.List(pl.Float64), strict=False)


def _texts(values: list[Any]) -> pl.Series:
    texts = [each if each is None or isinstance(each, str) else spelt(each) for each in values]
    return pl.Series(texts, dtype=pl.String)
