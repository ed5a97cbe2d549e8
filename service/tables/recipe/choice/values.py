"""What a column's values look like, whatever its name.

Functions of `numbers` take a sample of the column: (rows,), not empty, with none missing.
"""

import re

import numpy as np
import polars as pl

from service.core.types import Floats
from service.tables.read.numbers import (
    LONGEST_NUMBER,
    as_text,
    loosely,
    present_cells,
    spread_sample,
)
from service.tables.recipe.kinds import Column

SAMPLE_ROWS = 1000
COMPARED_ROWS = 2**15  # that are searched for a repeat
LEAST_COUNTED_ROWS = 5  # fewer rows numbered 1, 2, 3 might be data
SURE_REPEATS = 9  # where chance would give so many, it gives none once in 8,000 times
LEAST_CODE_DIGITS = 4
LEAST_BELL_VALUES = 100
MOST_BELL_SKEWNESS = 0.5
LEAST_BELL_KURTOSIS = 2.4  # halfway from evenly spread values' to a Gaussian's
MOST_CLASSES = 10
ROWS_PER_CLASS = 10
SORTED_ROWS_PER_CLASS = 2  # where the rows are in the order of their classes
# Dates that were saved as numbers.
YEARS = (1950, 2050)
SERIAL_DAYS = (10_000, 60_000)  # a spreadsheet's, from 1927 to 2064
RECENT_SERIAL_DAYS = (36_526, 49_310)  # from 2000 to 2035
EPOCH_SECONDS = (0.9e9, 2.1e9)  # from 1998 to 2036
_EPOCH_UNITS = (1, 1e3, 1e6, 1e9)  # in a second
_CALENDAR_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(([0-2]\d|3[01])(\d{4}|\d{6})?)?")
_ONE_OR_TWO_DIGITS = re.compile(r"[1-9](,[1-9])?")
_DIGIT = re.compile(r"\d")
_CODE = r"^[A-Z\d][A-Z\d ./-]*$"


def first_values(column: Column) -> pl.Series:
    """The first cells that are not missing. Text is cut to a length that is cheap to judge."""
    column.allowance.run.check()

    def present(some: pl.Series) -> pl.Series:
        if some.dtype == pl.String:
            some = as_text(some.str.head(LONGEST_NUMBER), column.na_values)
        # Each drop is a query, which takes longer than all the rest of a column's judgement.
        if some.has_nulls():
            some = some.drop_nulls()
        has_nans = some.dtype.is_float() and np.isnan(some.to_numpy()).any()
        return some.drop_nans() if has_nans else some

    cells = column.cells
    values = present(cells.head(SAMPLE_ROWS))
    if len(values) or len(cells) <= SAMPLE_ROWS:
        return values
    later = map(present, column.allowance.slices(cells))
    return next(filter(len, later), values).head(SAMPLE_ROWS)


def are_only_words(column: Column) -> bool:
    """Whether text from all over it has no digit, and so no number or date: a quick first test."""
    distinct = spread_sample(column.cells, SAMPLE_ROWS).unique()
    cells = "".join(present_cells(distinct, column.na_values))
    return bool(cells) and not _DIGIT.search(cells)


def are_whole(numbers: Floats) -> bool:
    return bool((numbers == np.floor(numbers)).all())


def are_distinct(numbers: Floats) -> bool:
    return len(np.unique(numbers)) == len(numbers)


def are_sorted(numbers: Floats) -> bool:
    return bool((np.diff(numbers) >= 0).all())


def are_within(numbers: Floats, bounds: tuple[float, float]) -> bool:
    return bool(bounds[0] <= numbers.min() and numbers.max() <= bounds[1])


def are_round(numbers: Floats) -> bool:
    """Amounts often are, and codes and dates seldom."""
    return bool(2 * np.count_nonzero(numbers % 10 == 0) > len(numbers))


