"""The figures' style, their files, and decision regions read back from pixels."""

import itertools
import warnings

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

from perceptron_jax.errors import UsageError
from perceptron_jax.report.figures import style
from perceptron_jax.report.figures.regions import draw_line, draw_regions

SQUARE = [[-1, -1], [-1, 1], [1, -1], [1, 1]]


@pytest.mark.parametrize(("name", "inches"), [("neurips", 5.5), ("icml", 6.75), ("slides", 5.51)])
def test_figures_have_the_venues_width_and_leave_no_setting_behind(name, inches):
    before = mpl.rcParams["font.size"], mpl.rcParams["pdf.fonttype"]
    with style.styled(name, 1, 2, aspect=1.0) as (figure, axes):
        assert axes.shape == (1, 2)
        np.testing.assert_allclose(figure.get_size_inches(), [inches, inches / 2], atol=0.03)
    assert (mpl.rcParams["font.size"], mpl.rcParams["pdf.fonttype"]) == before


def test_an_unknown_style_lists_the_known_ones():
    with pytest.raises(UsageError, match="neurips, icml, slides"), style.styled("nature"):
        pass


def test_files_repeat_whatever_the_users_settings_and_awkward_labels_stay_quiet(tmp_path):
    labels = [style.plain(text) for text in ("_first", r"$\nonsense$", "猫")]
    for name, settings in [("rate 0.1", {}), ("rate 0.2", {"axes.facecolor": "red"})]:
        with warnings.catch_warnings(action="error"), mpl.rc_context(settings):  # noqa: SIM117
            with style.styled("neurips", aspect=0.3) as (figure, axes):
                for label in labels:
                    axes[0, 0].plot([0, 1], label=label)
                assert len(axes[0, 0].legend().get_texts()) == 3
                style.save(figure, tmp_path / name)
    for suffix in ("png", "pdf"):
        first, second = (path.read_bytes() for path in tmp_path.glob(f"*.{suffix}"))
        assert first == second
    assert b"/FontFile2" in first
    assert b"/Type3" not in first
    assert b"CreationDate" not in first


def test_a_font_is_embedded_once_and_a_png_knows_its_size_on_paper(tmp_path):
    with style.styled("neurips", aspect=0.3) as (figure, axes):
        axes[0, 0].set(xlabel="η", xlim=(-1, 1))
        style.save(figure, tmp_path / "figure")
    assert (tmp_path / "figure.pdf").read_bytes().count(b"/FontFile2") == 1
    with Image.open(tmp_path / "figure.png") as image:
        assert image.width / image.info["dpi"][0] == pytest.approx(5.5, abs=0.01)


def test_plain_text():
    assert style.plain("$x_1$") == r"\$x_1\$"
    assert style.plain("a\nb") == r"a\nb"
    assert style.plain("measurement number 17", limit=9) == "meas…r 17"


def test_methods_networks_and_series_can_be_told_apart():
    methods = ["trick", "perceptron", "hinge", "log", "softmax", "mse"]
    for key in ("color", "linestyle"):
        assert len({style.method_style(method)[key] for method in methods}) == 6
    networks = [style.method_style("log", hidden) for hidden in ("0", "2", "4", "8", "32", "64x32")]
    assert len({network["marker"] for network in networks}) == 6
    assert len({network["color"] for network in networks}) == 1
    assert len({tuple(style.series_style(i).values()) for i in range(168)}) == 168
    assert style.method_label("log", "64x32") == "log loss, 64×32 hidden"


def test_statuses_differ_in_grey():
    greys = [np.dot(to_rgb(c), [0.299, 0.587, 0.114]) for c in style.STATUS_COLOURS.values()]
    assert min(abs(a - b) for a, b in itertools.combinations(greys, 2)) > 0.1


@pytest.mark.parametrize(
    ("score_fn", "expected"),
    [
        (lambda p: -p[:, 0] * p[:, 1], [0, 1, 1, 0]),
        (lambda p: p @ [[-1, 1, 1], [0, -1, 1]], [0, 0, 1, 2]),
        (lambda p: np.zeros(len(p)), [1, 1, 1, 1]),
        (lambda p: np.where(p[:, 0] < 0, np.nan, -1), [None, None, 0, 0]),
    ],
)
def test_regions_take_the_tint_of_the_predicted_class(score_fn, expected):
    with style.styled("neurips", aspect=0.3) as (figure, axes):
        ax = axes[0, 0]
        ax.set_axis_off()
        draw_regions(ax, score_fn, SQUARE, [0, 1, 1, 0], resolution=20)
        figure.canvas.draw()
        image = np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3] / 255
        pixels = ax.transData.transform(0.6 * np.array(SQUARE)).astype(int)
    for (column, row), index in zip(pixels, expected, strict=True):
        colour = "white" if index is None else style.class_style(index)["color"]
        tint = 0.8 + 0.2 * np.array(to_rgb(colour))
        np.testing.assert_allclose(image[row, column], tint, atol=0.01)


def test_a_line_lies_on_its_plane_and_leaves_the_view_alone():
    with style.styled("neurips") as (_, axes):
        ax = axes[0, 0]
        ax.plot([0, 1], [0, 1000])
        view = ax.axis()
        for w, b in [([3, 2], -400), ([1, 0], -50)]:
            line = draw_line(ax, w, b, ls="--", c="red")
            ends = np.array([line.get_xy1(), line.get_xy2()])
            np.testing.assert_allclose(ends @ w + b, 0, atol=1e-9)
        assert draw_line(ax, [0, 0], 1) is None
        assert draw_line(ax, [np.nan, 1], 1) is None
        assert ax.axis() == view
