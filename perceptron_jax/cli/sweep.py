"""`perceptron-jax sweep`: `run_sweep` with `out=`, from flags."""

from typing import Any

from perceptron_jax.cli import flags, machine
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


_PAGE = f"""\
Train a grid, print a ranked table and the verdict, and write a results folder.

Example: perceptron-jax sweep --data=table.csv --target=Survived --learning_rate=log:0.001:1:7

{flags.REPEATED}
  --out=PATH               the results folder (default: a new one under results/)
  --[no]overwrite          replace other results in --out [default: false]
  --[no]extend             go on from the sweep in --out, to more epochs or seeds [default: false]

Machine:
{flags.MACHINE}
  --coordinator=HOST:PORT  the address of process 0, to run on several hosts
  --num_processes=COUNT    how many processes there are
  --process_id=N           this one's number, from 0
  --[no]slurm              take those three from Slurm [default: false]
"""
COMMAND = Command("sweep", _PAGE, sweep)