def are_bell_shaped(numbers: Floats) -> bool:
    """Whether many distinct values thin out evenly on both sides. Codes and dates do not."""
    if len(np.unique(numbers)) < LEAST_BELL_VALUES:
        return False
    z = (numbers - numbers.mean()) / numbers.std()
    return bool(abs(np.mean(z**3)) < MOST_BELL_SKEWNESS and np.mean(z**4) > LEAST_BELL_KURTOSIS)


def code_length(numbers: Floats) -> int:
    """The digits of whole numbers that all have as many and are not round, or else 0."""
    low, high = numbers.min(), numbers.max()
    if not 0 < low < high < 10 * low or are_round(numbers):
        return 0
    digits = len(f"{low:.0f}")
    return digits if digits == len(f"{high:.0f}") else 0


def are_timestamps(numbers: Floats) -> bool:
    """Whether they all read as 20240131 does, or as a recent time since 1970."""
    if numbers[0] < SERIAL_DAYS[1]:
        return False
    if all(_CALENDAR_DIGITS.fullmatch(f"{number:.15g}") for number in numbers):
        return True
    is_recent = any(are_within(numbers / unit, EPOCH_SECONDS) for unit in _EPOCH_UNITS)
    return is_recent and bool((numbers % 1e6).any() or numbers[0] > 1e3 * EPOCH_SECONDS[0])


def number_the_rows(column: Column, numbers: Floats) -> bool:
    """Whether whole numbers count from 0 or 1, or lie too close to have no repeat by chance."""
    if not are_distinct(numbers):
        return False
    if column.table.n > len(numbers):
        numbers = column.allowance.map(loosely, column.cells.head(COMPARED_ROWS)).to_numpy()
        numbers = numbers[np.isfinite(numbers)]
    n = len(numbers)
    if n < LEAST_COUNTED_ROWS or not are_distinct(numbers):
        return False
    if numbers[0] in (0, 1) and (np.diff(numbers) == 1).all():
        return True
    pairs = n * (n - 1) / 2
    return bool(pairs / (np.ptp(numbers) + 1) >= SURE_REPEATS)


def are_few(numbers: Floats) -> bool:
    """Whether they take a few whole values, as the numbers of classes do."""
    rows_per_class = SORTED_ROWS_PER_CLASS if are_sorted(numbers) else ROWS_PER_CLASS
    most = min(MOST_CLASSES, len(numbers) // rows_per_class)
    return are_whole(numbers) and 2 <= len(np.unique(numbers)) <= most


def are_choices(sample: pl.Series) -> bool:
    """Whether cells hold one digit or two, always rising, as 1,3 and 2 and 2,4 do."""
    if not all(map(_ONE_OR_TWO_DIGITS.fullmatch, sample)):
        return False
    pairs = [cell.split(",") for cell in set(sample) if "," in cell]
    are_rising = all(first < second for first, second in pairs)
    return are_rising and len(pairs) < sample.n_unique() and len({last for _, last in pairs}) > 1


def are_codes(column: Column, sample: pl.Series) -> bool:
    """Whether text of long whole numbers has some with a zero in front, or with capitals inside.

    Every cell is looked at, since one such code would otherwise refuse the file.
    """
    lengths = sample.str.extract(r"^(\d+)$").str.len_bytes().drop_nulls()
    if 2 * len(lengths) < len(sample) or np.median(lengths.to_numpy()) < LEAST_CODE_DIGITS:
        return False
    odd_cells = codes = 0
    for cells in column.allowance.slices(column.cells):
        odd = as_text(cells.filter(~cells.str.contains(r"^([1-9]\d*|0)$")), column.na_values)
        is_code = odd.str.contains(_CODE) & odd.str.contains(r"^0\d|[A-Z].*\d|\d[A-Z-]")
        is_amount = odd.str.contains(r"^\d{1,3}[A-Z]$|^\d+ ?[A-Z]{3,}$|^\d+\.\d|^\d+-$")
        odd_cells += odd.count()
        codes += int((is_code & ~is_amount).sum())
    return 2 * codes > odd_cells
