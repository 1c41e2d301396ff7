"""GIFs of a boundary as it learns."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from perceptron_jax.report.figures.regions import draw_regions
from perceptron_jax.report.figures.style import pixels, plain, styled

_DPI = 130
_LAST_FRAME_MS = 2000


def animate_line(
    path: str | Path,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike,
    *,
    rows: ArrayLike | None = None,
    feature_names: Sequence[str] = ("x1", "x2"),
    class_names: Sequence[str] | None = None,
    regression: bool = False,
    style: str = "neurips",
    max_frames: int = 60,
) -> int:
    """Writes a GIF of the line w·x + b = 0 moving, and returns how many frames it has.

    Updates that change nothing are skipped. A long run is thinned to `max_frames`, with more frames
    kept from its start than from its end.

    Args:
        path: where to write.
        x: the rows, of shape [rows, 2].
        y: their class numbers, 0 (or −1) and 1; or their targets, in regression.
        weights: (w₁, w₂, b) at the start and after each update, in the units of `x` and `y`.
        rows: the row that each update looked at, which gets a ring; −1 for none.
        feature_names: labels for the axes. Like `class_names`, they are escaped here.
        class_names: labels for the legend.
        regression: whether to draw the line on which the prediction equals the mean target, and to
            mark each row by whether its target is below that mean.
        style: "neurips", "icml" or "slides".
        max_frames: the most frames to write, at least 2.
    """
    x, y, weights = np.asarray(x, float), np.asarray(y), np.asarray(weights, float)
    level = float(y.mean()) if regression else 0.0
    if regression:
        y, class_names = y >= level, (f"under {level:.4g}", f"{level:.4g} or more")
    looked_at = np.append(-1, np.full(len(weights) - 1, -1) if rows is None else rows).astype(int)
    shown = _updates_to_show(weights, max_frames)

    with styled(style, aspect=0.7) as (figure, axes):
        ax = axes[0, 0]
        handles = draw_regions(ax, None, x, y, class_names=class_names or ("0", "1"))
        ax.set(xlabel=plain(feature_names[0]), ylabel=plain(feature_names[1]))
        ax.set_title(" ")  # keeps room for each frame's heading
        figure.legend(handles=handles, loc="outside lower center", ncols=2, handlelength=1)
        limits = (ax.get_xlim(), ax.get_ylim())

        def draw_frame(frame: int) -> None:
            update = shown[frame]
            w, b = weights[update, :2], weights[update, 2]
            with np.errstate(all="ignore"):
                draw_regions(ax, lambda p: p @ w + b - level, x, y, limits=limits, resolution=8)
            if looked_at[update] >= 0:
                ring(ax, x[looked_at[update]])
            when = f"update {update:,}" if update else "start"
            numbers = f"w = ({w[0]:.3g}, {w[1]:.3g}),  b = {b:.3g}".replace("-", "−")
            heading(ax, f"{when}:  {numbers}")

        write_gif(path, figure, draw_frame, len(shown), int(np.clip(9000 / len(shown), 150, 700)))
    return len(shown)


def write_gif(
    path: str | Path, figure: Figure, draw_frame: Callable[[int], Any], frames: int, pause_ms: int
) -> None:
    """Writes a looping GIF. Call it inside `styled`.

    The figure's existing content is drawn once, as a background. For each frame, the artists that
    `draw_frame` adds to the axes are drawn over a copy of the background, and then removed.
    """
    figure.set_dpi(_DPI)
    canvas: Any = figure.canvas
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    fixed = {artist for ax in figure.axes for artist in ax.get_children()}
    images = []
    for frame in range(frames):
        canvas.restore_region(background)
        draw_frame(frame)
        for ax in figure.axes:
            added = [artist for artist in ax.get_children() if artist not in fixed]
            for artist in sorted([*added, *ax.spines.values()], key=lambda a: a.get_zorder()):
                ax.draw_artist(artist)
            for artist in added:
                artist.remove()
        images.append(pixels(canvas))

    # One palette for all the frames, so that colours do not flicker.
    samples = np.concatenate([images[0], images[frames // 2], images[-1]])
    palette = Image.fromarray(samples).quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pauses = [pause_ms] * len(rest) + [_LAST_FRAME_MS] if rest else _LAST_FRAME_MS
    first.save(
        path, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0, optimize=False
    )


def heading(ax: Axes, text: str) -> None:
    """A title for one frame."""
    ax.annotate(text, (0.5, 1), (0, 4), "axes fraction", "offset points", ha="center")


def ring(ax: Axes, point: NDArray) -> None:
    """Circles the row that an update looked at."""
    ax.plot(*point, "o", color="black", fillstyle="none", markersize=11, markeredgewidth=1)


def _updates_to_show(weights: NDArray, most: int) -> NDArray:
    """The start and the updates that moved the line, thinned to `most` and ending on the last."""
    moves = np.append(0, np.flatnonzero((weights[1:] != weights[:-1]).any(axis=1)) + 1)
    if len(moves) <= most:
        return moves
    frame = np.arange(most)
    skipped = np.round((len(moves) - most) * (frame / (most - 1)) ** 3).astype(int)
    return moves[frame + skipped]
