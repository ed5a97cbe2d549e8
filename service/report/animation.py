"""A traced fit as frames: its rows, its centres, their Voronoi cells and the distance table."""

from typing import NamedTuple, TypedDict

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from service.core.explain.sketch import MOST_STEPS
from service.core.trace import Step
from service.core.types import Floats, Ints
from service.registry.model import Model
from service.report.canvas import INK, Size, as_svg
from service.report.colors import NO_CLUSTER, PALETTE
from service.report.method import size_bounds
from service.report.pictures import dot_size, plane_axes
from service.report.plane import Plane
from service.report.wording import amount

SIZE = Size(width=400, height=360)
GRID = 200  # pixels a side, in the picture of the cells
MOST_CENTERS = 1_000  # over all frames
TABLE_ROWS = 10
TABLE_CLUSTERS = 5
COLORS = [*PALETTE, NO_CLUSTER]


class Frame(TypedDict):
    title: str
    colors: str  # of each plotted row: its place in `COLORS`, as a hexadecimal digit
    table: list[list[str]]


class Animation(NamedTuple):
    """The picture holds every frame's cells and centres. A script shows one frame's at a time."""

    picture: Markup
    frames: list[Frame]
    colors: list[str]


def animation(plane: Plane, trace: list[Step]) -> Animation:
    """Frame i shows the assignment of iteration i. The last shows where the centres ended."""
    n_iter = len(trace) - 1
    count = min(n_iter, MOST_STEPS, MOST_CENTERS // plane.model.k)
    frames = [
        Frame(
            title=f"Iteration {i + 1} of {n_iter}",
            colors=_digits(plane, _positions(plane, trace, i)),
            table=_table(plane.model, trace[i + 1]),
        )
        for i in range(count)
    ]
    frames.append(Frame(title="Result", colors=_digits(plane, plane.sketch.labels), table=[]))
    centers = [step.centers for step in [*trace[:count], trace[-1]]]
    return Animation(as_svg(_draw(plane, centers)), frames, COLORS)


def _positions(plane: Plane, trace: list[Step], iteration: int) -> Ints:
    """Of the plotted rows. They are -1, and not guessed, where the model does not know them."""
    sketch = plane.sketch
    if (labels := trace[iteration + 1].labels) is not None:
        return labels[sketch.rows]
    if sketch.steps is None or iteration >= len(sketch.steps) or size_bounds(plane.model):
        return np.full(len(sketch.rows), -1)
    return np.asarray(sketch.steps[iteration])


def _digits(plane: Plane, positions: Ints) -> str:
    digits = np.array([f"{COLORS.index(color):x}" for color in plane.colors])
    return "".join(digits[positions])


def _draw(plane: Plane, centers: list[Floats]) -> Axes:
    paths = [plane.project(each) for each in centers]
    axes = plane_axes(plane, SIZE, np.vstack([plane.points, *paths]))
    axes.grid(visible=False)
    if not plane.is_projection and not size_bounds(plane.model):
        _draw_cells(axes, plane, centers)
    axes.plot(*plane.points.T, "o", markersize=dot_size(plane, SIZE), mew=0, gid="moving-rows")
    if plane.model.k <= MOST_CENTERS:
        area = 170 if plane.model.k <= len(PALETTE) else 30
        colors = plane.colors[:-1]
        for frame, places in enumerate(paths):
            x, y = places.T
            axes.scatter(x, y, area, colors, marker="X", ec=INK, zorder=3, gid=f"at-{frame}")
    return axes


def _draw_cells(axes: Axes, plane: Plane, centers: list[Floats]) -> None:
    """They are true only on the features' own axes, and where a row joins its nearest centre."""
    extent = (*axes.get_xlim(), *axes.get_ylim())
    across = np.linspace(*axes.get_xlim(), GRID)
    up = np.linspace(*axes.get_ylim(), GRID)
    grid = plane.lift(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
    tints = (255 * to_rgba_array(plane.colors, alpha=0.15)).astype(np.uint8)
    for frame, each in enumerate(centers):
        cells = tints[grid.nearest(each).labels].reshape(GRID, GRID, -1)
        axes.imshow(
            cells,
            extent=extent,
            origin="lower",
            aspect=axes.get_aspect(),
            interpolation="none",
            gid=f"cells-{frame}",
        )


def _table(model: Model, step: Step) -> list[list[str]]:
    if step.distances is None or step.labels is None:
        return []
    shown = model.order[:TABLE_CLUSTERS]
    table = [["Row", *(f"To {label}" for label in model.labels[shown]), "Cluster"]]
    for row, label in enumerate(model.public(step.labels[:TABLE_ROWS])):
        distances = step.distances[row, shown].tolist()
        texts = (amount(each) if np.isfinite(each) else "" for each in distances)
        table.append([str(row + 1), *texts, str(label)])
    return table
