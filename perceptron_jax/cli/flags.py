"""The flags of `sweep`, those that other commands share with it, and `config.flags`."""

import csv
import io
from pathlib import Path
from typing import Any

from perceptron_jax.cli import code
from perceptron_jax.cli.command import declared
from perceptron_jax.names import STYLES

COLUMNS = """\
  --target=COLUMN          the column to predict, by name or 0-based position (default: the last)
  --task=classification|regression
  --positive=NAME          which of two labels is the positive class
  --ignore=COLUMNS         columns to leave out
  --keep=COLUMNS           columns to use though they look like identifiers or constants
  --categorical=COLUMNS    columns to read as categories
  --numeric=COLUMNS        columns to read as numbers, with a gap for any other cell
  --[no]match_case         tell apart labels that differ only by case [default: false]
  --[no]keep_na            read NA, N/A, null and ? among labels as labels, not as gaps
                           [default: false]
  --group=COLUMN           a column whose equal values must share a fold
  --weight=COLUMN          a column of row weights
  --time=COLUMN            a column of dates or numbers that puts the rows in order of time
"""
LAYOUT = """\
The file's layout, where it is not detected:
  --[no]header             whether the first row names the columns
  --skip=N                 how many lines lie above the table
  --separator=MARK         one character, or comma, semicolon, tab, bar or space
  --decimal=.|,            the decimal mark
  --sheet=NAME             the sheet of a workbook
  --encoding=NAME          the encoding of a text file, such as cp1252 (default: UTF-8)
"""
GRID = f"""\
The grid (comma lists; numbers also as log:LOW:HIGH:COUNT; CODE is file.py:name or module:name):
  --method=NAMES           trick, {code.names_in("losses", "LOSSES")}, or CODE
                           (default: those for the task)
  --hidden=WIDTHS          0 is a single layer; 8; 64x32 (default: 0,16; 0,8 for the gates)
  --activation=NAMES       {code.names_in("models", "ACTIVATIONS")} (default: tanh)
  --model=NAMES            CODE: models of your own, in place of --hidden or beside it
  --optimizer=NAMES        {code.names_in("optimizers", "OPTIMIZERS")},
                           exact, or CODE (default: sgd)
  --schedule=NAMES         {code.names_in("optimizers", "SCHEDULES")}, or CODE (default: constant)
  --batch_size=SIZES       rows to a step; 0 is all of them. The trick takes one (default: 32)
  --train_size=SIZES       how many training rows a run sees (default: all)
  --learning_rate=NUMBERS  step sizes (default: 0.003,0.01,0.03,0.1,0.3,1)
  --l2=NUMBERS             weights of the penalty ½‖w‖²
  --l1=NUMBERS             weights of the penalty ‖w‖₁
  --init_scale=NUMBERS     factors on the starting weights
  --momentum=NUMBERS       for the momentum and nesterov optimizers (default: 0.9)
  --weight_decay=NUMBERS   for any optimizer (default: 1e-4 for adamw, 1e-3 for lion, else 0)
  --set=NAME=VALUES        any other parameter of the optimizer or your CODE, or with OWNER__NAME
                           of one part alone, such as adam__b1. It may be repeated
"""
STYLE = f"  --style={'|'.join(STYLES)}  [default: neurips]"
MACHINE = """\
  --device=auto|cpu|gpu|tpu  [default: auto]
  --[no]cache              keep compiled programs for the next run [default: true]"""

