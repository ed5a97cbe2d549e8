"""How hard each `effort` searches. It is counted in work, never in time, so that results repeat.

Work is in multiply-adds; a core does about 2^34 a second. The numbers are empirical, and the
benchmarks are where a change to one shows its worth.
"""

import math
from dataclasses import dataclass, replace

from service.core.types import EffortName


@dataclass(frozen=True, kw_only=True)
class Effort:
    """The limits of one search on rows in memory."""

    starts: int = 1
    steps: int = 30  # of Lloyd, after each move
    patience: int = 2  # relocations in a row that may gain less than `least_gain`
    least_gain: float = 3e-3  # a share of the cost
    work: float = 2**26  # relocations end once their count times one pass's work reaches this ...
    least_relocations: int = 1  # ... but not before this many
    single_row_moves: bool = False
    crossovers: int = 0


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Gains on a coreset are partly its noise, so it deserves less effort than all rows do."""

    on_all: Effort
    on_coreset: Effort
    coreset_rows: int  # at least
    rows_per_cluster: int  # in the coreset, at least
    pilot_centers: float = math.inf  # at most; never more than k
    finish_work: float = math.inf  # by default, Lloyd's iterations on every row end after this much

    def coreset_size(self, k: int) -> int:
        return max(self.coreset_rows, self.rows_per_cluster * k)

    def divided(self, by: int) -> "Budget":
        """A smaller budget, for one of many fits."""
        return replace(
            self,
            on_all=replace(self.on_all, work=self.on_all.work / by),
            on_coreset=replace(self.on_coreset, work=self.on_coreset.work / by),
            coreset_rows=int(self.coreset_rows / by**0.5),
        )


# A pilot fit need only find every large group, so it stops at the first gain under 5%.
PILOT = Effort(steps=6, patience=1, least_gain=0.05, work=2**22, least_relocations=3)

# Relocations only while they are nearly free: 64 on the smallest input, and none on a large one.
_FAST = Effort(steps=6, least_relocations=0)

# Up to 128 relocations on a small input, where restarts and the last 0.01% cost milliseconds.
_BALANCED = Effort(
    starts=3,
    patience=8,
    least_gain=1e-4,
    work=2**27,
    least_relocations=2,
    single_row_moves=True,
)

# A population of ten with 200 children, which reaches the proven optima of small classic sets.
_THOROUGH = replace(_BALANCED, starts=10, work=2**34, least_relocations=20, crossovers=200)

# A mean of m rows adds about 1/m to a cluster's cost: 6%, 2% and 1% here, before the finish.
BUDGETS: dict[EffortName, Budget] = {
    "fast": Budget(
        on_all=_FAST,
        on_coreset=_FAST,
        coreset_rows=2**12,
        rows_per_cluster=16,
        pilot_centers=8,  # enough to tell outliers, at a fraction of a full pass
        finish_work=2**31,
    ),
    "balanced": Budget(
        on_all=_BALANCED,
        on_coreset=Effort(steps=20, patience=4, work=2**28, least_relocations=2),
        coreset_rows=2**13,
        rows_per_cluster=48,
    ),
    "thorough": Budget(
        on_all=_THOROUGH,
        on_coreset=_THOROUGH,
        coreset_rows=2**15,
        rows_per_cluster=128,
    ),
}
