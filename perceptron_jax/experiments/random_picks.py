"""Random picks only delay the trick.

The tutorial fears that picking rows at random may never converge, since a pick of a row that is
already right is wasted. On separable data the trick ends with probability 1 all the same. On
AND its weights are a Markov chain on a few whole numbers, which gives the exact chance of being
unfinished after any number of picks.
"""

import functools
import itertools
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.experiments.harness.shares import error_bars, mean_error
from perceptron_jax.report.figures.style import series_style

_ORDERS = {"random": "random picks", "shuffle": "full passes, shuffled"}
# The share of wasted picks is plotted only while at least this many runs are unfinished.
_FEWEST_RUNS = 100
State = tuple[int, ...]


def run(config: Config) -> Numbers:
    x, y = common.two_classes(config.data)
    numbers: Numbers = {"rows": len(y)}
    wrong = {"wrong": lambda score, label: (2 * label - 1) * score <= 0}
    for order in _ORDERS:
        curves = pj.run_sweep(
            x,
            y,
            method="trick",
            learning_rate=1,
            order=order,
            seeds=config.seeds,
            epochs=config.epochs,
            probes=["mistakes"],
            metrics=wrong,
            eval_every=1,
        ).curves
        exact = exact_chain(x, y, order, config.epochs)
        numbers |= {
            f"{order}_unfinished": np.mean(curves.train_wrong > 0, axis=0),
            f"{order}_updates": curves.mistakes.mean(axis=0),
            f"{order}_updates_error": mean_error(curves.mistakes[:, -1]),
            f"{order}_exact_unfinished": exact[0],
            f"{order}_exact_updates": exact[1],
        }
    return numbers


def exact_chain(x: NDArray, y: NDArray, order: str, epochs: int) -> tuple[NDArray, NDArray]:
    """The exact chance of being unfinished, and the expected updates, after 0 to `epochs` epochs.

    It follows every possible sequence of picks, and needs rows of whole numbers. It shares no code
    with the training engine, so it is an independent check.
    """
    signed = (y[:, None] * np.column_stack([x, np.ones(len(x))])).astype(int)
    rows = range(len(signed))
    with_replacement = itertools.product(rows, repeat=len(rows))
    sequences = list(with_replacement if order == "random" else itertools.permutations(rows))

    @functools.cache
    def pick(state: State, row: int) -> State:
        return state if signed[row] @ state > 0 else tuple((signed[row] + state).tolist())

    @functools.cache
    def epoch(state: State) -> tuple[dict[State, float], float]:
        ends: dict[State, float] = defaultdict(float)
        moves = 0
        for sequence in sequences:
            path = list(itertools.accumulate(sequence, pick, initial=state))
            moves += sum(before != after for before, after in itertools.pairwise(path))
            ends[path[-1]] += 1 / len(sequences)
        return ends, moves / len(sequences)

    chances: dict[State, float] = {(0,) * signed.shape[1]: 1.0}
    unfinished, updates = [1.0], [0.0]
    for _ in range(epochs):
        updates.append(updates[-1] + sum(p * epoch(state)[1] for state, p in chances.items()))
        before, chances = chances, defaultdict(float)
        for state, p in before.items():
            for end, q in epoch(state)[0].items():
                chances[end] += p * q
        unfinished.append(sum(p for state, p in chances.items() if min(signed @ state) <= 0))
    return np.array(unfinished), np.array(updates)


def check(numbers: Numbers, config: Config) -> Claims:
    band = np.sqrt(np.log(2 / config.tolerance["false_alarm"]) / (2 * config.seeds))
    for order, name in _ORDERS.items():
        unfinished = numbers[f"{order}_unfinished"]
        gap = np.abs(unfinished - numbers[f"{order}_exact_unfinished"]).max()
        yield claims.at_most(f"{name}: largest gap from the exact share unfinished", band, gap)
        yield claims.close(
            f"{name}: mean number of updates",
            numbers[f"{order}_exact_updates"][-1],
            numbers[f"{order}_updates"][-1],
            config.tolerance["standard_errors"] * numbers[f"{order}_updates_error"],
        )
        yield claims.equal(f"{name}: share unfinished at the last budget", 0, unfinished[-1])
    yield claims.ascending(
        "mean epochs to finish with full passes, with random picks",
        [numbers[f"{order}_unfinished"].sum() for order in ("shuffle", "random")],
    )


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    rows, seeds = numbers["rows"], config.seeds
    table = []
    for order, name in _ORDERS.items():
        for source, prefix in (("measured", order), ("exact", f"{order}_exact")):
            epochs, updates = numbers[f"{prefix}_unfinished"].sum(), numbers[f"{prefix}_updates"]
            wasted = 1 - updates[-1] / (rows * epochs)
            table.append([name, source, f"{epochs:.2f}", f"{updates[-1]:.2f}", f"{wasted:.1%}"])
    sheet.table(
        f"The trick on AND from zero weights: means over {seeds:,} seeds. An epoch is {rows} "
        "picks, and a run's picks are counted to the end of its last epoch.",
        ["order", "source", "epochs", "updates", "picks wasted"],
        table,
    )
    caption = (
        f"The trick on AND. Lines are exact; markers are {seeds:,} seeds, which set the picks. "
        "Left: the share of runs with a row still wrong, with 95% Wilson intervals. Right: the "
        "share of an epoch's picks that change nothing, among the runs unfinished when it "
        f"begins, while there are at least {_FEWEST_RUNS} of them."
    )
    with sheet.figure(caption, 1, 2, aspect=0.75) as (left, right):
        picks = rows * np.arange(config.epochs + 1)
        for index, (order, name) in enumerate(_ORDERS.items()):
            line, dots = series_style(index) | {"marker": ""}, series_style(index)
            dots["linestyle"] = "none"
            share = numbers[f"{order}_unfinished"]
            seen, busy = share > 0, share[:-1] * seeds >= _FEWEST_RUNS
            left.plot(picks, numbers[f"{order}_exact_unfinished"], **line)
            left.errorbar(picks[seen], share[seen], error_bars(share[seen], seeds), **dots)
            for prefix, style in ((f"{order}_exact", line), (order, dots)):
                useful = np.diff(numbers[f"{prefix}_updates"])[busy]
                made = rows * numbers[f"{prefix}_unfinished"][:-1][busy]
                right.plot(picks[1:][busy], 100 * (1 - useful / made), **style)
            right.plot([], [], label=name, **series_style(index))
        left.set(xlabel="picks", ylabel="share unfinished", yscale="log", ylim=(0.3 / seeds, 2))
        right.set(xlabel="picks", ylabel="picks wasted (%)", ylim=(0, 100), xlim=(0, None))
