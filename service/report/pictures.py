"""The rows of a model: as a scatter plot, a map or a histogram."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from service.core.types import Floats
from service.report.canvas import INK, Size, new_axes
from service.report.colors import PALETTE
from service.report.plane import TURN, Plane
from service.report.wording import exact

MARGIN = 0.05  # around all that is plotted, as a share of its extent
FEW_ROWS = 300  # below this, rows get large dots
BADGE_ROOM = 4_000  # square pixels of the picture that a numbered centre needs
TICK_ROOM = 90  # pixels
LEAST_TICKS = 5
ROUND_STEPS = [1, 2, 5, 10]
LONGITUDE_STEPS = [1, 2, 3, 6, 9, 10]  # they divide a turn, so ticks stay round past 180 degrees
LOG_DECADES = 12  # below the largest value, in which a log scale may have ticks
MOST_UNDERLINED = 30  # clusters of a histogram
BINS = 48
LEAST_COSINE = 0.1  # of a map's latitude, so that one of a pole keeps some width
MAP_SHAPES = (0.4, 1.0)  # the least and the greatest height, for a width of 1


def scatter(plane: Plane, size: Size) -> Axes:
    axes = plane_axes(plane, size, np.vstack([plane.points, plane.centers]))
    colors = np.array(plane.colors)[plane.sketch.labels]
    for color in dict.fromkeys(plane.colors[::-1]):  # rows in no cluster lie under the others
        x, y = plane.points[colors == color].T
        axes.plot(
            x, y, "o", ms=dot_size(plane, size), mew=0, c=color, alpha=0.8, gid=f"rows{color}"
        )
    if is_numbered(plane, size):
        _number_centers(axes, plane)
    return axes


def is_numbered(plane: Plane, size: Size) -> bool:
    return 0 < plane.model.k * BADGE_ROOM <= size.width * size.height


def _number_centers(axes: Axes, plane: Plane) -> None:
    """In rings, unless those would hide the rows."""
    are_few = plane.model.k <= len(PALETTE)
    for (x, y), label, color in zip(plane.centers, plane.model.labels, plane.colors, strict=False):
        text = axes.text(x, y, str(label), size=11 if are_few else 9, color=INK, weight="bold")
        text.set(ha="center", va="center_baseline", gid=f"center-{label}")
        if are_few:
            text.set_bbox({"boxstyle": "circle,pad=0.3", "fc": "white", "ec": color, "lw": 2})


def histogram(plane: Plane, size: Size) -> Axes:
    """Each plotted row stands for its share of its cluster, so the bars add up to all rows."""
    model = plane.model
    positions = plane.sketch.labels % (model.k + 1)  # no cluster comes last
    sizes = np.append(model.profiles.sizes, model.n_rows - model.profiles.sizes.sum())
    stands_for = sizes[positions] / np.bincount(positions)[positions]
    colors = np.array(plane.colors)[positions]
    values = plane.points[:, 0]
    edges = _edges(plane)

    axes = new_axes(Size(size.width, min(size.height, 300)))
    below = np.zeros(len(edges) - 1)
    for color in dict.fromkeys(colors.tolist()):
        counts, _ = np.histogram(values, edges, weights=stands_for * (colors == color))
        axes.stairs(below + counts, edges, baseline=below, fill=True, color=color, linewidth=0)
        below = below + counts
    if model.k <= MOST_UNDERLINED:
        for position in np.unique(positions[positions < model.k]):
            _underline(axes, values[positions == position], plane.colors[position])
    for place in plane.from_input_units(plane.breaks, 0):
        axes.axvline(place, color=INK, linestyle="--", linewidth=1)
    axes.grid(axis="y")
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=ROUND_STEPS, integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
    _mark_values(axes, plane, 0, size)
    return axes


def _underline(axes: Axes, values: Floats, color: str) -> None:
    """A cluster's range along the axis, which shows even if its bars are too low to see."""
    ends = [values.min(), values.max()]
    axes.plot(ends, [0, 0], "o-", color=color, linewidth=3, clip_on=False, zorder=3)


