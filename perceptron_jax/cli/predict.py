"""`perceptron-jax predict`: apply a sweep's winner to a table."""

from typing import Any

from absl import flags

from perceptron_jax.cli import code
from perceptron_jax.cli.command import Command, among
from perceptron_jax.cli.shared_flags import LAYOUT_TITLE, define_layout
from perceptron_jax.cli.values import CODE, PATH, TABLE


def predict(values: dict[str, Any]) -> int:
    from perceptron_jax import data
    from perceptron_jax.api.store.loading import load_predictor
    from perceptron_jax.api.store.output import Output
    from perceptron_jax.report.text import terminal, write_csv

    own = {"model": code.resolve(values["model"])} if values["model"] else {}
    model = load_predictor(values["results"], **own)
    out = values["out"].resolve() if values["out"].is_symlink() else values["out"]
    inputs = [*data.source_files(values["data"]), *values["results"].glob("model.*")]
    output = Output(out.parent, "predict", ("predictions",), values["overwrite"], inputs)
    notes: list[str] = []
    with output.single(out.name) as draft:
        x = model.encode(values["data"], note=notes.append, **among(values, define_layout))
        write_csv(draft, model.columns(model.scores(x)))
    notes.append(f"Wrote {len(x):,} predictions to {values['out']}.")
    print(*map(terminal, notes), sep="\n")
    return 0


def _define_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE(
        PATH, "results", None, "the folder of a sweep, or one with its model.json", flag_values
    )
    flags.DEFINE(TABLE, "data", None, "the rows to predict", flag_values)
    flags.DEFINE(
        CODE,
        "model",
        None,
        "file.py:name or module:name, if the winner is a model of your own",
        flag_values,
    )
    flags.DEFINE(PATH, "out", None, "the CSV file to write", flag_values)
    flags.DEFINE_boolean(
        "overwrite", False, "replace a file that is not unedited predictions", flag_values
    )


COMMAND = Command(
    name="predict",
    summary="Apply a sweep's winner to every row of a table. Columns are matched by name.",
    example="perceptron-jax predict --results=results/titanic --data=new.csv --out=predictions.csv",
    sections={"Flags": [_define_flags], LAYOUT_TITLE: [define_layout]},
    action=predict,
    required=("results", "data", "out"),
)
