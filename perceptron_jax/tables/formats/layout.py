"""Find a text table's separator, title lines and header from its first lines."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows import limits
from perceptron_jax.rows.dataset import Schema
from perceptron_jax.tables.reading import cells
from perceptron_jax.tables.reading.table import ReadOptions

SPACES = " "
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space"}

_TOKEN = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')
_TWO_NUMBERS = re.compile(r"[-+.\d]+ +[-+.\d]+( .*)?")
_ROWS_TO_JUDGE = 20

Row = list[str]


class FileLayout(NamedTuple):
    """Where the table is in a text file."""

    separator: str
    kind: str  # The format in words, such as "tab-separated".
    skip: int  # Lines above the header, or above the first row if there is no header.
    header: Row | None
    width: int
    sample: list[Row]  # The first data rows.
    other_skip: int  # The next likeliest `skip`, to offer if this one leads to an error; or 0.

    def skip_hint(self, line: int = 0) -> str:
        """Suggest another `skip` for an error on `line`, if that line may lie above the table."""
        hint = f" If the table starts lower down, use {option('skip', self.other_skip)}."
        return hint if self.other_skip and line <= self.other_skip + 1 else ""


def find_layout(name: str, lines: Sequence[str], options: ReadOptions) -> FileLayout:
    """Work out the layout from the file's first `lines`, obeying any choice in `options`."""
    skip = options.skip or 0
    lines = lines[skip:]
    known = {cells.name_key(name) for name in (options.like.columns if options.like else ())}
    separator = _named_separator(options.separator) or _find_separator(lines, known)
    numbered = _split(lines, separator)
    if not numbered:
        raise UsageError(f"{name} has no data rows.")
    rows, starts = list(numbered.values()), [skip + start for start in numbered]
    width = _usual_width(rows)
    limits.check_size(name, width)
    numeric = _numeric_columns(rows, width)

    top = 0 if options.skip is not None else _find_top(rows, starts, width, numeric, known)
    has_header = options.header
    if has_header is None:
        has_header = _is_header(name, rows[top:], numeric, options.like)
    while not has_header and top and _is_row_with_gaps(rows[top - 1], width, numeric):
        top -= 1
    header = _fit_header(rows[top], rows[top + 1 :], width) if has_header else None
    # Find a second candidate for the top of the table, to suggest in error messages. If rows of an
    # unusual width make up most of what lies above the last of them, it is the row below that one.
    # Otherwise it is the row below the chosen top.
    odd = [index for index in range(top, len(rows)) if len(rows[index]) != width]
    other = odd[-1] + 1 if odd and 2 * len(odd) > odd[-1] - top else top + 1
    is_plausible = other + 1 < len(rows) and (odd or not _tally(rows[other], numeric)[1])
    return FileLayout(
        separator,
        kind=f"{SEPARATORS.get(separator, repr(separator))}-separated",
        skip=starts[top] if top or has_header else skip,
        header=header,
        width=width if header is None else len(header),
        sample=rows[top + has_header :],
        other_skip=starts[other] if is_plausible else 0,
    )


def spaces_to_tabs(line: str) -> str:
    """Turn a line of space-aligned columns into a tab-separated one."""
    return "\t".join(_TOKEN.findall(line) if '"' in line else line.split()) + "\n"


def _split(lines: Sequence[str], separator: str) -> dict[int, Row]:
    """Split the lines into rows of cells, keyed by the line on which each non-blank row starts."""
    if separator == SPACES:
        lines, separator = [spaces_to_tabs(line) for line in lines], "\t"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = {}, 0
    with contextlib.suppress(csv.Error):  # A wrong separator can make one huge field.
        for row in reader:
            if _filled(row):
                rows[start] = row
            start = reader.line_num
    return rows


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(rows: Sequence[Row]) -> int:
    """Find the table's width: the number of cells that most rows have.

    If no width above 1 has a majority, only the last rows count, because prose above the table may
    outnumber its rows.
    """
    widths = Counter(map(len, rows))
    if not any(width > 1 and 2 * count > len(rows) for width, count in widths.items()):
        widths = Counter(map(len, rows[-_ROWS_TO_JUDGE:]))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _named_separator(flag: str | None) -> str | None:
    by_name = {name: separator for separator, name in SEPARATORS.items()} | {"\\t": "\t"}
    separator = by_name.get(flag or "", flag)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        names = ", ".join(SEPARATORS.values())
        raise UsageError(f"{option('separator', flag)} is not one character or one of {names}.")
    return separator


