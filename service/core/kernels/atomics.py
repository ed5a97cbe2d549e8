"""Counters that several threads share within a kernel, in an array of int32.

Whatever a thread wrote before it changed a counter is seen by any thread that then reads it.
"""

from typing import Any

from numba import types

from service.core.kernels.lanes import intrinsic

_ORDER = "seq_cst"


def _place(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    counters = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(counters.data, [values[1]])


@intrinsic
def read(_: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_place(context, builder, signature, values), _ORDER, align=4)

    return types.int32(counters, types.intp), generate


@intrinsic
def add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Returns the counter's new value."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _place(context, builder, signature, values)
        return builder.add(builder.atomic_rmw("add", place, values[2], _ORDER), values[2])

    return types.int32(counters, types.intp, types.int32), generate


@intrinsic
def replace(_: Any, counters: Any, index: Any, old: Any, new: Any) -> Any:
    """Sets the counter if it still has the old value. Says whether it had."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _place(context, builder, signature, values)
        return builder.extract_value(builder.cmpxchg(place, values[2], values[3], _ORDER), 1)

    return types.boolean(counters, types.intp, types.int32, types.int32), generate
