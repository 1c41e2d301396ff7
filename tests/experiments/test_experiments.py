"""Each experiment, at a size that its claims allow, from training to the saved figures."""

import importlib
import itertools

import numpy as np
import pytest
from matplotlib.text import Text

from perceptron_jax.experiments import NAMES
from perceptron_jax.experiments.harness import sheet
from perceptron_jax.experiments.harness.common import read_config
from perceptron_jax.shipped import configs_folder

SMALL = {
    "which_line": {"seeds": 64},
    "random_picks": {"seeds": 1024},
    "gates": {"animation": {"frames": 3, "trick_rate": 0.3, "network_epochs_per_frame": 2}},
    "xor": {"seeds": 16, "learning_rates": {"low": 0.03, "high": 0.3, "count": 2}},
    "losses": {"penalties": {"low": 0.1, "high": 1.0, "count": 2}},
    "novikoff": {"tables_per_margin": 2, "margins": {"low": 0.1, "high": 0.7, "count": 3}},
    "mistake_bounds": {"inputs": [16, 128], "steps": 8000},
    "boolean": {"inputs": 3},
    "cover": {"dimensions": [3], "rows_per_dimension": [1, 2, 3], "tables": 64},
    "implicit_bias": {"seeds": 1},
    "xor_width": {
        **{"seeds": 256, "widths": [4], "sides": [3]},
        "reference": {"seeds": 256, "tanh": [0.97], "relu": [0.54]},
    },
    "trainability": {
        "learning_rates": {"low": 0.03, "high": 3.0, "count": 32},
        "init_scales": {"low": 0.1, "high": 10.0, "count": 16},
    },
    "generalisation": {"rows_per_input": [1, 5], "tables": 16},
    "double_descent": {"rows": [2, 10, 16, 26, 48], "tables": 128},
    "rate_transfer": {
        "widths": [16, 128],
        "learning_rates": {"low": 2**-10, "high": 2**-2, "count": 5},
    },
}


def assert_legible(figure):
    """No title, label or legend leaves the page or touches another."""
    figure.draw_without_rendering()
    parts = [*figure.legends]
    for ax in figure.axes:
        parts += [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
    shown = [part for part in parts if not isinstance(part, Text) or part.get_text()]
    boxes = [(part, part.get_window_extent()) for part in shown]
    page = figure.bbox.padded(1)
    for part, box in boxes:
        assert page.contains(*box.min) and page.contains(*box.max), part
    for (one, box), (other, other_box) in itertools.combinations(boxes, 2):
        assert not box.overlaps(other_box), (one, other)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "fashion_mnist"])
def test_the_claims_hold_and_the_figures_are_legible(name, tmp_path, monkeypatch):
    module = importlib.import_module(f"perceptron_jax.experiments.{name}")
    config = read_config(name, **SMALL.get(name, {}))
    numbers = {key: np.asarray(value) for key, value in module.run(config).items()}
    assert all(array.dtype != object for array in numbers.values())
    checks = list(module.check(numbers, config))
    assert len(checks) >= 3
    assert [check for check in checks if not check.holds] == []

    save = sheet.save
    monkeypatch.setattr(sheet, "save", lambda f, path: (save(f, path), assert_legible(f)))
    # Slides have the largest type for their width, so they are the first to be crowded.
    module.show(numbers, config, sheet.Sheet(name, tmp_path, "slides"))
    pdf = (tmp_path / "figures" / f"{name}.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_every_experiment_has_a_config_headed_by_its_command():
    paths = (configs_folder() / "experiments").glob("*.toml")
    heads = {path.stem: path.read_text(encoding="utf-8").split(" --")[0] for path in paths}
    assert heads == {name: f"# perceptron-jax reproduce {name}" for name in NAMES}
