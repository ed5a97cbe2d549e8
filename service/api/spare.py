"""The memory of the last large body, kept a short while for the next.

Fresh pages must be zeroed. On a virtual machine that hands free pages back to its host, touching
them again takes longer than the fit.
"""

import asyncio
import weakref

import numpy as np
from numpy.typing import NDArray

KEEP_SECONDS = 10


class Spare:
    """Only for the event loop's thread. It keeps at most `most_bytes`."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._kept: NDArray[np.uint8] | None = None
        self._lent: weakref.ref[NDArray[np.uint8]] | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def take(self, size: int) -> memoryview:
        """Uninitialised, and lent to nobody else until this and all its views are gone."""
        kept = self._kept
        is_lent = self._lent is not None and self._lent() is not None
        self.drop()
        if kept is None or is_lent or not size <= len(kept) <= 2 * size:
            kept = np.empty(size, np.uint8)
        lent = np.frombuffer(kept.data, np.uint8, size)
        if size <= self.most_bytes:
            self._kept = kept
            self._lent = weakref.ref(lent)
            self._expiry = asyncio.get_running_loop().call_later(KEEP_SECONDS, self.drop)
        return lent.data

    def drop(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._kept = None
