"""JSON's rows of numbers, read straight into an array.

The kernel stops at the first row that it is not sure of, and leaves that to a general parser. So it
reports no errors, and needs no slow way for the rare number that is hard to round.
"""

import math
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from service.core.kernels.compiler import Array, OutVector, as_index, as_int, inner, kernel
from service.core.kernels.lanes import intrinsic

Text = Annotated[Array, types.Array(types.uint8, 1, "C", readonly=True)]

UNSURE = -1  # in place of a position
MOST_EXPONENT = 250  # of ten. Within it, no step of `_scaled` overflows or loses digits
DOUBT = 2.0**-98  # above the relative error of `_scaled` before it rounds

_ZERO, _POINT, _MINUS, _PLUS, _COMMA, _OPEN, _CLOSE, _SPACE = b"0.-+,[] "
_EXPONENTS = tuple(b"eE")
_BLANKS = tuple(b" \t\r\n")
_NULL = int.from_bytes(b"null", "little")
_EACH_BYTE = 0x0101010101010101
_LOW_HALVES = 0x0F * _EACH_BYTE
MOST_DIGITS = 19  # that always fit in 64 bits
_unsigned: Any = np.uint64

_WHOLE_POWERS = np.array([10**count for count in range(9)], np.uint64)
# A value below this has room for so many more digits.
_ROOM = np.array([10 ** (MOST_DIGITS - count) for count in range(9)], np.uint64)
# Each power of ten as a float, and what that float lacks.
_POWERS = np.array(
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** each for each in range(-MOST_EXPONENT, MOST_EXPONENT + 1))
    ]
)


@intrinsic
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float64(types.float64, types.float64, types.float64), generate


@inner
def _byte(text: Array, at: int) -> int:
    """0 past the end, which belongs to no token."""
    return as_int(text[as_index(at)]) if at < len(text) else 0


@inner
def _word(text: Array, at: int) -> int:
    """Eight bytes, the first lowest."""
    word = 0
    if at + 8 <= len(text):  # LLVM makes this one load
        for place in range(8):
            word |= as_int(text[as_index(at + place)]) << 8 * place
    else:
        for place in range(len(text) - at):
            word |= as_int(text[as_index(at + place)]) << 8 * place
    return word


@inner
def _past_blanks(text: Array, at: int) -> int:
    while _byte(text, at) <= _SPACE and _byte(text, at) in _BLANKS:
        at += 1
    return at


@inner
def _whole(text: Array, start: int) -> tuple[int, Any]:
    """Where a run of digits ends, and its value. They are few, and so taken one by one."""
    at = start
    value = _unsigned(0)
    while 0 <= _byte(text, at) - _ZERO <= 9:
        value = value * _unsigned(10) + _unsigned(_byte(text, at) - _ZERO)
        at += 1
    return at if 0 < at - start <= MOST_DIGITS else UNSURE, value


@inner
def _fraction(text: Array, start: int, value: Any) -> tuple[int, Any]:
    """As `_whole`, but the digits continue `value`. They go eight at a time (Lemire 2021)."""
    at = start
    while True:
        digits = _word(text, at) ^ _ZERO * _EACH_BYTE
        above_nine = (digits & _LOW_HALVES) + 6 * _EACH_BYTE
        others = (digits | above_nine) & ~_LOW_HALVES  # 0 in each byte that held a digit
        count = trailing_zeros(others) >> 3
        if value >= _ROOM[as_index(count)]:
            return UNSURE, value
        if others == 0:
            value = value * _WHOLE_POWERS[8] + _of_eight(digits)
            at += 8
        else:
            digits = digits << 8 << 8 * (7 - count)  # in two steps, since 64 is too far for one
            value = value * _WHOLE_POWERS[as_index(count)] + _of_eight(digits)
            return at + count if at + count > start else UNSURE, value


@inner
def _of_eight(digits: int) -> Any:
    """The number that has a digit in each byte."""
    pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
    fours = (pairs * 100 + (pairs >> 16)) & 0x0000FFFF0000FFFF
    return _unsigned((fours * 10_000 + (fours >> 32)) & 0xFFFFFFFF)


@inner
def _scaled(digits: Any, exponent: int) -> float:
    """The float nearest to digits * 10^exponent, or NaN if the product is all but a tie.

    Each factor is a sum of two floats, so the product has twice a float's digits (Dekker 1971).
    """
    high = np.float64(digits)
    if exponent == 0:
        return high
    if abs(exponent) > MOST_EXPONENT:
        return math.nan
    low = np.float64(as_int(digits - _unsigned(high)))
    power = _POWERS[as_index(exponent + MOST_EXPONENT), 0]
    lack = _POWERS[as_index(exponent + MOST_EXPONENT), 1]
    product = high * power
    rest = _fused(high, power, -product) + (high * lack + low * power)
    above = product + (rest + product * DOUBT)
    below = product + (rest - product * DOUBT)
    return above if above == below else math.nan


@inner
def _number(text: Array, at: int) -> tuple[int, float]:
    """Where it ends, and its value, which is NaN for null."""
    is_negative = as_int(_byte(text, at) == _MINUS)
    start = at + is_negative
    end, digits = _whole(text, start)
    if end == UNSURE:
        return at + len("null") if _word(text, at) & 0xFFFFFFFF == _NULL else UNSURE, math.nan
    if end > start + 1 and _byte(text, start) == _ZERO:
        return UNSURE, math.nan
    exponent = 0
    if _byte(text, end) == _POINT:
        start = end + 1
        end, digits = _fraction(text, start, digits)
        exponent = start - end
    if end != UNSURE and _byte(text, end) in _EXPONENTS:
        first = _byte(text, end + 1)
        end, power = _whole(text, end + 1 + as_int(first in (_MINUS, _PLUS)))
        size = as_int(min(power, _unsigned(len(text) + MOST_EXPONENT)))  # any more is as bad
        exponent += -size if first == _MINUS else size
    value = _scaled(digits, exponent)
    sign = 1 - 2 * is_negative  # with no branch, which half of all numbers would mispredict
    return UNSURE if math.isnan(value) else end, sign * value


@kernel
def read_rows(text: Text, is_flat: bool, out: OutVector) -> tuple[int, int, int]:
    """Reads equally wide rows, or single numbers, from just after the text's first byte.

    Returns the position of the comma or bracket after the last, their count, and their width.
    `out` needs a place for every second byte.
    """
    end = rows = width = 0
    while True:
        at = _past_blanks(text, end + 1)
        if not is_flat:
            if _byte(text, at) != _OPEN:
                return end, rows, width
            at += 1
        cells = 0
        while True:
            at, value = _number(text, _past_blanks(text, at))
            if at == UNSURE:
                return end, rows, width
            out[as_index(rows * width + cells)] = value
            cells += 1
            at = _past_blanks(text, at)
            if is_flat or _byte(text, at) != _COMMA:
                break
            at += 1
        if not is_flat:
            if _byte(text, at) != _CLOSE or (rows and cells != width):
                return end, rows, width
            at = _past_blanks(text, at + 1)
        if _byte(text, at) not in (_COMMA, _CLOSE):
            return end, rows, width
        end = at
        rows += 1
        width = cells
        if _byte(text, at) == _CLOSE:
            return end, rows, width
