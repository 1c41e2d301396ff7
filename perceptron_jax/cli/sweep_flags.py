"""The flags of `sweep`, in the order of its help page and of `config.flags`.

A flag whose default depends on the data or on other flags is defined as None or as an empty tuple.
Its help describes the default, and `keywords.settle` fills it in once the data has been read.

The help lists the names in the tables of `core`, so importing this module imports JAX. The import
must touch no array, because `use_all_cores` runs only after the flags have been parsed.
"""

from absl import flags

from perceptron_jax.cli import values
from perceptron_jax.cli.command import Define, defined
from perceptron_jax.cli.shared_flags import LAYOUT_TITLE, define_device, define_layout, define_style
from perceptron_jax.core.losses import LOSSES
from perceptron_jax.core.metrics import METRICS
from perceptron_jax.core.models import ACTIVATIONS
from perceptron_jax.core.optimizers import OPTIMIZERS, SCHEDULES
from perceptron_jax.core.probes import PROBES


def define_data(flag_values: flags.FlagValues) -> None:
    flags.DEFINE(
        values.TABLE,
        "data",
        "xor",
        "a file, FEATURES.npy,LABELS.npy, a folder of IDX files, or and, or, xor, placement, "
        "blobs, moons, circles, spirals, iris, wine, breast_cancer, digits, diabetes; or CODE "
        "that gives (x, y), or that takes a key and draws one example",
        flag_values,
    )


def define_columns(flag_values: flags.FlagValues) -> None:
    """Each of these flags is passed on as the keyword of the same name in `data.load`."""
    flags.DEFINE(
        values.COLUMN,
        "target",
        None,
        "the column to predict, by name or 0-based position (default: the last)",
        flag_values,
    )
    flags.DEFINE_enum(
        "task",
        None,
        ["classification", "regression"],
        "whether the target holds classes or numbers",
        flag_values,
    )
    flags.DEFINE(
        values.NAME, "positive", None, "which of two labels is the positive class", flag_values
    )
    flags.DEFINE(values.COLUMNS, "ignore", (), "columns to leave out", flag_values)
    flags.DEFINE(
        values.COLUMNS,
        "keep",
        (),
        "columns to use though they look like identifiers or constants",
        flag_values,
    )
    flags.DEFINE(values.COLUMNS, "categorical", (), "columns to read as categories", flag_values)
    flags.DEFINE(
        values.COLUMNS,
        "numeric",
        (),
        "columns to read as numbers, with a gap for any other cell",
        flag_values,
    )
    flags.DEFINE_boolean(
        "match_case", False, "tell apart labels that differ only by case", flag_values
    )
    flags.DEFINE_boolean(
        "keep_na",
        False,
        "read NA, N/A, null and ? among labels as labels, not as gaps",
        flag_values,
    )
    flags.DEFINE(
        values.COLUMN, "group", None, "a column whose equal values must share a fold", flag_values
    )
    flags.DEFINE(values.COLUMN, "weight", None, "a column of row weights", flag_values)
    flags.DEFINE(
        values.COLUMN,
        "time",
        None,
        "a column of dates or numbers that puts the rows in order of time",
        flag_values,
    )


