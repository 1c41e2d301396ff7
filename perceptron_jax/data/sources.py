"""Choose the reader for a source."""

import difflib
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_jax.data import arrays, delimited, duck, excel, libsvm
from perceptron_jax.data.builtin import BUILTIN_NAMES, builtin_table
from perceptron_jax.data.table import ReadOptions, Table
from perceptron_jax.errors import UsageError

Source = Any
"""A built-in name, a path, a data frame or mapping of columns, an `(x, y)` pair, or `x` alone."""

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_FORMATS = "delimited text, Parquet, xlsx, LIBSVM, .npz or IDX"


def read_table(source: Source, options: ReadOptions) -> Table:
    """Read any source. A built-in name wins over a file of that name; `./iris` is the file."""
    if isinstance(source, str) and source in BUILTIN_NAMES:
        return builtin_table(source)
    if isinstance(source, str | os.PathLike):
        return _read_path(source, options)
    if arrays.is_frame(source):
        return arrays.from_frame(source)
    if isinstance(source, tuple) and len(source) == 2:
        return arrays.from_arrays(*source)
    if isinstance(source, list) or np.ndim(source) > 0:
        return arrays.from_arrays(source, None)
    raise UsageError(
        f"A {type(source).__name__} is not data. Give a built-in name, a path, a data frame "
        "or an (x, y) pair."
    )


def _read_path(source: str | os.PathLike[str], options: ReadOptions) -> Table:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on '~$a.xlsx')
    try:
        if not source or not path.exists():
            close = difflib.get_close_matches(str(source).lower(), BUILTIN_NAMES, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UsageError(
                f"There is no file or built-in data set {str(source)!r}.{hint}\n"
                f"Built in: {', '.join(BUILTIN_NAMES)}."
            )
        return arrays.read_idx_folder(path) if path.is_dir() else _read_file(path, options)
    except UnicodeDecodeError:
        raise UsageError(
            f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8', or give {_FORMATS}."
        ) from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"{path} cannot be read: {reason}. Check the file.") from None


def _read_file(path: Path, options: ReadOptions) -> Table:
    if not path.is_file():
        raise UsageError(f"{path} is a pipe or a device. Save the data to a file first.")
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return duck.read_parquet(path)
    if suffix in _WORKBOOKS:
        return excel.read_workbook(path, options)
    if suffix == ".npz":
        return arrays.read_npz(path)
    if arrays.IDX_IMAGES.fullmatch(path.name):
        return arrays.read_idx(path)
    if suffix in (".json", ".jsonl", ".npy", ".zip", ".arff", ".html", ".xml"):
        raise UsageError(f"{path.name}: {suffix} files are not read. Give {_FORMATS}.")
    head = delimited.read_head(path, options.skip or 0)
    if head and "\0" in head[0]:
        raise UsageError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    if options.separator is None and libsvm.is_libsvm(head):
        return libsvm.read_libsvm(path)
    return delimited.read_delimited(path, path.name, head, options)
