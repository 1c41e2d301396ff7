"""Linear models on Fashion-MNIST.

Ten classes of clothing, which no plane separates. The trick's last weights depend on its last
few mistakes; the average of all its weights is far steadier, and close to softmax regression.
Pixels are standardised and settings are chosen on training rows alone. The published figures
are for SGD with the perceptron loss and with log-loss, at that paper's own settings, so they
are a level to reach and not a value to match.
"""

import functools
import itertools
from pathlib import Path

import numpy as np

import perceptron_jax as pj
from perceptron_jax.data import load, load_like
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, shares
from perceptron_jax.report.figures.style import method_style

# For each model: its label, and the key in `config.published` of the accuracy to compare it with.
_MODELS = {
    "last": ("last perceptron", "perceptron"),
    "average": ("averaged perceptron", "perceptron"),
    "softmax": ("softmax regression", "log"),
}


def find_files(config: Config) -> tuple[Path, Path]:
    """The training and the test images, each checked to have its labels beside it."""
    folder, found = Path(config.folder), []
    for part in ("train", "t10k"):
        for stem in (f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte"):
            paths = [path for end in ("", ".gz") if (path := folder / (stem + end)).is_file()]
            if not paths:
                raise pj.UsageError(
                    f"Fashion-MNIST's {stem}.gz is not in {folder}. Install Debian's "
                    "dataset-fashion-mnist, or give the folder of its four files with --data."
                )
            found.append(paths[0])
    return found[0], found[2]


def run(config: Config) -> Numbers:
    train_file, test_file = find_files(config)
    train = load(train_file)
    test = load_like(train.schema, test_file)
    folds = np.where(np.arange(len(train.y)) < len(train.y) - config.held_out, -1, 0)
    shared = {"folds": folds, "test": test, "scale": "standard", "seeds": config.seeds}
    sweep = functools.partial(pj.run_sweep, train, inseparable=False, **shared)

    # For each model: its candidate settings, and their held-out and test scores by seed.
    found, epochs = {}, config.trick_epochs
    for keep in ("last", "average"):
        curves = sweep(method="trick", keep=keep, epochs=epochs[-1], eval_at=epochs).curves
        found[keep] = [f"epochs {n}" for n in epochs], curves.val_score.T, curves.test_score.T
    grid = sweep(method="softmax", schedule="cosine", eval_every=0, **config.softmax)
    pairs = itertools.product(grid.axes["learning_rate"], grid.axes["l2"])
    found["softmax"] = [f"rate {a:g}, L2 {b:g}" for a, b in pairs], grid.val_score, grid.test_score

    numbers: Numbers = {"test_rows": len(test.y)}
    for name, (settings, *scores) in found.items():
        held_out, tested = (score.reshape(len(settings), config.seeds) for score in scores)
        best = held_out.mean(axis=1).argmax()
        numbers |= {
            f"{name}_settings": settings[best],
            f"{name}_held_out": held_out[best].mean(),
            f"{name}_test": tested[best],
        }
    return numbers


def check(numbers: Numbers, config: Config) -> Claims:
    for name in ("average", "softmax"):
        label, published = _MODELS[name][0], config.published[_MODELS[name][1]]
        error = float(shares.standard_error(published, numbers["test_rows"]))
        yield claims.at_least(
            f"{label}: test accuracy reaches the published {published}, less its sampling error",
            published - config.tolerance["standard_errors"] * error,
            numbers[f"{name}_test"].mean(),
        )
    better = numbers["average_test"] > numbers["last_test"]
    yield claims.every("seeds for which averaging beats the last weights", better)


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    rows = []
    for name, (label, loss) in _MODELS.items():
        test = numbers[f"{name}_test"]
        measured = f"{test.mean():.3f} ({test.min():.3f} to {test.max():.3f})"
        chosen = [numbers[f"{name}_settings"], f"{numbers[f'{name}_held_out']:.3f}"]
        rows.append([label, *chosen, measured, f"{config.published[loss]} ({loss} loss)"])
    sheet.table(
        f"Accuracy: the mean and range of {config.seeds} seeds, which set the order of the rows. "
        f"Settings were chosen on {config.held_out:,} held-out training rows.",
        ["model", "chosen", "held out", "test", "published SGD"],
        rows,
    )
    caption = (
        f"Test accuracy on Fashion-MNIST. Each circle is one of {config.seeds} row orders, at the "
        "settings chosen without the test set. A bar is the published figure for SGD with the "
        "perceptron loss (upper two) or log-loss."
    )
    with sheet.figure(caption, aspect=0.34) as ax:
        hollow = {"fillstyle": "none", "markersize": 5, "markeredgewidth": 0.8}
        upright = {"color": "0.45", "markersize": 11, "markeredgewidth": 1.5}
        for place, (name, (_label, loss)) in enumerate(_MODELS.items()):
            test = numbers[f"{name}_test"]
            colour = method_style("softmax" if name == "softmax" else "trick")["color"]
            ax.plot(test, np.full(len(test), place), "o", color=colour, label="one seed", **hollow)
            ax.plot(config.published[loss], place, "|", label="published SGD", **upright)
        ax.set_yticks(range(len(_MODELS)), [label for label, _loss in _MODELS.values()])
        ax.set(xlabel="test accuracy", ylim=(len(_MODELS) - 0.5, -0.5))
