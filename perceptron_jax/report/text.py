"""Keeps a user's text literal in Markdown, LaTeX, terminals and spreadsheets.

Labels and column names come from the user's file. `$x_1$` is not mathematics, `<b>` is not
markup, and `=1+1` is not a formula.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Control characters, line separators, overrides of the writing direction, and lone surrogates.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|inf)", re.ASCII)
# Matches a signed number followed by a word or unit, such as "-5 to 0". It excludes the characters
# that a function call or a reference to another sheet needs, so such text is safe in a spreadsheet.
_QUANTITY = re.compile(r"[+-]\d[\d.,]*(?:%|(?![eE][+-]?\d) ?(?:[^\W\d]|[°%–])[\w .,°%/<>–+-]*)")

# Markdown does not read an underscore inside a word as emphasis, so those are left unescaped, and
# `learning_rate` stays readable in the source.
_MARKDOWN_INLINE = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_BLOCK = re.compile(r"^( *\d+(?=[.)](?: |$))| *(?=[-+](?: |$)|[-=]+ *$))")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})

_GREEK = {
    letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_MATHS = {
    **_GREEK,
    **{letter: _GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΦΨΩ"},
    **{digit: f"{{}}^{{{n}}}" for n, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{digit: f"{{}}_{{{n}}}" for n, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{"±": r"\pm", "×": r"\times", "·": r"\cdot", "−": "-", "⁻": "{}^{-}", "½": r"\frac{1}{2}"},
    **{"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "<": "<", ">": ">", "|": "|"},
    **{
        "‖": r"\|",
        "∞": r"\infty",
        "√": r"\surd",
        "∂": r"\partial",
        "→": r"\to",
        "†": r"\dagger",
        "µ": r"\mu",
    },
}
_LATEX = {
    **{symbol: f"${command}$" for symbol, command in _MATHS.items()},
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    # After the \\ that ends a row, a bare [ or * would be read as its argument.
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\`{}", '"': r"\texttt{\char34}"},
    **{"–": "--", "—": "---", "…": r"\ldots{}", "‘": "`", "’": "'", "“": "``", "”": "''"},
}
_LATEX_LATIN = set("ßæÆœŒøØłŁ°£€§")
_LATEX_ACCENTS = set("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327")

_CSV_ROWS_AT_ONCE = 16_384

Rows = Iterable[Sequence[object]]


def terminal(text: str) -> str:
    r"""`text` on one line, with control characters spelled out (`\n`, `\x1b`) and not obeyed."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def markdown(text: str) -> str:
    """`text` as literal Markdown on one line, for a paragraph, a heading or a table's cell."""
    escaped = _MARKDOWN_INLINE.sub(r"\\\g<0>", _one_line(text)).translate(_HTML)
    return _MARKDOWN_BLOCK.sub(r"\1\\", escaped)


def latex(text: str) -> str:
    """`text` as literal LaTeX. What plain pdflatex cannot set is shown as its code point."""
    characters = unicodedata.normalize("NFC", _one_line(text))
    pieces = re.split("(?<=-)(?=-)", characters)  # adjacent hyphens would join into a dash
    return "{}".join("".join(map(_latex_character, piece)) for piece in pieces)


def spreadsheet(text: str) -> str:
    """Put an apostrophe before `text` if a spreadsheet would run it as a formula.

    Numbers such as `-1`, labels such as `-5 to 0`, and `+` and `-` cannot run and stay as they are.
    """
    bare = text.strip()
    harmless = bare in ("+", "-") or _NUMBER.fullmatch(bare) or _QUANTITY.fullmatch(bare)
    return "'" + text if bare.startswith(("=", "@", "+", "-")) and not harmless else text


def plain_table(header: Sequence[str], rows: Rows) -> str:
    """A table aligned for a terminal, with numbers to the right."""
    (head, *body), _ = _aligned(header, rows, terminal)
    rule = ["-" * _width(cell) for cell in head]
    return "\n".join("  ".join(cells).rstrip() for cells in [head, rule, *body])


def markdown_table(header: Sequence[str], rows: Rows) -> str:
    """A table in GitHub's Markdown, aligned so that its source reads well too."""
    (head, *body), numeric = _aligned(header, rows, markdown, least_width=3)
    rule = [
        "-" * (_width(cell) - 1) + (":" if right else "-")
        for cell, right in zip(head, numeric, strict=True)
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *body])


