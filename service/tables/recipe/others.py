"""What each cluster holds in the columns that were not its features."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from service.core.observed import observe_clusters
from service.core.rows import Points
from service.core.types import FLOAT_BYTES, Floats, Ints
from service.errors import Invalid, TooLarge
from service.phrases import shortened
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.recipe.choice.categories import MOST_AUTO_LEVELS, few_words
from service.tables.recipe.choice.names import CLASS, words
from service.tables.recipe.choice.verdicts import judge
from service.tables.recipe.kinds import Column, learn_kind
from service.tables.recipe.kinds.category import Category
from service.tables.recipe.learning import Learnt
from service.tables.table import Table

MOST_ROWS = 50_000  # past this, they are a sample
MOST_COLUMNS = 50
MOST_FIGURES = 4096  # clusters times columns
TOP_LEVELS = 3
ROW_COPIES = 8  # numbers for each row, while one column is profiled

Figure = float | dict[str, float]  # a mean, or the shares of the commonest levels
Others = dict[str, Figure]  # by column


def profile_others(
    table: Table, learnt: Learnt, labels: Ints, weights: Floats | None, k: int, allowance: Allowance
) -> list[Others]:
    """By position, and last of all rows together.

    A column that names rows, such as an id or free text, is passed over.
    """
    profiled: list[Others] = [{} for _ in range(k + 1)]
    reasons = learnt.ignored
    names = [name for name in reasons if reasons[name] in ("text", "excluded", "label")]
    names = [name for name in names if reasons[name] != "label" or not _is_added(name)]
    names = names[: min(MOST_COLUMNS, MOST_FIGURES // max(k, 1))]
    if not names:
        return profiled
    if table.n > MOST_ROWS:
        allowance.keep(TEXT_CELL_BYTES * MOST_ROWS * len(names))
        rows = np.sort(np.random.default_rng(0).choice(table.n, MOST_ROWS, replace=False))
        table = _only(table, names, rows)
        labels = labels[rows]
        weights = None if weights is None else weights[rows]
    allowance.keep(ROW_COPIES * FLOAT_BYTES * table.n)
    if weights is None:
        weights = np.ones(table.n)
    for name in names:
        column = Column(table, table.names.index(name), learnt.recipe.na_values, allowance)
        # A column that is not used refuses nothing.
        with suppress(Invalid, TooLarge), np.errstate(all="ignore"):
            for position, figure in _figures(column, reasons[name], labels, weights, k):
                profiled[position][name] = figure
    return profiled


def without_text(others: Others) -> Others:
    return {column: figure for column, figure in others.items() if not isinstance(figure, dict)}


def is_within(own: Others, overall: Others) -> bool:
    """Whether each of a cluster's figures has its like among those of all rows."""

    def subjects(figures: Others) -> set[tuple[str, str | None]]:
        return {
            (column, level)
            for column, figure in figures.items()
            for level in (figure if isinstance(figure, dict) else [None])
        }

    return {} not in own.values() and subjects(own) <= subjects(overall)


def _is_added(name: str) -> bool:
    """Whether a labelled answer put it there."""
    return not CLASS.fullmatch(words(name))


def _only(table: Table, names: list[str], rows: Ints) -> Table:
    """These rows of the named columns. Any other column is gone or empty, and costs no memory."""
    positions = [table.names.index(name) for name in names]
    if table.matrix is not None:
        return Table(table.matrix[rows[:, None], np.array(positions)], names)
    columns = [pl.Series().clear(len(rows))] * table.width
    for position in positions:
        columns[position] = table.cells[position].gather(rows)
    return replace(table, cells=columns, original=None)


def _figures(
    column: Column, reason: str, labels: Ints, weights: Floats, k: int
) -> Iterator[tuple[int, Figure]]:
    """For the clusters that have a value in this column, and at position k for all rows."""
    if reason == "excluded":
        reason = judge(column).reason or "number"
    if reason in ("text", "label") and (levels := few_words(column, MOST_AUTO_LEVELS)):
        yield from _shares(Category.of(levels), column, labels, weights, k)
    elif reason in ("number", "label") and (kind := learn_kind(column, False)).width == 1:
        values = np.ascontiguousarray(kind.encode(column, []), np.float64)
        yield from _means(Points(values, weights), labels, k)


def _means(values: Points, labels: Ints, k: int) -> Iterator[tuple[int, Figure]]:
    noise_last = np.where(labels < 0, k, labels)
    masses, means, _ = observe_clusters(values, noise_last, np.zeros((k + 1, 1)))
    means[k] = np.vdot(masses, means) / masses.sum()
    masses[k] = masses.sum()
    for position in np.flatnonzero((masses > 0) & np.isfinite(means[k])).tolist():
        yield position, float(means[position, 0])


def _shares(
    kind: Category, column: Column, labels: Ints, weights: Floats, k: int
) -> Iterator[tuple[int, Figure]]:
    codes = kind.codes(column, [])
    counts = (labels >= 0) & (codes >= 0)
    cells = labels[counts] * kind.width + codes[counts]
    masses = np.bincount(cells, weights[counts], k * kind.width).reshape(k, kind.width)
    overall = np.bincount(codes[codes >= 0], weights[codes >= 0], kind.width)
    names = _short_names(kind.levels)
    listed: set[int] = set()
    for position in np.flatnonzero(masses.any(axis=1)).tolist():
        shares = masses[position] / masses[position].sum()
        top = np.argsort(-shares, kind="stable")[: min(TOP_LEVELS, np.count_nonzero(shares))]
        listed.update(top.tolist())
        yield position, _by_level(names, shares, top.tolist())
    yield k, _by_level(names, overall / overall.sum(), sorted(listed))


def _by_level(names: list[str], shares: Floats, levels: list[int]) -> dict[str, float]:
    return {names[level]: float(shares[level]) for level in levels}


def _short_names(levels: tuple[str, ...]) -> list[str]:
    """Those that would be cut to the same start are numbered."""
    starts = list(map(shortened, levels))
    return [
        f"{start} ({starts[: place + 1].count(start)})" if starts.count(start) > 1 else start
        for place, start in enumerate(starts)
    ]
