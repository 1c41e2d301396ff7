"""Each cell of the engine equals `pj.train`, on sweeps that are drawn at random.

`DRAWS=100:400 pytest tests/engine/test_differential.py` runs more than the usual few. A draw whose
result depends on rounding is skipped, so that pytest counts it.
"""

import functools
import itertools
import os

import drawn_parts as parts
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import perceptron_jax as pj
from perceptron_jax.core.batches import row_keys
from perceptron_jax.core.optimizers import with_weight_decay
from perceptron_jax.core.params import merge, trainable, weights_of
from perceptron_jax.engine.layout import Layout

DRAWS = range(*map(int, os.environ.get("DRAWS", "0:10").split(":")))
SETTINGS = ("learning_rate", "l2", "l1", "weight_decay", "wait", "delta", "rate", "strength")


def picker(number):
    random = np.random.default_rng(number)
    return random, lambda *values: values[random.integers(len(values))]


def draw_shared(number, random, pick):
    """The keywords that any kind of sweep takes."""
    options = {
        "optimizer": parts.OPTIMIZERS[(number + number // 10) % 10],
        "learning_rate": np.geomspace(0.005, 0.05, pick(1, 2, 17)),
        "seeds": pick([4], [0, 7], range(5)),
        "batch_size": pick(0, 0, 1, 4, 16),
        "order": pick("shuffle", "fixed", "random"),
        "schedule": pick("constant", "constant", "cosine"),
        "stop_early": pick(True, False),
        "dtype": pick("float32", "float64", "float64"),
    }
    options |= pick({"epochs": pick(1, 3, 4), "eval_every": 1}, {"steps": pick(3, 13, 25)})
    options |= {"eval_every": pick(1, 5)} if "steps" in options else {}
    if random.random() < 0.6:
        shape = pick(1, 2, 3), pick(1, 2, 5), pick(True, False), pick(1, 3), pick(4, 8)
        is_fixed, is_free = pick(True, False), "epochs" in options
        chunks = pick(1, 3) if options["batch_size"] == 1 and is_free else 1
        blocks = 3 if is_fixed and is_free and chunks == 1 else 1
        options["layout"] = Layout(*shape, is_fixed, epoch_chunks=chunks, block_epochs=blocks)
    return options


def draw_folds(options, rows, random, pick):
    if options["keep"] == "best" or random.random() < 0.5:
        options["folds"] = np.where(np.arange(rows) < 7, np.arange(rows) % 2, pick(-1, 0))


def draw_model_sweep(number):
    """Data, and keywords of `run_sweep`. The first draws take the awkward models in turn."""
    random, pick = picker(number)
    name = list(parts.MODELS)[number % len(parts.MODELS)]
    rows, features, classes = pick(9, 23, 40), pick(2, 5, 17), pick(0, 0, 2, 2, 3)
    x = random.normal(size=(rows, features))
    y = np.arange(rows) % classes if classes else random.normal(size=pick((rows,), (rows, 2)))
    losses = ["hinge", "log", "mse", parts.exponential, "softmax"]
    if classes == 2 and random.random() < 0.4:
        y, losses = np.column_stack([y, random.integers(2, size=(rows, 2))]), losses[:-1]
    if name == "tokens":
        x = random.integers(5, size=(rows, 2, 2))
    losses = losses if classes else ["mse", parts.huber]
    methods = [losses[place] for place in random.permutation(len(losses))[: pick(1, 2, 3)]]
    options = draw_shared(number, random, pick) | {
        "task": "classification" if classes else "regression",
        "method": methods,
        "model": parts.MODELS[name],
        "keep": pick("last", "last", "average", "pocket", "best"),
        "datasets": False,
    }
    if classes and name.endswith("layer") and random.random() < 0.4:
        options |= {"method": ["trick"], "optimizer": pj.OPTIMIZERS["sgd"], "batch_size": 1}
    else:
        options |= pick({}, {}, {"l2": [0.0, 0.1]}, {"l1": 0.01}, {"weight_decay": [0.0, 0.5]})
    options |= {"wait": [0, 2]} if options["optimizer"] is parts.waiting else {}
    options |= {"delta": [0.3, 2.0]} if parts.huber in options["method"] else {}
    options |= {"rate": [0.1, 0.5]} if name == "dropout" and random.random() < 0.5 else {}
    if random.random() < 0.4:
        options |= {"metrics": {"size": parts.error_size}}
        options |= {"probes": {"slope": parts.loss_and_slope}}
    if classes and random.random() < 0.4:
        options["probes"] = options.get("probes", {}) | {"mistakes": "mistakes"}
    is_drawn = "steps" in options and name != "tokens" and classes == y.ndim + 1
    if is_drawn and options["keep"] in ("last", "average"):
        return parts.draw_pair, None, options | {"spread": [1.0, 2.0]}
    if random.random() < 0.4:
        options["weights"] = random.uniform(0.2, 2, rows) * (np.arange(rows) != 5)
        x[5] = 4 if name == "tokens" else 1e30
    draw_folds(options, rows, random, pick)
    if "folds" in options and name != "tokens" and parts.exponential in methods:
        x[0] *= 500  # It overflows the loss of the fold that trains on it, and no other.
    if random.random() < 0.3:
        options["test"] = (x[6:9], y[6:9])
    return x, y, options


def draw_own_sweep(number):
    """The same for an objective or an algorithm, on a tree of rows or on fresh draws."""
    random, pick = picker([number, 1])
    name, options = list(parts.OWN)[number % len(parts.OWN)], draw_shared(number, random, pick)
    if isinstance(own := parts.OWN[name], pj.Objective):
        keeps = ("last", "average", *["best"] * (name == "regression"))
        options |= {"objective": own, "keep": pick(*keeps)}
        options |= pick({}, {"l2": [0.0, 0.1]}, {"weight_decay": [0.0, 0.5]})
        options |= {"wait": [0, 2]} if options["optimizer"] is parts.waiting else {}
    else:
        options |= {"algorithm": own, "keep": pick("last", "average")}
        del options["optimizer"]
    options |= pick({}, {"strength": [0.5, 2.0]}) | {"metrics": {"square": mean_square}}
    if "steps" in options and options["keep"] != "best" and random.random() < 0.5:
        return parts.draw_tree, options | {"spread": [1.0, 2.0]}
    rows = pick(9, 23, 40)
    pair = random.normal(size=rows), random.integers(1, 4, rows)
    tree = {"x": random.normal(size=(rows, 3)), "pair": pair}
    draw_folds(options, rows, random, pick)
    if random.random() < 0.3:
        options["test"] = jax.tree.map(lambda array: array[3:8], tree)
    return tree, options


def mean_square(params, batch):
    return parts.mean_square(params.params if isinstance(params, pj.Stateful) else params, batch)


def splits_of(rows, options, fold):
    """The rows of each split, in the working precision, and the most that any fold trains on."""
    count = len(jax.tree.leaves(rows)[0])
    folds, counts = options.get("folds", np.full(count, -1)), options.get("weights", 1) > 0

    def cast(array):
        return jnp.asarray(array, options["dtype"] if array.dtype.kind == "f" else None)

    masks = {"train": (folds != fold) & counts, "val": (folds == fold) & counts}
    found = {
        name: jax.tree.map(lambda array, mask=mask: cast(array[mask]), rows)
        for name, mask in masks.items()
        if mask.any()
    }
    if "test" in options:
        test = (*options["test"], np.ones(3)) if "method" in options else options["test"]
        found["test"] = jax.tree.map(cast, test)
    return found, max(np.sum((folds != k) & counts) for k in range(max(folds.max(), 0) + 1))


def descending(objective, options, settings):
    """`pj.descent`, with the penalties, the decay and the rates by layer written out."""

    def loss(params, batch, key):
        value, others = objective.loss(params, batch, key)
        for w in weights_of(params) if {"l2", "l1"} & settings.keys() else ():
            value += settings.get("l2", 0) * (w**2).sum() / 2
            value += settings.get("l1", 0) * (w * jnp.sign(w)).sum()
        return value, others

    def optimizer(rate):
        own = {name: settings[name] for name in settings.keys() & {"wait"}}
        if "weight_decay" in settings and options["optimizer"] is pj.OPTIMIZERS["adamw"]:
            own["weight_decay"] = 0
        result = options["optimizer"](rate, **own)
        if getattr(options.get("model"), "scales_by_layer", False):
            result = options["model"].scale_by_layer(result)
        if "weight_decay" in settings:
            result = with_weight_decay(result, rate * settings["weight_decay"])
        return optax.GradientTransformation(result.init, lambda *args: result.update(*args))

    return pj.descent(pj.Objective(objective.init, loss), optimizer)


def weights_in(state, for_reporting=True):
    """The parameters of a state. A schedule-free optimizer reports others than it trains."""
    if not hasattr(state, "optimizer_state"):
        return state
    is_free = lambda node: isinstance(node, optax.contrib.ScheduleFreeState)  # noqa: E731
    for node in filter(is_free, jax.tree.leaves(state.optimizer_state, is_free)):
        if for_reporting:
            latest = optax.contrib.schedule_free_eval_params(node, trainable(state.params))
            return merge(latest, state.params)
    return state.params


def follow(algorithm, data, longest, options, at, settings, count=lambda params, batch: 0):
    """A run by `pj.train`: its weights and its sum of `count` after each step, and its timing."""
    size, order, own = options["batch_size"], options["order"], {}
    if callable(data):
        per_epoch, period, own = 1, np.inf, {"spread": jnp.asarray(at["spread"], options["dtype"])}
    else:
        # A batch that holds the largest fold is a full batch, unless it is drawn with replacement.
        size = 0 if size >= longest and order != "random" else min(size, longest)
        rows = len(jax.tree.leaves(data)[0])
        per_epoch, period = (-(-n // size) if size else 1 for n in (rows, longest))
    steps = options.get("steps") or options["epochs"] * per_epoch
    schedule = pj.SCHEDULES[options["schedule"]] or jnp.ones_like

    def init(key):
        state = jax.tree.map(jnp.asarray, algorithm.init(key, settings["learning_rate"]))
        now = weights_in(state), 0
        return state, 0, 0, jax.tree.map(lambda a: jnp.stack([jnp.asarray(a)] * steps), now)

    def step(carry, batch, key):
        state, done, total, path = carry
        rate = settings["learning_rate"] * schedule(done.astype(options["dtype"]) / steps)
        total += count(weights_in(state, for_reporting=False), batch)
        state = algorithm.step(state, batch, key, rate)
        path = jax.tree.map(lambda a, b: a.at[done].set(b), path, (weights_in(state), total))
        return state, done + 1, total, path

    plan = {"steps": steps, "batch_size": size, "order": order, "seed": int(at["seed"])}
    path, totals = pj.train(pj.Algorithm(init, step), data, **plan, **own)[3]
    if options["keep"] == "average":
        mean = lambda a: (a.cumsum(0).T / jnp.arange(1, steps + 1)).T.astype(a.dtype)  # noqa: E731
        path = merge(jax.tree.map(mean, trainable(path)), path)
    return path, totals, (1, period) if "steps" in options else (per_epoch, per_epoch)


def expected_of_model(x, y, options, method, at, settings):
    """The reference's path, counts and timing, and the function that measures its weights."""
    model, is_drawn = options["model"], callable(x)
    splits, longest = {}, None
    if is_drawn:
        draw, (x, y) = x, (np.zeros((2, 5)), np.arange(2))

        def data(key, spread):
            example, label = draw(key, spread)
            return example.astype(options["dtype"]), label, jnp.ones((), options["dtype"])
    else:
        rows = x, y, options.get("weights", np.ones(len(y)))
        splits, longest = splits_of(rows, options, at.get("fold", 0))
        data = (*splits["train"][:2], splits["train"][2] / splits["train"][2].mean())
    classes = len(np.unique(y)) if options["task"] == "classification" else 0
    loss_name = "perceptron" if method == "trick" else method
    plain = pj.supervised(x[0], loss_name, model, classes=classes, targets=y[0].size)
    own = {name: settings[name] for name in settings.keys() & {"delta", "rate"}}

    def scores_of(params, x):
        return jax.vmap(lambda row: model.apply(params, row))(x)

    def losses(params, x, y, keys, training):
        def one(x, y, key):
            return plain.loss(params, (x[None], y[None]), key, training, **own)[0]

        return jax.vmap(one)(x, y, keys)

    def loss(params, batch, key):
        x, y, weights = batch
        if not getattr(model, "apply_batch", None):
            return (losses(params, x, y, row_keys(key, len(x)), True) * weights).mean(), {}
        scores, state = model.apply_batch(params, x, key)
        head = pj.Model(lambda key, features, outputs: None, lambda params, scores: scores)
        each = pj.supervised(scores[0], loss_name, head, classes=classes, targets=y[0].size).loss
        values = jax.vmap(lambda s, y: each(None, (s[None], y[None]), key, **own)[0])(scores, y)
        return (values * weights).mean(), {"state": state}

    def mistakes(params, batch):
        scores, y = scores_of(params, batch[0]), batch[1]
        if y.ndim == 2 or scores.shape[1] == 1:
            return ~(scores * (2 * y.reshape(scores.shape) - 1) > 0).all(1)
        is_own = jnp.arange(classes) == y[:, None]
        if method == "softmax":
            return (scores >= (scores * is_own).sum(1, keepdims=True)).sum(1) != 1
        return ~(jnp.where(is_own, scores, -scores) > 0).all(1)

    def measure(params):
        found = {}
        for name, (x, y, weights) in splits.items():
            scores = scores_of(params, x)
            values = {"size": jax.vmap(parts.error_size)(scores, y)}
            values["loss"] = losses(params, x, y, None, False)
            if not classes:
                values["error"] = jnp.square(scores - y.reshape(scores.shape)).sum(1)
            elif y.ndim == 2:
                values["error"] = ((scores >= 0) != y).mean(1)
            else:
                guess = scores[:, 0] >= 0 if scores.shape[1] == 1 else scores.argmax(1)
                values["error"] = guess != y
            found |= {f"{name}_{k}": jnp.average(v, weights=weights) for k, v in values.items()}
            # A class that the fold does not train on is left out of its held-out loss.
            if name == "val" and classes and y.ndim == 1:
                is_known = jnp.isin(y, splits["train"][1])
                found["val_loss"] = jnp.average(values["loss"], weights=weights * is_known)
        return found

    if method == "trick":
        rule = pj.trick(x[0].size, classes, model, targets=y[0].size)

        def step(params, batch, key, rate):
            return rule.step(params, batch[:2], key, rate * batch[2][0])

        algorithm = pj.Algorithm(lambda key, rate: plain.init(key), step)
    else:
        algorithm = descending(pj.Objective(plain.init, loss), options, settings)
    count = (lambda *args: mistakes(*args).sum(dtype=int)) if classes else lambda *args: 0
    return *follow(algorithm, data, longest, options, at, settings, count), measure


def expected_of_own(x, options, at, settings):
    own = {name: settings[name] for name in settings.keys() & {"strength"}}
    splits, longest = ({}, None) if callable(x) else splits_of(x, options, at.get("fold", 0))

    def draw(key, spread):
        return jax.tree.map(lambda a: a.astype(float) if a.dtype.kind == "f" else a, x(key, spread))

    def loss(params, batch, key, training=True):
        mode = {"training": training} if objective.loss is parts.centred else {}
        result = objective.loss(params, batch, key, **own, **mode)
        return result if isinstance(result, tuple) else (result, {})

    def measure(params):
        """Only what is a mean over rows, which is the same however they are cut into batches."""
        found = {}
        for name, rows in splits.items():
            values = {"square": mean_square(params, rows)}
            if objective and objective.loss is not parts.contrastive:
                values["loss"], others = loss(params, rows, None, training=False)
                values |= {key: others[key] for key in others.keys() - {"state"}}
            found |= {f"{name}_{key}": value for key, value in values.items()}
        return found

    if objective := options.get("objective"):
        algorithm = descending(pj.Objective(objective.init, loss), options, settings)
    else:
        rule = options["algorithm"]
        algorithm = pj.Algorithm(
            lambda key, rate: rule.init(key), functools.partial(rule.step, **own)
        )
    data = draw if callable(x) else splits["train"]
    return *follow(algorithm, data, longest, options, at, settings), measure


def numbers(tree):
    is_key = lambda leaf: jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)  # noqa: E731
    return [np.asarray(jax.random.key_data(a) if is_key(a) else a) for a in jax.tree.leaves(tree)]


def kept_steps(options, curves, points, period):
    """For each point, the step whose weights are reported there; None if rounding decides that."""
    if options["keep"] not in ("pocket", "best"):
        return points
    offered = np.union1d(points, np.arange(period - 1, points[-1], period)).astype(int)
    name = "train_error" if options["keep"] == "pocket" else "val_loss"
    judged = np.asarray(curves[name], float)[offered]
    gaps = np.abs(judged[:, None] - judged) / (np.abs(judged) + 1e-30)
    may_round = (gaps > 0) | ("weights" in options) | ("labels" in options)
    is_close = (gaps < 1e-4) & may_round & ~np.eye(len(judged), dtype=bool)
    if is_close.any() or not np.isfinite(judged).all():
        return None
    ends = np.searchsorted(offered, points)
    return offered[[end - np.argmin(judged[end::-1]) for end in ends]]


def agrees(run, options, expected):
    """Compare one run with the reference. Gives False if rounding decides what it should be."""
    timing = []

    @functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
    def reference():
        path, totals, when, measure = expected()
        timing.extend(when)
        return path, totals, jax.vmap(measure)(path)

    path, totals, curves = reference()
    points = (run.epochs if run.steps is None else run.steps)[1:] * timing[0] - 1
    if (kept := kept_steps(options, curves, points, timing[1])) is None:
        return False
    params = jax.tree.map(lambda leaf: leaf[kept[-1]], path)
    curves = {name: np.asarray(curve)[kept] for name, curve in curves.items()}
    losses = curves.get("train_loss", np.zeros(1))
    if not all(np.isfinite(leaf).all() for leaf in (*numbers(params), losses)):
        assert run.status == "diverged"
        return True
    if run.status == "diverged":  # It may have been frozen on its way.
        assert max(losses.max(), *(np.abs(leaf).max() for leaf in numbers(trainable(params)))) > 10
        return True
    is_double = options["dtype"] == "float64"
    tolerance = {"rtol": 1e-7, "atol": 1e-9} if is_double else {"rtol": 2e-3, "atol": 2e-4}
    for ours, theirs in zip(numbers(run.params), numbers(params), strict=True):
        np.testing.assert_allclose(ours, theirs, **tolerance)
    for name in curves.keys() & set(run.curves):
        np.testing.assert_allclose(run.curves[name][1:], curves[name], **tolerance, err_msg=name)
    if "slope" in options.get("probes", ()):
        np.testing.assert_allclose(run.curves.slope[:, 0], run.curves.train_loss, **tolerance)
    if "mistakes" in options.get("probes", ()):
        np.testing.assert_array_equal(run.curves.mistakes[1:], totals[points])
    return True


def check_cells(number, runs, options, expected):
    cells, compared = list(itertools.product(*map(range, runs.shape))), []
    # A value that runs wrongly shared would be the first run's, so the last is always tried.
    for cell in dict.fromkeys([cells[number * 7 % len(cells)], cells[-1]]):
        at = {name: axis[k] for (name, axis), k in zip(runs.axes.items(), cell, strict=True)}
        with jax.enable_x64(options["dtype"] == "float64"):
            given = (name for name in SETTINGS if name in options)
            settings = {n: jnp.asarray(at.get(n, options[n]), options["dtype"]) for n in given}
            reference = functools.partial(expected, cell, at, settings)
            compared.append(agrees(runs.sel(**at), options, reference))
    if not any(compared):
        pytest.skip("Rounding decides which weights are kept.")


@pytest.mark.parametrize("number", DRAWS)
def test_a_model_and_a_method_train_as_the_reference_does(number):
    x, y, options = draw_model_sweep(number)

    def expected(cell, at, settings):
        return expected_of_model(x, y, options, options["method"][cell[0]], at, settings)

    with jax.numpy_rank_promotion("allow"):
        runs = pj.run_sweep(x, y, **options)
        has_labels = np.ndim(y) == 2 and options["task"] == "classification"
        check_cells(number, runs, options | ({"labels": True} if has_labels else {}), expected)


@pytest.mark.parametrize("number", DRAWS)
def test_an_objective_or_an_algorithm_trains_as_the_reference_does(number):
    x, options = draw_own_sweep(number)
    with jax.numpy_rank_promotion("allow"):
        runs = pj.run_sweep(x, **options)
        check_cells(number, runs, options, lambda cell, *rest: expected_of_own(x, options, *rest))
