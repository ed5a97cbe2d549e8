"""NDJSON: one JSON object on each line."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import orjson

from service.errors import Malformed
from service.tables.allowance import Allowance
from service.tables.read.json_pieces import WINDOW_BYTES, next_piece, parsing
from service.tables.read.json_records import Span, flat_pieces
from service.tables.read.reading import Body, Reading
from service.tables.read.records import Records
from service.tables.read.unpacking import as_utf8, count_bytes, end_of_lines, text_start
from service.tables.table import Table


def read_ndjson(body: Body, reading: Reading) -> Table:
    with as_utf8(body, reading) as text:
        return _read(bytes(text), reading.allowance)


def _read(body: bytes, allowance: Allowance) -> Table:
    records = Records(allowance)
    line_numbers: list[Sequence[int]] = []  # of each piece's records
    first = 1
    for (start, end), flat in flat_pieces(body, list(_spans(body)), "\n", allowance):
        feeds = count_bytes(memoryview(body)[start:end], "\n", allowance)
        is_whole = flat and flat.end == end and flat.n == feeds + 1
        if flat and is_whole and records.add_columns(flat.columns, flat.n):
            line_numbers.append(range(first, first + flat.n))
            first += flat.n
            continue
        with parsing(end - start, allowance):
            lines = body[start : end + 1].splitlines()
            numbers, rows = _records(lines, first, allowance)
            records.add(rows)
        line_numbers.append(numbers)
        first += len(lines)
    return records.table(lambda row: f"line {_item(line_numbers, row)}")


def _spans(body: bytes) -> Iterator[Span]:
    """Of whole lines, without the last line feed."""
    start = text_start(body)
    while start < len(body):
        end = end_of_lines(body, start, WINDOW_BYTES)
        yield start, end - 1 if body.endswith((b"\n", b"\r"), start, end) else end
        start = end


def _item(pieces: list[Sequence[int]], position: int) -> int:
    for piece in pieces:
        if position < len(piece):
            break
        position -= len(piece)
    return piece[position]


def _records(
    lines: list[bytes], first: int, allowance: Allowance
) -> tuple[Sequence[int], list[Any]]:
    """The numbers of the lines that are not blank, counted from `first`, and their values."""
    if max(map(len, lines)) <= WINDOW_BYTES:
        with suppress(orjson.JSONDecodeError):  # a line is blank, or wrong
            return range(first, first + len(lines)), list(map(orjson.loads, lines))
    numbers = array("q", (number for number, line in enumerate(lines, first) if line.strip()))
    allowance.keep(numbers.itemsize * len(numbers))
    return numbers, [_record(lines[number - first], number, allowance) for number in numbers]


def _record(line: bytes, number: int, allowance: Allowance) -> Any:
    if len(line) > WINDOW_BYTES:
        next_piece(line, 0, allowance)  # refuses more values than one parse may take
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise Malformed(
            f"Line {number} is not valid JSON: {error.msg}. NDJSON holds one object on each line."
        ) from None
