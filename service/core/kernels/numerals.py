"""A decimal number, spelt as in JSON, read by a kernel.

Whatever it is not sure of is left to a general parser. So it reports no errors, and needs no slow
way for the rare number that is hard to round.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from service.core.kernels.compiler import Array, as_index, as_int, inner
from service.core.kernels.lanes import intrinsic

UNSURE = -1  # in place of a position
MOST_EXPONENT = 250  # of ten. Within it, no step of `_scaled` overflows or loses digits
DOUBT = 2.0**-98  # above the relative error of `_scaled` before it rounds

_ZERO, _MINUS, _PLUS = b"0-+"
_EXPONENTS = tuple(b"eE")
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
def byte_at(text: Array, at: int) -> int:
    """0 past the end, which belongs to no token."""
    return as_int(text[as_index(at)]) if at < len(text) else 0


@inner
def word_at(text: Array, at: int) -> int:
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
def _whole(text: Array, start: int) -> tuple[int, Any]:
    """Where a run of digits ends, and its value. They are few, and so taken one by one."""
    at = start
    value = _unsigned(0)
    while 0 <= byte_at(text, at) - _ZERO <= 9:
        value = value * _unsigned(10) + _unsigned(byte_at(text, at) - _ZERO)
        at += 1
    return at if 0 < at - start <= MOST_DIGITS else UNSURE, value


@inner
def _fraction(text: Array, start: int, value: Any) -> tuple[int, Any]:
    """As `_whole`, but the digits continue `value`. They go eight at a time (Lemire 2021)."""
    at = start
    while True:
        digits = word_at(text, at) ^ _ZERO * _EACH_BYTE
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
def number_at(text: Array, at: int, mark: int) -> tuple[int, float, bool]:
    """Where it ends, its value or else NaN, and whether it has digits alone.

    The end must not depend on the value, or the next number would wait for this one's arithmetic.
    """
    is_negative = as_int(byte_at(text, at) == _MINUS)
    start = at + is_negative
    end, digits = _whole(text, start)
    if end == UNSURE or (end > start + 1 and byte_at(text, start) == _ZERO):
        return UNSURE, math.nan, False
    whole_end = end
    exponent = 0
    if byte_at(text, end) == mark:
        start = end + 1
        end, digits = _fraction(text, start, digits)
        exponent = start - end
    if end != UNSURE and byte_at(text, end) in _EXPONENTS:
        first = byte_at(text, end + 1)
        end, power = _whole(text, end + 1 + as_int(first in (_MINUS, _PLUS)))
        size = as_int(min(power, _unsigned(len(text) + MOST_EXPONENT)))  # any more is as bad
        exponent += -size if first == _MINUS else size
    value = math.nan if end == UNSURE else _scaled(digits, exponent)
    sign = 1 - 2 * is_negative  # with no branch, which half of all numbers would mispredict
    return end, sign * value, end == whole_end
