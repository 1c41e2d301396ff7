"""One experiment's section of the report: its tables, figures and claims."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from perceptron_jax.experiments.harness.claims import COLUMNS, Claim
from perceptron_jax.report import text
from perceptron_jax.report.figures.style import save, styled

_SLIDE_ASPECT = 9 / 16


@dataclasses.dataclass
class Sheet:
    """Writes each table and figure under `out`, and keeps the Markdown that presents it.

    Files are named for the experiment, followed by the `part` if there is one.
    """

    name: str
    out: Path
    style: str
    blocks: list[str] = dataclasses.field(default_factory=list)
    plain_tables: list[str] = dataclasses.field(default_factory=list)

    def table(
        self, caption: str, header: Sequence[str], rows: Sequence[Sequence[object]], part: str = ""
    ) -> None:
        """A table, as Markdown and as LaTeX."""
        block = f"{text.markdown(caption)}\n\n{text.markdown_table(header, rows)}"
        latex = f"% {text.latex(caption)}\n{text.latex_table(header, rows)}"
        for suffix, content in (("md", block), ("tex", latex)):
            path = self.out / f"{self._stem('tables', part)}.{suffix}"
            path.parent.mkdir(exist_ok=True)
            path.write_text(content + "\n", encoding="utf-8")
        self.blocks.append(block)
        self.plain_tables.append(f"{caption}\n{text.plain_table(header, rows)}")

    @contextlib.contextmanager
    def figure(
        self,
        caption: str,
        rows: int = 1,
        cols: int = 1,
        part: str = "",
        *,
        aspect: float,
        **options: Any,
    ) -> Iterator[Any]:
        """Gives the axes, shaped as by `plt.subplots`, and saves the figure on leaving the block.

        Whatever has a label is listed under all the panels, unless one has a legend of its own.
        """
        stem = self._stem("figures", part)
        if self.style == "slides":
            aspect = min(aspect, _SLIDE_ASPECT * cols / rows)
        with styled(self.style, rows, cols, aspect=aspect, **options) as (figure, axes):
            yield axes.squeeze()[()]
            if not any(ax.get_legend() for ax in figure.axes):
                self._add_legend(figure)
            save(figure, self.out / stem)
        self.blocks.append(
            f"![{self.name}]({stem}.png)\n\n{text.markdown(caption)} ([PDF]({stem}.pdf))"
        )

    def animation(self, caption: str, part: str = "") -> Path:
        """Where to write a GIF."""
        stem = self._stem("figures", part)
        self.blocks.append(f"![{self.name}]({stem}.gif)\n\n{text.markdown(caption)}")
        return self.out / f"{stem}.gif"

    def markdown(self, about: str, claims: Sequence[Claim]) -> str:
        """The section. The first line of `about` is its title."""
        title, *paragraphs = about.split("\n\n")
        heading = f"## `{self.name}`: {text.markdown(title.removesuffix('.'))}"
        table = text.markdown_table(COLUMNS, map(_cells, claims))
        return "\n\n".join([heading, *map(text.markdown, paragraphs), *self.blocks, table])

    def plain(self, claims: Sequence[Claim]) -> str:
        """For a terminal: the first table or else the claims, and any claim that fails."""
        failures = [claim for claim in claims if not claim.holds]
        parts = self.plain_tables[:1]
        if listed := failures if parts else claims:
            parts.append(text.plain_table(COLUMNS, map(_cells, listed)))
        tally = f"{self.name}: {len(claims) - len(failures)} of {len(claims)} claims hold"
        return "\n\n".join([f"{tally}\n{'=' * len(tally)}", *parts]) + "\n"

    def _add_legend(self, figure: Figure) -> None:
        keys: dict[str, Any] = {}
        for ax in figure.axes:
            handles, labels = ax.get_legend_handles_labels()
            for label, handle in zip(labels, handles, strict=True):
                keys.setdefault(label, handle)
        if keys:
            # A slide's larger type takes two lines for a long legend.
            columns = -(-len(keys) // 2) if self.style == "slides" and len(keys) > 4 else len(keys)
            below: Any = {"loc": "outside lower center", "ncols": columns, "columnspacing": 1.2}
            figure.legend([*keys.values()], [*keys], **below)

    def _stem(self, folder: str, part: str) -> str:
        return f"{folder}/{self.name}_{part}" if part else f"{folder}/{self.name}"


def _cells(claim: Claim) -> tuple[str, ...]:
    return *claim[:3], "yes" if claim.holds else "NO"
