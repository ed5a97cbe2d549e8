"""From the options that bound clusters to the loads that they allow, or to a refusal."""

import math
from dataclasses import dataclass

import numpy as np

from service.core.bounded.load import ROUNDING, Bounds, Load, number
from service.errors import Invalid

NEARLY_EQUAL = 1e-3  # of a row's mean weight: loads so near their mean are as equal as need be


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

    def require_ordered(self) -> None:
        if self.size_min and self.size_max and self.size_min > self.size_max:
            raise Invalid(
                f"`size_min` is {number(self.size_min)}, above `size_max` {number(self.size_max)}."
            )

    def required(self, load: Load, k: int) -> Bounds:
        """What k clusters must hold. Raises if they plainly cannot."""
        bounds = self._allowed(load, k)
        if fault := self._fault(load, k):
            way_out = self._way_out(load, k)
            if (self.size_min or 0) <= load.total and load.heaviest <= (self.size_max or np.inf):
                way_out += ", or another k"
            raise Invalid(f"{self.in_words} cannot hold with k={k}: {fault}. Use {way_out}.")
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
        highest = max(min(highest, load.n), lowest)
        most = max(load.down(min(self.size_max or np.inf, load.total)), load.heaviest)
        fewest = math.ceil(load.total / most * (1 - ROUNDING))
        ks = range(min(max(fewest, lowest), highest), highest + 1)
        first = next((k for k in ks if not self._fault(load, k)), None)
        if first is None:
            raise Invalid(
                f"{self.in_words} cannot hold with any k from {lowest:,} to {highest:,}. With "
                f"k={ks[0]}, {self._fault(load, ks[0])}. Use {self._way_out(load, ks[0])}."
            )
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
        if (crowd := load.crowd(k)).load > high * (1 + ROUNDING):
            return (
                f"{total}, and {crowd.sharing:,} of its {crowd.among:,} heaviest rows must share a "
                f"cluster. They weigh at least {number(crowd.load)}, but it may hold at most "
                f"{number(high)}"
            )
        if load.level(k) < low * (1 - ROUNDING):
            return (
                f"{total}, but its heaviest rows fill clusters of their own, which leaves the "
                f"others {number(load.level(k))} each, below {number(low)}"
            )
        return None

    def _way_out(self, load: Load, k: int) -> str:
        mean = load.total / k
        least_high = max(load.up(mean), load.crowd(k).load)
        most_low = load.down(load.level(k))
        least_balance = max(least_high / mean - 1, 1 - most_low / mean)
        ways = []
        if self.size_min and self.size_min > most_low:
            ways.append(f"`size_min` <= {number(most_low)}")
        if self.size_max is not None and self.size_max < least_high:
            ways.append(f"`size_max` >= {number(least_high)}")
        if self.balance and self.balance < least_balance:
            ways.append(f"`balance` >= {rounded_up(least_balance)} (or 0, for as equal as can be)")
        return " and ".join(ways) or "wider bounds"


def rounded_up(share: float) -> str:
    """To three digits, and never below, so that it can be given as `balance`."""
    step = 10.0 ** (math.floor(math.log10(share)) - 2)
    return f"{math.ceil(share / step * (1 - ROUNDING)) * step:.3g}"