def _edges(plane: Plane) -> Floats:
    """Bins are a whole number of steps wide where the values go in steps, as ages do."""
    distinct = np.unique(plane.points[:, 0])
    if len(distinct) == 1:
        return np.asarray(distinct + np.array([-0.5, 0.5]) * (abs(distinct[0]) or 1))
    extent = distinct[-1] - distinct[0]
    step = max(np.diff(distinct).min(), extent / BINS**2)
    step = step if len(distinct) > BINS / 4 else min(step, extent / BINS)
    width = step * np.ceil(extent / BINS / step)
    return np.asarray(distinct[0] - step / 2 + width * np.arange((extent + step) // width + 2))


def dot_size(plane: Plane, size: Size) -> float:
    return (6 if len(plane.points) < FEW_ROWS else 3.5) + size.width / 600


def plane_axes(plane: Plane, size: Size, places: Floats) -> Axes:
    """Empty, with room for these places."""
    middle = (places.min(axis=0) + places.max(axis=0)) / 2
    extent = np.ptp(places, axis=0)
    extent = np.where(extent > 1e-9 * np.abs(middle), extent, np.maximum(np.abs(middle) / 10, 1))
    keeps_shape = plane.metric.spherical and not plane.is_projection
    if keeps_shape:  # on a map, a degree of longitude shrinks with the cosine of the latitude
        shrink = max(np.cos(np.radians(middle[1])), LEAST_COSINE) if plane.is_map else 1
        shape = np.clip(extent[1] / (extent[0] * shrink), *MAP_SHAPES)
        size = Size(size.width, min(size.height, size.width * shape + 40))
        shape = size.height / size.width
        extent = np.maximum(extent, extent[::-1] * [1 / (shape * shrink), shape * shrink])
    axes = new_axes(size)
    if keeps_shape:
        axes.set_aspect(1 / shrink)
    reach = extent * (0.5 + MARGIN)
    axes.set_xlim(middle[0] - reach[0], middle[0] + reach[0])
    axes.set_ylim(middle[1] - reach[1], middle[1] + reach[1])
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    axes.grid()
    for axis in range(0 if plane.is_projection else len(plane.model.recipe.features)):
        _mark_values(axes, plane, axis, size)
    return axes


def _mark_values(axes: Axes, plane: Plane, axis: int, size: Size) -> None:
    """Ticks at round values of the file's own units."""
    limits = np.array([axes.get_xlim(), axes.get_ylim()][axis])
    low, high = plane.in_input_units(limits, axis) if plane.has_input_units else limits
    most = max(LEAST_TICKS, int(size[axis] / TICK_ROOM))
    is_longitude = plane.is_map and axis == 0
    locator = MaxNLocator(most, steps=LONGITUDE_STEPS if is_longitude else ROUND_STEPS)
    values = np.asarray(locator.tick_values(low, high))
    values = values[(values >= low) & (values <= high)]
    if plane.has_input_units and plane.model.recipe.steps.log_shifts[axis]:
        values = _log_ticks(plane, axis, limits, values, np.ptp(limits) / most)
    if plane.is_map:
        values = values[np.abs(values) <= 90] if axis else values
        texts = [_degrees(value, "NS" if axis else "EW") for value in values]
    else:
        texts = list(map(exact, values))
    places = plane.from_input_units(values, axis) if plane.has_input_units else values
    [axes.xaxis, axes.yaxis][axis].set_ticks(places, texts)


def _log_ticks(plane: Plane, axis: int, limits: Floats, even: Floats, room: float) -> Floats:
    """The roundest values that lie `room` apart. `even` ones fill whatever room is left."""
    largest = np.abs(plane.in_input_units(limits, axis)).max()
    powers = 10.0 ** (np.floor(np.log10(largest)) - np.arange(LOG_DECADES))
    values = np.concatenate([[0], np.outer([1, -1, 5, -5, 2, -2], powers).ravel(), even])
    places = plane.from_input_units(values, axis)
    kept: list[int] = []
    for each in np.flatnonzero((places >= limits[0]) & (places <= limits[1])).tolist():
        if (np.abs(places[kept] - places[each]) >= room).all():
            kept.append(each)
    return np.sort(values[kept])


def _degrees(value: float, sides: str) -> str:
    value = round((value + TURN / 2) % TURN - TURN / 2, 9)
    side = "" if value % (TURN / 2) == 0 else sides[int(value < 0)]
    return f"{exact(abs(value))}°{side}"
