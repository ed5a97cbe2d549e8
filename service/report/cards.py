"""What each cluster is like, in the file's own units and beside all rows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.core.types import Floats, Mask
from service.registry.model import Model
from service.report.wording import amount, name, percent
from service.tables.recipe.kinds.flag import Flag
from service.tables.recipe.kinds.quantity import Quantity
from service.tables.recipe.others import Figure

MOST_CARDS = 60
MOST_LISTED = 300  # clusters in the table of them all
MOST_FACTS = 6  # on a card
MOST_OTHERS = 4
MOST_COMPARED = 10  # clusters side by side
FULL_CONTRAST = 2.0  # in deviations: a bar's whole length, or a cell's deepest tint
PLACE_SPREAD = 0.1  # degrees, so that a place is written to about a kilometre
STABILITIES = {0.85: "Very stable", 0.75: "Stable", 0.6: "Somewhat stable", 0: "Unstable"}


class Fact(NamedTuple):
    subject: str
    value: str
    overall: str
    lean: float = 0  # from -1, far below all rows, to 1


@dataclass(frozen=True)
class Columns:
    """Writes a model's figures. A column has the same decimals in every cluster."""

    model: Model

    def fact(self, position: int, place: int) -> Fact:
        """`place` is among the features that the cluster's profile describes."""
        model = self.model
        feature = model.profiles.features[position, place]
        is_place = model.clustering.metric.takes_coordinates  # where a plain mean misleads
        return Fact(
            subject=self._subject(feature),
            value=self.written(feature, model.profiles.means[position, place]),
            overall="" if is_place else self.written(feature, model.overall.means[feature]),
            lean=0 if is_place else _lean(model.profiles.contrasts[position, place]),
        )

    def other(self, column: str, figure: Figure) -> Fact:
        """A cluster's figure in a column that was not a feature."""
        overall = self.model.overall.others[column]
        if isinstance(figure, dict):
            assert isinstance(overall, dict)
            level = max(figure, key=lambda each: figure[each] - overall[each])
            share = figure[level]
            subject = f"{name(column)} is {level}"
            return Fact(subject, percent(share), percent(overall[level]), share - overall[level])
        assert not isinstance(overall, dict)
        lean = (figure - overall) / (max(abs(figure), abs(overall)) or 1)
        spread = self._other_sizes[column] / 10
        return Fact(name(column), amount(figure, spread), amount(overall, spread), lean)

    def written(self, feature: int, mean: float) -> str:
        recipe = self.model.recipe
        kind = recipe.kinds[recipe.owners[feature]]
        if kind.is_one_hot or isinstance(kind, Flag) or self._is_binary[feature]:
            return percent(mean)
        number = amount(mean, self._spreads[feature])
        if isinstance(kind, Quantity):
            return f"{kind.prefix}{number} {kind.suffix}".strip()
        return number

    def telling(self, position: int) -> list[int]:
        """Places in the cluster's profile, one for each column: the most telling, if not all."""
        recipe = self.model.recipe
        profiles = self.model.profiles
        features = profiles.features[position]
        contrasts = profiles.contrasts[position]
        strengths = np.where(recipe.is_one_hot[features], contrasts, np.abs(contrasts))
        strongest = np.lexsort([-profiles.means[position], -strengths])
        strongest = strongest[~recipe.is_in_vector[features[strongest]]]  # those mean nothing alone
        _, firsts = np.unique(recipe.owners[features[strongest]], return_index=True)
        if len(recipe.columns) > MOST_FACTS:
            firsts = np.sort(firsts)[:MOST_FACTS]
        return list(strongest[firsts].tolist())

    def side_by_side(self) -> list[list[Fact]]:
        """For each of the most telling features, a fact for each cluster. Empty if cards do."""
        model = self.model
        profiles = model.profiles
        is_whole = profiles.features.shape[1] == len(model.recipe.features)
        has_more = len(model.recipe.features) > MOST_FACTS
        if not (is_whole and has_more and 1 < model.k <= MOST_COMPARED):
            return []
        return [
            [self.fact(each, feature)._replace(lean=_lean(contrasts[each])) for each in model.order]
            for feature, contrasts in zip(
                profiles.charted, profiles.charted_contrasts.T, strict=True
            )
            if contrasts.any() and not model.recipe.is_in_vector[feature]
        ]

    def _subject(self, feature: int) -> str:
        recipe = self.model.recipe
        place = recipe.owners[feature]
        column = name(recipe.columns[place])
        kind = recipe.kinds[place]
        if levels := getattr(kind, "levels", None):
            return f"{column} is {name(levels[feature - recipe.first_features[place]])}"
        if isinstance(kind, Flag):
            return f"{column} is yes"
        return f"{column} is 1" if self._is_binary[feature] else column

    @cached_property
    def _spreads(self) -> Floats:
        """(features,) about how far rows lie from the overall mean."""
        if self.model.clustering.metric.takes_coordinates:
            return np.full(2, PLACE_SPREAD)
        profiles = self.model.profiles
        offsets = profiles.means - self.model.overall.means[profiles.features]
        return self._mean_by_feature(np.hypot(offsets, profiles.deviations))

    @cached_property
    def _other_sizes(self) -> dict[str, float]:
        """The largest of the clusters' means, for each column of numbers that was not a feature."""
        sizes = defaultdict[str, float](float)
        for figures in self.model.others or ():
            for column, figure in figures.items():
                if not isinstance(figure, dict):
                    sizes[column] = max(sizes[column], abs(figure))
        return sizes

    @cached_property
    def _is_binary(self) -> Mask:
        """(features,). Only values of 0 and 1 have the variance p(1 - p) in every cluster."""
        profiles = self.model.profiles
        shares = profiles.means.clip(0, 1)
        fits = np.isclose(shares, profiles.means)
        fits &= np.isclose(profiles.deviations**2, shares * (1 - shares))
        overall = self.model.overall.means
        return np.asarray((self._mean_by_feature(fits) == 1) & (overall > 0) & (overall < 1))

    def _mean_by_feature(self, values: Floats) -> Floats:
        """Over the clusters that describe each feature."""
        features = self.model.profiles.features.ravel()
        width = len(self.model.recipe.features)
        counts = np.bincount(features, minlength=width)
        return np.bincount(features, values.ravel(), width) / np.maximum(counts, 1)


