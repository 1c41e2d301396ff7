"""Sources other than delimited text, and the limits on size."""

import gzip
import struct
import subprocess
import sys
from types import SimpleNamespace

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from perceptron_jax.data import encode, load, load_like
from perceptron_jax.errors import UsageError
from perceptron_jax.rows import limits

COLUMNS = {
    "size": [1.125, None, 3.5, 4.0],
    "count": [7, 8, None, 7],
    "member": [True, False, True, False],
    "label": ["b", "a", "b", "a"],
}
X = [[1.125, 7, 1], [np.nan, 8, 0], [3.5, np.nan, 1], [4, 7, 0]]


def assert_is_the_table(data):
    assert_array_equal(data.x, X)
    assert_array_equal(data.y, [1, 0, 1, 0])
    assert data.sha256 == load(COLUMNS).sha256


def test_data_frames_with_plain_and_nullable_types():
    frame = pd.DataFrame(COLUMNS)
    assert_is_the_table(load(frame))
    assert_is_the_table(load(frame.convert_dtypes()))
    assert_is_the_table(load((frame.drop(columns="label"), frame["label"])))


def test_parquet(tmp_path):
    duckdb.execute(
        """COPY (FROM (VALUES (1.125, 7, true, DATE '2024-01-01', 'b'),
            (NULL, 8, false, DATE '2024-01-02', 'a'), (3.5, NULL, true, DATE '2024-01-01', 'b'),
            (4, 7, false, DATE '2024-01-02', 'a')) t("si""ze", count, member, day, label)) TO ?""",
        [str(tmp_path / "t.parquet")],
    )
    data = load((tmp_path / "t.parquet").rename(tmp_path / "t[0].PARQUET"))
    assert_is_the_table(data)
    assert data.feature_names[0] == 'si"ze'


def test_a_workbook_with_a_title_and_other_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Survey"], [], list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]:
        sheet.append(row)
    book.save(path)
    assert_is_the_table(load(path))

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UsageError, match="the sheets Data, Data Copy"):
        load(path)
    assert_is_the_table(load(path, sheet="data"))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.npz", "t-images-idx3-ubyte", "t.json"])
def test_a_file_that_is_not_what_its_name_says(write, name):
    with pytest.raises(UsageError, match=name):
        load(write("a,b\n1,2\n", name))


def test_libsvm_fills_in_zeros_and_keeps_labels_as_written(write):
    data = load(write("+1 1:0.5 3:2 \n-1 2:-1 # note\n\n+1\n", "heart"))
    assert_array_equal(data.x, [[0.5, 0, 2], [0, -1, 0], [0, 0, 0]])
    assert (data.classes, data.y.tolist()) == (("-1", "+1"), [1, 0, 1])
    assert_array_equal(encode(data.schema, write("1 1:4\n", "narrow")), [[4, 0, 0]])
    assert_array_equal(load_like(data.schema, write("1 2:4 9:1\n", "wide")).x, [[0, 4, 0]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 99999999999:1", "line 3: .*\n.*100,000"),
        ("1 2:x", "line 3: .*'x'"),
        ("1 2:nan", "row 3.*x2"),
    ],
)
def test_faulty_libsvm(write, line, message):
    with pytest.raises(UsageError, match=message):
        load(write(f"1 1:1\n0 1:2\n{line}\n", "data.svm"))


@pytest.mark.parametrize(("trained", "new"), [(1, 0), (0, 1)])
def test_libsvm_numbered_from_another_base_is_refused(write, trained, new):
    def rows(base):
        return write(f"0 {base}:1 {base + 2}:3\n1 {base + 1}:2\n", f"from{base}")

    data = load(rows(trained))
    remedy = "Add 1 to" if trained else "Subtract 1 from"
    with pytest.raises(UsageError, match=f"from {new}, but .* from {trained}. {remedy} every"):
        encode(data.schema, rows(new))
    assert_array_equal(encode(data.schema, rows(trained)), [[1, 0, 3], [0, 2, 0]])


ARFF = """% a comment, with a comma
@RELATION boxes
@attribute mass REAL
@ATTRIBUTE 'box size' {'très grand', "it's, small"}
@attribute floor{1,2}
@attribute y {0,1,2}

@DATA
"""


