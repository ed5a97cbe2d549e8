"""A request's body, raw or multipart, and its query, as an `Upload`."""

from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from service.api.bodies import Buffer, Inflow, content_type
from service.errors import Invalid, Malformed, TooLarge, Unsupported
from service.operations.context import Context
from service.operations.upload import Upload, Wanted
from service.schemas.options import FitOptions, FormatName
from service.tables.read import format_of_file

# A form's options are parsed on the event loop. These leave room to name every column, and for
# `initial_centers` of a million values.
MAX_FIELDS = 20_000
MAX_FIELD_BYTES = 2**24


async def receive_upload(request: Request, context: Context, wanted: Wanted) -> Upload:
    headers = request.scope["header"]
    # The readers know gzip by its first bytes, with or without this header.
    if headers.get(b"content-encoding", b"gzip").lower() not in (b"gzip", b"x-gzip", b"identity"):
        raise Unsupported("The only Content-Encoding that is read is gzip.")
    query = request.scope["query_string"].decode(errors="replace")
    fields = parse_qsl(query, keep_blank_values=True) if query else []
    sent = content_type(headers.get(b"content-type", b""))
    format = sent.format or _format_by_name(headers.get(b"content-disposition"))
    stated_format: Any = dict(fields).get("format") or format
    inflow = Inflow(request, stated_format, context)

    if sent.media_type == "multipart/form-data":
        form = Form(inflow)
        await form.read(sent.boundary)
        body = form.file.body() if form.file else b""
        format = form.format
        charset = form.charset
        fields += form.fields
    else:
        body = await inflow.whole()
        charset = sent.charset

    if charset and format != "json" and "charset" not in dict(fields):
        fields.append(("charset", charset))
    return Upload(body, format, fields, wanted, request.scope["path_params"].get("ref"))


def _format_by_name(disposition: bytes | None) -> FormatName | None:
    """From the file name in a `Content-Disposition` header."""
    if not disposition:
        return None
    _, parameters = parse_options_header(disposition)
    return format_of_file(parameters.get(b"filename", b"").decode(errors="replace"))


class Form:
    """A multipart body. The part `file` holds the rows, and every other is an option."""

    def __init__(self, inflow: Inflow) -> None:
        self.inflow = inflow
        self.file: Buffer | None = None
        self.format: FormatName | None = None
        self.charset: str | None = None
        self.fields: list[tuple[str, str]] = []
        self.field_bytes = 0
        self.is_complete = False
        self._begin_part()

    async def read(self, boundary: bytes) -> None:
        callbacks: Any = {
            "on_part_begin": self._begin_part,
            "on_header_field": self._add_to_header_name,
            "on_header_value": self._add_to_header_value,
            "on_header_end": self._end_header,
            "on_headers_finished": self._begin_content,
            "on_part_data": self._add_to_content,
            "on_part_end": self._end_part,
            "on_end": self._end,
        }
        try:
            await self.inflow.feed(MultipartParser(boundary, callbacks).write)
        except FormParserError:
            self.is_complete = False
        if not self.is_complete:
            raise Malformed("The multipart body is cut short, or does not match its boundary.")

    def _begin_part(self) -> None:
        self.headers: dict[bytes, bytes] = {}
        self.header_name = b""
        self.header_value = b""
        self.name = ""
        self.content = Buffer(self.inflow.spare)

    def _add_to_header_name(self, data: bytes, start: int, end: int) -> None:
        self.header_name += data[start:end]

    def _add_to_header_value(self, data: bytes, start: int, end: int) -> None:
        self.header_value += data[start:end]

    def _end_header(self) -> None:
        self.headers[self.header_name.lower()] = self.header_value
        self.header_name = b""
        self.header_value = b""

    def _begin_content(self) -> None:
        _, disposition = parse_options_header(self.headers.get(b"content-disposition"))
        self.name = disposition.get(b"name", b"").decode(errors="replace")
        if self.name == "file" and not self.file:
            sent = content_type(self.headers.get(b"content-type", b""))
            self.format = _format_by_name(self.headers[b"content-disposition"]) or sent.format
            self.charset = sent.charset
            self.file = Buffer(self.inflow.spare, self.format, self.inflow.declared)
            self.content = self.file
        elif self.name == "file" or (b"filename" in disposition and not _is_json_text(self.name)):
            raise Invalid("Send one file, in the part named `file`: `curl -F file=@rows.csv`.")

    def _add_to_content(self, data: bytes, start: int, end: int) -> None:
        self.content.write(memoryview(data)[start:end])
        if self.content is not self.file:
            self.field_bytes += end - start
            self._check_fields()

    def _end_part(self) -> None:
        if self.content is not self.file:
            self.fields.append((self.name, bytes(self.content.body()).decode(errors="replace")))
            self._check_fields()

    def _check_fields(self) -> None:
        if self.field_bytes > MAX_FIELD_BYTES or len(self.fields) > MAX_FIELDS:
            raise TooLarge(
                "The form's options are too many or too long. Send weights as a `weight_column`."
            )

    def _end(self) -> None:
        self.is_complete = True


def _is_json_text(option: str) -> bool:
    """Such an option may come as a file, as `curl -F tags=@tags.json` sends it."""
    return FitOptions.spellings().get(option) == "json"