# The flags that decide what a results folder holds, and so go into its `config.flags`.
REPEATED = f"""\
Data:
  --data=TABLE             a file, FEATURES.npy,LABELS.npy, a folder of IDX files, or and, or, xor,
                           placement, blobs, moons, circles, spirals, iris, wine, breast_cancer,
                           digits, diabetes; or CODE that gives (x, y) [default: xor]
{COLUMNS}
{LAYOUT}
Scaling and validation:
  --scale=standard|robust|none
                           robust uses medians (default: standard, but none for the gates,
                           placement, --trace, given weights and arrays from CODE)
  --folds=N                cross-validation folds; 0 trains on every row (default: 5)
  --split=auto|random|time
                           how rows are dealt into folds: time is in blocks, and auto is by time if
                           the rows have dates in order [default: auto]
  --class_weight=none|balanced  [default: none]
  --validation_data=TABLE  another table, which is held out in place of folds
  --test_data=TABLE        another table, which is scored but affects no choice

{GRID}
Training:
  --seeds=COUNT            how many (default: 3; 16 for the gates; 1 or 2 in the default sweep)
  --first_seed=N           the first of them [default: 0]
  --epochs=COUNT           passes over the rows (default: 1000 on a tiny table, to 5 on a large one)
  --order=shuffle|fixed|random
                           of the rows; random is with replacement (default: shuffle)
  --init=START             zeros, random, or a single layer's weights and bias: 2,1,-2
                           (default: zeros, but random with hidden layers)
  --parametrisation=NAME   glorot, standard or mup (default: glorot)
  --layer_rates=FACTORS    a factor on the rate for each layer
  --keep_weights=last|average|pocket|best
                           the last (the default), their average over all steps, or those of the
                           epoch with the least training error (pocket) or held-out loss (best)
  --[no]stop_early         freeze each run once it has diverged or nothing could move it
                           [default: true]
  --[no]prune              stop the settings that are behind on held-out rows [default: false]
  --dtype=float32|float64  [default: float32]
  --[no]trace              on two features, save and animate every update of the winner. The
                           defaults become the trick, one row a step and no folds [default: false]

Measuring:
  --eval_every=N           epochs between the points of a curve; 0 is the end alone
                           (default: about 50 points)
  --eval_at=SIZES          the epochs of those points, such as log:1:1000:20
  --metrics=NAMES          {code.names_in("metrics", "METRICS")} (or top-k for any k), or CODE
  --probes=NAMES           {code.names_in("probes", "PROBES")}, or CODE
  --rank_by=NAME           what chooses the winner: score, loss, or one of --metrics; -NAME
                           minimises (default: score; but loss in the default sweep, and for a
                           regression under one loss of your own)

Output:
  --[no]figures            draw the figures [default: true]
{STYLE}
  --[no]keep_state         save the optimizers' states for --extend (default: if under 64 MiB)"""


def among(values: dict[str, Any], section: str) -> dict[str, Any]:
    """The values of the flags in part of a help page."""
    return {flag.name: values[flag.name] for flag in declared(section)}


def input_files(values: dict[str, Any]) -> list[Path]:
    tables = (values[name] for name, kind, _ in declared(REPEATED) if kind == "TABLE")
    return [file for table in tables if table for file in _files_of(table)]


def flagfile(values: dict[str, Any]) -> str:
    """Flags that repeat a sweep from any working directory."""
    lines = ["# perceptron-jax sweep --flagfile=config.flags --out=NEW"]
    for name, kind, _ in declared(REPEATED):
        value = values[name]
        if isinstance(value, bool):
            lines.append(f"--{'' if value else 'no'}{name}")
        elif isinstance(value, dict):
            lines += [f"--{name}={key}={_spell(items)}" for key, items in value.items()]
        elif value not in (None, ()):
            if kind == "TABLE":
                value = _anchored(value)
            elif kind == "NAMES":
                value = tuple(_anchored(v) if code.is_reference(v) else v for v in value)
            lines.append(f"--{name}={_spell(value)}")
    return "\n".join(lines) + "\n"


def _spell(value: Any) -> str:
    """A flag's value as it is typed."""
    if not isinstance(value, tuple):
        return str(value)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return line.getvalue()


def _files_of(reference: str) -> list[Path]:
    from perceptron_jax.data import source_files

    if code.is_reference(reference):
        return [file] if (file := code.file_of(reference)) else []
    return source_files(reference)


def _anchored(reference: str) -> str:
    """With full paths. Written from ~, a path does not give away the user's name."""
    home, files = Path.home(), [file.absolute() for file in _files_of(reference)]
    paths = ",".join(
        str(Path("~", f.relative_to(home)) if f.is_relative_to(home) else f) for f in files
    )
    if paths and code.is_reference(reference):
        return f"{paths}:{code.label(reference)}"
    return paths or reference
