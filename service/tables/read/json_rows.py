"""A JSON body: a request's options, and its rows as `data` or `records`."""

import re
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import orjson

from service.errors import Invalid, TooLarge
from service.tables.allowance import Allowance
from service.tables.read.json_data import Data, plain_rows
from service.tables.read.json_frames import frame_table, named_rows, split_names
from service.tables.read.json_pieces import (
    MOST_VALUES,
    STRING,
    WINDOW_BYTES,
    WINDOWS_AT_ONCE,
    array_pieces,
    loads,
    malformed,
    next_piece,
    parsing,
    too_many_values,
)
from service.tables.read.json_records import flat_pieces
from service.tables.read.records import FewRecords, Records
from service.tables.read.unpacking import text_start
from service.tables.table import Table

TINY_BYTES = 2048  # one plain parse is quicker
MOST_KEYS = 1000
PLAIN_BYTES_PER_BYTE = 8  # a float for every second byte, as it is read and as it is kept
# What an option's list takes, as Python's objects and again once it is validated.
_VALUE_BYTES = 72
_CONTAINER_BYTES = 250
_SPACE = re.compile(rb"[ \t\r\n]*+")
_KEY = re.compile(rb"(%b)\s*+:\s*+" % STRING)
_JOINT = re.compile(rb"\]\s*+(,)\s*+\[")  # between two rows
_RECORD_JOINT = re.compile(rb"\}\s*+(,)\s*+\{")
_SCALAR = re.compile(rb"%b|[^,}]*+" % STRING)
_NOT_AN_OBJECT = 'The body must be an object, such as {"data": [[1, 2], [3, 4]], "k": 2}.'


class Document(NamedTuple):
    options: dict[str, Any]
    table: Table | None


def read_json(body: bytes, allowance: Allowance) -> Document:
    """A bare array is taken as the rows."""
    start = text_start(body)
    if len(body) <= TINY_BYTES:
        members = _read_whole(body, start, allowance)
    else:
        members = _Walk(body, start, allowance).members()
    data = members.pop("data", None)
    records = members.pop("records", None)
    names = members.pop("feature_names", None)
    if isinstance(data, Data) and records is None:
        return Document(members, data.table(names))
    if isinstance(data, Records) and records is None:  # pandas' "split"
        options = {key: members[key] for key in members if key not in ("columns", "index")}
        return Document(options, data.table("data[{}]".format))
    if data is not None or not isinstance(records, Records | FewRecords | None):
        raise Invalid("Send the rows as one list: either `data` or `records`.")
    if names is not None:
        raise Invalid("`feature_names` names the columns of `data`. Records name their own.")
    if records:
        return Document(members, records.table("records[{}]".format))
    frame = frame_table(members, allowance)
    return Document({}, frame) if frame else Document(members, None)


def read_value(text: bytes, allowance: Allowance) -> Any:
    """One option that came as JSON text."""
    walk = _Walk(text, 0, allowance)
    value = walk.value("")
    walk.finish()
    return value


def _read_whole(body: bytes, start: int, allowance: Allowance) -> dict[str, Any]:
    members = loads(body[start:], start)
    if isinstance(members, list):
        members = {"records" if members and isinstance(members[0], dict) else "data": members}
    if not isinstance(members, dict):
        raise Invalid(_NOT_AN_OBJECT)
    if isinstance(rows := members.get("data"), list):
        is_flat = not (rows and isinstance(rows[0], list))
        names = None if is_flat else split_names(members, body)
        if names and len(rows[0]) == len(names):
            members["data"] = Records(allowance)
            rows = named_rows(rows, names, 0)
        else:
            members["data"] = Data(allowance, is_flat)
        members["data"].add(rows)
    if isinstance(records := members.get("records"), list):
        if FewRecords.suit(records):
            members["records"] = FewRecords(records, allowance)
        else:
            members["records"] = Records(allowance)
            members["records"].add(records)
    return members


