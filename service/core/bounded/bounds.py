"""From the options that bound clusters to the loads that they allow, or to a refusal."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from service.core.types import Floats
from service.errors import Invalid

ROUNDING = 1e-12  # the share by which a sum of weights may miss a bound, and so hold it
LARGEST_WHOLE = 2.0**53
NEARLY_EQUAL = 1e-3  # of a row's mean weight: loads so near their mean are as equal as need be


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


@dataclass(frozen=True)
class Sizes:
    """The options, as they were given."""

    size_min: float | None = None
    size_max: float | None = None
    balance: float | None = None

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def names(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None]

    @property
    def has_floor(self) -> bool:
        """Whether a cluster may be too small."""
        return bool(self.size_min) or self.balance is not None

    @property
    def in_words(self) -> str:
        return " and ".join(f"`{name}`={number(getattr(self, name))}" for name in self.names)

    def required(self, load: Load, k: int) -> Bounds:
        """What k clusters must hold. Raises if they plainly cannot."""
        bounds = self._allowed(load, k)
        if fault := self._fault(load, k):
            raise Invalid(
                f"{self.in_words} cannot hold with k={k}: {fault}. {self._way_out(load, k)}"
            )
        return bounds

    def wanted(self, load: Load, k: int) -> Bounds:
        """What to aim for. Only `balance=0` wants more than it requires."""
        required = self.required(load, k)
        if self.balance != 0:
            return required
        level = load.level(k)
        leeway = NEARLY_EQUAL * load.total / load.n
        low = min(load.down(level), load.up(level - min(leeway, NEARLY_EQUAL * level)))
        high = max(load.up(level), load.down(level + min(leeway, NEARLY_EQUAL * level)))
        return Bounds(max(low, required.low), min(high, required.high))

    def possible_ks(self, load: Load, lowest: int, highest: int) -> range:
        """The first unbroken run of k between these that may hold. Raises if there is none."""
        if self.size_max and (most := load.down(min(self.size_max, load.total))):
            lowest = max(lowest, min(math.ceil(load.total / most * (1 - ROUNDING)), highest))
        ks = range(lowest, max(min(highest, load.n), lowest) + 1)
        first = next((k for k in ks if not self._fault(load, k)), lowest)
        self.required(load, first)
        return range(first, next((k for k in ks if k > first and self._fault(load, k)), ks.stop))

    def _allowed(self, load: Load, k: int) -> Bounds:
        low = max(self.size_min or 0, load.lightest)
        high = load.total if self.size_max is None else min(self.size_max, load.total)
        if self.balance:
            mean = load.total / k
            low = max(low, mean * (1 - self.balance))
            high = min(high, mean * (1 + self.balance))
        return Bounds(load.up(low), load.down(high))

    def _fault(self, load: Load, k: int) -> str | None:
        """The arithmetic that rules k out, if any does."""
        low, high = self._allowed(load, k)
        total = f"the data has {load.in_words(load.total)}"
        if self.balance:
            total += f", so the mean is {number(load.total / k)}"
        if k * high * (1 + ROUNDING) < load.total:
            return f"{total}, but {k} x {number(high)} at most is only {number(k * high)}"
        if k * low * (1 - ROUNDING) > load.total:
            return f"{total}, but {k} x {number(low)} at least is {number(k * low)}"
        if load.heaviest > high * (1 + ROUNDING):
            return (
                f"{total}, and one row weighs {number(load.heaviest)}, but a cluster may hold at "
                f"most {number(high)}"
            )
        if load.level(k) < low * (1 - ROUNDING):
            return (
                f"{total}, but its heaviest rows fill clusters of their own, which leaves the "
                f"others {number(load.level(k))} each, below {number(low)}"
            )
        return None

    def _way_out(self, load: Load, k: int) -> str:
        mean = load.total / k
        least_high = max(load.up(mean), load.heaviest)
        most_low = load.down(load.level(k))
        least_balance = max(least_high / mean - 1, 1 - most_low / mean)
        ways = []
        if self.size_min and self.size_min > most_low:
            ways.append(f"`size_min` <= {number(most_low)}")
        if self.size_max is not None and self.size_max < least_high:
            ways.append(f"`size_max` >= {number(least_high)}")
        if self.balance and self.balance < least_balance:
            ways.append(f"`balance` >= {rounded_up(least_balance)} (or 0, for as equal as can be)")
        return f"Use {' and '.join(ways) or 'wider bounds'}, or another k."


def rounded_up(share: float) -> str:
    """To three digits, and never below, so that it can be given as `balance`."""
    step = 10.0 ** (math.floor(math.log10(share)) - 2)
    return f"{math.ceil(share / step * (1 - ROUNDING)) * step:.3g}"
