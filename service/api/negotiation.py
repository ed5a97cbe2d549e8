"""Choosing an answer's media type from the `Accept` header (RFC 9110, section 12.5.1)."""

from functools import lru_cache
from typing import NamedTuple
from urllib.request import parse_http_list

from fastapi import Request

from service.errors import NotAcceptable
from service.operations.upload import Wanted
from service.tables.write import FILE_FORMS

PROBLEM_TYPE = "application/problem+json"
MEDIA_TYPE_OF: dict[Wanted, str] = {
    "json": "application/json",
    **{name: form.media_type for name, form in FILE_FORMS.items()},
    "html": "text/html",
}
_FORM_OF = {media_type: form for form, media_type in MEDIA_TYPE_OF.items()}


class MediaRange(NamedTuple):
    pattern: str  # such as `text/csv`, `text/*` or `*/*`
    quality: float


class Preference(NamedTuple):
    """How much a caller wants a media type. The greater tuple wins."""

    quality: float
    specificity: int
    earliness: int


_ANYTHING = [MediaRange("*/*", 1.0)]


def _media_range(text: str) -> MediaRange:
    pattern, *parameters = (part.strip() for part in text.lower().split(";"))
    qualities = [float(each.removeprefix("q=")) for each in parameters if each.startswith("q=")]
    quality = qualities[0] if qualities else 1.0
    if "/" not in pattern or not 0 <= quality <= 1:
        raise ValueError("not a media range")
    return MediaRange(pattern, quality)


def _media_ranges(accept: bytes) -> list[MediaRange]:
    """A header that is malformed, or that asks for no kind of answer, takes anything."""
    try:
        ranges = [_media_range(text) for text in parse_http_list(accept.decode("latin-1")) if text]
    except ValueError:  # the default of Java's HttpURLConnection has a bare `*`
        return _ANYTHING
    # Generated clients send the one JSON type in a route's spec, even if it is that of its errors.
    return [each for each in ranges if each.pattern != PROBLEM_TYPE] or _ANYTHING


def _preference(media_type: str, ranges: list[MediaRange]) -> Preference:
    """The most specific range that covers the type gives its quality."""
    covering = ["*/*", media_type.partition("/")[0] + "/*", media_type]
    matches = [
        Preference(each.quality, covering.index(each.pattern), -position)
        for position, each in enumerate(ranges)
        if each.pattern in covering
    ]
    unwanted = Preference(quality=0, specificity=0, earliness=0)
    return max(matches, key=lambda match: (match.specificity, match.quality), default=unwanted)


def negotiate(accept: bytes, offered: tuple[str, ...]) -> str:
    """The offered type that the caller wants most. The first offered wins a tie."""
    ranges = _media_ranges(accept)
    best = max(offered, key=lambda media_type: _preference(media_type, ranges))
    if not _preference(best, ranges).quality:
        types = " or ".join(dict.fromkeys(offered))
        raise NotAcceptable(
            f"The answer comes as {types}, which the `Accept` header rules out. "
            "Change the header, or leave it out."
        )
    return best


@lru_cache(256)
def wanted_form(accept: bytes, forms: tuple[Wanted, ...]) -> Wanted:
    return _FORM_OF[negotiate(accept, tuple(MEDIA_TYPE_OF[form] for form in forms))]


def wants_a_page(accept: bytes) -> bool:
    """Whether it prefers HTML, as a browser does. A caller who names JSON at all is a program."""
    ranges = _media_ranges(accept)
    html = _preference("text/html", ranges)
    json = _preference("application/json", ranges)
    return html.quality > 0 and html > json and b"json" not in accept.lower()


def accept_header(request: Request) -> bytes:
    """Several `Accept` lines are one list."""
    return b",".join([value for name, value in request.scope["headers"] if name == b"accept"])


async def check_accept(request: Request) -> None:
    """A dependency that refuses a caller who takes none of the types that the route declares.

    Many clients ask for JSON with every request. They still get a route's one other type.
    """
    route = request.scope["route"]
    response_class = getattr(route.response_class, "value", route.response_class)  # or a default
    offered = tuple(route.responses.get(200, {}).get("content", [response_class.media_type]))
    if route.status_code != 204:
        negotiate(accept_header(request), (*offered, MEDIA_TYPE_OF["json"]))
