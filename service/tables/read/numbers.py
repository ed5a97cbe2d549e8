"""Numbers as people write them: with group marks, decimal commas, currency signs and brackets."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

MISSING = (
    *("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "nil", "\\n"),
    *("$null$", "#null!", "-", "--", "–", "—", "?", "."),
)
LONGEST_NUMBER = 400  # characters: the largest float, written out in full, is shorter
MAYBE_GROUPED = r"^(-?[1-9]\d{0,2}(\.\d{3})?|0)$"  # 1.234 could be a thousand and more
CHOICES = r"\d(,\d\d?,|, |; ?)\d\d?\b"  # 1,2,4 shows that 1,3 beside it is no decimal

CURRENCY_SIGNS = "$€£¥₹"
_SIGN = f"[{CURRENCY_SIGNS}]"
_SPELT = rf"[-+−(]?{_SIGN}?\s?[-−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s?({_SIGN}|%)?[-)]?"
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]|#{3,}"
_NUMBER = re.compile(f"{_SPELT}|{_SPREADSHEET_ERROR}")
_DATE = re.compile(r"\d{1,4}\.\d\d?\.\d{1,4}")
_WELL_GROUPED = {
    mark: rf"^[-+]?(([1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}}|\d+)"
    rf"(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?$"
    for mark, group in (".,", ",.")
}


def looks_numeric(cell: str) -> bool:
    """Whether a cell belongs in a column of numbers, as a spreadsheet's error does too."""
    return len(cell) <= LONGEST_NUMBER and bool(
        _NUMBER.fullmatch(cell) and not _DATE.fullmatch(cell)
    )


def mark_shown(digits: str) -> str | None:
    """The decimal mark of digits, points and commas that are a number under just one."""
    marks = [mark for mark, pattern in _WELL_GROUPED.items() if re.match(pattern, digits)]
    return marks[0] if len(marks) == 1 else None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def present_cells(text: pl.Series, na_values: Sequence[str] = ()) -> Iterator[str]:
    """Those of a few cells that are not missing, trimmed. For a test that may stop early."""
    spellings = {*MISSING, *(each.strip().lower() for each in na_values)}
    cells = map(str.strip, filter(None, text.to_list()))
    return (cell for cell in cells if cell.lower() not in spellings)


def as_text(column: pl.Series, na_values: Sequence[str] = ()) -> pl.Series:
    """Trimmed, with null for every spelling of missing."""
    text = pl.lit(column).cast(pl.String).str.strip_chars()
    spellings = [*MISSING, *(each.strip().lower() for each in na_values)]
    return pl.select(pl.when(~text.str.to_lowercase().is_in(spellings)).then(text)).to_series()


def spread_sample(column: pl.Series, size: int) -> pl.Series:
    """At most `size` cells from all over a text column, cut short if they take many bytes."""
    if len(column) >= size:  # `gather_every` is a query, and takes three times as long
        column = column[np.arange(0, len(column), len(column) // size + 1)]
    is_short = column.estimated_size() <= LONGEST_NUMBER * len(column)
    return column if is_short else column.str.head(LONGEST_NUMBER)


class Readings(NamedTuple):
    """Text as numbers under each decimal mark. A cell that is no number that way is null."""

    point: pl.Series
    comma: pl.Series

    def under(self, mark: str) -> pl.Series:
        return self.point if mark == "." else self.comma

    def best_mark(self) -> str | None:
        """The mark under which more cells are numbers, or None for a tie."""
        if self.point.count() == self.comma.count():
            return None
        return "." if self.point.count() > self.comma.count() else ","


def readings_of(text: pl.Series) -> Readings:
    if text.str.contains(r"[^-0-9.,]|.-").any():
        text = _undecorated(text)
    return Readings(_read(text, mark=".", group=","), _read(text, mark=",", group="."))


def _undecorated(text: pl.Series) -> pl.Series:
    """Without currency signs, accountants' minuses, spaces between groups, and percent signs."""
    text = text.str.replace_all("[¹²³⁰-⁹]", "*")  # footnote marks, which NFKC would make digits
    text = text.str.normalize("NFKC").str.replace("−", "-")
    text = text.str.replace(rf"^{_SIGN}\s*-$", "0")
    text = text.str.replace(rf"\s*{_SIGN}\s*", "")
    text = text.str.replace(r"^\((.*)\)$|^([^-]+)-$", "-${1}${2}")
    is_grouped = text.str.contains(r"^[-+]?\d{1,3}([ '’]\d{3})+([.,]\d*)?$")
    text = text.str.replace_all("[ '’]", "").zip_with(is_grouped.fill_null(False), text)
    return text.str.replace(r"\s?%$", "e-2")


def _read(text: pl.Series, mark: str, group: str) -> pl.Series:
    has_group = text.str.contains(group, literal=True)
    if has_group.any():
        is_wrong = has_group & ~text.str.contains(_WELL_GROUPED[mark])
        text = text.set(is_wrong.fill_null(False), None).str.replace_all(group, "", literal=True)
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)


def numbers_if_most(text: pl.Series) -> pl.Series | None:
    """Trimmed text with no missing cells as numbers, if it has some, and little but errors else."""
    if 2 * text.str.contains(r"\d|^#").sum() < len(text):
        return None
    point, comma = readings = readings_of(text)
    is_number = point.is_not_null() | comma.is_not_null()
    is_error = text.str.contains(f"^({_SPREADSHEET_ERROR})$")
    if not is_number.any() or 2 * (is_number | is_error).sum() < len(text):
        return None
    return min(readings, key=pl.Series.null_count)


def loosely(column: pl.Series) -> pl.Series:
    """Whatever numbers a text or numeric column holds, for a test that can afford to be wrong."""
    if column.dtype != pl.String:
        return column.cast(pl.Float64)
    plain = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_grouped = column.head(1000).str.extract(",(.*)").str.len_chars().mean() == 3
    if plain.count() == column.count() and not is_grouped:
        return plain
    return min(readings_of(column.str.strip_chars()), key=pl.Series.null_count)
