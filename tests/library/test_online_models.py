"""A model and a method with a budget of steps, on fresh draws, and with several labels to a row."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import perceptron_jax as pj
from perceptron_jax import cli
from perceptron_jax.engine.layout import Layout

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 4))
LABELS = (X[:, :3] + RANDOM.normal(size=(60, 3)) > [0, 0.5, -1]).astype(int)


def teacher(key, flipped=0.0):
    x, coin = jax.random.normal(key, (8,)), jax.random.uniform(jax.random.fold_in(key, 1))
    return x, jnp.where(coin < flipped, -1, 1) * jnp.sign(x[0])


def test_mistakes_are_counted_as_rosenblatts_loop_counts_its_updates():
    y, w, counts = 2 * LABELS[:, 0] - 1, np.zeros(5), [0]
    for step in range(150):
        row, label = np.append(X[step % 60], 1), y[step % 60]
        is_mistake = label * (w @ row) <= 0
        w, counts = w + is_mistake * label * row, [*counts, counts[-1] + is_mistake]
    options = {"order": "fixed", "batch_size": 1, "steps": 150, "eval_every": 1}
    runs = pj.run_sweep(X, y, method=["trick", "perceptron"], probes=["mistakes"], **options)
    np.testing.assert_array_equal(runs.curves.mistakes[:, 0], [counts, counts])


def test_a_run_at_rest_goes_on_counting_its_mistakes(gate):
    runs = pj.run_sweep(gate, [0, 1, 1, 0], probes=["mistakes"], epochs=50)
    assert runs.mistakes == 4 * 50


def test_whole_epochs_of_steps_are_those_epochs():
    options = {"batch_size": 16, "seeds": 2, "optimizer": "adam", "schedule": "cosine"}
    by_epoch = pj.run_sweep(X, LABELS[:, 0], **options, epochs=5, eval_every=1)
    by_step = pj.run_sweep(X, LABELS[:, 0], **options, steps=20, eval_every=2)
    np.testing.assert_allclose(by_step.curves.train_loss[:, ::2], by_epoch.curves.train_loss, 1e-5)
    assert (np.diff(by_step.curves.train_loss) != 0).all() and (by_step.steps_run == 20).all()


def test_steps_stop_early_and_extend_from_inside_an_epoch():
    y, options = X[:, 0] + np.sign(X[:, 0]) > 0, {"method": "trick", "seeds": 3, "eval_every": 25}
    x = np.column_stack([X[:, 0] + np.sign(X[:, 0]), X[:, 1:]])
    whole = pj.run_sweep(x, y, **options, steps=1000)
    extended = pj.run_sweep(x, y, **options, steps=25).extend(steps=1000)
    assert (whole.status == "separated").all() and whole.steps_run.max() < 1000
    np.testing.assert_array_equal(extended.steps_run, whole.steps_run)
    np.testing.assert_array_equal(extended.curves.train_loss, whole.curves.train_loss)


def test_the_score_on_draws_is_the_true_accuracy_and_the_winner_predicts(tmp_path):
    options = {"model": pj.Perceptron(bias=False), "steps": 400, "seeds": 4, "figures": False}
    runs = pj.run_sweep(teacher, **options, flipped=[0.0, 0.2], out=tmp_path)
    w = runs.params[0]["w"][..., 0, :]
    agreement = 1 - np.arccos(w[..., 0] / np.linalg.norm(w, axis=-1)) / np.pi
    flipped = np.array([[0], [0.2]])
    expected = agreement * (1 - flipped) + (1 - agreement) * flipped
    np.testing.assert_allclose(runs.train_score, expected, atol=4 * 0.5 / 4096**0.5)
    with pytest.warns(pj.SweepWarning, match="changes with flipped"):
        assert runs.best["flipped"] == 0
    assert pj.load(tmp_path).predict(np.outer([-1, 1], np.eye(8)[0])).tolist() == [-1, 1]
    assert "draws of its own" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_a_class_that_the_sample_lacks_is_not_passed_over_in_silence():
    def rarely_two(key):
        chance = jax.random.uniform(key)
        return chance[None], jnp.where(chance < 2e-5, 2, chance > 0.5)

    runs = pj.run_sweep(rarely_two, steps=2000, batch_size=200, eval_every=0)
    assert runs.classes.tolist() == [0, 1] and runs.status == "diverged"


@pytest.mark.parametrize("optimizer", ["exact", "lbfgs"])
def test_several_labels_are_one_logistic_regression_each(optimizer, tmp_path):
    options = {"optimizer": optimizer, "l2": 0.05, "metrics": ["auc"], "learning_rate": 1}
    pj.run_sweep(X, LABELS, **options, test=(X[:20], LABELS[:20]), out=tmp_path, figures=False)
    runs = pj.load(tmp_path)
    each = [LogisticRegression(C=1 / (0.05 * 60), tol=1e-8).fit(X, y) for y in LABELS.T]
    expected = np.column_stack([model.predict_proba(X)[:, 1] for model in each])
    np.testing.assert_allclose(runs.predict_proba(X), expected, atol=2e-3)
    np.testing.assert_array_equal(runs.predict(X), expected >= 0.5)
    assert runs.train_score == pytest.approx(((expected >= 0.5) == LABELS).mean())
    assert runs.best["test_score"] == pytest.approx(((expected >= 0.5) == LABELS)[:20].mean())
    assert runs.train_auc == pytest.approx(roc_auc_score(LABELS, expected), abs=2e-3)


def test_several_labels_are_cross_validated_against_the_commoner_value_of_each(tmp_path):
    runs = pj.run_sweep(X, LABELS.astype(bool), folds=3, seeds=2, batch_size=8, out=tmp_path)
    shares = LABELS.mean(0)
    baseline = runs.findings.summary["data"]["baseline"]
    assert baseline == pytest.approx(np.maximum(shares, 1 - shares).mean())
    assert runs.best["score"] == pytest.approx(runs.val_score.mean(), abs=0.02)
    assert runs.predict(X).dtype == bool and runs.best["score"] > baseline
    header = (tmp_path / "out_of_fold.csv").read_text(encoding="utf-8").splitlines()[0]
    assert {"actual_2", "prediction_2", "probability_2"} <= set(header.split(","))


def test_a_table_is_swept_for_steps_from_flags(tmp_path):
    flags = ["--data=moons", "--steps=30", "--hidden=0", "--method=log", "--nofigures", "--seeds=1"]
    assert cli.run(["sweep", *flags, f"--out={tmp_path}"]) == 0
    assert cli.run(["sweep", *flags, f"--out={tmp_path}", "--steps=45", "--extend"]) == 0
    assert pj.load(tmp_path).steps[-1] == 45


def leaky(rate, steps=10):
    return pj.OPTIMIZERS["sgd"](rate / steps)


@pytest.mark.parametrize(
    ("x", "y", "options", "words"),
    [
        (X, LABELS, {"method": "softmax"}, "argmax"),
        (X, LABELS, {"class_weight": "balanced"}, "one class to a row"),
        (X, LABELS, {"metrics": ["top2"]}, "one class to a row"),
        (X, LABELS + 1, {}, "as 0 and 1"),
        (X, X[:, 0], {"method": "mse", "probes": ["mistakes"]}, "is for classes"),
        (X, LABELS[:, 0], {"optimizer": leaky, "steps": 5}, "leaky__steps"),
        ({"a": X, "b": X}, LABELS[:, 0], {}, "objective"),
        (teacher, LABELS, {"steps": 5}, "leave y out"),
        (teacher, None, {"steps": 5, "optimizer": "exact"}, "needs stored rows"),
        (lambda key: teacher(key)[0], None, {"steps": 5}, r"a pair \(x, y\)"),
    ],
)
def test_what_cannot_apply_gets_one_sentence(x, y, options, words):
    with pytest.raises(pj.UsageError, match=words):
        pj.run_sweep(x, y, **options)


def test_a_sweep_goes_on_from_its_state_in_tiles_of_another_shape(tmp_path):
    options = {"optimizer": "adam", "learning_rate": [0.01, 0.03, 0.1], "seeds": 3, "batch_size": 7}
    options |= {"x": X, "y": LABELS[:, 0], "eval_every": 10, "figures": False}
    pj.run_sweep(**options, steps=20, layout=Layout(2, 2, runs_last=True), out=tmp_path)
    shares = []
    longer = pj.run_sweep(**options, steps=30, out=tmp_path, extend=True, progress=shares.append)
    assert shares[0] == pytest.approx(2 / 3)
    whole = pj.run_sweep(**options, steps=30)
    np.testing.assert_allclose(longer.curves.train_loss, whole.curves.train_loss, 1e-5)


def test_an_inner_loop_reads_the_counter_of_the_loop_around_it():
    def step(total, count, key):
        def add_row(row, total):
            return jax.lax.fori_loop(0, count[0], lambda column, t: t + (column ^ row), total)

        return jax.lax.fori_loop(0, count[0], add_row, total)

    runs = pj.run_sweep(np.array([5]), algorithm=pj.Algorithm(lambda key: 0.0, step), steps=1)
    assert runs.params == sum(row ^ column for row in range(5) for column in range(5))
