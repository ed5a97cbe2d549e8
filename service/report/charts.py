"""Plotly figures, as plain dicts. Plotly reads some HTML in text, so callers' words are escaped."""

from html import escape
from typing import Any

import numpy as np

from service.core.metrics import METRICS
from service.core.types import Floats, Ints
from service.registry.model import Model

Figure = dict[str, Any]
PALETTE = [
    "#4269d0", "#efb118", "#ff725c", "#3ca951", "#a463f2", "#6cc5b0", "#ff8ab7", "#9c6b4e",
    "#97bbf5", "#1b3a6b", "#b5cf3c", "#b3264e", "#007c85", "#d9a7e8", "#c46a00",
]  # fmt: skip
NO_CLUSTER = "#b0b4ba"
CURVES = {
    "inertia": "Inertia",
    "silhouette": "Silhouette (higher is better)",
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
    "gap": "Gap statistic (higher is better)",
    "bic": "BIC (lower is better)",
    "eigengap": "Eigengap (higher is better)",
}


def color(label: int) -> str:
    return NO_CLUSTER if label < 0 else PALETTE[label % len(PALETTE)]


def colors(labels: Ints) -> list[str]:
    return list(map(color, labels.tolist()))


def _words(text: str) -> str:
    return escape(text if len(text) <= 40 else text[:39] + "…", quote=False)


def _figure(traces: list[Figure], x: str, y: str, **layout: Any) -> Figure:
    axes = {
        name: {"title": {"text": title}, "automargin": True, "zeroline": False}
        | layout.pop(name, {})
        for name, title in [("xaxis", x), ("yaxis", y)]
    }
    common = {
        "margin": {"t": 10, "r": 10, "b": 40, "l": 50},
        "showlegend": False,
        "font": {"family": "system-ui, sans-serif"},
    }
    return {"data": traces, "layout": common | axes | layout}


class Plane:
    """The plot's two axes: the features themselves in input units, or two principal components."""

    def __init__(self, model: Model) -> None:
        self.model, self.sketch, self.metric = model, model.sketch, METRICS[model.clustering.metric]
        names = [_words(name) for name in model.recipe.features]
        self.stretch, self.shift = np.ones(2), np.zeros(2)
        if len(names) > 2:
            self.titles = [
                f"Component {i + 1} ({share:.0%} of the variance)"
                for i, share in enumerate(self.sketch.explained)
            ]
            return
        self.titles = [names[axis.argmax()] if axis.any() else "" for axis in self.sketch.axes]
        if model.recipe.divisors is not None and not self.metric.spherical:
            self.stretch[: len(names)] = model.recipe.divisors
            self.shift[: len(names)] = model.recipe.offsets

    def shown(self, projected: Floats) -> dict[str, Any]:
        x, y = (projected * self.stretch + self.shift).T
        return {"x": x.tolist(), "y": y.tolist()}

    def project(self, centers: Floats) -> Floats:
        return np.asarray((self.metric.restore(centers) - self.sketch.origin) @ self.sketch.axes.T)

    def rows(self, labels: Ints) -> Figure:
        text = [
            f"row {row}, cluster {label}"
            for row, label in zip(self.sketch.rows, labels, strict=True)
        ]
        marker = {"color": colors(labels), "size": 11 if len(labels) < 50 else 6, "opacity": 0.8}
        return {
            "type": "scatter",
            "mode": "markers",
            "marker": marker,
            "text": text,
            "hoverinfo": "text+x+y",
        } | self.shown(self.sketch.points)

    def centers(self, centers: Floats) -> Figure:
        labels = self.model.labels
        marker = {
            "color": "white",
            "size": 19 if len(labels) <= 100 else 4,
            "line": {"color": colors(labels), "width": 2.5},
        }
        mode = "markers+text" if len(labels) <= 100 else "markers"
        style = {
            "mode": mode,
            "marker": marker,
            "text": labels.tolist(),
            "textfont": {"size": 10},
            "hoverinfo": "text+x+y",
        }
        return {"type": "scatter"} | style | self.shown(self.project(centers))

    def figure(self, traces: list[Figure], **layout: Any) -> Figure:
        return _figure(
            traces, self.titles[0], self.titles[1], height=520, hovermode="closest", **layout
        )


