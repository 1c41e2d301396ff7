"""Write docs/reference.md from the docstrings of the public names.

Signatures are shown without annotations, whose text depends on the versions of Python and JAX.
"""

import inspect
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import perceptron_jax as pj
from perceptron_jax import data, sklearn
from perceptron_jax.report.comparison import Comparison

PAGE = Path(__file__).parent.parent / "docs/reference.md"
INTRODUCTION = """# Reference

This page describes every public name, where `pj` is `import perceptron_jax as pj`. The
[library guide](library.md) and the [recipes](recipes.md) show them working together.
`python scripts/reference.py` writes it from the docstrings, and the tests run its examples."""

# In the order of reading. Every other name of `pj.__all__` belongs to the sweep.
MATHEMATICS = (
    *("Algorithm", "train", "Objective", "descent", "Stateful", "supervised", "trick"),
    *("Perceptron", "Model", "dense", "from_flax", "from_equinox"),
    *("Loss", "LOSSES", "OPTIMIZERS", "SCHEDULES"),
)
# `Runs` has further members, which only the package's own tables and figures use.
RUNS_MEMBERS = (
    *("status", "params", "curves", "epochs", "steps", "shape", "axis", "sel"),
    *("table", "settings", "to_xarray", "compare", "plot"),
    *("best", "predict", "predict_proba", "classes", "notes", "save", "extend"),
)
# A dict or a tuple has no docstring of its own.
CONSTANTS = {
    "LOSSES": "A dict of each `Loss` that `method=` takes by name.",
    "OPTIMIZERS": "A dict of the optax factories that `optimizer=` takes by name.",
    "SCHEDULES": "A dict of the schedules that `schedule=` takes by name.",
    "PROBES": "A dict of the probes that `probes=` takes by name.",
    "STATUSES": "A tuple of the ways in which a run can [end](mathematics.md#status).",
}
HEADING = re.compile(r"^(Args|Attributes|Returns|Raises|Warns|Examples):\n", re.MULTILINE)
LINE_LENGTH = 100


def groups() -> dict[str, dict[str, Any]]:
    """The parts of the page, each with its objects by the names that a user types."""
    sweep = [name for name in ("run_sweep", "Runs", *pj.__all__) if name not in MATHEMATICS]
    estimators = [name for name in vars(sklearn) if name.startswith("Sweep")]
    return {
        "The mathematics": named("pj", pj, MATHEMATICS),
        "The sweep": named("pj", pj, sweep) | {"Comparison": Comparison},
        "Tables": named("pj.data", data, ["load", *public(data)])
        | named("perceptron_jax.sklearn", sklearn, estimators),
    }


def named(prefix: str, owner: Any, names: Iterable[str]) -> dict[str, Any]:
    return {f"{prefix}.{name}": getattr(owner, name) for name in names}


def public(owner: Any) -> list[str]:
    return [name for name in vars(owner) if not name.startswith("_")]


def members(owner: Any) -> dict[str, Any]:
    """The methods and properties that a class documents, less those that serve only the sweep."""
    if owner is pj.Runs:
        return named("Runs", owner, RUNS_MEMBERS)
    if owner is pj.Perceptron or not inspect.isclass(owner):
        return {}
    return {
        name: member
        for name, member in named(owner.__name__, owner, public(owner)).items()
        if inspect.isroutine(member) or isinstance(member, property)
        # scikit-learn adds methods of its own to an estimator.
        if member.__doc__ and not getattr(member, "__module__", "").startswith("sklearn.")
    }


def signature(name: str, function: Any) -> str:
    """A call with its defaults, on one line if it fits."""
    parts = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if parameter.kind is parameter.VAR_KEYWORD:
            parts.append(f"**{parameter.name}")
        elif parameter.default is not parameter.empty:
            default = getattr(parameter.default, "__name__", repr(parameter.default))
            parts.append(f"{parameter.name}={default}")
        elif parameter.name != "self":
            parts.append(parameter.name)
    arguments = ", ".join(parts)
    if len(name) + len(arguments) + 2 > LINE_LENGTH:
        arguments = "\n" + textwrap.indent(textwrap.fill(arguments, LINE_LENGTH - 4), "    ") + "\n"
    return f"```text\n{name}({arguments})\n```"


def markdown(docstring: str) -> str:
    """A docstring in Google's style, with its lists as bullets and its examples as code."""
    summary, *rest = HEADING.split(docstring)
    blocks = [summary.strip()]
    for heading, indented in zip(rest[::2], rest[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if heading == "Examples":
            body = re.sub(r"^>>>.*(\n.+)*", r"```pycon\n\g<0>\n```", body, flags=re.MULTILINE)
        elif heading != "Returns":
            body = re.sub(r"^([\w*]+):", r"- `\1`:", body, flags=re.MULTILINE)
            body = body.replace("\n    ", "\n  ")
        blocks += [f"**{heading}**", body]
    return "\n\n".join(blocks)


def describe(name: str, value: Any) -> str:
    if isinstance(value, dict | tuple):
        keys = ", ".join(f"`{key}`" for key in value)
        return f"{CONSTANTS[name.removeprefix('pj.')]}\n\n{textwrap.fill(keys, LINE_LENGTH)}"
    text = markdown(inspect.cleandoc(value.__doc__))
    # A user is given these, and never constructs one.
    is_given = value in (pj.Runs, Comparison, pj.UsageError, pj.SweepWarning)
    return text if is_given or not callable(value) else f"{signature(name, value)}\n\n{text}"


def link(name: str) -> str:
    return f"[`{name}`](#{name.replace('.', '').lower()})"


def page() -> str:
    contents = ["| Part | Names |", "|---|---|"]
    blocks = []
    for title, values in groups().items():
        contents.append(f"| {title} | {', '.join(map(link, values))} |")
        blocks.append(f"## {title}")
        for name, value in values.items():
            blocks += [f"### `{name}`", describe(name, value)]
            for member_name, member in members(value).items():
                blocks += [f"#### `{member_name}`", describe(member_name, member)]
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
