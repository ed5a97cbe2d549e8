"""A check of a Parquet footer, without which a damaged or encrypted file can end the process.

PyArrow's `RowGroupMetaData.column` does not catch the exceptions of its C++. Its reader does, and
looks at every chunk's entry before it fetches the first page. So a read is begun, and given none.
"""

import io
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

_ANY_SIZE = 2**62  # no chunk lies past it


class _PageWanted(Exception):
    pass


class _NoPages(io.RawIOBase):
    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return _ANY_SIZE

    def read(self, size: int = -1) -> NoReturn:
        raise _PageWanted


def check_chunks(
    footer: Any, groups: Iterable[int] | None = None, names: list[str] | None = None
) -> None:
    """Raises PyArrow's error unless these groups' entries for these columns are safe to open."""
    from pyarrow import parquet

    file = parquet.ParquetFile(_NoPages(), metadata=footer, pre_buffer=True)
    with suppress(_PageWanted):
        next(file.iter_batches(1, groups, names, use_threads=False), None)
