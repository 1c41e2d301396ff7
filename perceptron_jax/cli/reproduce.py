"""`perceptron-jax reproduce`: run the shipped experiments and check their claims."""

from pathlib import Path
from typing import Any

from absl import flags

from perceptron_jax.cli import machine
from perceptron_jax.cli.command import Command
from perceptron_jax.cli.shared_flags import define_device, define_style
from perceptron_jax.cli.values import PATH
from perceptron_jax.errors import choose
from perceptron_jax.experiments import NAMES, NEED_DATA

# The files that each experiment writes, with {} in place of its name.
_EACH = ("figures/{}.png", "figures/{}.pdf", "tables/{}.md", "tables/{}.tex", "numbers/{}.npz")


def reproduce(values: dict[str, Any]) -> int:
    from perceptron_jax.api.store.output import Output
    from perceptron_jax.report.text import terminal

    names = list(dict.fromkeys(values["words"]))
    for name in names:
        choose("experiment", name, dict.fromkeys(NAMES))
    out = values["out"] or Path("results", "-".join(["reproduce", *names]))
    devices = machine.start(values)
    if values["cache"]:
        from perceptron_jax.cli import cache

        cache.use()
    from perceptron_jax.experiments.harness import runner

    names = names or [name for name in NAMES if name not in NEED_DATA]
    files = [*(file.format(name) for name in names for file in _EACH), "report.md", "claims.csv"]
    with Output(out, "reproduce", tuple(names), values["overwrite"]).whole(files) as workspace:
        print(f"Running on {machine.describe(devices)}.", flush=True)
        claims = runner.reproduce(
            names, workspace.draft, style=values["style"], data=values["data"]
        )
    failed = [claim for claim in claims if not claim.holds]
    for failure in failed:
        print(
            f"FAILED {failure.experiment}: {failure.claim}: expected {failure.expected}, measured "
            f"{failure.measured}"
        )
    print(
        f"\n{len(claims) - len(failed)} of {len(claims)} claims hold. See "
        f"{terminal(str(out / 'report.md'))}."
    )
    return 1 if failed else 0


def _define_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE(
        PATH, "out", None, "the folder for the report (default: one under results/)", flag_values
    )
    flags.DEFINE_boolean("overwrite", False, "replace other results in --out", flag_values)
    define_style(flag_values)
    flags.DEFINE(PATH, "data", None, "the folder of Fashion-MNIST's IDX files", flag_values)


COMMAND = Command(
    name="reproduce",
    summary=(
        "Run experiments and check their claims; by default, all that need no outside data.\n"
        f"Experiments: {', '.join(NAMES)}."
    ),
    example="perceptron-jax reproduce xor novikoff --out=paper",
    sections={"Flags": [_define_flags, define_device]},
    action=reproduce,
    takes_words=True,
)
