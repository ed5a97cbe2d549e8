"""Numbers as people write them: with group marks, decimal commas, currency signs and brackets."""

import re
from typing import NamedTuple

import polars as pl

from service.tables.table import Table

MISSING = [
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "nil",
    "-",
    "--",
    "–",
    "—",
    "?",
    ".",
]

_SIGNS = "$€£¥₹"
_SPELT = rf"[-+−(]?[{_SIGNS}]?\s?[-−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[{_SIGNS}%]?[-)]?"
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]|#{3,}"
_VALID = {
    mark: rf"^[-+]?(([1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}}|\d+)"
    rf"(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?$"
    for mark, group in (".,", ",.")
}
_NUMBER = re.compile(_SPELT)
_DATE = re.compile(r"\d{1,4}\.\d\d?\.\d{1,4}")


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) and not _DATE.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def as_text(column: pl.Series, na_values: list[str]) -> pl.Series:
    """Trimmed, with null for every spelling of missing."""
    text = column.cast(pl.String).str.strip_chars()
    missing = text.str.to_lowercase().is_in(MISSING + [each.strip().lower() for each in na_values])
    return text.set(missing.fill_null(False), None)


class Readings(NamedTuple):
    """A text column under each decimal mark. A cell that is no number that way is null."""

    point: pl.Series
    comma: pl.Series


def _readings(text: pl.Series) -> Readings:
    if text.str.contains(r"[^-0-9.,]|.-").any():
        text = (
            text.str.normalize("NFKC").str.replace("−", "-").str.replace(rf"\s?[{_SIGNS}]\s?", "")
        )
        text = text.str.replace(r"^\((.*)\)$|^([^-]+)-$", "-${1}${2}")
        grouped = text.str.contains(r"^[-+]?\d{1,3}([ '’]\d{3})+([.,]\d*)?$")
        text = text.str.replace_all("[ '’]", "").zip_with(grouped.fill_null(False), text)
        text = text.str.replace(r"\s?%$", "e-2")
    return Readings(*(_read(text, *marks) for marks in (".,", ",.")))


def _read(text: pl.Series, mark: str, group: str) -> pl.Series:
    if text.str.contains(group, literal=True).any():
        text = text.set(~text.str.contains(_VALID[mark]).fill_null(True), None)
        text = text.str.replace_all(group, "", literal=True)
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)


def _marks_that_fit(readings: Readings) -> str:
    """Of "." and ",", those under which the most cells are numbers."""
    failures = [each.null_count() for each in readings]
    return "".join(
        mark for mark, count in zip(".,", failures, strict=True) if count == min(failures)
    )


def _table_mark(table: Table) -> str | None:
    """The decimal mark that the table's unambiguous columns agree on."""
    marks = set()
    for column in map(table.column, range(table.width)):
        if column.dtype == pl.String:
            text = as_text(column.gather_every(len(column) // 2000 + 1), [])
            readings = _readings(text)
            if 2 * min(each.null_count() for each in readings) <= len(text):
                marks.add(_marks_that_fit(readings))
        elif column.dtype.is_float() and (column != column.floor()).any():
            marks.add(".")
    return next(iter(marks - {".,"})) if len(marks - {".,"}) == 1 else None


def is_mostly_numbers(column: pl.Series, na_values: list[str]) -> bool:
    text = as_text(column.drop_nulls(), na_values).drop_nulls()
    text = text.gather_every(len(text) // 5000 + 1)
    point, comma = _readings(text)
    numeric = (
        point.is_not_null() | comma.is_not_null() | text.str.contains(f"^({_SPREADSHEET_ERROR})$")
    )
    return 2 * numeric.sum() >= len(text) > 0


def parse(table: Table, position: int, na_values: list[str]) -> pl.Series:
    """A text column as numbers, or an error that gives the cells which are not."""
    text = as_text(table.column(position), na_values)
    plain = text.cast(pl.Float64, strict=False)
    if (
        plain.null_count() == text.null_count()
        and table.decimal != ","
        and not table.point_is_doubtful
    ):
        return plain
    readings = _readings(text)
    marks = table.decimal or _marks_that_fit(readings)
    if len(marks) == 2 and len(differing := (readings.point != readings.comma).arg_true()):
        marks = _table_mark(table) or ""
        if not marks:
            raise table.fault(
                position,
                differing.to_list(),
                "{} could be a whole number with a group mark, or a decimal",
                "Set `decimal` to `.` or `,`.",
            )
    numbers = readings.point if "." in marks else readings.comma
    if len(bad := (numbers.is_null() & text.is_not_null()).arg_true()):
        raise table.fault(
            position,
            bad[:20].to_list(),
            "{} is not a number, in a column of numbers",
            "Correct it, list it in `na_values`, or set the column aside with `exclude`. "
            "If that row is a line of units or a second header, remove it.",
        )
    return numbers


def loosely(column: pl.Series) -> pl.Series | None:
    """Whatever numbers a column holds, for a test that can afford to be wrong."""
    if column.dtype == pl.String:
        return min(_readings(column.str.strip_chars()), key=pl.Series.null_count)
    return column.cast(pl.Float64) if column.dtype.is_numeric() else None