class _Walk:
    """Goes through a body's outermost object, and parses each array in it a piece at a time."""

    def __init__(self, body: bytes, start: int, allowance: Allowance) -> None:
        self.body = body
        self.at = start
        self.allowance = allowance
        self.containers = 0  # in the options

    def members(self) -> dict[str, Any]:
        if self._peek() == b"[":
            first = self._past_space(self.at + 1)
            key = "records" if self.body.startswith(b"{", first) else "data"
            members = {key: self.value(key)}
        elif self._peek() == b"{":
            members = self._object()
        else:
            self._scalar()
            raise Invalid(_NOT_AN_OBJECT)
        self.finish()
        return members

    def finish(self) -> None:
        if self._peek():
            raise malformed(self.at, "unexpected content after document")

    def _past_space(self, at: int) -> int:
        while (space := _SPACE.match(self.body, at, at + WINDOW_BYTES)) and space.end() > at:
            at = space.end()
        return at

    def _peek(self) -> bytes:
        """The next character that is not a space."""
        self.at = self._past_space(self.at)
        return self.body[self.at : self.at + 1]

    def _take(self, character: bytes) -> bool:
        is_next = self._peek() == character
        if is_next:
            self.at += 1
        return is_next

    def _object(self) -> dict[str, Any]:
        members: dict[str, Any] = {}
        self._take(b"{")
        if self._take(b"}"):
            return members
        for _ in range(MOST_KEYS):
            key = self._key()
            names = key == "data" and self._peek() == b"[" and split_names(members, self.body)
            members[key] = self._named_rows(names) if names else self.value(key)
            if self._take(b"}"):
                return members
            if not self._take(b","):
                raise malformed(self.at, "expected a comma or the object's end")
        raise Invalid(f"The body has over {MOST_KEYS:,} keys. Rows go in `data` or `records`.")

    def _key(self) -> str:
        self._peek()
        key = _KEY.match(self.body, self.at, self.at + WINDOW_BYTES)
        if not key:
            raise malformed(self.at, "expected a key in double quotes, and a colon")
        self.at = key.end()
        return str(loads(key[1], key.start()))

    def value(self, key: str) -> Any:
        """The next value. Under `data` or `records`, an array is gathered as rows."""
        if self._peek() == b"{":
            return self._small_object()
        if self._peek() != b"[":
            return self._scalar()
        if key == "data":
            return self._data()
        return self._records() if key == "records" else self._list()

    def _scalar(self) -> Any:
        scalar = _SCALAR.match(self.body, self.at, self.at + WINDOW_BYTES)
        assert scalar  # it matches nothing at all, too
        if len(scalar[0]) == WINDOW_BYTES:
            raise TooLarge(f"An option at character {self.at + 1:,} is too long. Shorten it.")
        self.allowance.keep(4 * len(scalar[0]))  # Python's widest characters
        self.at = scalar.end()
        return loads(scalar[0], scalar.start())

    def _small_object(self) -> Any:
        start = self.at
        piece = next_piece(self.body, start + 1, self.allowance)
        if not piece.is_last:
            raise TooLarge(
                f"The object at character {start + 1:,} is too long for an option. Rows go in a "
                "list, as `data` or `records`."
            )
        self.at = piece.end + 1
        with parsing(self.at - start, self.allowance):
            return self._option(self.body[start : self.at], start, piece.containers)

    def _list(self) -> list[Any]:
        values = []
        for piece, text in array_pieces(self.body, self.at, self.allowance):
            values += self._option(text, piece.start - 1, piece.containers)
            self.at = piece.end + 1
        return values

    def _option(self, text: bytes, offset: int, containers: int) -> Any:
        self.containers += containers
        if self.containers > MOST_VALUES:
            raise too_many_values(offset)
        values = text.count(b",") + text.count(b":") + 1
        self.allowance.keep(len(text) + _VALUE_BYTES * values + _CONTAINER_BYTES * containers)
        return loads(text, offset)

    def _data(self) -> Data:
        data = Data(self.allowance, not self.body.startswith(b"[", self._past_space(self.at + 1)))
        while not self._take(b"]"):  # otherwise at the opening bracket, or a comma
            if not self._add_plain_rows(data):
                self._add_piece(data)
        return data

    def _add_plain_rows(self, data: Data) -> bool:
        """Threads read on from guessed joints, and rows that end at a guess prove it right."""
        starts = [self.at]
        while len(starts) < WINDOWS_AT_ONCE and (end := self._guessed_end(_JOINT, starts[-1])):
            starts.append(end)
        stops = [*(start + 1 for start in starts[1:]), starts[-1] + WINDOW_BYTES]
        spans = list(zip(starts, stops, strict=True))
        length = min(stops[-1], len(self.body)) - self.at
        with self.allowance.holding(PLAIN_BYTES_PER_BYTE * length):
            parts = self.allowance.run.map(
                lambda span: plain_rows(self.body, *span, data.is_flat), spans
            )
            for start, part in zip(starts, parts, strict=True):
                if start == self.at:
                    data.add(part.values)
                    self.at = part.end
        return self.at > starts[0]

    def _add_piece(self, data: Data) -> None:
        for piece, text in islice(array_pieces(self.body, self.at, self.allowance), 1):
            data.add(loads(text, piece.start - 1))
            self.at = piece.end

    def _guessed_end(self, joint: re.Pattern[bytes], start: int) -> int:
        """A comma within a window that seems to stand between two rows, or 0."""
        if len(self.body) - start <= WINDOW_BYTES:
            return 0
        found = joint.search(self.body, start + WINDOW_BYTES // 2, start + WINDOW_BYTES)
        return found.start(1) if found else 0

    def _records(self) -> Records:
        records = Records(self.allowance)
        # A guessed piece that parses was guessed right. Only what follows a wrong one is scanned.
        joints = [self.at]
        while end := self._guessed_end(_RECORD_JOINT, joints[-1]):
            joints.append(end)
        ends = [*joints[1:], min(joints[-1] + WINDOW_BYTES, len(self.body))]
        spans = [(joint + 1, end) for joint, end in zip(joints, ends, strict=True)]
        for (start, end), flat in flat_pieces(self.body, spans, ",", self.allowance):
            is_whole = flat and (flat.end == end < ends[-1] or self.body.startswith(b"]", flat.end))
            if flat and is_whole and records.add_columns(flat.columns, flat.n):
                self.at = flat.end
                if self._take(b"]"):
                    return records
            elif end < ends[-1] and self._add_guessed(records, start, end):
                self.at = end
            else:
                break
        for piece, text in array_pieces(self.body, self.at, self.allowance):
            records.add(loads(text, piece.start - 1))
            self.at = piece.end + 1
        return records

    def _add_guessed(self, records: Records, start: int, end: int) -> bool:
        """Says whether these bytes were whole records."""
        with parsing(end - start, self.allowance), suppress(orjson.JSONDecodeError):
            records.add(orjson.loads(b"[%b]" % self.body[start:end]))
            return True
        return False

    def _named_rows(self, names: list[str]) -> Records:
        records = Records(self.allowance)
        for piece, text in array_pieces(self.body, self.at, self.allowance):
            records.add(named_rows(loads(text, piece.start - 1), names, records.n))
            self.at = piece.end + 1
        return records
