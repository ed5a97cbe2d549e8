"""More clusters than were chosen, where weighted rows will not pack into those.

Whether rows pack within `size_max` is known only by trying, so a choice of k cannot tell.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from service.core.algorithms.params import KParams
from service.core.auto.plan import Plan
from service.errors import Notice, Unpacked

GROWTH = 1.03  # of k at each try, rounded up

Result = TypeVar("Result")


def until_packed(
    attempt: Callable[[Plan], Result], chosen: Plan, most_k: int
) -> tuple[Plan, Result, list[Notice]]:
    """The first plan that works. A k that was given stays, as does one that has a lower bound on
    its clusters, which more of them would only make harder."""
    plan = chosen
    while True:
        try:
            return plan, attempt(plan), [] if plan is chosen else [_about_raised(chosen, plan)]
        except Unpacked:
            params = plan.params
            assert isinstance(params, KParams)
            if not plan.selection or params.sizes.has_floor or params.k >= most_k:
                raise
            k = min(math.ceil(GROWTH * params.k), most_k)
            plan = plan._replace(params=replace(params, k=k))


def _about_raised(chosen: Plan, plan: Plan) -> Notice:
    message = (
        f"No way was found to pack the rows into {chosen.params.clusters} clusters within "
        f"`size_max`, so there are {plan.params.clusters}."
    )
    return Notice("k_raised", message)
