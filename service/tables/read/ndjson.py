"""NDJSON: one JSON object on each line."""

import codecs
from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson

from service.errors import Malformed
from service.tables.allowance import Allowance
from service.tables.read.json_pieces import WINDOW_BYTES, next_piece, parsing
from service.tables.read.reading import Body, Reading
from service.tables.read.records import Records
from service.tables.read.unpacking import as_utf8, end_of_lines
from service.tables.table import Table


def read_ndjson(body: Body, reading: Reading) -> Table:
    with as_utf8(body, reading) as text:
        return _read(text, reading.allowance)


def _read(body: bytes, allowance: Allowance) -> Table:
    records = Records(allowance)
    line_numbers = array("q")  # of each record
    first = 1
    start = len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
    while start < len(body):
        end = end_of_lines(body, start, WINDOW_BYTES)
        with parsing(end - start, allowance):
            lines = body[start:end].splitlines()
            numbers, rows = _records(lines, first, allowance)
            allowance.keep(line_numbers.itemsize * len(rows))
            line_numbers.extend(numbers)
            records.add(rows)
        first += len(lines)
        start = end
    return records.table(lambda row: f"line {line_numbers[row]}")


def _records(
    lines: list[bytes], first: int, allowance: Allowance
) -> tuple[Sequence[int], list[Any]]:
    """The numbers of the lines that are not blank, counted from `first`, and their values."""
    if max(map(len, lines)) <= WINDOW_BYTES:
        with suppress(orjson.JSONDecodeError):  # a line is blank, or wrong
            return range(first, first + len(lines)), list(map(orjson.loads, lines))
    numbers = [number for number, line in enumerate(lines, first) if line.strip()]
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
