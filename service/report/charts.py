"""The small charts of the method: the curves behind the choice of k, and the silhouettes."""

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from service.core.selection import Selection
from service.report.canvas import INK, SMALL, as_svg, new_axes
from service.report.colors import PALETTE
from service.report.plane import Plane
from service.report.wording import exact

CURVES = {
    "inertia": "Inertia (look for a bend)",
    "silhouette": "Silhouette (higher is better)",
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
    "gap": "Gap statistic (higher is better)",
    "bic": "BIC (lower is better)",
    "eigengap": "Eigengap (higher is better)",
}
MOST_SILHOUETTES = 300  # as many as the chart has pixels across


def curves(selection: Selection) -> dict[str, Markup]:
    """By title: each measure that has a value for some k."""
    charts = {}
    for name, title in CURVES.items():
        values = {each.k: getattr(each, name) for each in selection.candidates}
        known = {k: value for k, value in values.items() if value is not None}
        if known:
            vote = selection.votes.get("elbow" if name == "inertia" else name)
            charts[title] = _curve(known, vote, selection.k)
    return charts


def _curve(values: dict[int, float], vote: int | None, chosen: int) -> Markup:
    axes = new_axes(SMALL)
    axes.axvline(chosen, color=INK, linestyle=":", linewidth=1)
    axes.plot(list(values), list(values.values()), "o-", color=PALETTE[0], markersize=3)
    if vote in values:
        axes.plot(vote, values[vote], "o", color=PALETTE[0], markersize=9)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5]))
    is_large = max(map(abs, values.values())) >= 10_000
    plain = FuncFormatter(lambda value, _: exact(value))
    axes.yaxis.set_major_formatter(EngFormatter(sep="") if is_large else plain)
    axes.grid(axis="y")
    return as_svg(axes)


def silhouettes(plane: Plane) -> Markup | None:
    """Each cluster's rows side by side, from the best placed to the worst."""
    sketch = plane.sketch
    known = np.flatnonzero(~np.isnan(sketch.silhouettes))
    if not len(known):
        return None
    labels = plane.model.public(sketch.labels[known])
    rows = known[np.lexsort([-sketch.silhouettes[known], labels])]
    rows = rows[:: 1 + len(rows) // MOST_SILHOUETTES]
    colors = np.array(plane.colors)[sketch.labels[rows]]
    axes = new_axes(SMALL)
    for color in dict.fromkeys(colors.tolist()):
        heights = np.where(colors == color, sketch.silhouettes[rows], 0)
        starts = np.flatnonzero(np.diff(heights, prepend=np.nan))
        axes.stairs(heights[starts], [*starts, len(rows)], fill=True, color=color, linewidth=0)
    axes.set(xticks=[], xlim=(0, len(rows)))
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5]))
    axes.grid(axis="y")
    return as_svg(axes)
