"""One look for every figure: a venue's sizes, fixed colours, and files that repeat byte for byte.

    with styled("neurips", 1, 2) as (figure, axes):
        axes[0, 0].plot(epochs, loss, label=method_label("log"), **method_style("log"))
        save(figure, "figures/loss")

Nothing here needs pyplot or LaTeX, and matplotlib's settings are restored on leaving the block.
"""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image
from tueplots import figsizes, fontsizes

from perceptron_jax.errors import choose
from perceptron_jax.report.text import terminal

# Text width, font sizes and typeface. STIX matches Times, and both fonts ship with matplotlib.
_VENUES = {
    "neurips": (figsizes.neurips2024(), fontsizes.neurips2024(), "STIXGeneral", "stix"),
    "icml": (figsizes.icml2024_full(), fontsizes.icml2024(), "STIXGeneral", "stix"),
    "slides": (figsizes.beamer_169(rel_width=1.0), fontsizes.beamer(), "DejaVu Sans", "dejavusans"),
}

_TICKS = {"major.width": 0.5, "minor.width": 0.4, "major.size": 2.5, "minor.size": 1.3}
_SETTINGS: dict[str, Any] = {
    "figure.dpi": 200,
    "pdf.fonttype": 42,  # TrueType: venues reject the default, Type 3
    "ps.fonttype": 42,  # Unless this is set too, matplotlib 3.11 embeds a PDF's font twice.
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # a fixed height spares measuring the axes again at every draw
    "axes.titlepad": 4.0,
    "axes.labelpad": 2.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.0,
    "lines.markeredgewidth": 0.5,
    "patch.linewidth": 0.5,
    "grid.linewidth": 0.4,
    "grid.color": "0.9",
    "legend.frameon": False,
    "legend.handlelength": 3.0,  # long enough to show a dash pattern around a marker
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in _TICKS.items()},
    **{f"{axis}tick.major.pad": 2.0 for axis in "xy"},
}

# Okabe and Ito's palette for colour-blind readers, less its yellow, which is faint on white.
_BLUE, _ORANGE, _GREEN, _VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
_PURPLE, _SKY, _BLACK = "#CC79A7", "#56B4E9", "#000000"
_COLOURS = (_BLUE, _ORANGE, _GREEN, _VERMILION, _PURPLE, _SKY, _BLACK)
_DASH_DOT_DOT, _SPARSE_DASH = (0, (4, 1.2, 1, 1.2, 1, 1.2)), (0, (2.2, 2.8))
_LINES = ("-", "--", "-.", ":", _DASH_DOT_DOT, _SPARSE_DASH)
_MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
_ONE_HIDDEN_LAYER, _DEEPER = ("<", ">", "^", "s", "D", "v", "p"), ("P", "X", "*", "d")

METHODS = {
    "trick": ("perceptron trick", _BLACK, ":"),
    "perceptron": ("perceptron loss", _VERMILION, "--"),
    "hinge": ("hinge loss", _GREEN, "-."),
    "log": ("log loss", _BLUE, "-"),
    "softmax": ("softmax loss", _PURPLE, _SPARSE_DASH),
    "mse": ("squared loss", _ORANGE, _DASH_DOT_DOT),
}

# The colours differ evenly in lightness, so that they can be told apart in greyscale. Successes are
# blue, and failures are warm or black.
STATUS_COLOURS = {
    "diverged": "#080808",
    "separated": "#002C58",
    "cycling": "#7F2C00",
    "collapsed": "#EDAD21",
    "converged": "#51A7DF",
    "unfinished": "#E8E8E8",
    "plateaued": "#ABD6F1",
    "pruned": "#62556F",
    "dead": "#C85945",
}


class StyledFigure(Figure):
    """A figure that reapplies its style whenever it is drawn or saved.

    matplotlib sets up ticks and fonts only when it draws, which may be after `styled` has ended.
    """

    settings: Mapping[str, Any] = MappingProxyType({})

    def draw(self, renderer: Any) -> None:
        with _applied(self.settings):
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with _applied(self.settings):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=150)
        return image.getvalue()


@contextmanager
def _applied(settings: Mapping[str, Any], reset: bool = False) -> Iterator[None]:
    with matplotlib.style.context(dict(settings), after_reset=reset), warnings.catch_warnings():
        # Characters that the fonts lack are drawn as boxes. Silence matplotlib's warning, which it
        # would repeat for every glyph at every draw.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not")
        yield


