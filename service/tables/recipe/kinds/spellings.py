"""A column as the few values that it holds. Each is tidied once, however many rows have it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from service.core.types import Ints
from service.errors import Invalid
from service.tables.recipe.kinds.kind import Column

FEW_ROWS = 32  # are not worth searching for repeats
NOT_AVAILABLE = "NA"  # missing, unless it stands among abbreviations such as EU
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}  # "none" and "-" may well be categories
_WHOLE = re.compile(r"(-?\d+)\.0+")
_PLAIN_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Spellings(NamedTuple):
    """Of a slice of a column."""

    texts: list[str | None]  # in order of appearance, with None for missing. They may repeat
    places: Ints  # (rows,) in `texts`


def spellings_of(column: Column, keeps_na: bool = False) -> Iterator[Spellings]:
    dtype = column.cells.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
        raise Invalid(
            f"The column {column.quoted_name} holds no plain values to use as categories."
        )
    codes = [each.strip() for each in column.na_values]
    missing = missing_spellings(codes)
    missing_numbers = set(map(by_value, codes))

    def tidied(cell: str | None) -> str | None:
        text = (cell or "").strip()
        if text.lower() in missing and not (
            keeps_na and text == NOT_AVAILABLE and text not in codes
        ):
            return None
        text = unicodedata.normalize("NFKC", text)
        if whole := _WHOLE.fullmatch(text):
            text = whole[1]
        return None if codes and by_value(text) in missing_numbers else text

    for cells in _as_sent(column):
        distinct, places = distinct_texts(cells.cast(pl.String))
        yield Spellings(list(map(tidied, distinct)), places)


def missing_spellings(na_values: Sequence[str]) -> set[str]:
    return _MISSING | {code.strip().lower() for code in na_values}


def lowered_spellings(level: str) -> list[str]:
    """What SQL's LOWER makes of a level's usual spellings, even where it knows only ASCII."""
    cases = {level, level.lower(), level.upper(), level.title(), level.capitalize()}
    alike = [text for text in cases if text.lower() == level.lower()]
    forms = {unicodedata.normalize(form, text) for text in alike for form in ("NFC", "NFD")}
    return sorted({level.lower(), *(text.encode().lower().decode() for text in forms)})


def distinct_texts(text: pl.Series) -> tuple[list[str | None], Ints]:
    """The cells with few repeats, and each row's place among them."""
    if len(text) <= FEW_ROWS:
        return text.to_list(), np.arange(len(text))
    encoded = text.to_arrow().dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _as_sent(column: Column) -> Iterator[pl.Series]:
    """A slice at a time, without the footer."""
    rows_left = column.table.n
    for [piece] in column.table.as_sent([column.position]):
        cells = piece.head(rows_left)
        rows_left -= len(cells)
        yield from column.allowance.slices(cells)


def by_value(text: str) -> str:
    """A number in the shortest spelling, which typed formats get too, and other text as it is."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return text
    return orjson.dumps(float(text)).decode().removesuffix(".0")


def shortest_number(text: str) -> float | None:
    """The number that `by_value` spells so, if there is one."""
    return float(text) if _PLAIN_NUMBER.fullmatch(text) and by_value(text) == text else None


def first_spellings(column: Column, most: int) -> list[str]:
    """One for each value, whatever its letter case. It stops once there are over `most`."""
    found: dict[str, str] = {}
    for spellings in spellings_of(column, keeps_na=True):
        for text in filter(None, spellings.texts):
            found.setdefault(text.lower(), text)
        if len(found) > most + 1:
            break
    texts = list(found.values())
    return texts if _are_abbreviations(texts) else [text for text in texts if text != NOT_AVAILABLE]


def _are_abbreviations(texts: list[str]) -> bool:
    are_short = all(re.fullmatch("[A-Z]{2,5}", text) for text in texts)
    return len(texts) > 1 and are_short and {"YES", "TRUE", "FALSE"}.isdisjoint(texts)
