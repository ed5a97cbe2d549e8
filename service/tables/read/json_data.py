"""JSON's `data`: rows of numbers, gathered into a matrix."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import orjson

from service.core.kernels.cells import read_rows
from service.core.types import FLOAT_BYTES, Floats
from service.errors import Fault, Invalid
from service.phrases import quoted
from service.tables.allowance import Allowance
from service.tables.table import MOST_FAULTS, Table, unique_names

_CELL_TYPES = {int, float, type(None)}


class PlainRows(NamedTuple):
    values: Floats  # (rows, width), with NaN for null. There may be none
    end: int  # at the comma or the closing bracket after them


def plain_rows(body: bytes, start: int, stop: int, is_flat: bool) -> PlainRows:
    """The equal rows of numbers that follow the bracket or comma at `start`, and end by `stop`."""
    text = np.frombuffer(body, np.uint8)[start:stop]
    room = np.empty(len(text) // 2)
    end, rows, width = read_rows(text, is_flat, room)
    return PlainRows(room[: rows * width].reshape(rows, width).copy(), start + end)


class Data:
    """Collects the rows of `data`, a piece at a time. A flat list is one column."""

    def __init__(self, allowance: Allowance, is_flat: bool) -> None:
        self.allowance = allowance
        self.is_flat = is_flat
        self.n = 0
        self.pieces: list[Floats] = []

    def add(self, rows: list[Any] | Floats) -> None:
        if not len(rows):
            return
        if isinstance(rows, list):
            rows = self._checked([[cell] for cell in rows] if self.is_flat else rows)
        elif self.pieces and rows.shape[1] != self.pieces[0].shape[1]:
            self._checked(rows[:1].tolist())
        self.n += len(rows)
        self.allowance.check_shape(self.n, rows.shape[1])
        self.allowance.keep(rows.nbytes)
        self.pieces.append(rows)

    def _checked(self, rows: list[Any]) -> Floats:
        width = self.pieces[0].shape[1] if self.pieces else len(rows[0])
        is_regular = set(map(type, rows)) == {list} and set(map(len, rows)) == {width}
        if is_regular and set(map(type, chain.from_iterable(rows))) <= _CELL_TYPES:
            return np.array(rows, np.float64)
        faults = list(islice(self._faults(rows, width), MOST_FAULTS))
        advice = "`data` holds rows of numbers, all of one length; for text, send `records`."
        raise Invalid(f"At {faults[0].place}: {faults[0].message}. {advice}", faults)

    def _faults(self, rows: list[Any], width: int) -> Iterator[Fault]:
        for i, row in enumerate(rows, self.n):
            if not isinstance(row, list) or len(row) != width:
                yield Fault(f"data[{i}]", f"this is not a row of {width} values, as the first is")
                continue
            for j, cell in enumerate(row):
                if type(cell) not in _CELL_TYPES:
                    yield Fault(f"data[{i}][{j}]", f"{quoted(spelt(cell))} is not a number")

    def table(self, names: Any) -> Table:
        values = self._matrix()
        width = values.shape[1]
        if names is not None:
            are_text = isinstance(names, list) and len(names) == width
            are_text = are_text and all(isinstance(name, str) for name in names)
            if not are_text or len(set(names)) < width:
                raise Invalid(
                    f"`feature_names` must be {width} distinct names, one for each column."
                )
        header = unique_names(names) if names else None

        def place(row: int, name: str) -> str:
            return f"data[{row}][{header.index(name) if header else name.removeprefix('x')}]"

        return Table(values, header, place)

    def _matrix(self) -> Floats:
        if len(self.pieces) < 2:
            return self.pieces[0] if self.pieces else np.empty((0, 0))
        # The pieces stay claimed: they are small, so the allocator may keep them when freed.
        self.allowance.keep(FLOAT_BYTES * self.n * self.pieces[0].shape[1])
        return np.concatenate(self.pieces)


def spelt(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    try:
        return value if isinstance(value, str) else orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # orjson reads deeper nesting than it writes
        return "[...]"
