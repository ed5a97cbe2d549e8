"""A SIMD vector for Numba: several registers of floats, with arithmetic on all lanes at once.

A scalar operand is broadcast. Offsets count elements from the start of a C-ordered array.

Each `@intrinsic` is called by Numba with the types of its arguments. It returns its signature, and
a `generate` function that emits the LLVM instructions.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

_features = numba.config.CPU_FEATURES
_features = get_host_cpu_features() if _features is None else _features
# Four vectors must stay in registers: 16 of AVX-512's or NEON's 32, and 8 of AVX2's 16.
BYTES = 256 if "+avx512f" in _features else 64
SINGLES = BYTES // 4  # lanes in a vector of float32
DOUBLES = BYTES // 8  # lanes in a vector of float64
MULTIPLIES_BYTES = "+avx512vnni" in _features  # four times as fast as it does float32

# The lanes of two vectors of eight, taken in turns: their first halves, and their second halves.
_INTERLEAVED = ([0, 8, 1, 9, 2, 10, 3, 11], [4, 12, 5, 13, 6, 14, 7, 15])

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    scalar = context.cast(builder, value, given, lanes.dtype)
    one = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return _shuffle(builder, one, empty, [0] * lanes.count)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: int) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    vector = ir.VectorType(context.get_value_type(kind.dtype), count)
    return builder.bitcast(first, vector.as_pointer())


def _call(builder: Any, name: str, result: Any, operands: Sequence[Any]) -> Any:
    """Emit a call to the LLVM intrinsic with this full name, which returns the type `result`."""
    signature = ir.FunctionType(result, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _llvm(name: str) -> Callable[..., Any]:
    """An emitter of calls to the LLVM intrinsic of this name."""

    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        return _call(builder, full_name, kind, values)

    return emit


def _lanewise(emit: Callable[..., Any]) -> Any:
    """A function for kernels that applies `emit` to vectors, with any scalars broadcast."""

    def typed(_: Any, *operands: Any) -> Any:
        lanes = next(each for each in operands if isinstance(each, Lanes))

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, packed[0]), operands, strict=True)
            return emit(builder, *(_broadcast(context, builder, *each, lanes) for each in given))

        return lanes(types.StarArgTuple.from_types(operands)), generate

    return intrinsic(typed)


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _unless_nan(builder: Any, a: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("ord", a, a), a, otherwise)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return _if_less(builder, a, b, a, b)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _if_less(builder, b, a, a, b)


if_less = _lanewise(_if_less)  # (a, b, then, otherwise)
unless_nan = _lanewise(_unless_nan)  # (a, otherwise)
minimum = _lanewise(_minimum)  # b, if either is NaN
maximum = _lanewise(_maximum)
multiply_add = _lanewise(_llvm("fmuladd"))
absolute = _lanewise(_llvm("fabs"))
sqrt = _lanewise(_llvm("sqrt"))
rounded = _lanewise(_llvm("rint"))


def _add_byte_products(builder: Any, unsigned: Any, signed: Any, sums: Any) -> Any:
    """Each int32 lane holds four bytes. Their four products are added to the lane's sum."""
    if not MULTIPLIES_BYTES:
        for shift in (0, 8, 16, 24):
            up, down = sums.type(shift), sums.type(24)
            first = builder.lshr(builder.shl(unsigned, up), down)
            second = builder.ashr(builder.shl(signed, up), down)
            sums = builder.add(sums, builder.mul(first, second))
        return sums
    register = ir.VectorType(ir.IntType(32), 16)
    parts = []
    for start in range(0, SINGLES, 16):
        order = list(range(start, start + 16))
        operands = [_shuffle(builder, each, each, order) for each in (sums, unsigned, signed)]
        parts.append(_call(builder, "llvm.x86.avx512.vpdpbusd.512", register, operands))
    low = _shuffle(builder, parts[0], parts[1], list(range(32)))
    high = _shuffle(builder, parts[2], parts[3], list(range(32)))
    return _shuffle(builder, low, high, list(range(64)))


add_byte_products = _lanewise(_add_byte_products)  # (unsigned, signed, sums)


