"""The arithmetic of loads: what whole rows can add up to, and whether bounds hold."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.core.types import Floats

ROUNDING = 1e-12  # the share by which a sum of weights may miss a bound, and so hold it
LARGEST_WHOLE = 2.0**53


class Bounds(NamedTuple):
    """On the load of every cluster."""

    low: float
    high: float

    def violations(self, loads: Floats) -> Floats:
        """How far each load is outside."""
        inside = np.clip(loads, self.low * (1 - ROUNDING), self.high * (1 + ROUNDING))
        return np.asarray(np.abs(loads - inside))

    def hold(self, loads: Floats) -> bool:
        return not self.violations(loads).any()


class Crowd(NamedTuple):
    """Some of the heaviest rows, which cannot be kept apart."""

    among: int
    sharing: int
    load: float  # at least


class Load:
    """What is to be shared out: rows, or their weights."""

    def __init__(self, n: int, weights: Floats | None) -> None:
        self.n = n
        self.weights = weights
        self.total = float(n if weights is None else weights.sum())
        self.lightest = 1.0 if weights is None else float(weights.min())
        self.heaviest = 1.0 if weights is None else float(weights.max())

    @cached_property
    def unit(self) -> float:
        """Every load is a multiple of this. 0 if the weights have no such unit."""
        if self.weights is None or self.lightest == self.heaviest:
            return self.lightest
        if self.total < LARGEST_WHOLE and not (self.weights % 1).any():
            return float(np.gcd.reduce(self.weights.astype(np.int64)))
        return 0.0

    def down(self, load: float) -> float:
        """The nearest load at or below that rows can add up to."""
        return self.unit * math.floor(load / self.unit * (1 + ROUNDING)) if self.unit else load

    def up(self, load: float) -> float:
        return self.unit * math.ceil(load / self.unit * (1 - ROUNDING)) if self.unit else load

    def level(self, k: int) -> float:
        """The mean load of k clusters, once each row that is above it has a cluster to itself."""
        if self.weights is None or self.heaviest * k <= self.total:
            return self.total / k
        rising, sums = self._rising
        heaviest = rising[-k:]
        levels = sums[-k:] / np.arange(1, len(heaviest) + 1)
        return float(levels[heaviest <= levels][-1])

    def crowd(self, k: int) -> Crowd:
        """Of the j k + 1 heaviest rows, j + 1 must share one of k clusters. This is for the j at
        which those weigh most, and so is a load that some cluster reaches."""
        if self.weights is None or self.lightest == self.heaviest:  # `up` says as much
            return Crowd(among=1, sharing=1, load=self.heaviest)
        rising, sums = self._rising
        firsts = np.arange(self.n - 1, -1, -k)
        lasts = firsts + np.arange(len(firsts))
        j = int((sums[lasts] - sums[firsts] + rising[firsts]).argmax())
        load = rising[firsts[j] : lasts[j] + 1].sum()
        return Crowd(among=j * k + 1, sharing=j + 1, load=float(load))

    @cached_property
    def _rising(self) -> tuple[Floats, Floats]:
        """The weights in order, and their running sums."""
        rising = np.sort(np.asarray(self.weights))
        return rising, rising.cumsum()

    def in_words(self, load: float) -> str:
        rows = "row" if load == 1 else "rows"
        return f"{number(load)} {rows}" if self.weights is None else f"a weight of {number(load)}"


def number(value: float) -> str:
    return f"{value:,.10g}"
