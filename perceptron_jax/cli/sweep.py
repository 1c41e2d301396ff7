"""`perceptron-jax sweep`: `run_sweep` with `out=`, from flags."""

from typing import Any

from perceptron_jax.cli import flags, machine, table_flags
from perceptron_jax.cli.command import Command, Flag


def sweep(values: dict[str, Any]) -> int:
    devices = machine.start(values)
    from perceptron_jax.cli import keywords
    from perceptron_jax.cli.writer import CommandWriter
    from perceptron_jax.sweep.run import plan_sweep

    with machine.Hosts(devices) as hosts:
        rows = keywords.read_rows(values)
        values, call = keywords.settle(values, rows)
        writer = CommandWriter(plan_sweep(**call, devices=devices), values, hosts)
        runs = writer.train_into(writer.out, "terminal", values["overwrite"], values["extend"])
    # Printing comes last, so that a closed pipe cannot cost the results.
    if writer.is_first_host:
        writer.show(runs)
    return 0


COMMAND = Command(
    name="sweep",
    about="Train a grid, print a ranked table and the verdict, and write a results folder.",
    example="perceptron-jax sweep --data=table.csv --target=Survived --learning_rate=log:0.001:1:7",
    sections={
        "Data": [*table_flags.COLUMNS, *flags.VALIDATION],
        "The file's layout, where it is not detected": table_flags.LAYOUT,
        "The grid (comma lists; numbers also as log:LOW:HIGH:COUNT; CODE is file.py:name or "
        "module:name)": flags.GRID,
        "Training": flags.TRAINING,
        "Measuring": flags.MEASURING,
        "Output": [
            Flag("out", flags.path, "the results folder (default: a new one under results/)"),
            flags.OVERWRITE,
            Flag("extend", bool, "go on from the sweep in --out, to more epochs or seeds", False),
            *flags.SAVING,
        ],
        "Machine": [*flags.MACHINE, *flags.HOSTS],
    },
    action=sweep,
)