def _find_separator(lines: Sequence[str], known: set[str]) -> str:
    """The separator that cuts the most lines into the same number of fields."""
    if lines and cells.name_key(lines[0]) in known:
        # The first line is the name of a training column, so the file has just that one column.
        # Splitting at tabs leaves any decimal commas in it intact.
        return "\t"
    rows = {sep: list(_split(lines, sep).values()) for sep in SEPARATORS}

    def regular_rows(separator: str) -> int:
        width = _usual_width(rows[separator])
        return sum(len(row) == width for row in rows[separator]) if width > 1 else 0

    best = max((separator for separator in SEPARATORS if separator != SPACES), key=regular_rows)
    if not regular_rows(best):
        return SPACES if regular_rows(SPACES) else ","
    uncut = sum(any(_TWO_NUMBERS.fullmatch(cell.strip()) for cell in row) for row in rows[best])
    if 2 * uncut > len(rows[best]) and regular_rows(SPACES) >= regular_rows(best):
        return SPACES
    return best


def _numeric_columns(rows: Sequence[Row], width: int) -> set[int]:
    """The columns that mostly hold numbers, judged below any title and header."""
    body = [row for row in rows[len(rows) // 2 :] if len(row) == width][-_ROWS_TO_JUDGE:]
    columns = zip(*body, strict=True)
    present = [[c for c in column if c.strip().lower() not in cells.MISSING] for column in columns]
    return {j for j, cut in enumerate(present) if 2 * sum(map(cells.is_number, cut)) > len(cut)}


def _tally(row: Row, numeric: Container[int]) -> tuple[int, int]:
    """How many words and how many numbers the row has in the numeric columns."""
    chosen = [cell for j, cell in enumerate(row) if j in numeric]
    numbers = [cells.is_number(c) for c in chosen if c.strip().lower() not in cells.NO_NUMBER]
    return numbers.count(False), numbers.count(True)


def _find_top(
    rows: Sequence[Row], starts: Sequence[int], width: int, numeric: set[int], known: set[str]
) -> int:
    """Find the index of the header row, or of the first data row if there is no header.

    The rows above it are titles or prose. `starts` holds each row's line number, `numeric` the
    positions of the numeric columns, and `known` the `name_key` of each training column, if any.
    """
    for index, row in enumerate(rows if known else ()):
        if 2 * sum(cells.name_key(cell) in known for cell in row) > width:
            return index

    def is_data(row: Row, below: Row) -> bool:
        words, numbers = _tally(row, numeric if len(row) == width else range(len(row)))
        starts_with_word = bool(row[0].strip()) and not cells.is_number(row[0])
        is_caption = starts_with_word and _filled(row) <= 2 < width  # Such as "Rows:,100".
        fits_below = len(row) == len(below) == width and any(map(cells.is_number, below))
        return numbers > 0 and numbers >= words and not is_caption and (fits_below or not words)

    def size(row: Row) -> int:
        """Count a row's filled cells, to tell a header from a title, which fills fewer.

        The first cell always counts, because a header leaves an index column unnamed. A row that is
        wider than the table counts as 0.
        """
        return _filled(row[1:]) + 1 if len(row := _trim_header(row, width)) <= width else 0

    below = [*rows[1:], rows[-1]]
    first_data = next((i for i, row in enumerate(rows) if is_data(row, below[i])), len(rows))
    sizes = [size(row) for row in rows[:first_data]]
    # No row looks like numeric data, so take the first row that is well filled.
    if first_data == len(rows):
        enough = min(max(sizes), max(3, width // 2 + 1))
        return next(index for index, size in enumerate(sizes) if size >= enough)
    if 2 * max(sizes, default=0) <= width:
        return first_data
    # Find the last of the fullest rows that has words in numeric columns. It may be a row of units
    # below the header, so go up to where its block of consecutive lines begins, and take the first
    # of the fullest rows from there.
    fullest = [index for index, size in enumerate(sizes) if size == max(sizes)]
    top = max((i for i in fullest if _tally(rows[i], numeric)[0]), default=0)
    while top and len(rows[top - 1]) == width and starts[top - 1] == starts[top] - 1:
        top -= 1
    return next(index for index in fullest if index >= top)


def _is_row_with_gaps(row: Row, width: int, numeric: set[int]) -> bool:
    """Whether a thinly filled row is data rather than a title padded with separators."""
    return len(row) == width and _filled(row[1:]) > 0 and not _tally(row, numeric)[0]


def _is_header(name: str, rows: Sequence[Row], numeric: set[int], like: Schema | None) -> bool:
    """Whether the first row names the columns."""
    first, body = rows[0], rows[1:]
    known = set(map(cells.name_key, like.columns)) if like and like.has_header else set()
    if any(cells.name_key(cell) in known and not cells.is_number(cell) for cell in first):
        return True
    words, numbers = _tally(first, numeric)
    percentages = [any("%" in row[j] for j in numeric if j < len(row)) for row in rows]
    names_quantiles = bool(body) and percentages[0] and not any(percentages[1:])  # 25%, 50%, ...
    if names_quantiles or _is_frame_header(first, body):
        return True
    if like and not like.has_header and not words:
        return False
    label_columns = {
        j: [cells.label_key(row[j]) for row in body if j < len(row)]
        for j, cell in enumerate(first)
        if j not in numeric and cell.strip().lower() not in cells.MISSING
    }
    recurs = [cells.label_key(first[j]) in labels for j, labels in label_columns.items()]
    if words > numbers:
        # A lone word that starts with a digit, beside labels that recur, is a mistyped number.
        mistyped = words == 1 and any(first[j][:1].isdigit() for j in numeric if j < len(first))
        return not (mistyped and any(recurs))
    if not numeric:
        return 2 * sum(recurs) < len(recurs)
    repetitive = any(10 * len(set(labels)) <= len(labels) > 0 for labels in label_columns.values())
    if repetitive and not any(recurs) and not like:
        raise UsageError(
            f"The first row of {name} has numbers, like data, but its text appears in no row "
            f"below, like a header. Use {option('header', True)} or {option('header', False)}."
        )
    return False


def _is_frame_header(first: Row, body: Sequence[Row]) -> bool:
    """Whether the row is 0, 1, 2, ..., the column names that pandas writes by default.

    Such a row counts as a header only if the values below it have decimal points.
    """
    numbered = [j for j, cell in enumerate(first) if cells.is_number(cell)]
    counts_up = [first[j].strip() for j in numbered] == [str(n) for n in range(len(numbered))]
    below = [row[j] for row in body[:_ROWS_TO_JUDGE] for j in numbered[:2] if j < len(row)]
    return len(numbered) > 1 and counts_up and bool(below) and all("." in cell for cell in below)


def _trim_header(header: Row, width: int) -> Row:
    """Strip a header of extra empty cells at its end, and of a prefix such as # or "Data:"."""
    while len(header) > width and not header[-1].strip():
        header = header[:-1]
    if len(header) == width + 1 and header[0].endswith(("#", ":")):
        return header[1:]
    return [header[0].removeprefix("# "), *header[1:]]


def _fit_header(header: Row, body: Sequence[Row], width: int) -> Row:
    """Give the header one name per column.

    R writes row names or numbers as a first column but leaves it out of the header. Such a header
    gets an empty name in front.
    """
    header, names = _trim_header(header, width), [row[0].strip() for row in body]
    if len(header) != width - 1 or not any(len(row) == width and row[-1].strip() for row in body):
        return header
    counts_up = names == [str(number + 1) for number in range(len(names))]
    are_names = len(set(names)) == len(names) and not any(map(cells.is_number, names))
    return ["", *header] if counts_up or are_names else header
