"""What makes two sweeps the same, and whether a saved one may be extended."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.api.runs import Runs
from perceptron_jax.api.store import provenance, state
from perceptron_jax.errors import UsageError, option
from perceptron_jax.sweep import digests
from perceptron_jax.sweep.digests import digest
from perceptron_jax.sweep.training import Sweep

_SHARED = ("order", "stop_early", "class_weight", "scale", "dtype", "prune", "inseparable")
# The keywords in which an extension may differ from the call that it extends.
_MAY_DIFFER = {"epochs", "seeds", "eval_every", "eval_at", "keep_state"}


class Identity(NamedTuple):
    """Digests of all that decides a sweep's results, apart from its epochs and seeds.

    Attributes:
        tables: the training, validation and test rows as they were read, in any version.
        rows: the same as they are encoded, with their weights and folds.
        settings: the grid and the other options.
        own_code: what each of the user's own parts computes, by its kind and label.
        computation: what a whole run computes, with this package's code and optax's.
        versions: of the libraries, and the kind of device.
    """

    tables: list[str | None]
    rows: str
    settings: str
    own_code: dict[str, str]
    computation: str
    versions: dict[str, str]


def identify(sweep: Sweep) -> Identity:
    options, design, examples = sweep.options, sweep.design, sweep.design.examples
    tables = (examples.train, examples.validation, examples.test)
    rows = [
        each and (each.x, each.y, each.weights, each.source_rows, each.feature_names, each.classes)
        for each in tables
    ]
    shared = [getattr(options, name) for name in _SHARED], sweep.scoring.rank_by
    variants = [
        (*variant[1:], [(loss.link, *loss[2:]) for loss in variant.learner.all_losses])
        for variant in sweep.variants
    ]
    parts = [(name, None if is_own else what) for name, is_own, what in digests.code_of(sweep)]
    traces = [
        traced.digest
        for config in (job.request.config for job in sweep.jobs)
        for traced in (config.learner.computation, *dict(config.observers).values())
    ]
    return Identity(
        tables=[digests.of_rows(each) if each else None for each in tables],
        rows=digest(rows, design.fold_of_row),
        settings=digest(shared, sweep.axes, variants, parts),
        own_code=digests.own_code(sweep),
        computation=digest(traces),
        versions=provenance.versions() | {"device": sweep.devices[0].device_kind},
    )


def fingerprint(sweep: Sweep, identity: Identity) -> str:
    """A digest that is equal for two sweeps when they must give the same results."""
    return digest(identity, sweep.options.epochs, sweep.seeds, sweep.eval_points)


def why_retrain(
    sweep: Sweep, now: Identity, saved: Runs, call: dict[str, Any], folder: Path
) -> str | None:
    """Why the saved runs must be trained again to be extended, or None if they can go on.

    Args:
        sweep: the plan that is to extend them.
        now: its identity.
        saved: the runs in the folder.
        call: the plain keywords that they were made with.
        folder: for messages.

    Raises:
        UsageError: if the plan differs by more than its epochs and seeds.
    """
    recorded = saved.findings.summary.get("identity")
    before = recorded and Identity(**recorded)
    if before == now:
        return None
    if before and before.versions == now.versions:
        difference = _difference(before, now)
    else:
        difference = _other_rows(sweep, now, saved) or _other_settings(sweep, saved, call)
    if difference:
        raise UsageError(
            f"This is not the sweep that was saved in {folder}: {difference}. Only the epochs and "
            f"the seeds can be extended, so undo that change, or choose another {option('out')}."
        )
    then = before.versions if before else {}
    changed = [name for name, version in now.versions.items() if then.get(name) != version]
    cause = f"version of {changed[0] if changed else 'perceptron_jax'}"
    return (
        f"The saved runs come from another {'kind of device' if changed == ['device'] else cause}, "
        "so every run is trained again from its start."
    )


def _difference(before: Identity, now: Identity) -> str | None:
    if before.rows != now.rows:
        return "its rows, weights or folds differ"
    if before.settings != now.settings:
        return "its settings differ"
    edited = [name for name, content in now.own_code.items() if before.own_code[name] != content]
    return f"your {edited[0]} now computes something else" if edited else None


def _other_rows(sweep: Sweep, now: Identity, saved: Runs) -> str | None:
    """Another version may encode a table or deal its folds otherwise, so compare what was read."""
    summary, examples = saved.findings.summary, sweep.design.examples
    if summary["data"]["sha256"] != now.tables[0]:
        return "its rows differ, or this version reads them otherwise (see the changelog)"
    if "identity" in summary:
        is_same = summary["identity"]["tables"] == now.tables
    else:  # Format 2 holds only how many validation and test rows there were.
        then = summary["sweep"].get("validation_rows"), (summary["best"] or {}).get("test_rows")
        sizes = [each and len(each.source_rows) for each in (examples.validation, examples.test)]
        is_same = [count or None for count in then] == sizes
    return None if is_same else "its validation or test rows differ"


def _other_settings(sweep: Sweep, saved: Runs, call: dict[str, Any]) -> str | None:
    """Another version's digests of code mean nothing here, so compare what the folder states."""
    now = state.plain_call(sweep)
    # An option may be new in this version, whereas a setting that only one call has is a change.
    new_options = sweep.options.keywords.keys() - call.keys()
    for name in sorted((call.keys() | now.keys()) - _MAY_DIFFER - new_options):
        is_left_to_default = name in now and now[name] is None
        if call.get(name) != now.get(name) and not is_left_to_default:
            return f"its {name} differs"
    # The default sweep's grids are this package's own choice, which an upgrade may change.
    axes = {name: values for name, values in saved.axes.items() if name not in ("seed", "fold")}
    is_same_grid = axes.keys() == sweep.axes.keys() and all(
        np.array_equal(values, sweep.axes[name]) for name, values in axes.items()
    )
    return (
        None if is_same_grid or (sweep.is_union and saved.source.is_union) else "its grid differs"
    )