def latex_table(header: Sequence[str], rows: Rows) -> str:
    r"""A `tabular` for a document that has `\usepackage{booktabs}`."""
    table, numeric = _aligned(header, rows, latex)
    head, *body = (" & ".join(cells) + r" \\" for cells in table)
    begin = r"\begin{tabular}{" + "".join("r" if right else "l" for right in numeric) + "}"
    lines = [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def html_table(header: Sequence[str], rows: Rows, caption: str) -> str:
    """An HTML table for a notebook. Dollar signs are wrapped so that MathJax ignores them."""

    def cells(tag: str, values: Sequence[object]) -> str:
        texts = (
            _one_line(str(value)).translate(_HTML).replace("$", "<span>$</span>")
            for value in values
        )
        return "".join(f"<{tag}>{text}</{tag}>" for text in texts)

    body = "".join(f"<tr>{cells('td', row)}</tr>" for row in rows)
    head = f"{cells('caption', [caption])}<thead><tr>{cells('th', header)}</tr></thead>"
    return f"<table>{head}<tbody>{body}</tbody></table>"


def write_csv(path: str | Path, columns: Mapping[str, ArrayLike]) -> None:
    """Writes equally long columns as UTF-8 CSV (RFC 4180 quoting), a block of rows at a time.

    Text is guarded by `spreadsheet`. A float gets the fewest digits that read back as the same
    value in its own precision. NaN and None are left empty.
    """
    arrays = [np.asarray(column) for column in columns.values()]
    shapes = {array.shape for array in arrays}
    if len(shapes) != 1 or arrays[0].ndim != 1:
        raise ValueError(f"Expected columns of one length, got shapes {sorted(shapes)}.")
    with Path(path).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write((",".join(map(_csv_cell, columns)) or '""') + "\n")
        for start in range(0, len(arrays[0]), _CSV_ROWS_AT_ONCE):
            cells = [_csv_cells(array[start : start + _CSV_ROWS_AT_ONCE]) for array in arrays]
            # Readers skip a blank line, so a lone empty cell is quoted.
            lines = [",".join(row) or '""' for row in zip(*cells, strict=True)]
            file.write("\n".join(lines) + "\n")


def _csv_cells(values: NDArray) -> list[str]:
    """The cells of one column. Formatting is the slow part, so each value is formatted once."""
    if values.dtype.kind not in "biuf":
        items = values.tolist()
        # Values of mixed types cannot be cached in a dict, where 1, 1.0 and True are one key.
        if set(map(type, items)) != {str}:
            return list(map(_csv_cell, items))
        formatted = {item: _csv_cell(item) for item in set(items)}
        return [formatted[item] for item in items]
    # Comparing bit patterns keeps -0.0 apart from 0.0.
    patterns, positions = np.unique(values.view(f"u{values.itemsize}"), return_inverse=True)
    distinct = patterns.view(values.dtype)
    # Keep narrow floats as NumPy scalars, because a Python float would print spurious digits.
    narrow = values.dtype in (np.float16, np.float32)
    cells = np.array(list(map(str, distinct if narrow else distinct.tolist())), dtype=object)
    cells[np.isnan(distinct)] = ""
    return cells[positions].tolist()


def _csv_cell(value: object) -> str:
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    cell = spreadsheet(str(value))
    # Some spreadsheets split at semicolons or tabs, and would find a formula after one.
    return '"' + cell.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', cell) else cell


def _one_line(text: str) -> str:
    return terminal(re.sub(r"[\t\r\n]+", " ", text))


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    base, *accents = list(unicodedata.normalize("NFD", character))
    accented = character < "\u0180" and base.isascii() and _LATEX_ACCENTS.issuperset(accents)
    return character if accented or character in _LATEX_LATIN else f"{{[}}U+{ord(character):04X}]"


def _width(text: str) -> int:
    """Terminal cells that `text` fills: two for an East Asian character, none for an accent."""
    spacing = [c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf")]
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _aligned(
    header: Sequence[str], rows: Rows, escape: Callable[[str], str], least_width: int = 1
) -> tuple[list[tuple[str, ...]], list[bool]]:
    """The header and rows, escaped and padded, and for each column whether it holds numbers."""
    columns, numeric = [], []
    for column in zip(header, *rows, strict=True):
        texts = ["" if cell is None else str(cell) for cell in column]
        firsts = [text.split()[0].rstrip("%") for text in texts[1:] if text.strip(" -–—")]
        right = bool(firsts) and all(_NUMBER.fullmatch(w.replace(",", "")) for w in firsts)
        cells = [escape(text) for text in texts]
        width = max(least_width, *map(_width, cells))
        padded = [(" " * (width - _width(cell)), cell) for cell in cells]
        columns.append([gap + cell if right else cell + gap for gap, cell in padded])
        numeric.append(right)
    return list(zip(*columns, strict=True)), numeric
