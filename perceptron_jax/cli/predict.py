"""`perceptron-jax predict`."""

from typing import Any

from perceptron_jax.cli import code, flags
from perceptron_jax.cli.command import Command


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
        x = model.encode(values["data"], note=notes.append, **flags.among(values, flags.LAYOUT))
        write_csv(draft, model.columns(model.scores(x)))
    notes.append(f"Wrote {len(x):,} predictions to {values['out']}.")
    print(*map(terminal, notes), sep="\n")
    return 0


_PAGE = f"""\
Apply a sweep's winner to every row of a table. Columns are matched by name.

Example: perceptron-jax predict --results=results/titanic --data=new.csv --out=predictions.csv

Flags:
  --results=PATH           the folder of a sweep, or one with its model.json
  --data=TABLE             the rows to predict
  --model=CODE             file.py:name or module:name, if the winner is a model of your own
  --out=PATH               the CSV file to write
  --[no]overwrite          replace a file that is not unedited predictions [default: false]

{flags.LAYOUT}"""
COMMAND = Command("predict", _PAGE, predict, required=("results", "data", "out"))
