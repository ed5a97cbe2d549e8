"""The cells of CSV and JSON, with their numbers read straight into arrays.

Each kernel reads only the plainest spelling of its format, and stops where it is unsure. A general
parser then reads that part, or words the error.
"""

import math

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Bytes,
    IndexTable,
    Indices,
    OutBytes,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutVector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.numerals import UNSURE, byte_at, number_at, word_at
from service.core.types import EXACT_IN_FLOATS

# What a column was seen to hold, a bit each.
BLANK, WHOLE, FRACTION, TEXT, OTHER = 1, 2, 4, 8, 16

# The number in place of a cell that has none. As in R, it is a NaN that no text spells.
GAP_BITS = 0x7FF8_0000_0000_0001
GAP = float(np.int64(GAP_BITS).view(np.float64))

_POINT, _COMMA, _COLON, _QUOTE, _BACKSLASH, _SPACE, _RETURN, _FEED = b'.,:"\\ \r\n'
_OPEN, _CLOSE, _OPEN_BRACE, _CLOSE_BRACE, _TILDE = b"[]{}~"
_BLANKS = tuple(b" \t\r\n")
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_FOUR_BYTES = 2**32 - 1
_FIVE_BYTES = 2**40 - 1


@inner
def _past_blanks(text: Array, at: int) -> int:
    while byte_at(text, at) <= _SPACE and byte_at(text, at) in _BLANKS:
        at += 1
    return at


@inner
def _is_null(text: Array, at: int) -> bool:
    return word_at(text, at) & _FOUR_BYTES == _NULL


@kernel
def read_rows(text: Bytes, is_flat: bool, out: OutVector) -> tuple[int, int, int]:
    """Reads equally wide rows, or single numbers, from just after the text's first byte.

    Returns the position of the comma or bracket after the last, their count, and their width.
    `out` needs a place for every second byte.
    """
    end = rows = width = 0
    while True:
        at = _past_blanks(text, end + 1)
        if not is_flat:
            if byte_at(text, at) != _OPEN:
                return end, rows, width
            at += 1
        cells = 0
        while True:
            start = _past_blanks(text, at)
            at, value, _ = number_at(text, start, _POINT)
            if math.isnan(value):
                if not _is_null(text, start):
                    return end, rows, width
                at = start + len("null")
            out[as_index(rows * width + cells)] = value
            cells += 1
            at = _past_blanks(text, at)
            if is_flat or byte_at(text, at) != _COMMA:
                break
            at += 1
        if not is_flat:
            if byte_at(text, at) != _CLOSE or (rows and cells != width):
                return end, rows, width
            at = _past_blanks(text, at + 1)
        if byte_at(text, at) not in (_COMMA, _CLOSE):
            return end, rows, width
        end = at
        rows += 1
        width = cells
        if byte_at(text, at) == _CLOSE:
            return end, rows, width


@inner
def _past_key(text: Array, at: int, keys: Array, start: int, end: int) -> int:
    """Where the value starts, if `keys[start:end]` and a colon come next."""
    at = _past_blanks(text, at)
    if at + end - start > len(text):
        return UNSURE
    differences = 0
    for place in range(end - start):
        differences |= text[as_index(at + place)] ^ keys[as_index(start + place)]
    at = _past_blanks(text, at + end - start)
    return UNSURE if differences or byte_at(text, at) != _COLON else _past_blanks(text, at + 1)


@inner
def _scalar_end(text: Array, at: int) -> tuple[int, int]:
    """Where null, a truth value or a string ends, and its kind. A string with escapes is OTHER."""
    word = word_at(text, at)
    if word & _FOUR_BYTES in (_NULL, _TRUE):
        return at + 4, BLANK if word & _FOUR_BYTES == _NULL else TEXT
    if byte_at(text, at) != _QUOTE:
        return at + 5 if word & _FIVE_BYTES == _FALSE else UNSURE, TEXT
    kind = TEXT
    at += 1
    while byte_at(text, at) >= _SPACE and byte_at(text, at) != _QUOTE:
        if byte_at(text, at) == _BACKSLASH:
            kind = OTHER
            at += 1
        at += 1
    return at + 1 if byte_at(text, at) == _QUOTE else UNSURE, kind


