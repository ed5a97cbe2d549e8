"""A worksheet's rows as XML (ECMA-376, part 1, 18.3), made a column at a time.

Each cell states its type, so no text can become a formula or a link.
"""

import io
from collections.abc import Mapping
from datetime import datetime

import polars as pl

# Excel's limits.
LARGEST_INTEGER = 10**15 - 1  # it shows zeros for any further digits
FIRST_YEAR = 1900
LAST_YEAR = 9999
LAST_MOMENT = datetime(LAST_YEAR, 12, 31, 23, 59, 59)  # a later one may round to the next year

CELL_XML_BYTES = 100  # at most, beside its text
ESCAPE_BYTES = 7  # at most, for one byte of text
_ROW = "row"  # the column of row numbers. The others are named by position
_DAY_MICROSECONDS = 86_400e6
_DAY_ZERO = datetime(1899, 12, 31)
_FALSE_LEAP_DAY = 60  # Excel counts a 29 February 1900
_NOT_IN_XML = [*range(0x09), 0x0B, 0x0C, *range(0x0E, 0x20), 0xFFFE, 0xFFFF]
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_ESCAPES = _ENTITIES | {chr(c): f"_x{c:04X}_" for c in _NOT_IN_XML}


def column_name(position: int) -> str:
    from xlsxwriter.utility import xl_col_to_name

    return str(xl_col_to_name(position))


def row_elements(schema: pl.Schema, styles: Mapping[int, int]) -> list[pl.Expr]:
    """What `rows_xml` makes each row of, in frames of this schema. `styles` are by position."""
    row = pl.col(_ROW)
    elements = [pl.format('<row r="{}">', row).alias(_ROW)]
    for position, (name, dtype) in enumerate(schema.items()):
        style = f' s="{styles[position]}"' if position in styles else ""
        opening = [pl.lit(f'<c r="{column_name(position)}'), row, pl.lit(f'"{style}')]
        elements.append(pl.concat_str(*opening, _content(pl.col(name), dtype)).alias(name))
    return elements


def rows_xml(frame: pl.DataFrame, first_row: int, elements: list[pl.Expr]) -> memoryview:
    """`first_row` counts from 1."""
    numbers = pl.int_range(first_row, first_row + frame.height, eager=True).cast(pl.String)
    rows = frame.hstack([numbers.alias(_ROW)]).select(elements)
    xml = io.BytesIO()
    # As CSV with no quotes, spaces stand between the cells, and a null leaves nothing.
    rows.write_csv(
        xml, include_header=False, separator=" ", line_terminator="</row>", quote_style="never"
    )
    return xml.getbuffer()


def _content(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """What follows a cell's address and style.

    As text, those that Excel would change: long integers, infinities and distant dates.
    """
    if dtype == pl.Boolean:
        return pl.format(' t="b"><v>{}</v></c>', cells.cast(pl.UInt8))
    if dtype == pl.Time:
        return _number(cells.cast(pl.Duration("us")).dt.total_microseconds() / _DAY_MICROSECONDS)
    if dtype in (pl.Date, pl.Datetime):
        fits = cells.dt.year().is_between(FIRST_YEAR, LAST_YEAR)
        moments = pl.when(fits).then(cells).cast(pl.Datetime("us"))
        fits &= moments <= LAST_MOMENT
        numbers = _serial_days(moments)
    elif dtype.is_numeric():
        numbers = cells
        floats = cells.cast(pl.Float64)
        fits = floats.is_finite() if dtype.is_float() else floats.abs() <= LARGEST_INTEGER
    else:
        return _text(cells)
    return pl.when(fits).then(_number(numbers)).otherwise(_string(pl.when(~fits).then(cells)))


def _number(numbers: pl.Expr) -> pl.Expr:
    return pl.format("><v>{}</v></c>", numbers)


def _serial_days(moments: pl.Expr) -> pl.Expr:
    since = moments - _DAY_ZERO
    days = since.dt.total_microseconds() / _DAY_MICROSECONDS
    return days + (days >= _FALSE_LEAP_DAY)


def _text(cells: pl.Expr) -> pl.Expr:
    """Text that looks like the escape of a character has its underscore escaped in turn."""
    text = cells.cast(pl.String).str.replace_all("_(x[0-9A-Fa-f]{4})", "_x005F_${1}")
    return _string(text.str.replace_many(_ESCAPES))


def _string(escaped: pl.Expr) -> pl.Expr:
    return pl.format(' t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>', escaped)
