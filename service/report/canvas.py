"""Matplotlib, set up to write inline SVG. Callers' words never reach it: they are the page's."""

import io
import re
from collections.abc import Callable
from typing import NamedTuple

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#1d2330"
MUTED = "#5a6272"
LINE = "#e1e4ea"
POINTS_PER_INCH = 72
_UNSEEN_DIGITS = re.compile(r'( [xy]="-?\d+\.\d)\d+')  # of a mark's place, past a tenth of a pixel

matplotlib.rcParams.update(
    {
        "svg.fonttype": "none",  # text stays text, in the page's font
        "image.composite_image": False,  # the frames of an animation stay apart
        "svg.hashsalt": "partita",  # the same model gives the same bytes
        "font.sans-serif": ["DejaVu Sans"],
        "font.size": 12,
        "axes.axisbelow": True,
        "axes.edgecolor": LINE,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": LINE,
        "grid.linewidth": 0.6,
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "xtick.major.size": 0,
        "ytick.major.size": 0,
        "xtick.major.pad": 6,
    }
)


class Size(NamedTuple):
    """In the page's pixels."""

    width: float
    height: float


class Picture(NamedTuple):
    """Drawn twice, since text that shrank with a wide picture could not be read on a phone."""

    wide: Markup
    narrow: Markup


WIDE = Size(width=860, height=480)
NARROW = Size(width=350, height=350)
SMALL = Size(width=300, height=160)


def new_axes(size: Size) -> Axes:
    inches = (size.width / POINTS_PER_INCH, size.height / POINTS_PER_INCH)
    return Figure(inches, POINTS_PER_INCH, layout="tight").add_subplot()


def as_svg(axes: Axes) -> Markup:
    figure = axes.get_figure(root=True)
    assert figure
    file = io.StringIO()
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(file, format="svg", metadata=unsigned)
    document = _UNSEEN_DIGITS.sub(r"\1", file.getvalue())
    return Markup(" ".join(document[document.index("<svg") :].split()))


def in_both_sizes(draw: Callable[[Size], Axes]) -> Picture:
    return Picture(as_svg(draw(WIDE)), as_svg(draw(NARROW)))
