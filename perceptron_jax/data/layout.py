"""Find a text table's separator, title lines and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from perceptron_jax.data import cells
from perceptron_jax.data.table import ReadOptions
from perceptron_jax.errors import UsageError

SPACES = " "
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space"}

_TOKEN = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')
_TWO_NUMBERS = re.compile(r"[-+.\d]+ +[-+.\d]+( .*)?")
_MAX_TITLE_ROWS = 50
_ROWS_TO_JUDGE = 20

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """Where the table is in a text file."""

    separator: str
    skip: int  # Lines above the header, or above the first row if there is no header.
    header: Row | None
    width: int
    sample: list[Row]  # The first data rows.


def find_layout(name: str, lines: Sequence[str], options: ReadOptions) -> Layout:
    """Work out the layout from the file's first `lines`, obeying any flag in `options`."""
    skip = options.skip or 0
    lines = lines[skip:]
    known = {cells.name_key(known_name) for known_name in options.known_names}
    separator = _named_separator(options.separator) or _find_separator(lines, known)
    numbered = _split(lines, separator)
    if not numbered:
        raise UsageError(f"{name} has no data rows.")
    rows = [row for _, row in numbered]
    width = _usual_width(rows)
    numeric = _numeric_columns(rows, width)

    top = 0 if options.skip is not None else _find_top(rows, width, numeric, known)
    has_header = options.header
    if has_header is None:
        has_header = _is_header(name, rows[top:], numeric, known, options.known_header)
    if not has_header:
        while top and _is_row_with_gaps(rows[top - 1], width, numeric):
            top -= 1
        return Layout(separator, skip + (numbered[top][0] if top else 0), None, width, rows[top:])
    header = _fit_header(rows[top], rows[top + 1 :], width)
    return Layout(separator, skip + numbered[top][0], header, len(header), rows[top + 1 :])


def spaces_to_tabs(line: str) -> str:
    """Turn a line of space-aligned columns into a tab-separated one."""
    return "\t".join(_TOKEN.findall(line) if '"' in line else line.split())


def _split(lines: Sequence[str], separator: str) -> list[tuple[int, Row]]:
    """Each row that is not blank, with the index of the line that it starts on."""
    if separator == SPACES:
        lines, separator = [spaces_to_tabs(line) + "\n" for line in lines], "\t"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    try:
        for row in reader:
            if _filled(row):
                rows.append((start, row))
            start = reader.line_num
    except csv.Error:
        pass  # A wrong separator can make one huge field; the rows so far are still a sample.
    return rows


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _named_separator(flag: str | None) -> str | None:
    by_name = {name: separator for separator, name in SEPARATORS.items()} | {"\\t": "\t"}
    separator = by_name.get(flag or "", flag)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        names = ", ".join(SEPARATORS.values())
        raise UsageError(f"--separator must be one character or one of {names}, not {flag!r}.")
    return separator


def _find_separator(lines: Sequence[str], known: set[str]) -> str:
    """The separator that cuts the most lines into the same number of fields."""
    if lines and cells.name_key(lines[0]) in known:
        return "\t"  # A single column, whose commas are decimal commas.
    rows = {sep: [row for _, row in _split(lines, sep)] for sep in SEPARATORS}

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


