"""How kernels are declared and compiled.

A kernel's annotations are its Numba signature. `compile_all` builds exactly those and then forbids
any other, so that nothing compiles while a request waits.
"""

import gc
import inspect
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args

import joblib
import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

from service.core.kernels import cache

Function = TypeVar("Function", bound=Callable[..., Any])


def _given(dtype: Any, dimensions: int) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=True)


# Arrays in C order. A kernel writes only to those named Out. `Rows` compiles it for two types.
Array = NDArray[Any]
Rows = Annotated[Array, _given(types.float64, 2), _given(types.float32, 2)]
Matrix = Annotated[Array, _given(types.float64, 2)]
Vector = Annotated[Array, _given(types.float64, 1)]
Indices = Annotated[Array, _given(types.int32, 1)]
IndexTable = Annotated[Array, _given(types.int32, 2)]
Tables = Annotated[Array, _given(types.float64, 3)]
SingleVector = Annotated[Array, _given(types.float32, 1)]
SingleMatrix = Annotated[Array, _given(types.float32, 2)]
SingleTiles = Annotated[Array, _given(types.float32, 3)]
Bytes = Annotated[Array, _given(types.uint8, 1)]
Hashes = Annotated[Array, _given(types.uint32, 1)]
WordTable = Annotated[Array, _given(types.int64, 2)]
ByteTable = Annotated[Array, _given(types.uint8, 2)]
OutBytes = Annotated[Array, types.uint8[::1]]
OutHashes = Annotated[Array, types.uint32[::1]]
OutMatrix = Annotated[Array, types.float64[:, ::1]]
OutTables = Annotated[Array, types.float64[:, :, ::1]]
OutSingleMatrix = Annotated[Array, types.float32[:, ::1]]
OutVector = Annotated[Array, types.float64[::1]]
OutIndices = Annotated[Array, types.int32[::1]]
OutIndexTable = Annotated[Array, types.int32[:, ::1]]
Tiles = Tables  # (tiles, d, lanes), as `tiles.tiled` makes them
LaneSets = Hashes  # a bit for each lane of a tile
OutLaneSets = OutHashes
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# Numba types each variable once, and checks a signed index for being negative at every use.
as_int = cast(Callable[[Any], int], np.int64)
as_index = cast(Callable[[Any], int], np.uintp)

# These modules' kernels call one another, so one process compiles them all.
_CHAINED = {
    f"{__package__}.{name}" for name in ("nearest", "sums", "steps", "drafts", "moves", "descent")
}
MOST_HELPERS = 3  # processes that help on a first start. With more, that chain would end last
HELPER_SECONDS = 60  # how long one may lag behind; a module takes it under 5
YOUNG_OBJECTS = 100_000  # between searches for garbage, since most of what Numba makes lasts
# Loops that matter are unrolled by hand. LLVM's copies of the others make no kernel faster.
NO_UNROLLING = (
    "-unroll-runtime=false",
    "-unroll-allow-partial=false",
    "-force-vector-interleave=1",
    "-enable-epilogue-vectorization=false",
)
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

_uncompiled: list[Any] = []
_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """A loop that Python calls. It is serial and releases the GIL."""
    dispatcher: Any = numba.njit(nogil=True, **OPTIONS)(function)
    dispatcher._cache = cache.KernelCache(f"{function.__module__}.{function.__name__}")
    _uncompiled.append(dispatcher)
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """A part of a kernel. It cannot allocate, and so pays for no reference counts."""
    declare = register_jitable(_nrt=False, forceinline=True, **OPTIONS)
    return cast(Function, declare(function))


def allocating(function: Function) -> Function:
    """A part that allocates. It is compiled into kernels, and is plain Python outside them."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def in_kernels(twin: Callable[..., Any]) -> Callable[[Function], Function]:
    """Python calls the decorated function itself, and a kernel calls the kernel `twin` instead."""

    def declare(function: Function) -> Function:
        vars(function)["_numba_type_"] = numba.typeof(twin)
        return function

    return declare


def _choices(hint: Any) -> tuple[Any, ...]:
    return get_args(hint)[1:] or (_SCALARS[hint],)


def record_type(record: Any) -> Any:
    """The Numba type of a named tuple, from its annotations."""
    members = [_choices(hint)[0] for hint in record.__annotations__.values()]
    return types.NamedTuple(members, record)


def _signatures(dispatcher: Any) -> list[tuple[Any, ...]]:
    """One signature, or two if a parameter may have either of two types."""
    hints = [each.annotation for each in inspect.signature(dispatcher).parameters.values()]
    choices = list(map(_choices, hints))
    variants = range(max(map(len, choices)))
    return [tuple(choice[variant % len(choice)] for choice in choices) for variant in variants]


def compile_modules(modules: Collection[str]) -> None:
    for dispatcher in [each for each in _uncompiled if each.__module__ in modules]:
        for signature in _signatures(dispatcher):
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        _uncompiled.remove(dispatcher)


def compile_share(modules: list[str], tickets: int) -> None:
    """`tickets` is a pipe that several processes read. Each byte in it numbers one module."""
    while ticket := os.read(tickets, 1):
        compile_modules([modules[ticket[0]]])


@contextmanager
def in_haste() -> Iterator[None]:
    """Compile a fifth faster, with no unrolling and few searches for garbage.

    LLVM's options stay set afterwards.
    """
    for option in NO_UNROLLING:
        llvm.set_option("", option)
    usual = gc.get_threshold()
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _helper(modules: list[str], tickets: int) -> Iterator[None]:
    """Has another process fill the cache. Whatever it fails to do is just not cached."""
    try:
        process = subprocess.Popen(
            [sys.executable, "-m", str(__package__), *modules], stdin=tickets
        )
    except OSError:
        yield
        return
    try:
        yield
        with suppress(subprocess.TimeoutExpired):
            process.wait(HELPER_SECONDS)
    finally:
        process.kill()
        process.wait()


def _compile_with_helpers() -> None:
    sizes = {
        each.__module__: Path(each.__code__.co_filename).stat().st_size for each in _uncompiled
    }
    largest_first = sorted(sizes.keys() - _CHAINED, key=sizes.__getitem__, reverse=True)
    tickets, filling = os.pipe()
    os.write(filling, bytes(range(len(largest_first))))
    os.close(filling)
    with in_haste(), ExitStack() as helpers:
        helpers.callback(os.close, tickets)
        for _ in range(min(joblib.cpu_count() - 1, MOST_HELPERS, len(largest_first))):
            helpers.enter_context(_helper(largest_first, tickets))
        compile_modules(_CHAINED)
        compile_share(largest_first, tickets)


def compile_all() -> None:
    """Compile, or load from the cache, every kernel declared so far."""
    with _lock:
        if cache.is_empty():
            _compile_with_helpers()
        compile_modules({each.__module__ for each in _uncompiled})
