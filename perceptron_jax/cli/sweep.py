"""`perceptron-jax sweep`: train the grid that the flags describe, and write a results folder."""

from typing import Any

from perceptron_jax.cli import machine, sweep_flags
from perceptron_jax.cli.command import Command


def sweep(values: dict[str, Any]) -> int:
    devices = machine.start(values)
    from perceptron_jax.api.run import plan_sweep
    from perceptron_jax.cli import cache, keywords
    from perceptron_jax.cli.writer import CommandWriter

    with machine.Hosts(devices) as hosts:
        rows = keywords.read_rows(values)
        values, call = keywords.settle(values, rows)
        if values["cache"]:
            cache.use()
        writer = CommandWriter(plan_sweep(**call, devices=devices), values, hosts)
        runs = writer.train_into(writer.out, "terminal", values["overwrite"], values["extend"])
    # Printing comes last, so that a closed pipe cannot cost the results.
    if writer.is_first_host:
        writer.show(runs)
    return 0


COMMAND = Command(
    name="sweep",
    summary="Train a grid, print a ranked table and the verdict, and write a results folder.",
    example="perceptron-jax sweep --data=table.csv --target=Survived --learning_rate=log:0.001:1:7",
    sections=sweep_flags.SECTIONS,
    action=sweep,
)
