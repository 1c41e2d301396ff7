"""Read a sheet of a workbook by way of delimited text, so that both obey the same rules."""

import zipfile
from pathlib import Path

from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows import limits
from perceptron_jax.tables.formats.delimited import read_rows
from perceptron_jax.tables.reading import cells
from perceptron_jax.tables.reading.table import ReadOptions, Table, listing, locate

_BYTES_PER_CELL = 80  # The workbook's cell, and the Python object made from it.


def read_workbook(path: Path, options: ReadOptions) -> Table:
    """Read the sheet that `options` names, or else the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        limits.check_archive(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if options.sheet is not None:
                if (position := locate(names, options.sheet)) is None:
                    raise UsageError(f"{path.name} has no such sheet, only {listing(names)}.")
                names = [names[position]]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
            if len(tables) > 1:
                titles = listing([sheet.name for sheet in tables])
                raise UsageError(f"{path.name} has the sheets {titles}. Use {option('sheet')}.")
            sheet = max(tables or sheets, key=lambda sheet: (sheet.height, sheet.width))
            limits.check_size(path.name, sheet.width, sheet.height, _BYTES_PER_CELL)
            rows = (map(_text, row) for row in sheet.to_python())
    except CalamineError as error:
        raise UsageError(f"{path.name} cannot be read as a workbook: {error}") from None
    return read_rows(path.name, rows, options, f"sheet {sheet.name!r}")


def _text(value: object) -> str:
    """Spell a cell's value as text.

    A number with three decimals gets a trailing zero, because 1.234 could later be taken for 1234
    with a thousands separator, and 1.2340 cannot.
    """
    if not isinstance(value, float):
        return str(value)
    text = cells.format_number(value)
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