@dataclass(frozen=True)
class Card:
    """One cluster."""

    columns: Columns
    position: int
    color: str

    @property
    def model(self) -> Model:
        return self.columns.model

    @property
    def label(self) -> int:
        return int(self.model.labels[self.position])

    @property
    def name(self) -> str | None:
        return self.model.cluster_name(self.position)

    @property
    def size(self) -> int:
        return int(self.model.profiles.sizes[self.position])

    @property
    def share(self) -> float:
        return self.size / self.model.n_rows

    @property
    def weight(self) -> float:
        return float(self.model.clustering.weights[self.position])

    @property
    def weight_share(self) -> float:
        return self.weight / (float(self.model.clustering.weights.sum()) or 1)

    @property
    def facts(self) -> list[Fact]:
        places = self.columns.telling(self.position)
        return [self.columns.fact(self.position, place) for place in places]

    @property
    def others(self) -> list[Fact]:
        """Of the columns that were left out, those in which it differs most from all rows."""
        figures = self.model.others[self.position] if self.model.others else {}
        facts = [self.columns.other(column, figure) for column, figure in figures.items()]
        return sorted(facts, key=lambda fact: -abs(fact.lean))[:MOST_OTHERS]

    @property
    def stability(self) -> str | None:
        if self.model.stability is None:
            return None
        score = round(self.model.stability[self.position], 2)
        verdict = next(words for least, words in STABILITIES.items() if score >= least)
        return f"{verdict} ({score:.2f})"

    @property
    def typical_rows(self) -> list[str]:
        if self.model.typical_names and (names := self.model.typical_names[self.position]):
            return names
        rows = self.model.profiles.typical_rows[self.position].tolist()
        return [f"row {row + 1}" for row in rows if row >= 0]


def largest(cards: list[Card], most: int) -> list[Card]:
    """In the order of their labels."""
    kept = sorted(cards, key=lambda card: -card.size)[:most]
    return sorted(kept, key=lambda card: card.label)


def _lean(contrast: float) -> float:
    return float(np.clip(contrast / FULL_CONTRAST, -1, 1))