def scatter(model: Model) -> Figure:
    plane = Plane(model)
    return plane.figure(
        [plane.rows(model.public(model.sketch.labels)), plane.centers(model.clustering.centers)]
    )


def sizes(model: Model) -> Figure:
    labels = model.labels[model.order]
    bars = {
        "type": "bar",
        "x": labels,
        "y": model.portraits.sizes[model.order],
        "marker": {"color": colors(labels)},
    }
    return _figure([bars], "Cluster", "Rows", xaxis={"type": "category"})


def profiles(model: Model) -> Figure:
    portraits = model.portraits
    names = [_words(model.recipe.features[j]) for j in portraits.charted]
    heatmap = {
        "type": "heatmap",
        "x": model.labels[model.order],
        "z": portraits.charted_contrasts[model.order].T.round(2).tolist(),
        "zmin": -2.5,
        "zmax": 2.5,
        "colorscale": [[0, "#2166ac"], [0.5, "#f7f7f7"], [1, "#b2182b"]],
        "colorbar": {"thickness": 12},
        "texttemplate": "%{z:.1f}" if len(model.labels) <= 20 else "",
        "hovertemplate": "cluster %{x}: %{z} deviations<extra></extra>",
    }
    rows = {"tickvals": list(range(len(names))), "ticktext": names, "autorange": "reversed"}
    return _figure(
        [heatmap],
        "Cluster",
        "",
        xaxis={"type": "category"},
        yaxis=rows,
        height=130 + 22 * len(names),
    )


def silhouettes(model: Model) -> Figure | None:
    known = np.flatnonzero(~np.isnan(model.sketch.silhouettes))
    values, labels = model.sketch.silhouettes[known], model.public(model.sketch.labels[known])
    order = np.lexsort([-values, labels])
    areas = []
    for label in np.unique(labels).tolist():
        places = np.flatnonzero(labels[order] == label)
        x, y = np.append(places, places[-1] + 1), values[order[np.append(places, places[-1])]]
        style = {"fill": "tozeroy", "fillcolor": color(label), "line": {"width": 0, "shape": "hv"}}
        hover = {"name": f"cluster {label}", "hoverinfo": "name+y"}
        areas.append({"type": "scatter", "mode": "lines", "x": x, "y": y} | style | hover)
    figure = _figure(areas, "Rows, by cluster", "Silhouette", xaxis={"showticklabels": False})
    return figure if areas else None


def curves(selection: dict[str, Any]) -> dict[str, Figure]:
    figures = {}
    chosen = {
        "type": "line",
        "x0": selection["k"],
        "x1": selection["k"],
        "yref": "paper",
        "y0": 0,
        "y1": 1,
    }
    for name, title in CURVES.items():
        points = {
            each["k"]: each[name] for each in selection["candidates"] if each[name] is not None
        }
        if points:
            vote = selection["votes"].get("elbow" if name == "inertia" else name)
            marker = {"size": [12 if k == vote else 5 for k in points], "color": PALETTE[0]}
            line = {
                "type": "scatter",
                "mode": "lines+markers",
                "x": list(points),
                "y": list(points.values()),
                "marker": marker,
            }
            scale: Figure = {"tickformat": "d", "dtick": 1 + max(points) // 12}
            if max(points) > 30:
                scale = {"type": "log", "tickvals": [1, 2, 5, 10, 20, 50, 100, 1000]}
            shapes = [chosen | {"line": {"dash": "dot", "color": PALETTE[2]}}]
            figures[title] = _figure([line], "k", "", height=240, xaxis=scale, shapes=shapes)
    return figures
