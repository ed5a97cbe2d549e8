"""Powers of float64 lanes, by series. The C library's would be called for one lane at a time."""

import math
from typing import Any

from llvmlite import ir

from service.core.kernels.compiler import inner
from service.core.kernels.lanes import DOUBLES, intrinsic, maximum, multiply_add, rounded

FRACTION_BITS = 52  # of a float64
BIAS = 1023  # of its exponent
# Series, highest power first, with the terms that reach float64: of log2((1 + s) / (1 - s)) / s in
# s^2 for |s| <= 0.18, and of 2^x for |x| <= 1/2.
_LOGARITHM = tuple(2 / math.log(2) / (2 * i + 1) for i in reversed(range(10)))
_EXPONENTIAL = tuple(math.log(2) ** i / math.factorial(i) for i in reversed(range(13)))
_WORDS = ir.VectorType(ir.IntType(64), DOUBLES)


@intrinsic
def _whole_log2(_: Any, lanes: Any) -> Any:
    """Of positive numbers, rounded down."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], _WORDS), _WORDS(FRACTION_BITS))
        return builder.sitofp(builder.sub(biased, _WORDS(BIAS)), values[0].type)

    return lanes(lanes), generate


@intrinsic
def _whole_exp2(_: Any, lanes: Any) -> Any:
    """2^x for whole numbers from -BIAS, which gives 0, to BIAS."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        floats = values[0].type
        # The sum has x + BIAS in its lowest bits. AVX2 would convert to int64 a lane at a time.
        biased = builder.fadd(values[0], floats(2.0**FRACTION_BITS + BIAS))
        bits = builder.shl(builder.bitcast(biased, _WORDS), _WORDS(FRACTION_BITS))
        return builder.bitcast(bits, floats)

    return lanes(lanes), generate


@inner
def exp2(x: Any) -> Any:
    """2^x, for x from -BIAS to BIAS."""
    whole = rounded(x)
    rest = x - whole
    series = rest * 0.0
    for coefficient in _EXPONENTIAL:
        series = multiply_add(series, rest, coefficient)
    return series * _whole_exp2(whole)


@inner
def raised(x: Any, power: float) -> Any:
    """x^power, for x >= 0 and a result of at most 1. Any x under 1e-308 counts as about that."""
    whole = _whole_log2(x * math.sqrt(2))
    rest = x * _whole_exp2(0.0 - whole)
    s = (rest - 1.0) / (rest + 1.0)
    series = s * 0.0
    for coefficient in _LOGARITHM:
        series = multiply_add(series, s * s, coefficient)
    log2 = multiply_add(series, s, whole)
    return exp2(maximum(log2 * power, -BIAS))
