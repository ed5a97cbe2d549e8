"""How kernels are declared, compiled and cached.

A kernel's annotations are its Numba signature. `compile_all` builds exactly those and then forbids
any other, so that nothing compiles while a request waits.
"""

import hashlib
import inspect
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args

import numba
import numpy as np
from numba import types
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

# Numba types each variable once, and checks a signed index for being negative at every use.
as_int = cast(Callable[[Any], int], np.int64)
as_index = cast(Callable[[Any], int], np.uintp)

# Numba misses an edit to a function inlined from another file, so the folder is named by them all.
_sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("partita"))
_cache = _root / hashlib.sha256(_sources).hexdigest()[:16]
numba.config.CACHE_DIR = str(_cache)

_kernels: list[Any] = []
_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """A loop that Python calls. It is serial and releases the GIL."""
    declare = numba.njit(nogil=True, cache=True, no_cfunc_wrapper=True, error_model="numpy")
    _kernels.append(declare(function))
    return cast(Function, _kernels[-1])


def inner(function: Function) -> Function:
    """A part of a kernel. It cannot allocate, and so pays for no reference counts."""
    declare = register_jitable(_nrt=False, forceinline=True, error_model="numpy")
    return cast(Function, declare(function))


def allocating(function: Function) -> Function:
    """A part that allocates. It is compiled into kernels, and is plain Python outside them."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def compile_modules(modules: Collection[str]) -> None:
    for dispatcher in [each for each in _kernels if each.__module__ in modules]:
        hints = [each.annotation for each in inspect.signature(dispatcher).parameters.values()]
        choices = [get_args(hint)[1:] or (_SCALARS[hint],) for hint in hints]
        for variant in range(max(map(len, choices))):
            dispatcher.compile(tuple(choice[variant % len(choice)] for choice in choices))
        dispatcher.disable_compile()
        _kernels.remove(dispatcher)


def compile_all() -> None:
    """Compile, or load from the cache, every kernel declared so far."""
    with _lock:
        modules = {each.__module__ for each in _kernels}
        if modules and not any(
            Path(_kernels[0].stats.cache_path).glob("*.nbi")
        ):  # the first time, a second core takes half
            ours = {f"{__package__}.nearest", f"{__package__}.sums"}
            with subprocess.Popen(
                [sys.executable, "-m", str(__package__), *sorted(modules - ours)]
            ):
                compile_modules(ours)
        compile_modules(modules)
