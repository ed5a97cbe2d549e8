"""The page for a model, and for a choice of k.

Jinja and Matplotlib are imported for the first page, so a server that draws none never pays.
"""

from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from service.core.explain import rules
from service.core.selection import Selection
from service.core.states import Means
from service.phrases import counted
from service.registry.model import Model
from service.report import cards, method, wording
from service.report.colors import PALETTE
from service.report.plane import Plane

FOLDER = Path(__file__).parent


@cache
def _templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([FOLDER / "templates", FOLDER]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": wording.amount,
        "conditions": wording.conditions,
        "count": "{:,}".format,
        "counted": counted,
        "joined": wording.joined,
        "name": wording.name,
        "percent": wording.percent,
        "with_code": wording.with_code,
    }
    return environment


def model_page(model: Model, aliases: list[str]) -> bytes:
    plane = Plane(model)
    columns = cards.Columns(model)
    clusters = [cards.Card(columns, each, plane.colors[each]) for each in model.order.tolist()]
    made = datetime.fromtimestamp(model.created_at, UTC)
    page = _templates().get_template("model.html")
    text = page.render(
        model=model,
        aliases=aliases,
        day=f"{made.day} {made:%B %Y}",
        is_updated=_is_updated(model),
        unplaced=model.n_rows - int(model.profiles.sizes.sum()),
        cards=cards.largest(clusters, cards.MOST_CARDS),
        listed=cards.largest(clusters, cards.MOST_LISTED),
        side_by_side=columns.side_by_side(),
        plane=plane,
        method=method,
        treatments=method.treatments(model),
        most_ruled=rules.MOST_CLUSTERS,
        **_pictures(plane),
    )
    return str(text).encode()


def _is_updated(model: Model) -> bool:
    """Whether new rows have moved its centres since the fit. An update minimises nothing."""
    return isinstance(model.clustering.state, Means) and model.objective is None


def _pictures(plane: Plane) -> dict[str, Any]:
    from service.report.animation import animation
    from service.report.canvas import NARROW, in_both_sizes
    from service.report.charts import curves, silhouettes
    from service.report.dendrogram import dendrogram
    from service.report.pictures import MOST_UNDERLINED, histogram, is_numbered, scatter

    model = plane.model
    draw_rows = histogram if len(model.recipe.features) == 1 else scatter
    tree = getattr(model.details, "tree", None) if model.k > 1 else None
    return {
        "rows": in_both_sizes(partial(draw_rows, plane)),
        "is_numbered": is_numbered(plane, NARROW),
        "is_underlined": 0 < model.k <= MOST_UNDERLINED,
        "has_own_colors": model.k <= len(PALETTE),
        "tree": tree and in_both_sizes(partial(dendrogram, plane, tree)),
        "animation": model.trace and animation(plane, model.trace),
        "curves": model.selection and curves(model.selection),
        "silhouettes": silhouettes(plane),
    }


def selection_page(selection: Selection) -> bytes:
    from service.report.charts import curves

    page = _templates().get_template("selection.html")
    return str(page.render(selection=selection, curves=curves(selection))).encode()
