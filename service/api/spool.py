"""A long body in a temporary file, so that only the part that is being read takes memory."""

import io
import mmap
import os
import shutil
import tempfile
import weakref
from contextlib import suppress

from service.tables.read import Body


class Spool:
    """The file has no name, and goes with the body. What it has no room for stays in memory."""

    def __init__(self) -> None:
        self._file: io.FileIO | None = None
        self._memory = io.BytesIO()
        # Left to choose, `tempfile` would go on from a full or read-only folder to any other.
        folder = os.environ.get("TMPDIR") or "/tmp"
        with suppress(OSError):
            self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def write(self, chunk: Body) -> None:
        written = 0
        if self._file:
            with suppress(OSError):
                written = self._file.write(chunk)
            if written == len(chunk):
                return
            with self._file as file:
                file.seek(0)
                shutil.copyfileobj(file, self._memory)
            self._file = None
        self._memory.write(chunk[written:])

    def getvalue(self) -> Body:
        """Ends the writing."""
        if not self._file:
            return self._memory.getvalue()
        with self._file as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