def _define_operator(symbol: Any, instruction: Any) -> None:
    """Make a Python operator work on vectors."""
    apply = _lanewise(instruction)

    @overload(symbol, jit_options={"forceinline": True, "no_cfunc_wrapper": True})
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        if isinstance(a, Lanes) or isinstance(b, Lanes):
            return lambda a, b: apply(a, b)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """A whole vector of the array's own type."""
    lanes = Lanes(array.dtype, BYTES * 8 // array.dtype.bitwidth)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(
            _address(context, builder, array, values[0], values[1], lanes.count), align=4
        )

    return lanes(array, types.intp), generate


@intrinsic
def load_eight(_: Any, array: Any, offset: Any) -> Any:
    """Eight values, widened to float64."""
    lanes = Lanes(types.float64, 8)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, values[0], values[1], 8), align=4)
        wide = context.get_value_type(lanes)
        return loaded if loaded.type == wide else builder.fpext(loaded, wide)

    return lanes(array, types.intp), generate


@intrinsic
def load_sixteen(_: Any, array: Any, offset: Any) -> Any:
    """Sixteen values of the array's own type."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], 16), align=1)

    return Lanes(array.dtype, 16)(array, types.intp), generate


@intrinsic
def load_down(_: Any, tile: Any, offset: Any) -> Any:
    """One lane of eight successive rows of a float64 tile."""
    lanes = Lanes(types.float64, 8)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        top = builder.gep(context.make_array(tile)(context, builder, values[0]).data, [values[1]])
        column = context.get_value_type(lanes)(ir.Undefined)
        for row in range(8):
            cell = builder.load(builder.gep(top, [cgutils.intp_t(row * DOUBLES)]))
            column = builder.insert_element(column, cell, cgutils.int32_t(row))
        return column

    return lanes(tile, types.intp), generate


def _store(context: Any, builder: Any, kind: Any, array: Any, offset: Any, vector: Any) -> None:
    address = _address(context, builder, kind, array, offset, vector.type.count)
    builder.store(vector, address, align=1)


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _store(context, builder, array, *values)

    return types.void(array, types.intp, lanes), generate


def _first_of_eight(context: Any, builder: Any, count: Any) -> Any:
    """A mask of so many lanes."""
    counts = _broadcast(context, builder, count, types.int64, Lanes(types.int64, 8))
    return builder.icmp_signed("<", counts.type(list(range(8))), counts)


def _masked(builder: Any, access: str, vector: Any, result: Any, operands: list[Any]) -> Any:
    name = f"llvm.masked.{access}.v8{vector.element.intrinsic_name}.p0"
    return _call(builder, name, result, operands)


@intrinsic
def load_some(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """As `load_eight`, but past `count` values nothing is read, and the lanes are 0."""
    lanes = Lanes(types.float64, 8)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], 8)
        own = ir.VectorType(context.get_value_type(array.dtype), 8)
        mask = _first_of_eight(context, builder, values[2])
        loaded = _masked(builder, "load", own, own, [address, cgutils.int32_t(1), mask, own(None)])
        wide = context.get_value_type(lanes)
        return loaded if own == wide else builder.fpext(loaded, wide)

    return lanes(array, types.intp, types.int64), generate


@intrinsic
def store_some(_: Any, array: Any, offset: Any, count: Any, lanes: Any) -> Any:
    """Write the first `count` of eight lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], 8)
        mask = _first_of_eight(context, builder, values[2])
        operands = [values[3], address, cgutils.int32_t(1), mask]
        _masked(builder, "store", values[3].type, ir.VoidType(), operands)

    return types.void(array, types.intp, types.int64, lanes), generate


