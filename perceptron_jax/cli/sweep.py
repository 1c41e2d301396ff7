"""`perceptron-jax sweep`."""

import dataclasses
import importlib
import re
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perceptron_jax.cli import flags, machine
from perceptron_jax.cli.command import Command, Flag
from perceptron_jax.study.config import Config

if TYPE_CHECKING:
    from perceptron_jax.results.folder import Findings
    from perceptron_jax.study.study import Study


def sweep(values: dict[str, Any]) -> int:
    from perceptron_jax import data
    from perceptron_jax.results import claim, folder
    from perceptron_jax.text import terminal

    began = time.perf_counter()
    config = config_from(values)
    dataset = data.load(flags.source(config.data), **config.load_options)
    test = None
    if config.test_data is not None:
        test = data.load_like(
            dataset.schema, flags.source(config.test_data), config.dtype, **config.read_options
        )
    seconds = {"reading": time.perf_counter() - began}

    devices = machine.start(values)
    from tqdm import tqdm

    from perceptron_jax.study.study import Study
    from perceptron_jax.sweep.journal import Journal

    study = Study(config, dataset, test, devices)
    dataset = study.design.dataset
    fingerprint = study.fingerprint()
    stem = re.sub(r"\W+", "_", Path(dataset.name).stem)[:40]
    out = values["out"] or Path("results", f"{stem}-{fingerprint[:8]}")
    if devices[0] not in machine.local(devices):
        with machine.together(devices, fingerprint):
            study.train(Journal(None))
        return 0

    with claim.claimed(out, fingerprint, values["overwrite"]) as workspace:
        print(*map(terminal, dataset.notes), sep="\n")
        print(_plan(study, machine.describe(devices)), flush=True)
        if workspace.journal.exists():
            print("Resuming from where the last attempt stopped.", flush=True)
        if values["figures"]:  # Matplotlib loads while the compiler works.
            threading.Thread(
                target=importlib.import_module, args=["perceptron_jax.figures.gallery"]
            ).start()
        began = time.perf_counter()
        bar = tqdm(
            total=1.001,
            disable=None,
            leave=False,
            bar_format="{percentage:3.0f}% {bar:40} {elapsed}<{remaining}",
        )
        with bar, machine.together(devices, fingerprint):
            trained = study.train(Journal(workspace.journal), bar.update)
        seconds["training"] = time.perf_counter() - began
        findings = study.conclude(trained, machine.local(devices))
        seconds["concluding"] = time.perf_counter() - began - seconds["training"]
        _show(findings)
        _save(workspace.draft, study, findings, values)
        folder.write(workspace.draft, findings, fingerprint, devices, seconds)
        workspace.publish(folder.FILES)
    print(f"\nResults are in {terminal(str(out))}; start with report.md.")
    return 0


def config_from(values: dict[str, Any]) -> Config:
    return Config(**{field.name: values[field.name] for field in dataclasses.fields(Config)})


def _plan(study: "Study", devices: str) -> str:
    config, folds = study.config, study.design.folds
    settings = sum(variant.size for variant in study.variants)
    return (
        f"Training {study.runs:,} runs ({settings:,} settings × {config.seeds:,} seeds"
        f"{f' × {folds} folds' if folds else ', no folds'}) for up to {config.epochs:,} epochs, "
        f"{'standardised' if config.scale == 'standard' else 'unscaled'}, on {devices}."
    )


def _show(findings: "Findings") -> None:
    from perceptron_jax.results import report, verdict
    from perceptron_jax.text import plain_table, terminal

    summary, model = findings.summary, findings.model
    print(f"\n{plain_table(*verdict.ranking_table(summary))}")
    if len(summary["families"]) > 1:
        print(f"\n{plain_table(*verdict.family_table(summary))}")
    print(
        "",
        *(f"{name}: {verdict.MEANINGS[name]}" for name in summary["sweep"]["statuses"]),
        sep="\n",
    )
    if model is not None and len(model.layers) == 1 and len(model.schema.classes) <= 6:
        print(f"\n{terminal(report.coefficient_key(model, 12))}")
        print(plain_table(*report.coefficient_table(model, 12)))
    print("", *map(terminal, verdict.sentences(summary)), sep="\n", flush=True)


def _save(draft: Path, study: "Study", findings: "Findings", values: dict[str, Any]) -> None:
    """Write what a person reads: the figures, the trace, the report and the flags."""
    from perceptron_jax.results import folder, report
    from perceptron_jax.text import plain_table

    style = values["style"] if values["figures"] else None
    captions = {}
    if style is not None:
        from perceptron_jax.figures.gallery import draw_all

        results = folder.Results("", findings.summary, findings.tables, findings.view)
        captions = draw_all(draft / "figures", [results], style)
    if study.config.trace:
        table, caption = study.write_trace(draft, findings, style)
        print(f"\n{plain_table(*table)}\n{caption}")
        captions |= {"trace.gif": caption} if style else {}
    report.write_report(draft, findings.summary, findings.model, captions)
    drawing = {name: values[name] for name in ("figures", "style")}
    (draft / "config.flags").write_text(flags.flagfile(study.config, drawing), encoding="utf-8")


COMMAND = Command(
    name="sweep",
    about="Train a grid, print a ranked table and the verdict, and write a results folder.",
    example="perceptron-jax sweep --data=table.csv --target=Survived --learning_rate=log:0.001:1:7",
    sections={
        "Data": flags.DATA,
        "The file's layout, where it is not detected": flags.LAYOUT,
        "The grid (comma lists; numbers also as log:LOW:HIGH:COUNT)": flags.GRID,
        "Training": flags.TRAINING,
        "Output": [
            Flag("out", flags.path, "the results folder (default: a new one under results/)"),
            flags.OVERWRITE,
            Flag("figures", bool, "draw the figures", True),
            flags.STYLE,
        ],
        "Machine": [*flags.MACHINE, *flags.HOSTS],
    },
    action=sweep,
)
