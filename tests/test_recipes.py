"""Every block of docs/recipes.md runs as it is written, and gives what the page says."""

import csv
import re
import shlex
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import perceptron_jax as pj
from perceptron_jax import cli

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
(
    CONTRASTIVE,
    TRANSFORMER,
    RATE_GRADIENT,
    MARGIN_STEP,
    MARGIN_FLAGS,
    MARGIN_COMMANDS,
    COMPARISON,
    FLAGS,
    PAPER,
    BATCH_NORM,
    DROPOUT,
    GROKKING,
    PROBE,
) = re.findall(r"```\w+\n(.*?)```", PAGE, re.S)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_python(block):
    names = {"__name__": __name__}
    exec(block, names)
    return names


def run_command(block):
    for line in block.replace("\\\n", " ").splitlines():
        assert cli.run(shlex.split(line)[1:]) == 0


def is_pdf(path):
    return Path(path).read_bytes().startswith(b"%PDF")


def test_a_contrastive_embedding_beats_its_start_and_principal_components():
    names = run_python(CONTRASTIVE)
    runs, y = names["runs"], names["y"]
    rows = np.concatenate([names["seen"], names["unseen"]])

    def accuracy(embedding):
        neighbour = KNeighborsClassifier(1, metric="cosine").fit(embedding[:1200], y[:1200])
        return neighbour.score(embedding[1200:], y[1200:])

    assert runs.best["temperature"] == 0.2
    best = runs.sel(temperature=0.2, seed=0)
    learned = accuracy(np.maximum(rows @ best.params[0], 0) @ best.params[1])
    assert best.neighbours == pytest.approx(learned, abs=0.002)
    assert best.curves.neighbours[0] < 0.75
    assert learned > 0.92
    assert learned > accuracy(PCA(8).fit(rows[:1200]).transform(rows))


def test_a_transformer_reverses_sequences_that_it_has_not_seen():
    names = run_python(TRANSFORMER)
    runs, tokens = names["runs"], names["held_out"]["tokens"]
    assert runs.steps.tolist() == list(range(0, 101, 10))
    assert {"train_accuracy", "train_exact"} <= set(runs.curves)
    np.testing.assert_allclose(runs.curves.val_accuracy[..., 0], 1 / 16, atol=0.03)
    apply = jax.jit(names["transformer"])
    for rate in runs.axes["learning_rate"]:
        run = runs.sel(learning_rate=rate, seed=0)
        right = np.argmax(np.asarray(apply(run.params, tokens)), -1) == np.fliplr(tokens)
        assert run.val_accuracy == pytest.approx(right.mean(), abs=0.002)
        assert run.val_exact == pytest.approx(right.all(1).mean(), abs=0.006)
    slow, fast = runs.val_exact[:, 0]
    assert slow < 0.5
    assert fast > 0.99
    assert is_pdf("reversal.pdf")


def test_the_gradient_through_training_matches_finite_differences_in_numpy():
    names = run_python(RATE_GRADIENT)
    x, y = np.c_[names["x"], np.ones(len(names["x"]))], names["y"]

    def final_loss(rate):
        w = np.zeros(x.shape[1])
        for _ in range(20):
            w -= rate * 2 * (x[:300] @ w - y[:300]) @ x[:300] / 300
        return np.mean((x[300:] @ w - y[300:]) ** 2)

    rates = names["rates"].tolist()
    slopes = [(final_loss(rate + 1e-6) - final_loss(rate - 1e-6)) / 2e-6 for rate in rates]
    np.testing.assert_allclose(names["losses"], [final_loss(rate) for rate in rates], rtol=1e-5)
    np.testing.assert_allclose(names["slopes"], slopes, rtol=1e-3)
    assert np.sign(slopes).tolist() == [-1, -1, 1]


def test_a_margin_halves_the_perceptrons_error_on_fresh_data():
    Path("configs").symlink_to(ROOT / "configs")
    assert MARGIN_STEP in Path("configs/recipes/margin.py").read_text(encoding="utf-8")
    assert Path("configs/recipes/margin.flags").read_text(encoding="utf-8").endswith(MARGIN_FLAGS)
    run_command(MARGIN_COMMANDS)
    saved = pj.load("results/margin")
    runs = saved.sel(algorithm="perceptron")
    # On Gaussian points, the true error is the angle to the teacher divided by π.
    errors = np.arccos(runs.params[..., 0] / np.linalg.norm(runs.params, axis=-1)) / np.pi
    np.testing.assert_allclose(runs.train_error, errors, atol=0.015)
    np.testing.assert_allclose(errors.mean(1)[[0, -1]], [0.06, 0.03], atol=0.005)
    assert saved.best["margin"] == 100