def define_validation(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_enum(
        "scale",
        None,
        ["standard", "robust", "none"],
        "robust uses medians (default: standard, but none for the gates, placement, --trace, "
        "given weights and arrays from CODE)",
        flag_values,
    )
    flags.DEFINE_integer(
        "folds",
        None,
        "cross-validation folds; 0 trains on every row (default: 5, but 0 for drawn data, an "
        "objective or an algorithm)",
        lower_bound=0,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE_enum(
        "split",
        "auto",
        ["auto", "random", "time"],
        "how rows are dealt into folds: time is in blocks, and auto is by time if the rows have "
        "dates in order",
        flag_values,
    )
    flags.DEFINE_enum(
        "class_weight",
        "none",
        ["none", "balanced"],
        "balanced trains and ranks by balanced accuracy",
        flag_values,
    )
    flags.DEFINE(
        values.TABLE,
        "validation_data",
        None,
        "another table, which is held out in place of folds",
        flag_values,
    )
    flags.DEFINE(
        values.TABLE,
        "test_data",
        None,
        "another table, which is scored but affects no choice",
        flag_values,
    )


def define_grid(flag_values: flags.FlagValues) -> None:
    flags.DEFINE(
        values.NAMES,
        "method",
        (),
        f"trick, {', '.join(LOSSES)}, or CODE (default: those for the task)",
        flag_values,
    )
    flags.DEFINE(
        values.WIDTHS,
        "hidden",
        (),
        "0 is a single layer; 8; 64x32 (default: 0,16; 0,8 for the gates)",
        flag_values,
    )
    flags.DEFINE(
        values.NAMES, "activation", (), f"{', '.join(ACTIVATIONS)} (default: tanh)", flag_values
    )
    flags.DEFINE(
        values.NAMES,
        "model",
        (),
        "CODE: models of your own, in place of --hidden or beside it",
        flag_values,
    )
    flags.DEFINE(
        values.NAMES,
        "objective",
        (),
        "CODE: objectives of your own, in place of a model and a method",
        flag_values,
    )
    flags.DEFINE(
        values.NAMES,
        "algorithm",
        (),
        "CODE: update rules of your own, in place of a model and a method",
        flag_values,
    )
    flags.DEFINE(
        values.NAMES,
        "optimizer",
        (),
        f"{', '.join(OPTIMIZERS)}, exact, or CODE (default: sgd)",
        flag_values,
    )
    flags.DEFINE(
        values.NAMES,
        "schedule",
        (),
        f"{', '.join(SCHEDULES)}, or CODE (default: constant)",
        flag_values,
    )
    flags.DEFINE(
        values.SIZES,
        "batch_size",
        (),
        "rows to a step; 0 is all of them. The trick takes one (default: 32)",
        flag_values,
    )
    flags.DEFINE(
        values.SIZES,
        "train_size",
        (),
        "how many training rows a run sees (default: all)",
        flag_values,
    )
    flags.DEFINE(
        values.NUMBERS,
        "learning_rate",
        (),
        "step sizes (default: 0.003,0.01,0.03,0.1,0.3,1)",
        flag_values,
    )
    flags.DEFINE(values.NUMBERS, "l2", (), "weights of the penalty ½‖w‖²", flag_values)
    flags.DEFINE(values.NUMBERS, "l1", (), "weights of the penalty ‖w‖₁", flag_values)
    flags.DEFINE(values.NUMBERS, "init_scale", (), "factors on the starting weights", flag_values)
    flags.DEFINE(
        values.NUMBERS,
        "momentum",
        (),
        "for the momentum and nesterov optimizers (default: 0.9)",
        flag_values,
    )
    flags.DEFINE(
        values.NUMBERS,
        "weight_decay",
        (),
        "for any optimizer (default: 1e-4 for adamw, 1e-3 for lion, else 0)",
        flag_values,
    )
    flags.DEFINE_multi(
        values.ASSIGNMENT,
        flags.ArgumentSerializer(),
        "set",
        [],
        "any other parameter of the optimizer or your CODE, or with OWNER__NAME of one part "
        "alone, such as adam__b1",
        flag_values,
    )


def define_training(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_integer(
        "seeds",
        None,
        "how many (default: 3; 16 for the gates; 1 or 2 in the default sweep)",
        lower_bound=1,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE_integer(
        "first_seed",
        0,
        "the first of them",
        lower_bound=0,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE_integer(
        "epochs",
        None,
        "passes over the rows (default: 1000 on a tiny table, to 5 on a large one)",
        lower_bound=1,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE_integer(
        "steps",
        None,
        "a budget of steps, in place of --epochs",
        lower_bound=1,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE_enum(
        "order",
        None,
        ["shuffle", "fixed", "random"],
        "of the rows; random is with replacement (default: shuffle)",
        flag_values,
    )
    flags.DEFINE(
        values.START,
        "init",
        None,
        "zeros, random, or a single layer's weights and bias: 2,1,-2 (default: zeros, but random "
        "with hidden layers)",
        flag_values,
    )
    flags.DEFINE(
        values.NAME,
        "parametrisation",
        None,
        "glorot, standard or mup (default: glorot)",
        flag_values,
    )
    flags.DEFINE(
        values.FACTORS, "layer_rates", (), "a factor on the rate for each layer", flag_values
    )
    flags.DEFINE_enum(
        "keep_weights",
        None,
        ["last", "average", "pocket", "best"],
        "the last (the default), their average over all steps, or those of the epoch with the "
        "least training error (pocket) or held-out loss (best)",
        flag_values,
    )
    flags.DEFINE_boolean(
        "stop_early",
        True,
        "freeze each run once it has diverged or nothing could move it",
        flag_values,
    )
    flags.DEFINE_boolean(
        "prune", False, "stop the settings that are behind on held-out rows", flag_values
    )
    flags.DEFINE_enum(
        "dtype", "float32", ["float32", "float64"], "the precision of the arithmetic", flag_values
    )
    flags.DEFINE_boolean(
        "trace",
        False,
        "on two features, save and animate every update of the winner. The defaults become the "
        "trick, one row a step and no folds",
        flag_values,
    )


def define_measuring(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_integer(
        "eval_every",
        None,
        "epochs or steps between the points of a curve; 0 is the end alone (default: about 50)",
        lower_bound=0,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE(
        values.SIZES,
        "eval_at",
        (),
        "the epochs of those points, such as log:1:1000:20",
        flag_values,
    )
    flags.DEFINE(
        values.NAMES,
        "metrics",
        (),
        f"{', '.join(METRICS)} (or top-k for any k), or CODE",
        flag_values,
    )
    flags.DEFINE(values.NAMES, "probes", (), f"{', '.join(PROBES)}, or CODE", flag_values)
    flags.DEFINE(
        values.NAME,
        "rank_by",
        None,
        "what chooses the winner: score, loss, a metric or a probe; -NAME minimises (default: "
        "score; but loss in the default sweep, for an objective, and for a regression under one "
        "loss of your own)",
        flag_values,
    )


def define_output(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_boolean("figures", True, "draw the figures", flag_values)
    define_style(flag_values)
    flags.DEFINE_boolean(
        "keep_state",
        None,
        "save the optimizers' states for --extend (default: if under 64 MiB)",
        flag_values,
    )


def define_folder(flag_values: flags.FlagValues) -> None:
    flags.DEFINE(
        values.PATH,
        "out",
        None,
        "the results folder (default: a new one under results/)",
        flag_values,
    )
    flags.DEFINE_boolean("overwrite", False, "replace other results in --out", flag_values)
    flags.DEFINE_boolean(
        "extend", False, "go on from the sweep in --out, to more epochs or seeds", flag_values
    )


def define_hosts(flag_values: flags.FlagValues) -> None:
    flags.DEFINE(
        values.ADDRESS,
        "coordinator",
        None,
        "the address of process 0, to run on several hosts",
        flag_values,
    )
    flags.DEFINE_integer(
        "num_processes",
        None,
        "how many processes there are",
        lower_bound=1,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE_integer(
        "process_id",
        None,
        "this one's number, from 0",
        lower_bound=0,
        upper_bound=values.LARGEST_INTEGER,
        flag_values=flag_values,
    )
    flags.DEFINE_boolean("slurm", False, "take those three from Slurm", flag_values)


_GRID_TITLE = (
    "The grid (comma lists; numbers also as log:LOW:HIGH:COUNT; "
    "CODE is file.py:name or module:name)"
)
SECTIONS: dict[str, list[Define]] = {
    "Data": [define_data, define_columns],
    LAYOUT_TITLE: [define_layout],
    "Scaling and validation": [define_validation],
    _GRID_TITLE: [define_grid],
    "Training": [define_training],
    "Measuring": [define_measuring],
    "Output": [define_output, define_folder],
    "Machine": [define_device, define_hosts],
}


def result_flags() -> list[flags.Flag]:
    """The flags that decide what a results folder holds, and not where or on what it is made."""
    left_out = (define_folder, define_device, define_hosts)
    kept = [define for section in SECTIONS.values() for define in section if define not in left_out]
    flag_values = defined(kept)
    return [flag_values[name] for name in flag_values]


def numeric_axes() -> list[str]:
    """The names of the flags of the grid that take a list of numbers."""
    grid = defined([define_grid])
    return [name for name in grid if grid[name].parser in (values.NUMBERS, values.SIZES)]
