"""What separates a CSV file's cells."""

import io
import re
from collections.abc import Iterable
from itertools import groupby, islice

from service.schemas.options import ReadOptions
from service.tables.read.numbers import looks_numeric, mark_shown
from service.tables.read.reading import Text
from service.tables.read.unpacking import end_of_lines

SEPARATORS = "\t;|,"  # a tie goes to the earlier: commas also stand in numbers and in text
SAMPLE_BYTES = 2**20  # a few lines of the widest table
SAMPLE_LINES = 40
SAMPLE_WORDS = 100  # of a line
RAW_LINES = 400  # before quoted cells, which may span lines, are taken out
_DECLARED = re.compile(r'"?sep=([\t!#-~])"?')  # Excel's first line
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])(?:"[^"]*+")++')


def find_separator(body: Text, options: ReadOptions) -> str:
    """The mark that stands equally often, outside quotes, on the longest run of lines."""
    if options.delimiter:
        return options.delimiter if len(options.delimiter) == 1 else "\t"
    end = min(end_of_lines(body, 0, SAMPLE_BYTES), SAMPLE_BYTES)
    file = io.TextIOWrapper(io.BytesIO(body[:end]), "utf-8-sig", errors="replace")
    lines = _first_lines(file, RAW_LINES)
    if lines and (declared := _DECLARED.fullmatch(lines[0])):
        return declared[1]
    text = "\n".join(lines)
    unquoted = _QUOTED_CELL.sub('""', text) if '"' in text else text
    lines = _first_lines(unquoted.split("\n"), SAMPLE_LINES + (options.skip_rows or 0))
    lines = lines[-SAMPLE_LINES:]
    commas_are_decimal = options.decimal == "," and '"' not in text
    candidates = SEPARATORS.replace(",", "") if commas_are_decimal else SEPARATORS
    best = max(candidates, key=lambda mark: _longest_run(lines, mark))
    run = _longest_run(lines, best)
    if _are_spaced(lines, best, run):
        return " "
    if run:
        return best
    return ";" if options.decimal == "," else ","


def _are_spaced(lines: list[str], rival: str, rival_run: int) -> bool:
    """Whether blanks separate the cells, more regularly than the best of the other marks."""
    rows = [line.split() for line in lines]
    last = rows[-1][:SAMPLE_WORDS] if rows else []
    if len(last) < 2:
        return False
    alike = [len(row) for row in rows].count(len(rows[-1]))
    if rival in lines[-1]:
        has_decimal_commas = rival == "," and all(mark_shown(word) == "," for word in last)
        return has_decimal_commas and alike >= rival_run
    whole_cells = [word for word in last if word == '""' or looks_numeric(word)]
    if len(whole_cells) != 1:
        return len(whole_cells) > 1 and alike > rival_run
    # A number beside a word is one cell if the word is the same in each row, as in "5 kg".
    words = {word for row in rows[1:] for word in row[:SAMPLE_WORDS] if not looks_numeric(word)}
    return alike == len(rows) and len(words) > 1


def _first_lines(lines: Iterable[str], count: int) -> list[str]:
    """Those that are not blank."""
    return [line.removesuffix("\n") for line in islice(filter(str.strip, lines), count)]


def _longest_run(lines: list[str], mark: str) -> int:
    runs = groupby(line.count(mark) for line in lines)
    return max((len(list(run)) for count, run in runs if count), default=0)
