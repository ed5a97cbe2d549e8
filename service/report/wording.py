"""Numbers and sentences, as a page shows them."""

import math
import re
from collections.abc import Sequence

from markupsafe import Markup, escape

from service.tables.recipe.wording import LEAST_GROUPED, PLAIN_SIZES

LONGEST_NAME = 80
MOST_DECIMALS = 8
_OPTION = re.compile(r"`([^`]+)`")
_AFTER_CONDITION = re.compile(r'(?:(?<=[\d")])|(?<=true)|(?<=false)) (?=and )')


def name(text: str, most: int = LONGEST_NAME) -> str:
    """A long name loses its middle, since names that start alike differ at their ends."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}…{text[-half:]}"


def amount(value: float, spread: float = 0) -> str:
    """To two digits of the `spread` of such values. With none, to three digits of its own."""
    scale = spread or abs(value) / 10 or 10
    decimals = max(0, 1 - math.floor(math.log10(scale)))
    if abs(value) >= PLAIN_SIZES[1] or decimals > MOST_DECIMALS:
        return f"{value:.4g}"
    text = _grouped(value, f".{decimals}f")
    return text if spread or not decimals else text.rstrip("0").rstrip(".")


def exact(value: float) -> str:
    """For a value that needs no rounding, such as a cell of the file or an axis's tick."""
    return _grouped(value, ".12g")


def _grouped(value: float, form: str) -> str:
    comma = "," if abs(value) >= LEAST_GROUPED else ""
    return re.sub("^-", "−", format(value, f"z{comma}{form}"))


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    share = round(share, 9)
    if 0 < share < 0.01:
        return f"{share:.1%}" if share >= 0.001 else "<0.1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:z.0%}"


def joined(names: Sequence[str], most: int) -> str:
    """As "a, b and c", or "a, b and 5 more"."""
    shown = [name(each, LONGEST_NAME // 2) for each in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def conditions(rule: str) -> list[str]:
    """The pieces between which a rule's line may break."""
    return _AFTER_CONDITION.split(rule)


def with_code(message: str) -> Markup:
    """A message of the API, whose options stand in backticks."""
    return Markup(_OPTION.sub(r"<code>\1</code>", str(escape(message))))