def test_an_optimizer_comparison_takes_twenty_lines():
    assert len(COMPARISON.splitlines()) <= 20
    runs = run_python(COMPARISON)["runs"]
    np.testing.assert_array_equal(pj.load("results/optimizers").val_score, runs.val_score)
    assert runs.val_score.shape == (3, 9, 8, 3)
    table = Path("optimizers.tex").read_text(encoding="utf-8")
    for name, best in zip(runs.axes["optimizer"], runs.val_score.mean((2, 3)).max(1), strict=True):
        [shown] = re.findall(rf"^{name} +&[^&]+& +([\d.]+)", table, re.M)
        assert float(shown) == pytest.approx(best, abs=2e-4)
        assert best > 0.93
    assert not any(record["at_edge"] for record in runs.compare("optimizer"))
    assert is_pdf("optimizers.pdf")


def test_an_optimizer_paper_from_a_flagfile():
    Path("configs").symlink_to(ROOT / "configs")
    assert Path("configs/recipes/signum.flags").read_text(encoding="utf-8").endswith(FLAGS)
    run_command(PAPER)
    with Path("results/signum/runs.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 3 * 5 * 4 * 5
    assert {float(row["beta"]) for row in rows if row["optimizer"] == "signum"} == {0, 0.9}
    signum = pj.load("results/signum").sel(optimizer="signum")
    assert signum.sel(beta=0.9).val_score.max() > 0.93
    assert (signum.sel(beta=0).train_loss != signum.sel(beta=0.9).train_loss).all()
    assert is_pdf("results/signum/figures/rates.pdf")
    assert "signum" in Path("results/signum/tables/families.tex").read_text(encoding="utf-8")


def test_batch_norm_tracks_its_inputs_and_predicts_with_those_statistics():
    with pytest.warns(pj.SweepWarning, match="Far outside the training range"):
        names = run_python(BATCH_NORM)
    x, y, statistics = names["x"], names["y"], names["statistics"]
    layers = names["runs"].sel(seed=0).params.params
    hidden = x @ layers["Dense_0"]["kernel"] + layers["Dense_0"]["bias"]
    standard = (hidden - statistics["mean"]) / np.sqrt(statistics["var"] + 1e-5)
    np.testing.assert_allclose(standard[:1200].mean(0), 0, atol=0.3)
    np.testing.assert_allclose(standard[:1200].std(0), 1, atol=0.1)

    normed = standard * layers["BatchNorm_0"]["scale"] + layers["BatchNorm_0"]["bias"]
    scores = np.maximum(normed, 0) @ layers["Dense_1"]["kernel"] + layers["Dense_1"]["bias"]
    np.testing.assert_array_equal(names["labels"], scores[1200:].argmax(1))
    assert (names["labels"] == y[1200:]).mean() > 0.9
    saved = names["saved"].sel(seed=0).params["state"]["batch_stats"]["BatchNorm_0"]
    np.testing.assert_array_equal(saved["mean"], statistics["mean"])


def test_a_flax_model_with_dropout_predicts_from_its_folder():
    names = run_python(DROPOUT)
    accuracy = (names["labels"] == names["y"][1200:]).mean()
    assert accuracy == pytest.approx(names["runs"].val_score.max())
    assert accuracy > 0.9


def test_weight_decay_generalises_long_after_the_training_rows_are_fitted():
    runs = run_python(GROKKING)["runs"]
    assert (runs.curves.train_score[..., runs.epochs >= 50] == 1).all()
    without, with_decay = runs.curves.val_score[:, 0]
    assert with_decay[runs.epochs <= 150].max() < 0.05
    assert with_decay[runs.epochs >= 1000].min() > 0.95
    assert without.max() < 0.05
    assert is_pdf("grokking.pdf")


def test_a_linear_probe_on_float16_embeddings_matches_logistic_regression():
    random = np.random.default_rng(0)
    centres, splits = random.normal(size=(10, 32)), {}
    for name in ("train", "val", "test"):
        y = np.arange(600) % 10
        # Their squares overflow float16.
        x = (300 * (centres[y] + 1.5 * random.normal(size=(600, 32)))).astype(np.float16)
        np.save(f"{name}_x.npy", x)
        np.save(f"{name}_y.npy", y)
        splits[name] = x.astype(float) / 300, y
    run_command(PROBE)
    runs = pj.load("results/probe")
    chosen = runs.sel(learning_rate=runs.best["learning_rate"], l2=runs.best["l2"])
    expected = LogisticRegression(C=0.01).fit(*splits["train"]).score(*splits["test"])
    assert chosen.test_score.item() == pytest.approx(expected, abs=0.03)
    assert chosen.test_top5.item() > chosen.test_score.item()
