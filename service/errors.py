"""What can go wrong, in the domain's words. The API maps each kind to a status, once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Notice:
    """A warning that travels with an answer."""

    code: str
    message: str


class Fault(NamedTuple):
    """One bad value and where it stands, such as `row 12, column "age"` or `data[3][1]`."""

    place: str
    message: str


class PartitaError(Exception):
    """The message gives the cause and the way out. It quotes at most a short cell."""

    def __init__(self, message: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(message)
        self.faults = faults


class Malformed(PartitaError):
    """The body is not what its format says."""


class Unsupported(PartitaError):
    """The body is in no format that we read."""


class NotAcceptable(PartitaError):
    """The answer comes in no form that the caller takes."""


class TooSlow(PartitaError):
    """The request did not arrive in time."""


class Invalid(PartitaError):
    """The request was understood, but its rows or options cannot be used."""


class Unpacked(Invalid):
    """No way was found to fit whole rows within the size bounds, though one may exist."""


class TooLarge(PartitaError):
    """The request is past a stated limit."""


class Cancelled(PartitaError):
    """Nobody waits for this work any more."""


class Unauthorized(PartitaError):
    """The request carries no valid key."""


class Forbidden(PartitaError):
    """The caller may not do this."""


class NotFound(PartitaError):
    """Nothing goes by that name."""


class Conflict(PartitaError):
    """What is stored does not allow this."""


class Damaged(Conflict):
    """A stored file is not as it was written."""


class Superseded(Conflict):
    """Another request or replica has already done this work."""


class Busy(PartitaError):
    """The queue is full. The same request may succeed soon."""


class Unavailable(PartitaError):
    """Memory, the disk or the database cannot serve now. The same request may succeed soon."""


class ShortOfMemory(Unavailable):
    """Other requests hold the memory. Nothing is broken, so a job waits far longer for this."""