def _numeric_columns(rows: Sequence[Row], width: int) -> list[int]:
    """The columns that mostly hold numbers, judged below any title and header."""
    body = [row for row in rows[len(rows) // 2 :] if len(row) == width][-_ROWS_TO_JUDGE:]
    present = [[row[j] for row in body if not cells.is_missing(row[j])] for j in range(width)]
    return [j for j in range(width) if 2 * sum(map(cells.is_number, present[j])) > len(present[j])]


def _words_and_numbers(row: Row, numeric: Sequence[int]) -> tuple[int, int]:
    """How many words and how many numbers the row has in the numeric columns."""
    present = [row[j] for j in numeric if j < len(row) and not cells.is_missing(row[j])]
    present = [cell for cell in present if cell.strip().lower() not in cells.NO_NUMBER]
    numbers = sum(map(cells.is_number, present))
    return len(present) - numbers, numbers


def _find_top(rows: Sequence[Row], width: int, numeric: Sequence[int], known: set[str]) -> int:
    """The header, or else the first data row: what is above it is a title."""
    rows = rows[:_MAX_TITLE_ROWS]
    for index, row in enumerate(rows):
        if 2 * sum(cells.name_key(cell) in known for cell in row) > width:
            return index

    def is_data(row: Row) -> bool:
        words, numbers = _words_and_numbers(row, numeric)
        starts_with_word = bool(row[0].strip()) and not cells.is_number(row[0])
        is_caption = starts_with_word and _filled(row) <= 2 < width  # Such as "Rows:,100".
        return numbers > 0 and numbers >= words and not is_caption

    first_data = next((index for index, row in enumerate(rows) if is_data(row)), len(rows))
    # A title, padded or not, fills fewer cells than the header. An index column has no name.
    sizes = [_filled(row[1:]) + 1 if len(row) <= width + 1 else 0 for row in rows[:first_data]]
    if first_data == len(rows):  # With no numbers to go by, the first well-filled row.
        enough = min(max(sizes), max(3, width // 2 + 1))
        return next(index for index, size in enumerate(sizes) if size >= enough)
    return sizes.index(max(sizes)) if 2 * max(sizes, default=0) > width else first_data


def _is_row_with_gaps(row: Row, width: int, numeric: Sequence[int]) -> bool:
    """Whether a thinly filled row is data rather than a title padded with separators."""
    return len(row) == width and _filled(row[1:]) > 0 and not _words_and_numbers(row, numeric)[0]


def _is_header(
    name: str, rows: Sequence[Row], numeric: Sequence[int], known: set[str], known_header: bool
) -> bool:
    """Whether the first row names the columns."""
    first, body = rows[0], rows[1:]
    names = [cell for cell in first if cells.name_key(cell) in known]
    if known_header and not all(map(cells.is_number, names)):
        return True
    words, numbers = _words_and_numbers(first, numeric)
    if _is_frame_header(first, body):
        return True
    if known and not known_header and not words:
        return False
    label_columns = {
        j: [cells.label_key(row[j]) for row in body if j < len(row)]
        for j, cell in enumerate(first)
        if j not in numeric and not cells.is_missing(cell)
    }
    recurs = [cells.label_key(first[j]) in labels for j, labels in label_columns.items()]
    if words > numbers:
        # A lone word that starts with a digit, beside labels that recur, is a mistyped number.
        mistyped = words == 1 and any(first[j][:1].isdigit() for j in numeric if j < len(first))
        return not (mistyped and any(recurs))
    if not numeric:
        return 2 * sum(recurs) < len(recurs)
    repetitive = any(10 * len(set(labels)) <= len(labels) > 0 for labels in label_columns.values())
    if repetitive and not any(recurs) and not known:
        raise UsageError(
            f"The first row of {name} has numbers, like data, but its text appears in no row "
            "below, like a header. Say which it is with --header or --noheader."
        )
    return False


def _is_frame_header(first: Row, body: Sequence[Row]) -> bool:
    """Whether the row is the 0, 1, 2, ... that a data frame writes above fractional numbers."""
    numbered = [j for j, cell in enumerate(first) if cells.is_number(cell)]
    counts_up = [first[j].strip() for j in numbered] == [str(n) for n in range(len(numbered))]
    below = [row[j] for row in body[:_ROWS_TO_JUDGE] for j in numbered[:2] if j < len(row)]
    return len(numbered) > 1 and counts_up and bool(below) and all("." in cell for cell in below)


def _fit_header(header: Row, body: Sequence[Row], width: int) -> Row:
    """Give the header one name per column of the data."""
    if header[0].startswith("# "):  # As numpy.savetxt writes it.
        header = [header[0][2:], *header[1:]]
    elif header[0] == "#" and len(header) == width + 1:
        header = header[1:]
    if len(header) == width - 1 and _has_row_names(body, width):
        return ["", *header]
    while len(header) > width and not header[-1].strip():
        header = header[:-1]
    return header


def _has_row_names(body: Sequence[Row], width: int) -> bool:
    """Whether rows start with their name or number, above which R writes no column name."""
    if not any(len(row) == width and row[-1].strip() for row in body):
        return False
    names = [row[0].strip() for row in body]
    if any(map(cells.is_number, names)):
        return names == [str(number + 1) for number in range(len(names))]
    return len(set(names)) == len(names)
