"""What makes two sweeps the same, and whether a saved one may be extended."""

import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.api.runs import Runs
from perceptron_jax.api.store import provenance, state
from perceptron_jax.errors import UsageError
from perceptron_jax.sweep import digests
from perceptron_jax.sweep.digests import digest
from perceptron_jax.sweep.plan import Plan

_SHARED = ("order", "stop_early", "class_weight", "scale", "dtype", "prune", "inseparable")
# The keywords in which an extension may differ from the call that it extends.
_MAY_DIFFER = {"epochs", "steps", "seeds", "eval_every", "eval_at", "keep_state"}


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


def identify(plan: Plan) -> Identity:
    shared = [getattr(plan.options, name) for name in _SHARED], plan.scoring.rank_by
    # The first two fields of a variant are its learner and its rows, which have digests here.
    variants = [
        (*variant[2:], [(loss.link, *loss[2:]) for loss in variant.learner.parts.losses])
        for variant in plan.variants
    ]
    code = (part for entry in plan.entries for part in digests.code_of(entry))
    parts = [(name, None if is_own else what) for name, is_own, what in code]
    traces = [
        traced.digest
        for entry in plan.entries
        for traced in (entry.variant.learner.computation, *dict(entry.monitor.observers).values())
    ]
    return Identity(
        tables=digests.of_tables(plan.design),
        rows=digests.of_design(plan.design),
        settings=digest(shared, plan.axes, variants, parts),
        own_code=digests.own_code(plan),
        computation=digest(traces),
        versions=provenance.versions() | {"device": plan.devices[0].device_kind},
    )


def fingerprint(plan: Plan, identity: Identity) -> str:
    """A digest that is equal for two sweeps when they must give the same results."""
    return digest(identity, plan.options.duration, plan.seeds, plan.timeline)


def why_retrain(
    plan: Plan, now: Identity, saved: Runs, call: dict[str, Any], folder: Path
) -> str | None:
    """Why the saved runs must be trained again to be extended, or None if they can go on.

    Args:
        plan: the one that is to extend them.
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
        difference = _difference(before, now, _other_settings(plan, saved, call))
    else:
        difference = _other_rows(plan, now, saved) or _other_settings(plan, saved, call)
    if difference:
        raise UsageError(
            f"This is not the sweep that was saved in {folder}: {difference}. Only the budget and "
            f"the seeds can be extended, so undo that change, or start a sweep in another folder."
        )
    then = before.versions if before else {}
    changed = [name for name, version in now.versions.items() if then.get(name) != version]
    cause = f"version of {changed[0] if changed else 'perceptron_jax'}"
    return (
        f"The saved runs come from another {'kind of device' if changed == ['device'] else cause}, "
        "so every run is trained again from its start."
    )


def _difference(before: Identity, now: Identity, setting: str | None) -> str | None:
    """What the digests show to differ. `setting` says which does, where the folder states it."""
    if before.own_code.get("draw") != now.own_code.get("draw"):
        return "the function that draws its data now computes something else"
    if before.rows != now.rows:
        return "its rows, weights or folds differ"
    if before.settings != now.settings:
        return setting or "its settings differ"
    edited = [
        name for name, content in now.own_code.items() if before.own_code.get(name) != content
    ]
    return f"your {edited[0]} now computes something else" if edited else None


def _other_rows(plan: Plan, now: Identity, saved: Runs) -> str | None:
    """Another version may encode a table or deal its folds otherwise, so compare what was read."""
    summary, partition = saved.findings.summary, plan.design.partition
    if summary["data"]["sha256"] != now.tables[0]:
        return "its rows differ, or this version reads them otherwise (see the changelog)"
    if "identity" in summary:
        is_same = summary["identity"]["tables"] == now.tables
    else:  # Format 2 holds only how many validation and test rows there were.
        then = summary["sweep"].get("validation_rows"), (summary["best"] or {}).get("test_rows")
        held = None if partition.has_folds else partition.counts(None).get("val", [None])[0]
        sizes = [held, partition.test_rows or None]
        is_same = [count or None for count in then] == sizes
    return None if is_same else "its validation or test rows differ"


def _other_settings(plan: Plan, saved: Runs, call: dict[str, Any]) -> str | None:
    """Another version's digests of code mean nothing here, so compare what the folder states."""
    now = state.plain_call(plan)
    # An option may be new in this version, whereas a setting that only one call has is a change.
    new_options = plan.options.keywords.keys() - call.keys()
    for name in sorted((call.keys() | now.keys()) - _MAY_DIFFER - new_options):
        is_left_to_default = name in now and now[name] is None
        if call.get(name) != now.get(name) and not is_left_to_default:
            return f"its {name} differs"
    # The default sweep's grids are this package's own choice, which an upgrade may change.
    axes = {name: values for name, values in saved.axes.items() if name not in ("seed", "fold")}
    for name in () if plan.is_union and saved.is_union else sorted(axes.keys() | plan.axes.keys()):
        if name not in axes:
            return f"its grid has no axis {name}"
        if not np.array_equal(axes[name], plan.axes.get(name, ())):
            values = textwrap.shorten(str(axes[name].tolist()), 60, placeholder=" ...]")
            return f"its grid has the axis {name} with {values}"
    return None
