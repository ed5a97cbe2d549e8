"""A pass over a worksheet's XML that finds how far its cells reach, without parsing them."""

from service.core.kernels.compiler import Array, Bytes, Vector, as_index, inner, kernel

LONGEST_ATTRIBUTES = 200  # bytes of a tag after the attribute in hand
LONGEST_NUMBER = 10  # letters or digits
_LOWER_CASE = 0x20  # the bit that a small letter has
_EQUALS, _SLASH, _TAG_END, _QUOTE, _APOSTROPHE = b"=/>\"'"
_A, _C, _R, _S, _T, _V, _Z, _ZERO, _NINE = b"acrstvz09"


@inner
def _at(xml: Array, place: int) -> int:
    """0 outside the text."""
    return int(xml[as_index(place)]) if 0 <= place < len(xml) else 0


@inner
def _is_quote(byte: int) -> bool:
    return byte in (_QUOTE, _APOSTROPHE)


@inner
def _counted(xml: Array, start: int, first: int, last: int, case_bit: int) -> tuple[int, int]:
    """The number that the symbols from `first` to `last` spell, and where they end.

    Letters count from 1, as a sheet's columns do, and digits from 0.
    """
    number = 0
    end = start
    while end < start + LONGEST_NUMBER and first <= _at(xml, end) | case_bit <= last:
        symbol = (_at(xml, end) | case_bit) - first + (1 if case_bit else 0)
        number = number * (last - first + 1) + symbol
        end += 1
    return number, end


@inner
def _content(xml: Array, start: int) -> int:
    """Where the content of the tag around `start` begins, or -1 if it has none."""
    for place in range(start, min(start + LONGEST_ATTRIBUTES, len(xml))):
        if xml[as_index(place)] == _TAG_END:
            return -1 if _at(xml, place - 1) == _SLASH else place + 1
    return -1


@kernel
def sheet_extent(xml: Bytes, string_lengths: Vector) -> tuple[int, int, int, float]:
    """The last row and column that a cell names, the filled cells, and their shared text's bytes.

    A reference past the end of `string_lengths` takes the last of them.
    """
    rows = columns = addressed = closed = 0
    text_bytes = 0.0
    for place in range(len(xml)):
        byte = xml[as_index(place)]
        if byte == _SLASH:  # a cell need not give its address
            closed += _at(xml, place + 1) == _C and _at(xml, place + 2) == _TAG_END
        if byte != _EQUALS or not _is_quote(_at(xml, place + 1)):
            continue
        attribute = _at(xml, place - 1)
        if attribute == _R:  # r="B7"
            column, end = _counted(xml, place + 2, _A, _Z, _LOWER_CASE)
            row, end = _counted(xml, end, _ZERO, _NINE, 0)
            if column and row and _content(xml, end) >= 0:
                rows = max(rows, row)
                columns = max(columns, column)
                addressed += 1
        elif attribute == _T and _at(xml, place + 2) == _S and _is_quote(_at(xml, place + 3)):
            value = _content(xml, place)  # t="s"><v>12</v>
            digits = _content(xml, value) if value >= 0 else -1
            if _at(xml, digits - 2) == _V:
                string, _ = _counted(xml, digits, _ZERO, _NINE, 0)
                text_bytes += string_lengths[min(string, len(string_lengths) - 1)]
    return rows, columns, max(addressed, closed), text_bytes
