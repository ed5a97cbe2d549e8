"""What each cluster is about, where a column of text comes beside the vectors that embed it."""

import math
from collections import Counter
from dataclasses import dataclass
from string import digits

import numpy as np
import polars as pl

from service.core.density.wide import LEAST_FEATURES
from service.core.fitting import Labelling
from service.core.kernels.digest import pick_by_cluster
from service.core.types import Floats, Ints
from service.errors import Invalid, Notice
from service.phrases import listed, quoted, shortened
from service.tables.allowance import Allowance
from service.tables.read.numbers import as_text
from service.tables.recipe.keywords import BYTE_COPIES, keywords
from service.tables.recipe.kinds import Column
from service.tables.recipe.kinds.vector import Vector
from service.tables.recipe.learning import Learnt
from service.tables.recipe.others import MOST_COLUMNS
from service.tables.table import Table

# Telling free text from ids, names and categories.
JUDGED_ROWS = 500
JUDGED_CHARACTERS = 300
PHRASE_WORDS = 2.5  # on average: more than a person's name has
SENTENCE_WORDS = 5  # so many are text, however often each cell is repeated
LEAST_DISTINCT_SHARE = 0.25  # of phrases. With fewer, they are a category's levels
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = rf"{_UNSPACED}{{2}}|\p{{L}}[\S--{_UNSPACED}]*"

MOST_ROWS = 5_000  # past this, words are counted in a sample, to which each cluster gives alike
MOST_CHARACTERS = 2**21  # of all those rows together, so long texts give only their starts
EXAMPLES = 3
EXAMPLE_CHARACTERS = 200
DESCRIBING_WORDS = 4


@dataclass(frozen=True)
class Topic:
    keywords: list[str]
    examples: list[str]

    @property
    def description(self) -> str:
        """Empty if none of the cluster's rows has any text."""
        if self.keywords:
            return ", ".join(self.keywords[:DESCRIBING_WORDS])
        return f"like {quoted(self.examples[0])}" if self.examples else ""


def text_column(
    table: Table, learnt: Learnt, named: str | None, allowance: Allowance, notices: list[Notice]
) -> Column | None:
    """The one named, or else the wordiest column of free text, if the features are embeddings."""

    def column(name: str) -> Column:
        position = table.require(name, "text_column")
        return Column(table, position, learnt.recipe.na_values, allowance)

    if named:
        if not holds_text(column(named)):
            raise Invalid(f"`text_column` names {quoted(named)}, which does not hold text.")
        return column(named)
    names = [name for name, reason in learnt.ignored.items() if reason in ("text", "excluded")]
    if not (names and are_embeddings(table, learnt, allowance)):
        return None
    names = [name for name in names if holds_text(column(name))][:MOST_COLUMNS]
    words = {name: count for name in names if (count := _free_words(column(name)))}
    if not words:
        return None
    wordiest, *others = sorted(words, key=words.__getitem__, reverse=True)
    if others:
        message = f"Keywords are from {quoted(wordiest)}. For {listed(others)}, set `text_column`."
        notices.append(Notice("text_column_chosen", message))
    return column(wordiest)


def are_embeddings(table: Table, learnt: Learnt, allowance: Allowance) -> bool:
    """A column of vectors, or many numbered columns of fractions. A survey's answers are whole."""
    recipe = learnt.recipe
    if any(isinstance(kind, Vector) for kind in recipe.kinds):
        return True
    stems = [name.rstrip(digits + "])") for name in recipe.columns]
    stem, count = Counter(stems).most_common(1)[0]
    if count < LEAST_FEATURES:
        return False
    place = stems.index(stem)
    first = Column(
        table, table.require(recipe.columns[place], "columns"), recipe.na_values, allowance
    )
    values = recipe.kinds[place].encode(first, [])
    return bool((np.floor(values) < values).any())


def holds_text(column: Column) -> bool:
    table = column.table
    if table.matrix is not None or column.position in table.unreadable:
        return False
    return column.cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def _texts(column: Column, rows: Ints, characters: int) -> pl.Series:
    """The starts of these cells, each on one line. Null where one is missing."""
    column.allowance.run.check()
    starts = column.cells.gather(rows).cast(pl.String).str.head(characters)
    return as_text(starts.str.replace_all(r"[\s\p{Cc}]+", " "), column.na_values)


def _free_words(column: Column) -> float:
    """The words in a cell, on average, if the column holds free text. Otherwise 0."""
    n = column.table.n
    rows = np.arange(0, n, math.ceil(n / JUDGED_ROWS))
    texts = _texts(column, rows, JUDGED_CHARACTERS).drop_nulls()
    words = int(texts.str.count_matches(_WORD).sum()) / max(len(texts), 1)
    is_varied = texts.n_unique() >= LEAST_DISTINCT_SHARE * len(texts)
    return words if words >= (PHRASE_WORDS if is_varied else SENTENCE_WORDS) else 0


def find_topics(column: Column, labelling: Labelling, weights: Floats) -> list[Topic]:
    """By position. Rows that are noise, or weigh nothing, take no part."""
    k = len(labelling.totals.sizes)
    if not k:
        return []
    labels, distances = labelling.assignment
    rows = _sample(np.where(weights > 0, labels, np.int32(-1)), labelling.totals.typical_rows)
    rows = rows[distances[rows].argsort(kind="stable")]
    texts = _texts(column, rows, max(MOST_CHARACTERS // len(rows), 2 * EXAMPLE_CHARACTERS))
    rows = rows[texts.is_not_null().to_numpy()]
    texts = texts.drop_nulls()
    if not len(rows):
        return [Topic([], [])] * k
    with column.allowance.holding(BYTE_COPIES * int(texts.str.len_bytes().sum())):
        words = keywords(texts, labels[rows], weights[rows], k)
    examples = _first_distinct(texts, labels[rows])
    return [Topic(words[position], examples.get(position, [])) for position in range(k)]


def _sample(labels: Ints, typical_rows: Ints) -> Ints:
    """Rows from all over each cluster, and those nearest to its centre."""
    k = len(typical_rows)
    sizes = np.bincount(labels[labels >= 0], minlength=k).astype(np.int32)
    quota = MOST_ROWS if sizes.sum() <= MOST_ROWS else math.ceil(MOST_ROWS / k)
    picked = pick_by_cluster(labels, np.minimum(sizes, quota))
    typical = typical_rows[typical_rows >= 0]
    return np.union1d(picked, typical[labels[typical] >= 0])


def _first_distinct(texts: pl.Series, labels: Ints) -> dict[int, list[str]]:
    firsts = (
        pl.DataFrame({"label": labels, "text": texts})
        .group_by("label")
        .agg(pl.col("text").unique(maintain_order=True).head(EXAMPLES))
    )
    return {
        label: [shortened(text, EXAMPLE_CHARACTERS) for text in some]
        for label, some in firsts.iter_rows()
    }
