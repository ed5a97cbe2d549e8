"""The quick way through JSON records that are flat, and all have the same keys in one order."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from service.core.kernels.cells import BLANK, OTHER, TEXT, WHOLE, split_records
from service.core.kernels.numerals import UNSURE
from service.core.types import FLOAT_BYTES, Floats
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.read.json_pieces import STRING, WINDOW_BYTES, WINDOWS_AT_ONCE
from service.tables.read.records import Values, typed
from service.tables.read.sheet import Irregular
from service.tables.read.spans import SPAN_BYTES, Cells, empty_spans, number_column

Span = tuple[int, int]

MOST_KEYS = 1000  # with more, a piece has too few records to gain
LEAST_MEMBER_BYTES = len('"":0,')
# What a piece takes while it is read, if its members are as short as can be.
BYTES_PER_BYTE = 1 + (FLOAT_BYTES + SPAN_BYTES + TEXT_CELL_BYTES) // LEAST_MEMBER_BYTES
_MEMBER = re.compile(rb"\s*+[{,]\s*+(%b)\s*+:\s*+(?:%b|[-+.\w]++)" % (STRING, STRING))
_START_OF_NULL = ord("n")


class FlatRecords(NamedTuple):
    columns: dict[str, Values]
    n: int
    end: int  # in the body: after the last record, and any blanks


def flat_pieces(
    body: bytes, spans: list[Span], joint: str, allowance: Allowance
) -> Iterator[tuple[Span, FlatRecords | None]]:
    """Each span, with the records at its start. None if any is unlike the first, or is cut short.

    `joint` is the character between two records.
    """
    read = partial(_flat_records, body, joint)
    for first in range(0, len(spans), WINDOWS_AT_ONCE):
        wave = spans[first : first + WINDOWS_AT_ONCE]
        length = sum(min(stop - start, WINDOW_BYTES) for start, stop in wave)
        with allowance.holding(BYTES_PER_BYTE * length):
            pieces = allowance.run.map(read, wave)
        yield from zip(wave, pieces, strict=True)


def _flat_records(body: bytes, joint: str, span: Span) -> FlatRecords | None:
    start, stop = span
    keys = _first_keys(body, start, stop) if stop - start <= WINDOW_BYTES else []
    if not keys:
        return None
    text = np.frombuffer(body, np.uint8)[start:stop]
    key_edges = np.cumsum([0, *map(len, keys)], dtype=np.int32)
    room = len(text) // (int(key_edges[-1]) + len(":0,") * len(keys)) + 1
    numbers = np.empty((len(keys), room))
    spans = empty_spans(room, len(keys))
    kinds = np.zeros(len(keys), np.int32)
    joined = np.frombuffer(b"".join(keys), np.uint8)
    end, n = split_records(text, ord(joint), joined, key_edges, numbers, spans, kinds)
    if end == UNSURE:
        return None
    cells = Cells(text, spans[:n], kinds)
    try:
        columns = {
            orjson.loads(key): _values(cells, j, numbers[j, :n]) for j, key in enumerate(keys)
        }
    except (orjson.JSONDecodeError, Irregular):
        return None
    return FlatRecords(columns, n, start + end)


def _first_keys(body: bytes, start: int, stop: int) -> list[bytes]:
    """As they are spelt, with their quotes. If any is missed, the kernel stops there."""
    keys: list[bytes] = []
    while len(keys) < MOST_KEYS and (member := _MEMBER.match(body, start, stop)):
        keys.append(member[1])
        start = member.end()
    return keys


def _values(cells: Cells, column: int, numbers: Floats) -> Values:
    """A column, just as `typed` would make it from orjson's values."""
    kinds = int(cells.kinds[column])
    filled = kinds & ~BLANK
    starts, ends = cells.edges(column)
    if filled == TEXT:
        is_present = cells.text.take(starts) != _START_OF_NULL
        return Values(cells.texts(column, is_present), has_floats=False)
    if not filled or filled & (TEXT | OTHER):
        text = cells.text.tobytes()
        spelt = (text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True))
        return typed(orjson.loads(b"[%b]" % b",".join(spelt)))
    series = number_column(numbers.copy(), has_gaps=bool(kinds & BLANK))
    if filled == WHOLE:
        return Values(series.cast(pl.Int128), has_floats=False)
    return Values(series, has_floats=True)
