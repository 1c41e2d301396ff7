"""Running experiments and writing their report."""

import importlib
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import jax
import numpy as np

from perceptron_jax.errors import choose
from perceptron_jax.experiments import NAMES, NEED_DATA
from perceptron_jax.experiments.harness import Config, Numbers, Sheet
from perceptron_jax.experiments.harness.claims import COLUMNS, Claim
from perceptron_jax.experiments.harness.common import read_config
from perceptron_jax.names import STYLES
from perceptron_jax.report import text

# Most of the time goes on compiling, which releases the GIL. Tracing and drawing hold it,
# which leaves little for further threads.
_THREADS = 2


def reproduce(
    names: Sequence[str],
    out: Path,
    *,
    style: str = "neurips",
    data: Path | None = None,
    say: Callable[[str], object] = print,
) -> list[Claim]:
    """Run experiments, and write `report.md`, `claims.csv`, `figures`, `tables` and `numbers`.

    Args:
        names: from `NAMES`. None at all means every one that needs no outside data.
        out: a folder that exists.
        style: one of `STYLES`.
        data: the folder of Fashion-MNIST's IDX files, if not the one in its config.
        say: given each experiment's main table as it finishes.

    Raises:
        UsageError: before anything runs, if a name or the style is unknown or data is absent.
    """
    choose("style", style, dict.fromkeys(STYLES))
    for name in names:
        choose("experiment", name, dict.fromkeys(NAMES))
    names = list(dict.fromkeys(names)) or [name for name in NAMES if name not in NEED_DATA]
    modules = {
        name: importlib.import_module(f"perceptron_jax.experiments.{name}") for name in names
    }
    configs = {name: read_config(name) for name in names}
    for name in set(names) & set(NEED_DATA):
        configs[name].folder = data or configs[name].folder
        modules[name].find_files(configs[name])

    (out / "numbers").mkdir(exist_ok=True)
    claims, sections = [], []
    # Hosts must start their sweeps in the same order, which threads would not ensure.
    pool = ThreadPoolExecutor(_THREADS if jax.process_count() == 1 else 1)
    try:
        running = {name: pool.submit(modules[name].run, configs[name]) for name in names}
        # Matplotlib's settings are global, so all drawing happens in this thread.
        for name, module in modules.items():
            numbers = _through_file(running.pop(name).result(), out / "numbers" / f"{name}.npz")
            sheet = Sheet(name, out, style)
            found = _present(module, numbers, configs[name], sheet)
            claims += [claim._replace(experiment=name) for claim in found]
            sections.append(sheet.markdown(inspect.getdoc(module) or name, found))
            say(sheet.plain(found))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

    columns = {key: [getattr(claim, key) for claim in claims] for key in ("experiment", *COLUMNS)}
    text.write_csv(out / "claims.csv", columns)
    report = "\n\n".join([_summary(names, claims), *sections])
    (out / "report.md").write_text(report + "\n", encoding="utf-8")
    return claims


def _through_file(numbers: Numbers, path: Path) -> Numbers:
    """Save the numbers and read them back, so that nothing is reported that was not saved."""
    np.savez_compressed(path, allow_pickle=False, **numbers)
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


def _present(module: ModuleType, numbers: Numbers, config: Config, sheet: Sheet) -> list[Claim]:
    """Check the numbers and draw them."""
    with np.errstate(all="ignore"):
        claims = list(module.check(numbers, config))
        try:
            module.show(numbers, config, sheet)
        except (ValueError, IndexError) as error:
            if all(claim.holds for claim in claims):
                raise
            # Wrong numbers may be past drawing. The claims that fail are then what matters.
            sheet.blocks.append(text.markdown(f"These numbers could not be drawn: {error}"))
    return claims


def _summary(names: Sequence[str], claims: Sequence[Claim]) -> str:
    held = {name: [claim.holds for claim in claims if claim.experiment == name] for name in names}
    rows = [(name, len(holds), sum(holds)) for name, holds in held.items()]
    return (
        "# The perceptron and its loss functions: experiments\n\n"
        f"{sum(claim.holds for claim in claims)} of {len(claims)} claims hold. Every table, figure "
        "and claim is made from the arrays in `numbers/`. Sizes and tolerances are in the "
        "project's `configs/experiments/`.\n\n"
    ) + text.markdown_table(("experiment", "claims", "hold"), rows)
