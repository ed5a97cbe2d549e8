"""How kernels are declared, compiled and cached.

A kernel's annotations are its Numba signature. `compile_all` builds exactly those and then forbids
any other, so that nothing compiles while a request waits.
"""

import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numpy.typing import NDArray
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


def _given(dtype: Any, dimensions: int) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=True)


Array = NDArray[Any]
Rows = Annotated[Array, _given(types.float64, 2), _given(types.float32, 2)]
Matrix = Annotated[Array, _given(types.float64, 2)]
Vector = Annotated[Array, _given(types.float64, 1)]
Indices = Annotated[Array, _given(types.int32, 1)]
IndexTable = Annotated[Array, _given(types.int32, 2)]
Tiles = Annotated[Array, _given(types.float64, 3)]
OutMatrix = Annotated[Array, types.float64[:, ::1]]
OutVector = Annotated[Array, types.float64[::1]]
OutIndices = Annotated[Array, types.int32[::1]]
OutIndexTable = Annotated[Array, types.int32[:, ::1]]
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# Numba misses an edit to a function inlined from another file, so the folder is named by them all.
_sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("partita"))
numba.config.CACHE_DIR = str(_root / hashlib.sha256(_sources).hexdigest()[:16])

_kernels: list[Any] = []


def kernel(function: Function) -> Function:
    """A loop that Python calls. It is serial and releases the GIL."""
    _kernels.append(numba.njit(nogil=True, cache=True, error_model="numpy")(function))
    return cast(Function, _kernels[-1])


def inner(function: Function) -> Function:
    """A part of a kernel. It cannot allocate, and so pays for no reference counts."""
    declare = register_jitable(_nrt=False, forceinline=True, error_model="numpy")
    return cast(Function, declare(function))


def allocating(function: Function) -> Function:
    """A part that allocates. It is compiled into kernels, and is plain Python outside them."""
    return cast(Function, register_jitable(error_model="numpy")(function))


@global_compiler_lock  # type: ignore[untyped-decorator]
def compile_all() -> None:
    """Compile, or load from the cache, every kernel declared so far."""
    while _kernels:
        dispatcher = _kernels.pop(0)
        hints = [each.annotation for each in inspect.signature(dispatcher).parameters.values()]
        choices = [get_args(hint)[1:] or (_SCALARS[hint],) for hint in hints]
        for variant in range(max(map(len, choices))):
            dispatcher.compile(tuple(choice[variant % len(choice)] for choice in choices))
        dispatcher.disable_compile()
