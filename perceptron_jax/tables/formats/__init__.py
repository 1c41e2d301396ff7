"""Choose the reader for a source."""

import dataclasses
import difflib
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows.foreign import is_frame
from perceptron_jax.tables.formats import array_files, arrays
from perceptron_jax.tables.formats.builtin import BUILTIN_NAMES, builtin_table
from perceptron_jax.tables.reading import cells
from perceptron_jax.tables.reading.table import ReadOptions, Table, Text

Source = Any
"""A built-in name, a path or two, a data frame or mapping of columns, `(x, y)` or `x` alone."""

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_FORMATS = "delimited text, Parquet, xlsx, ARFF, LIBSVM, .npy, .npz or IDX"
# Matches "features.npy,labels.npy". It splits only at a comma that follows ".npy", because a
# folder's name may contain a comma too.
_TWO_FILES = re.compile(r"(.+?\.npy), ?(.+)", re.IGNORECASE)


def source_files(source: Source) -> list[Path]:
    """List the files that a source stands for, without reading them.

    Args:
        source: anything that `load` accepts.

    Returns:
        No paths for a built-in name or for data in memory, and otherwise one or two. Of two, the
        first holds the features and the second the labels. A single `.npy` path gives two if a file
        of labels with a matching name lies beside it, as `train_y.npy` does for `train_x.npy`. The
        files need not exist.

    Examples:
        >>> import perceptron_jax as pj
        >>> pj.data.source_files("iris")
        []
        >>> [path.name for path in pj.data.source_files("inputs.npy,answers.npy")]
        ['inputs.npy', 'answers.npy']
    """
    names = source if isinstance(source, tuple) and len(source) == 2 else (source,)
    if not all(isinstance(name, str | os.PathLike) for name in names) or source in BUILTIN_NAMES:
        return []
    # Path.expanduser raises on '~$a.xlsx', and Path.exists on a name that is too long.
    paths = [Path(os.path.expanduser(name)) for name in names]  # noqa: PTH111
    if len(paths) == 2:
        return paths
    if not os.path.exists(paths[0]) and (pair := _TWO_FILES.fullmatch(os.fspath(source))):  # noqa: PTH110
        return source_files(pair.groups())
    return paths + array_files.labels_beside(paths[0])


def read_table(source: Source, options: ReadOptions) -> Table:
    """Read any source. A built-in name wins over a file of that name; `./iris` is the file."""
    if isinstance(source, Table):
        table = source
    elif isinstance(source, str) and source in BUILTIN_NAMES:
        table = builtin_table(source)
    elif paths := source_files(source):
        table = _read_paths(source, paths, options)
    elif isinstance(source, tuple) and len(source) == 2:
        table = arrays.from_arrays("arrays", *source)
    elif is_frame(source) or isinstance(source, list) or np.ndim(source) > 0:
        table = arrays.from_arrays("table" if is_frame(source) else "arrays", source)
    else:
        raise UsageError(
            f"A {type(source).__name__} is not data. Give a built-in name, a path, a data frame "
            "or an (x, y) pair."
        )
    # A matrix without column names has no default target: its last column is just a feature.
    is_bare = table.matrix and not table.has_header and table.target is None
    if is_bare and options.labelled and options.target is None:
        raise UsageError(
            f"{table.name} has features but no labels. Give both x and y; if they are in two "
            ".npy files, join the paths with a comma: features.npy,labels.npy."
        )
    gaps = cells.BLANKS if options.keep_na else cells.MISSING
    columns = [
        c.without(gaps) if isinstance(c, Text) and c.origin == "cells" else c for c in table.columns
    ]
    return dataclasses.replace(table, columns=columns, options=options)


def _read_paths(source: Source, paths: list[Path], options: ReadOptions) -> Table:
    try:
        for path in paths:
            if not source or not path.exists():
                name = str(source if len(paths) == 1 else path)
                close = difflib.get_close_matches(name.lower(), BUILTIN_NAMES, n=1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise UsageError(
                    f"There is no file or built-in data set {name!r}.{hint}\n"
                    f"Built in: {', '.join(BUILTIN_NAMES)}."
                )
            if not (path.is_file() or path.is_dir()):
                raise UsageError(f"{path} is a pipe or a device. Save the data to a file first.")
        if len(paths) == 2 or path.suffix.lower() == ".npy":
            y = array_files.read_npy(path) if len(paths) == 2 and options.labelled else None
            return arrays.from_arrays(paths[0].name, array_files.read_npy(paths[0]), y)
        return _read_file(path, options)
    except UnicodeError:
        raise UsageError(
            f"{path.name} is not {options.encoding or 'UTF-8'} text. Name its encoding: for a file "
            f"from Excel, try {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}."
        ) from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        culprit = getattr(error, "filename", None) or path
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"{culprit} cannot be read: {reason}. Check the file.") from None


def _read_file(path: Path, options: ReadOptions) -> Table:
    if path.is_dir() or array_files.IDX_IMAGES.fullmatch(path.name):
        return array_files.read_idx(path)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return array_files.read_npz(path)
    if suffix in (".json", ".jsonl", ".zip", ".html", ".xml"):
        raise UsageError(f"{path.name}: {suffix} files are not read. Give {_FORMATS}.")
    from perceptron_jax.tables.formats import arff, delimited, duck, excel, libsvm  # Loads DuckDB.

    if suffix in (".parquet", ".pq"):
        return duck.read_parquet(path)
    if suffix in _WORKBOOKS:
        return excel.read_workbook(path, options)
    head = delimited.read_head(path, options)
    if head and "\0" in head[0]:
        raise UnicodeError
    if arff.is_arff(path, head):
        return arff.read_arff(path, options)
    if options.separator is None and libsvm.is_libsvm(head):
        return libsvm.read_libsvm(path, options)
    return delimited.read_delimited(path, path.name, options)
