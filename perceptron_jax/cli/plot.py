"""`perceptron-jax plot`: redraw the figures of saved sweeps."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from perceptron_jax.cli.command import Command
from perceptron_jax.cli.shared_flags import define_style
from perceptron_jax.cli.values import NAME, NAMES, PATH, PATHS
from perceptron_jax.errors import UsageError

if TYPE_CHECKING:
    from perceptron_jax.api.store.output import Output

# The facts of a summary in which two sweeps must agree for their runs to be pooled.
_CONDITIONS = ("shared", "folds", "split", "code", "conditions")


def plot(values: dict[str, Any]) -> int:
    from perceptron_jax.api.store.loading import load
    from perceptron_jax.report.text import markdown, terminal

    folders = values["results"]
    sweeps = [load(folder) for folder in folders]
    from perceptron_jax.report.figures.gallery import save_comparisons
    from perceptron_jax.report.figures.series import Origin
    from perceptron_jax.tables.winner import figures

    origins = []
    for folder, sweep in zip(folders, sweeps, strict=True):
        summary = sweep.findings.summary
        conditions = [summary["sweep"].get(name) or None for name in _CONDITIONS]
        origins.append(Origin(folder.resolve().name, summary["data"]["sha256"], conditions))
    sources = tuple(str(sweep.findings.summary["fingerprint"]) for sweep in sweeps)
    out = values["out"] or _default_folder(values, sources)
    output, below = _output(out, folders[0], sources, values["overwrite"])
    with output.some() as draft:
        place, style = draft / below, values["style"]
        place.mkdir(parents=True, exist_ok=True)
        captions = save_comparisons(place, sweeps, style, values["metric"], values["by"], origins)
        captions |= figures.save_all(place, sweeps[0].findings, style)
        entries = [
            f"![{Path(name).stem}]({name})\n\n{markdown(caption)}\n"
            for name, caption in captions.items()
        ]
        (place / "captions.md").write_text("\n".join(entries), encoding="utf-8")
    print(f"Drew {', '.join(Path(name).stem for name in captions)} in {terminal(str(out))}.")
    return 0


def _default_folder(values: dict[str, Any], sources: tuple[str, ...]) -> Path:
    """The folder to draw in when `--out` is not given.

    It is the first sweep's `figures/`. Joined sweeps, `--metric` and `--by` get a subfolder of it,
    because the captions in the sweep's report describe the figures that are already there.
    """
    from perceptron_jax.api.store.folder import FILES

    first = values["results"][0]
    view = [*["joined"] * (len(sources) > 1), *filter(None, [values["metric"]]), *values["by"]]
    usual = Path(first, "figures", "-".join(view))
    output, below = _output(usual, first, sources, values["overwrite"])
    if output.has_record_of("sweep"):
        return usual
    # This folder has no list of the files that the sweep wrote, so a figure in it may be the
    # user's own. If drawing would replace one, the new figures go to a subfolder.
    drawn = [Path(name).name for name in FILES if name.startswith("figures/")]
    with contextlib.suppress(UsageError):
        output.check([(below / name).as_posix() for name in (*drawn, "captions.md")])
        return usual
    return Path(first, "figures", "-".join(["redrawn", *view]))


def _output(
    out: Path, sweep: Path, sources: tuple[str, ...], overwrite: bool
) -> tuple["Output", Path]:
    """The `Output` that writes the figures, and the path of `out` below that output's folder.

    If `out` lies inside the sweep's folder, the output is that whole folder. The figures then join
    its list of written files, so that `sweep --overwrite` can remove them with the old results.
    """
    from perceptron_jax.api.store.output import Output

    if out.resolve().is_relative_to(sweep.resolve()):
        return Output(sweep, "plot", sources, overwrite), out.resolve().relative_to(sweep.resolve())
    return Output(out, "plot", sources, overwrite), Path()


def _define_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE(PATHS, "results", (), "the folders of sweeps", flag_values)
    define_style(flag_values)
    flags.DEFINE(
        NAME,
        "metric",
        None,
        "val_score, train_loss or any other curve (default: the ranking's)",
        flag_values,
    )
    flags.DEFINE(
        NAMES,
        "by",
        (),
        "the axes that tell lines apart (default: method,model,optimizer)",
        flag_values,
    )
    flags.DEFINE(
        PATH,
        "out",
        None,
        "the folder to draw in (default: the first sweep's figures, or a folder in it named for "
        "the view)",
        flag_values,
    )
    flags.DEFINE_boolean(
        "overwrite", False, "replace your own, edited or other sweeps' figures", flag_values
    )


COMMAND = Command(
    name="plot",
    summary="Redraw the figures of saved sweeps. Several sweeps on the same data are joined.",
    example="perceptron-jax plot --results=results/a,results/b --style=icml --by=optimizer",
    sections={"Flags": [_define_flags]},
    action=plot,
    required=("results",),
)
