import csv
import gzip
import re
import subprocess
import sys

import numpy as np
import pytest

from perceptron_jax.errors import UsageError
from perceptron_jax.experiments import fashion_mnist, placement
from perceptron_jax.experiments.harness import claims
from perceptron_jax.experiments.harness.common import read_config
from perceptron_jax.experiments.harness.runner import reproduce
from perceptron_jax.experiments.harness.sheet import Sheet


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}


def test_a_report_is_complete_and_repeats_byte_for_byte(tmp_path):
    said = []
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
        found = reproduce(["placement", "placement"], tmp_path / folder, say=said.append)
    files = contents(tmp_path / "first")
    assert files == contents(tmp_path / "second")
    assert set(files) == {
        *("report.md", "claims.csv", "numbers/placement.npz"),
        *("figures/placement.pdf", "figures/placement.png"),
        *("tables/placement.md", "tables/placement.tex"),
    }
    header, *rows = csv.reader(files["claims.csv"].decode().splitlines())
    assert header == ["experiment", "claim", "expected", "measured", "holds"]
    assert rows == [["placement", *claim[:3], "True"] for claim in found]
    links = re.findall(r"\]\((.+?)\)", files["report.md"].decode())
    assert set(links) == {"figures/placement.pdf", "figures/placement.png"}
    assert len(said) == 2
    assert "10 of 10 claims hold" in said[0]


def draw_nothing(numbers, config, sheet):
    sheet.table("Caption", ["a"], [[1]])
    raise ValueError("no finite value")


def test_a_failed_claim_is_reported_even_if_it_cannot_be_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "run", lambda config: {"value": 2})
    monkeypatch.setattr(placement, "check", lambda n, _: [claims.equal("one", 1, n["value"])])
    monkeypatch.setattr(placement, "show", draw_nothing)
    said = []
    found = reproduce(["placement"], tmp_path, say=said.append)
    assert found == [claims.Claim("one", "1", "2", False, "placement")]
    assert re.search(r"one +1 +2 +NO", said[0])
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "0 of 1 claims hold" in report
    assert "could not be drawn: no finite value" in report

    # With sound numbers, the same error is a fault in the drawing and must not be hidden.
    monkeypatch.setattr(placement, "run", lambda config: {"value": 1})
    with pytest.raises(ValueError, match="no finite value"):
        reproduce(["placement"], tmp_path)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["placement", "nand"], {}, "Unknown experiment 'nand'"),
        (["placement"], {"style": "nature"}, "Unknown style"),
        (["placement", "fashion_mnist"], {}, "train-images-idx3-ubyte.gz is not in"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(tmp_path, names, options, message):
    with pytest.raises(UsageError, match=message):
        reproduce(names, tmp_path, data=tmp_path, **options)
    assert list(tmp_path.iterdir()) == []


def test_listing_the_experiments_imports_nothing_heavy():
    code = "import sys, perceptron_jax.experiments; print({'jax', 'matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def write_images(folder, part, rows, shift=0):
    """Three classes of noisy 3 × 3 images, each with one bright pixel. `shift` mislabels them."""
    labels = np.arange(rows) % 3
    images = np.random.default_rng(rows).integers(100, size=(rows, 9)) + 150 * np.eye(9)[labels]
    arrays = {"images-idx3": images.reshape(-1, 3, 3), "labels-idx1": (labels + shift) % 3}
    for name, array in arrays.items():
        head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        content = gzip.compress(head + array.astype(np.uint8).tobytes())
        (folder / f"{part}-{name}-ubyte.gz").write_bytes(content)


def test_fashion_mnist_chooses_its_settings_without_the_test_set(tmp_path):
    softmax = {"learning_rate": [1e-6, 0.5], "l2": [0.001], "epochs": 3, "batch_size": 10}
    config = read_config(
        "fashion_mnist", folder=tmp_path, held_out=30, seeds=2, trick_epochs=[1, 3], softmax=softmax
    )
    write_images(tmp_path, "train", 120)
    write_images(tmp_path, "t10k", 60)
    honest = fashion_mnist.run(config)
    write_images(tmp_path, "t10k", 60, shift=1)
    mislabelled = fashion_mnist.run(config)
    for name in ("last", "average", "softmax"):
        assert honest[f"{name}_settings"] == mislabelled[f"{name}_settings"]
        assert honest[f"{name}_held_out"] == mislabelled[f"{name}_held_out"]
        assert honest[f"{name}_test"].min() > 0.9 > 0.1 > mislabelled[f"{name}_test"].max()
    assert [check.holds for check in fashion_mnist.check(honest, config)][:2] == [True, True]
    assert not any(check.holds for check in [*fashion_mnist.check(mislabelled, config)][:2])
    fashion_mnist.show(honest, config, Sheet("fashion_mnist", tmp_path, "icml"))
    assert "averaged perceptron" in (tmp_path / "tables" / "fashion_mnist.md").read_text()