@kernel
def split_records(
    text: Bytes,
    joint: int,
    keys: Bytes,
    key_edges: Indices,
    numbers: OutMatrix,
    spans: OutIndexTable,
    kinds: OutIndices,
) -> tuple[int, int]:
    """Reads flat JSON objects that have these keys in this order, with the byte `joint` between.

    Returns where the last is followed by something else, and their count. `numbers` (columns, rows)
    gets GAP for any other value, and a row of `spans` each value's start and end.
    """
    width = len(kinds)
    at = rows = 0
    while True:
        at = _past_blanks(text, at)
        for column in range(width):
            if byte_at(text, at) != (_COMMA if column else _OPEN_BRACE):
                return UNSURE, rows
            start = _past_key(text, at + 1, keys, key_edges[column], key_edges[column + 1])
            if start == UNSURE:
                return UNSURE, rows
            end, value, is_whole = number_at(text, start, _POINT)
            kind = WHOLE if is_whole else FRACTION
            if math.isnan(value):
                end, kind = _scalar_end(text, start)
                value = GAP
                if end == UNSURE:
                    return UNSURE, rows
            kinds[column] |= OTHER if abs(value) >= EXACT_IN_FLOATS else kind
            numbers[column, as_index(rows)] = value
            spans[as_index(rows), 2 * column] = start
            spans[as_index(rows), 2 * column + 1] = end
            at = _past_blanks(text, end)
        if byte_at(text, at) != _CLOSE_BRACE:
            return UNSURE, rows
        rows += 1
        at += 1
        while byte_at(text, at) != joint and byte_at(text, at) in _BLANKS:
            at += 1
        if byte_at(text, at) != joint:
            return at, rows
        at += 1


@inner
def _ends_cell(text: Array, at: int, separator: int) -> bool:
    byte = byte_at(text, at)
    return byte in (separator, _FEED, _RETURN) or at >= len(text)


@inner
def _cell_end(text: Array, at: int, separator: int) -> int:
    """Within quotes, a quote is doubled. Elsewhere it is a character like any other."""
    if byte_at(text, at) != _QUOTE:
        while not _ends_cell(text, at, separator):
            at += 1
        return at
    while byte_at(text, at) == _QUOTE:
        at += 1
        while byte_at(text, at) != _QUOTE:
            if at >= len(text):
                return UNSURE
            at += 1
        at += 1
    return at


@kernel
def split_lines(
    text: Bytes,
    separator: int,
    mark: int,
    places: Indices,
    numbers: OutMatrix,
    first: int,
    spans: OutIndexTable,
    kinds: OutIndices,
) -> int:
    """Reads CSV whose rows have a cell for each column, or are empty. Returns their count.

    A column with a place of 0 or more goes to `numbers[place, first:]`, GAP for any other cell.
    A row of `spans` gets each cell's start and end. Both have room for a row from each line.
    """
    width = len(kinds)
    at = rows = 0
    while at < len(text):
        line_start = at
        for column in range(width):
            if column and byte_at(text, at) == separator:
                at += 1
            elif at > line_start:
                return UNSURE
            while byte_at(text, at) == _SPACE:
                at += 1
            start = at
            place = places[column]
            value = math.nan
            is_whole = False
            if place >= 0:
                at, value, is_whole = number_at(text, start, mark)
            if math.isnan(value) or not _ends_cell(text, at, separator):
                at = _cell_end(text, start, separator)
                if at == UNSURE:
                    return UNSURE
                kinds[column] |= TEXT if at > start else BLANK
                value = GAP
            elif not is_whole:
                kinds[column] |= FRACTION
            if place >= 0:
                numbers[as_index(place), as_index(first + rows)] = value
            spans[as_index(rows), 2 * column] = start
            spans[as_index(rows), 2 * column + 1] = at
        at += byte_at(text, at) == _RETURN
        if at < len(text) and byte_at(text, at) != _FEED:
            return UNSURE
        at += 1
        rows += 1
    return rows


@inner
def _is_visible(byte: int) -> bool:
    return _SPACE < byte <= _TILDE


@kernel
def copy_cells(
    text: Bytes, spans: IndexTable, column: int, out: OutBytes, offsets: OutIndices
) -> bool:
    """A column's cells end to end, as Arrow lays text out, without quotes or their doubles.

    Returns whether any starts or ends with a space, or with what may be one outside ASCII.
    """
    length = offsets[0] = 0
    may_be_padded = False
    for row in range(len(spans)):
        at = as_int(spans[row, as_index(2 * column)])
        end = as_int(spans[row, as_index(2 * column + 1)])
        quotes = as_int(at < end and text[as_index(at)] == _QUOTE)
        at += quotes
        end -= quotes
        if at < end:
            may_be_padded |= not (_is_visible(text[as_index(at)]) & _is_visible(text[end - 1]))
        while at < end:
            byte = out[as_index(length)] = text[as_index(at)]
            length += 1
            at += 1
            if quotes and byte == _QUOTE:
                at += 1
        offsets[row + 1] = length
    return may_be_padded
