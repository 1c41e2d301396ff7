"""Read files of arrays: NumPy's .npy and .npz, and IDX."""

import dataclasses
import gzip
import math
import re
import zipfile
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from perceptron_jax.errors import UsageError
from perceptron_jax.rows import limits
from perceptron_jax.tables.formats.arrays import from_arrays
from perceptron_jax.tables.reading.table import Table, listing

IDX_IMAGES = re.compile(r"(.*)images([-.])idx3-ubyte(\.gz)?")

_LABELS_OF = {"x": "y", "features": "labels", "embeddings": "labels"}
_FEATURE_WORD = re.compile(rf"(?<![^\W_])({'|'.join(_LABELS_OF)})(?![^\W_])")
_NPZ_KEYS = {"x": "y", "x_train": "y_train", "data": "target"} | _LABELS_OF


def labels_beside(features: Path) -> list[Path]:
    """The file of labels for a .npy file, if just one in its folder is named to match."""
    name = features.name.lower()
    words = _FEATURE_WORD.finditer(name) if name.endswith(".npy") else ()
    wanted = {name[: word.start()] + _LABELS_OF[word[0]] + name[word.end() :] for word in words}
    found = [p for p in features.parent.glob("*") if p.name.lower() in wanted] if wanted else []
    return found if len(found) == 1 else []


def read_npy(path: Path | zipfile.Path) -> np.ndarray:
    """Read one array, after checking its type and size from the header, before any is loaded."""
    try:
        with path.open("rb") as file:
            is_old = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
            if dtype.kind in "OV":
                raise ValueError("it holds pickled objects, records or bfloat16")
            rows, columns = math.prod(shape[:1]), math.prod(shape[1:])
            limits.check_size(str(path), columns, rows, dtype.itemsize + 4)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)
    except UsageError:
        raise
    except (ValueError, TokenError) as error:
        raise UsageError(
            f"{path} cannot be read ({error}). Save plain arrays with np.save or np.savez: "
            "numbers as x.astype('float32'), and text as y.astype(str)."
        ) from None


def read_npz(path: Path) -> Table:
    """Read features and labels under a pair of names in `_NPZ_KEYS`, or one array per column."""
    limits.check_archive(path)
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        arrays = {m[:-4]: read_npy(zipfile.Path(archive, m)) for m in members}
    lowered = {key.lower(): array for key, array in arrays.items()}
    all_columns = all(array.ndim == 1 for array in arrays.values())
    for x_key, y_key in _NPZ_KEYS.items():
        if x_key in lowered and not (all_columns and lowered.keys() - {x_key, y_key}):
            names = lowered.get("feature_names")
            header = None if names is None else names.astype(str).ravel().tolist()
            return from_arrays(path.name, lowered[x_key], lowered.get(y_key), header)
    if not all_columns:
        raise UsageError(
            f"{path.name} holds {listing(list(arrays))} but no x. Use np.savez(path, x=x, y=y)."
        )
    return dataclasses.replace(from_arrays(path.name, arrays), matrix=True)


def read_idx(path: Path) -> Table:
    """Read IDX images, or a folder's training images, with any labels that lie beside them."""
    found = sorted(path.glob("*train*")) if path.is_dir() else [path]
    images = [file for file in found if IDX_IMAGES.fullmatch(file.name)]
    if len({file.name.removesuffix(".gz") for file in images}) != 1:
        raise UsageError(
            f"{path} is a folder, but not one with a single train-images-idx3-ubyte file. "
            "Give the path of a file."
        )
    stem = IDX_IMAGES.sub(r"\1labels\2idx1-ubyte", images[0].name)
    labels = [file for end in ("", ".gz") if (file := images[0].with_name(stem + end)).exists()]
    name = path.resolve().name if path.is_dir() else path.name
    return from_arrays(name, _idx_array(images[0]), _idx_array(labels[0]) if labels else None)


def _idx_array(path: Path) -> np.ndarray:
    with path.open("rb") as raw:
        file = gzip.open(raw) if raw.peek().startswith(b"\x1f\x8b") else raw  # noqa: SIM115
        magic = file.read(4)
        if len(magic) < 4 or magic[:3] != b"\0\0\x08" or not magic[3]:
            raise UsageError(f"{path.name} is not an IDX file of bytes. Download it again.")
        shape = [int.from_bytes(file.read(4), "big") for _ in range(magic[3])]
        limits.check_size(path.name, math.prod(shape[1:]), shape[0], bytes_per_cell=5)
        content = file.read(math.prod(shape))
    if len(content) != math.prod(shape):
        raise UsageError(f"{path.name} is cut short. Download it again.")
    return np.frombuffer(content, np.uint8).reshape(shape)