@contextmanager
def styled(
    style: str, rows: int = 1, cols: int = 1, *, aspect: float = 0.618, **subplot_kw: Any
) -> Iterator[tuple[Figure, np.ndarray]]:
    """A figure as wide as the venue's text, and its axes as an array of shape [rows, cols].

    Args:
        style: "neurips", "icml" or "slides".
        rows: rows of panels.
        cols: columns of panels.
        aspect: the height over the width of each panel's share of the figure, labels included.
        **subplot_kw: passed to `Figure.subplots`, for example `sharey=True`.
    """
    page, sizes, font, maths_font = choose("style", style, _VENUES)
    width = page["figure.figsize"][0]
    settings = {
        **_SETTINGS,
        **sizes,
        "figure.titlesize": sizes["font.size"],
        "figure.labelsize": sizes["font.size"],
        "legend.title_fontsize": sizes["legend.fontsize"],
        "font.family": [font, "DejaVu Sans"],
        "mathtext.fontset": maths_font,
        "axes.prop_cycle": cycler(color=_COLOURS),
    }
    with _applied(settings, reset=True):
        figure = StyledFigure(figsize=(width, aspect * width * rows / cols), layout="constrained")
        figure.settings = settings
        FigureCanvasAgg(figure)
        yield figure, figure.subplots(rows, cols, squeeze=False, **subplot_kw)


def save(figure: Figure, path_without_suffix: str | Path) -> None:
    """Writes a vector PDF and a PNG, with no date in either.

    The layout is solved once and then frozen, because `savefig` would solve it again for each file.
    """
    Path(path_without_suffix).parent.mkdir(parents=True, exist_ok=True)
    with _applied(getattr(figure, "settings", {}), reset=True):
        if (engine := figure.get_layout_engine()) is not None:
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.canvas.draw()
        image = pixels(figure.canvas)
        image.save(f"{path_without_suffix}.png", compress_level=3, dpi=(figure.dpi, figure.dpi))
        undated = dict.fromkeys(("CreationDate", "Creator", "Producer"))
        figure.savefig(f"{path_without_suffix}.pdf", metadata=undated)


def pixels(canvas: Any) -> Image.Image:
    """The canvas as an RGB image. The alpha channel is dropped, as it would only slow encoding."""
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def draw_band(ax: Axes, x: Any, middle: Any, band: Any, **style: Any) -> None:
    """Draw a line, and shade from `band[0]` to `band[1]` in its colour unless they are equal."""
    ax.plot(x, middle, **style)
    if np.any(band[1] > band[0]):
        ax.fill_between(x, *band, color=style["color"], alpha=0.15, linewidth=0)


def draw_range(ax: Axes, x: Any, values: Any, **style: Any) -> None:
    """Draw the median of `values` [points, runs] over the runs, and shade their whole range."""
    draw_band(ax, x, np.median(values, axis=-1), np.quantile(values, (0, 1), axis=-1), **style)


def method_style(method: str, hidden: str = "0") -> dict[str, Any]:
    """`color`, `linestyle` and `marker` for `Axes.plot`, the same in every figure.

    Colour and line name the method; any other method is grey. The marker names the network: a
    circle for a single layer, and another shape for each doubling of the hidden units.
    Draw the markers, with `markevery` on a long curve, wherever networks share a method.
    """
    _, colour, line = METHODS.get(method, (method, "#777777", "-"))
    widths = [int(width) for width in re.findall(r"\d+", str(hidden))]
    shapes = _ONE_HIDDEN_LAYER if len(widths) == 1 else _DEEPER
    marker = shapes[sum(widths).bit_length() % len(shapes)] if any(widths) else "o"
    return {"color": colour, "linestyle": line, "marker": marker}


def method_label(method: str, hidden: str = "0") -> str:
    """A legend's name for a method, such as "log loss, 64×32 hidden"."""
    name = METHODS[method][0] if method in METHODS else plain(method)
    return name if hidden in ("0", "none") else f"{name}, {str(hidden).replace('x', '×')} hidden"


def series_style(index: int) -> dict[str, Any]:
    """`color`, `linestyle` and `marker` for series number `index`, when series are not methods.

    The first 168 indices all give different styles.
    """
    return {**class_style(index), "linestyle": _LINES[index % len(_LINES)]}


def class_style(index: int) -> dict[str, Any]:
    """`color` and `marker` for the points of a class. The first 56 all differ."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def plain(text: object, limit: int = 32) -> str:
    """A user's text made literal for a figure, and cut in the middle to `limit` characters."""
    line = terminal(str(text))
    if len(line) > limit:
        tail = (limit - 1) // 2
        line = f"{line[: limit - 1 - tail]}…{line[len(line) - tail :]}"
    line = line.replace("$", r"\$")
    # A legend skips labels that start with an underscore.
    return "\N{ZERO WIDTH SPACE}" + line if line.startswith("_") else line