@intrinsic
def store_bytes(_: Any, words: Any, offset: Any, lanes: Any) -> Any:
    """Write whole numbers as a byte each, four to an element of an int32 array."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = builder.fptosi(values[2], ir.VectorType(ir.IntType(32), lanes.count))
        narrow = builder.trunc(whole, ir.VectorType(ir.IntType(8), lanes.count))
        packed = builder.bitcast(narrow, ir.VectorType(ir.IntType(32), lanes.count // 4))
        _store(context, builder, words, values[0], values[1], packed)

    return types.void(words, types.intp, lanes), generate


@intrinsic
def as_singles(_: Any, lanes: Any) -> Any:
    """Lanes of int32, as float32."""
    singles = Lanes(types.float32, lanes.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(singles))

    return singles(lanes), generate


@intrinsic
def store_transposed(_: Any, tile: Any, offset: Any, lanes: Any, rows: Any) -> Any:
    """Write eight rows of eight float64 as eight columns of a tile, in its own type."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        own = ir.VectorType(context.get_value_type(tile.dtype), 8)
        square = cgutils.unpack_tuple(builder, values[3])
        square = [row if row.type == own else builder.fptrunc(row, own) for row in square]
        for _ in range(3):  # three perfect shuffles make a transpose
            pairs = zip(square[:4], square[4:], strict=True)
            square = [_shuffle(builder, *pair, half) for pair in pairs for half in _INTERLEAVED]
        for j, column in enumerate(square):
            place = builder.add(values[1], builder.mul(values[2], cgutils.intp_t(j)))
            _store(context, builder, tile, values[0], place, column)

    return types.void(tile, types.intp, types.intp, rows), generate


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """The value in every lane of a vector such as `load(like, ...)` gives."""
    lanes = Lanes(like.dtype, BYTES * 8 // like.dtype.bitwidth)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], value, lanes)

    return lanes(like, value), generate


@intrinsic
def eight_of(_: Any, value: Any) -> Any:
    """The value in every lane of a vector such as `load_eight` gives."""
    lanes = Lanes(types.float64, 8)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[0], value, lanes)

    return lanes(value), generate


@intrinsic
def shifted(_: Any, earlier: Any, lanes: Any) -> Any:
    """Each lane moves up by one, and the last of `earlier` comes first."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        order = list(range(lanes.count - 1, 2 * lanes.count - 1))
        return _shuffle(builder, values[0], values[1], order)

    return lanes(earlier, lanes), generate


def _low_and_high(count: int) -> tuple[list[int], list[int]]:
    return list(range(count // 2)), list(range(count // 2, count))


def _even_and_odd(count: int) -> tuple[list[int], list[int]]:
    return list(range(0, count, 2)), list(range(1, count, 2))


def _folding(combine: Callable[..., Any], halves_of: Callable[[int], Sequence[list[int]]]) -> Any:
    """A function for kernels that combines a vector's two halves until one lane is left."""

    def typed(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            vector = values[0]
            while (count := vector.type.count) > 1:
                halves = [_shuffle(builder, vector, vector, half) for half in halves_of(count)]
                vector = combine(builder, *halves)
            return builder.extract_element(vector, ir.IntType(32)(0))

        return lanes.dtype(lanes), generate

    return intrinsic(typed)


greatest = _folding(_maximum, _low_and_high)
smallest = _folding(_minimum, _low_and_high)
total = _folding(ir.IRBuilder.fadd, _even_and_odd)  # by pairs of neighbours, as NumPy adds
quick_total = _folding(ir.IRBuilder.fadd, _low_and_high)


@intrinsic
def squared_lengths(_: Any, vectors: Any) -> Any:
    """From a tuple of eight vectors of eight lanes, one with their squared lengths."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums = [builder.fmul(each, each) for each in cgutils.unpack_tuple(builder, values[0])]
        orders = _even_and_odd(16)  # of two vectors together
        while len(sums) > 1:
            pairs = zip(sums[::2], sums[1::2], strict=True)
            halves = ([_shuffle(builder, *pair, half) for half in orders] for pair in pairs)
            sums = [builder.fadd(*each) for each in halves]
        return sums[0]

    return vectors.dtype(vectors), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element's cache line from memory."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], 1)
        address = builder.bitcast(address, cgutils.voidptr_t)
        to_read, into_every_level, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        operands = [address, to_read, into_every_level, as_data]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), operands)

    return types.void(array, types.intp), generate


@intrinsic
def lanes_within(_: Any, lanes: Any, bounds: Any) -> Any:
    """A bit for each lane that is not above its bound."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bound = _broadcast(context, builder, values[1], bounds, lanes)
        bits = builder.fcmp_unordered("<=", values[0], bound)
        return builder.zext(builder.bitcast(bits, ir.IntType(lanes.count)), ir.IntType(64))

    return types.int64(lanes, bounds), generate


@intrinsic
def if_set(_: Any, bits: Any, lanes: Any, otherwise: Any) -> Any:
    """The lanes whose bits are set, and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        mask = builder.trunc(values[0], ir.IntType(lanes.count))
        mask = builder.bitcast(mask, ir.VectorType(ir.IntType(1), lanes.count))
        rest = _broadcast(context, builder, values[2], otherwise, lanes)
        return builder.select(mask, values[1], rest)

    return lanes(types.int64, lanes, otherwise), generate


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(word), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set. There must be one."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate
