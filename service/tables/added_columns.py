"""The names of the columns that a labelled answer adds."""

import re
from itertools import count

from service.phrases import fold

# By what each holds. With `{}` there is a column for every cluster, and its label stands there.
ADDED_COLUMNS = {
    "labels": "cluster",
    "names": "cluster_name",
    "distances": "distance",
    "outliers": "outlier",
    "outlier_scores": "outlier_score",
    "memberships": "membership_of_{}",
    "all_distances": "distance_to_{}",
}

_SUFFIX = r"(_\d+)?"  # from `free_names`
_FIRST = re.compile(ADDED_COLUMNS["labels"] + _SUFFIX)
_ANY = re.compile(f"({'|'.join(ADDED_COLUMNS.values())})".replace("{}", r"\d+") + _SUFFIX)


def free_names(taken: list[str], names: list[str]) -> list[str]:
    """Each name, or else the first of `name_2`, `name_3` and so on that is not taken."""
    folded = set(map(fold, taken))

    def free(name: str) -> str:
        if name not in folded:
            return name
        return next(each for i in count(2) if (each := f"{name}_{i}") not in folded)

    return list(map(free, names))


def added_positions(names: list[str]) -> list[int]:
    """The columns that an earlier answer added: its `cluster`, and those that directly follow it.

    A `distance` that stands anywhere else is the sender's own.
    """
    positions: list[int] = []
    for position, name in enumerate(map(fold, names)):
        follows = positions[-1:] == [position - 1]
        if (_ANY if follows else _FIRST).fullmatch(name):
            positions.append(position)
    return positions
