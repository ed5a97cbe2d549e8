"""The page for a model, and for a choice of k."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson

from service.registry.model import Model
from service.report import charts
from service.report.animation import animation


def _figure(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:,.4g}"


def _dumps(value: Any, **_: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


@cache
def _template() -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["figure"] = _figure
    environment.policies["json.dumps_function"] = _dumps
    library = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    return environment.get_template(
        "page.html", globals={"library": library, "color": charts.color}
    )


def model_page(model: Model, document: dict[str, Any]) -> bytes:
    selection = document["selection"]
    page = _template().render(
        title=f"{model.name}:{model.version}" if model.name else model.id,
        model=document,
        warnings=document["warnings"],
        plotted=len(model.sketch.rows),
        charted=len(model.portraits.charted),
        scatter=charts.scatter(model),
        sizes=charts.sizes(model),
        silhouettes=charts.silhouettes(model),
        profiles=charts.profiles(model),
        animation=animation(model),
        selection=selection,
        curves=selection and charts.curves(selection),
    )
    return str(page).encode()


def selection_page(selection: dict[str, Any]) -> bytes:
    page = _template().render(
        title="Choosing k",
        warnings=selection["warnings"],
        selection=selection,
        curves=charts.curves(selection),
    )
    return str(page).encode()
