"""Memory that goes back to the system as soon as it is done with. An allocator would keep it."""

import mmap
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from service.core.types import FLOAT_BYTES, Floats, Ints
from service.tables.read.reading import Text
from service.tables.table import LONG_ROWS


def empty_columns(count: int, n: int) -> tuple[Floats, list[Floats]]:
    """An array (count, n or more) to fill, and its rows, each of which is freed when dropped."""
    if n < LONG_ROWS or not count:
        table = np.empty((count, n))
        return table, list(table)
    size = -(-n * FLOAT_BYTES // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = mmap.mmap(-1, count * size, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        with suppress(OSError):  # a kernel may have no huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    columns = []
    for start in range(0, len(pages), size):
        # Unlike a row of the whole array, this is the base of its own views, so it outlives them.
        columns.append(np.frombuffer(pages, count=n, offset=start))
        weakref.finalize(columns[-1], pages.madvise, mmap.MADV_DONTNEED, start, size).atexit = False
    return np.frombuffer(pages).reshape(count, -1), columns


def release_arrow_pages() -> None:
    """Give back the freed pages that PyArrow's allocator and C's keep, if PyArrow is loaded."""
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
        pyarrow.system_memory_pool().release_unused()


@contextmanager
def viewed(body: Text, start: int, end: int) -> Iterator[Ints]:
    """Some of the body, with no copy. If that is a mapped file, their pages are then released."""
    yield np.frombuffer(body, np.uint8)[start:end]
    if isinstance(body, mmap.mmap):
        first = start - start % mmap.PAGESIZE
        body.madvise(mmap.MADV_DONTNEED, first, end - first)
