"""A check of a Parquet footer, without which a damaged or encrypted file can end the process.

PyArrow's `RowGroupMetaData.column` does not catch the exceptions of its C++. Its reader does, and
looks at every chunk's entry before it fetches the first page. So a read is begun, and given none.
"""

import io
from collections.abc import Iterable
from typing import Any

_ANY_SIZE = 2**62  # no chunk lies past it


class _NoPages(io.RawIOBase):
    was_read = False

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return _ANY_SIZE

    def read(self, size: int = -1) -> bytes:
        """It raises nothing: PyArrow would keep the exception, and with it the callers' memory."""
        self.was_read = True
        return b""


def check_chunks(
    footer: Any, groups: Iterable[int] | None = None, names: list[str] | None = None
) -> None:
    """Raises PyArrow's error unless these groups' entries for these columns are safe to open."""
    from pyarrow import ArrowException, parquet

    pages = _NoPages()
    file = parquet.ParquetFile(pages, metadata=footer, pre_buffer=True)
    try:
        next(file.iter_batches(1, groups, names, use_threads=False), None)
    except (ArrowException, OSError):
        if not pages.was_read:
            raise