@pytest.mark.parametrize(
    "rows",
    [
        "1.125,'très grand',1,0\n% aside\n?, 'it\\'s, small', 2, 1\n0,'très grand',1,2 % end\n",
        """{0 1.125}\n{0 ?, 1 "it's, small", 2 2, 3 1}\n{3 2}\n""",
    ],
)
def test_arff_dense_and_sparse(write, rows):
    data = load(write(ARFF + 2 * rows, "boxes.arff"))
    sizes = ("box size=it's, small", "box size=très grand")
    assert data.feature_names == ("mass", "mass (missing)", *sizes, "floor=1", "floor=2")
    x = [[1.125, 0, 0, 1, 1, 0], [np.nan, 1, 1, 0, 0, 1], [0, 0, 0, 1, 1, 0]]
    assert_array_equal(data.x, 2 * x)
    assert (data.classes, data.y.tolist()) == (("0", "1", "2"), 2 * [0, 1, 2])
    with pytest.raises(UsageError, match="line 9 needs one value for each"):
        load(write(ARFF + "1,2\n" + rows, "boxes.arff"))


def test_idx_folder_and_test_file(write, tmp_path):
    def idx(array):
        sizes = struct.pack(f">{array.ndim}I", *array.shape)
        return bytes([0, 0, 8, array.ndim]) + sizes + array.astype(np.uint8).tobytes()

    images = np.arange(24).reshape(4, 2, 3) * 10
    write(gzip.compress(idx(images)), "train-images-idx3-ubyte.gz")
    write(idx(np.array([3, 9, 3, 9])), "train-labels-idx1-ubyte")
    write(idx(np.array([9])), "t10k-labels-idx1-ubyte")
    train = load(tmp_path)
    test = load_like(train.schema, write(idx(images[3:]), "t10k-images-idx3-ubyte"))
    assert_array_equal(train.x, images.reshape(4, 6))
    assert (train.classes, test.y.tolist()) == (("3", "9"), [1])
    assert test.x.tolist() == [[180, 190, 200, 210, 220, 230]]


def test_arrays_keep_every_column(tmp_path):
    x, y = np.asfortranarray([[1.0, 5], [2, 5], [3, 5]]), np.array([[0.5], [1.5], [2.5]])
    np.savez(tmp_path / "t.npz", X=x, y=y)
    for data in (load((x, y)), load(tmp_path / "t.npz")):
        assert_array_equal(data.x, x)
        assert data.x.flags.c_contiguous and data.x.dtype == np.float32
        assert (data.task, data.y.tolist()) == ("regression", [0.5, 1.5, 2.5])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[1, 2], [3, np.nan]], [0, 1], "row 2, column 'x2': nan is not"),
        ([[1, 2], [-np.inf, 4]], [0, 1], "row 2, column 'x1': -inf is not"),
        ([[1], [2], [3]], [0, 1, np.nan], "row 3, column 'y': nan is not"),
        ([[1], [2]], [0, 1, 1], "x has 2 rows but y has 3"),
        ([[1], [2]], [[0, 1], [1, 0]], r"shape \(2, 2\)"),
        ([[1], [2, 3]], [0, 1], "different lengths"),
        ([[1], [2]], None, "no labels"),
    ],
)
def test_faulty_arrays(x, y, message):
    with pytest.raises(UsageError, match=message):
        load((x, y))


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "t.npz", x=np.array([{}, {}]), y=[0, 1])
    with pytest.raises(UsageError, match="plain arrays"):
        load(tmp_path / "t.npz")


def test_sizes_past_a_limit_are_refused_before_allocation(write, monkeypatch):
    with pytest.raises(UsageError, match="4,000,000,000 cells"):
        load(write(bytes([0, 0, 8, 3]) + struct.pack(">3I", 10**8, 28, 28), "a-images-idx3-ubyte"))
    with pytest.raises(UsageError, match="120,000 columns; the limit is 100,000"):
        load(write(("1.5," * 119_999 + "1\n") * 12))

    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2**30))
    with pytest.raises(UsageError, match=r"needs 2\.2 GiB of memory; 1\.0 GiB is free"):
        load(write(f"0 1:1\n1 {limits.MAX_COLUMNS}:1\n" * 1000, "wide.svm"))


def test_only_what_a_format_needs_is_imported(write, tmp_path):
    np.savez(tmp_path / "t.npz", x=np.eye(2), y=[0, 1])
    script = """
import sys
from perceptron_jax.data import load
def heavy():
    return [m for m in ("jax", "pandas", "sklearn", "scipy", "duckdb") if m in sys.modules]
load("xor"), load("moons"), load(sys.argv[1])
print(heavy())
load(sys.argv[2])
print(heavy())
"""
    arguments = [tmp_path / "t.npz", write("a,b,y\n1,u,no\n,v,yes\n3,u,no\n")]
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert output.splitlines() == ["[]", "['duckdb']"]
