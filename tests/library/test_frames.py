"""A frame's types are facts, and the same rows give the same model however they arrive."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

import perceptron_jax as pj
from perceptron_jax import data

SOLVED = {"method": "mse", "optimizer": "exact", "scale": "standard"}
ROWS = 60


def generated(seed):
    """A typed frame, and its features as an array written out by hand."""
    random = np.random.default_rng(seed)
    town, seconds = random.choice(["Ayr", "Bath", "Cork"], ROWS), random.integers(9000, size=ROWS)
    flag, size = random.random(ROWS) < 0.5, random.lognormal(size=ROWS).round(3)
    is_gap = np.arange(ROWS) % 7 == seed
    kinds = {
        "size": (size, [size]),
        "count": (pd.array(seconds % 50, "Int64"), [seconds % 50]),
        "flag": (flag, [flag]),
        "town": (pd.Categorical(town), [town == name for name in ("Ayr", "Bath", "Cork")]),
        "port": (pd.array(np.where(is_gap, None, town[::-1]), "string"),
                 [*((town[::-1] == name) & ~is_gap for name in ("Ayr", "Bath", "Cork")), is_gap]),
    }  # fmt: skip
    names = random.permutation(list(kinds))[:4].tolist()
    x = np.column_stack([column for name in names for column in kinds[name][1]]).astype(float)
    y = (x @ random.normal(size=x.shape[1]) + random.normal(size=ROWS)).round(4)
    return pd.DataFrame({name: kinds[name][0] for name in names} | {"y": y}), x, y


@pytest.mark.parametrize("seed", range(4))
def test_arrays_frames_and_files_give_one_model(seed, tmp_path):
    frame, x, y = generated(seed)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    options = SOLVED | {"l2": 0.1, "folds": np.arange(ROWS) % 3}
    expected = pj.run_sweep(x, y, **options)
    frames = [frame, pl.from_pandas(frame), pl.from_pandas(frame).lazy(), pa.table(frame)]
    sources = [*frames, tmp_path / "t.csv", tmp_path / "t.parquet"]
    for place, source in enumerate(sources):
        given = (source, "y") if place < len(frames) else (data.load(source),)
        runs = pj.run_sweep(*given, **options)
        np.testing.assert_allclose(runs.val_loss, expected.val_loss, 1e-5)
        np.testing.assert_allclose(
            runs.predict(sources[place - 1]), expected.predict(x), 1e-5, 1e-5
        )


def test_the_nulls_of_an_arrow_dictionary_are_gaps():
    labels = pa.array(["a", "b", None] * 20).dictionary_encode()
    table = pa.table({"label": labels, "x": np.arange(ROWS) % 7})
    features = data.load(table, target="x", task="regression")
    assert features.feature_names == ("label=a", "label=b", "label (missing)")
    np.testing.assert_array_equal(features.x, np.tile(np.eye(3), (20, 1)))
    with pytest.warns(pj.SweepWarning, match="20 rows without a target"):
        runs = pj.run_sweep(table, "label", epochs=1)
    assert runs.classes.tolist() == ["a", "b"]
    with pytest.raises(pj.UsageError, match=r"y\[2\] is missing"):
        pj.run_sweep(np.eye(ROWS), labels)


@pytest.mark.parametrize(
    "typed",
    [
        pd.Categorical,
        lambda codes: pd.Categorical(codes.astype(str)),
        lambda codes: pl.Series(codes.astype(str), dtype=pl.Categorical),
        lambda codes: pa.array(codes).dictionary_encode(),
    ],
)
def test_categories_stay_categories_though_they_are_numbers(typed):
    codes = np.arange(ROWS) % 5
    y = np.array([3.0, -7, 1, 8, -2])[codes]
    runs = pj.run_sweep({"shop": typed(codes)}, y, **SOLVED)
    np.testing.assert_allclose(runs.predict({"shop": codes}), y, atol=1e-4)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_its_seconds_in_any_unit(unit):
    seconds = np.where(np.arange(ROWS) == 3, np.nan, np.arange(ROWS) * 61)
    column = pd.to_timedelta(seconds, "s").as_unit(unit)
    frame = pd.DataFrame({"wait": column, "y": np.sqrt(np.arange(ROWS))})
    for source in (
        frame,
        pl.from_pandas(frame),
        pa.table(frame),
        {n: frame[n].to_numpy() for n in frame},
    ):
        np.testing.assert_array_equal(data.load(source).x[:, 0], seconds)


def test_true_and_false_are_one_and_zero(tmp_path):
    member = np.arange(ROWS) % 3 == 0
    frame = pd.DataFrame({"member": member, "spend": 100.0 * member + 0.5})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.csv"):
        runs = pj.run_sweep(data.load(source), **SOLVED)
        for new in ([1, 0], [True, False], ["TRUE", "false"], [1.0, 0.0]):
            np.testing.assert_allclose(runs.predict({"member": new}), [100.5, 0.5], atol=1e-3)


@pytest.mark.parametrize("labels", [["NA", "EU", "AS"], ["a", "A", "null"], ["1.1", "1.10", "?"]])
def test_a_frames_labels_are_the_classes_that_an_array_has(labels, tmp_path):
    y = np.array(labels * 20)
    frame = pd.DataFrame({"x": np.arange(ROWS) % 3 + np.arange(ROWS) / 1000, "y": y})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, dict(frame.to_dict("list"))):
        runs = pj.run_sweep(source, "y", method="softmax", optimizer="exact", test=(frame, "y"))
        assert runs.predict(frame).tolist() == y.tolist() and runs.best["test_rows"] == ROWS


def test_a_label_of_a_frame_is_no_gap_in_a_file_of_new_rows(tmp_path):
    frame = pd.DataFrame({"region": ["NA", "EU"] * 30, "port": ["a", "b", None] * 20})
    schema = data.load((frame, np.arange(ROWS) / 2)).schema
    (tmp_path / "new.csv").write_text("region,port\nNA,NA\n")
    assert schema.feature_names == ("region=EU", "region=NA", "port=a", "port=b", "port (missing)")
    assert data.encode(schema, tmp_path / "new.csv").tolist() == [[0, 1, 0, 0, 1]]


def test_what_the_reader_decided_is_shown_and_can_be_changed(tmp_path):
    frame, _, _ = generated(0)
    frame = frame.assign(id=range(ROWS), zip=np.arange(ROWS) % 4, noise=np.arange(ROWS) % 9)
    runs = pj.run_sweep(frame, "y", **SOLVED)
    assert "id (identifier)" in repr(runs) and any("id (identifier)" in n for n in runs.notes)
    decisions = {"categorical": ["zip"], "ignore": "noise", "keep": ["id"]}
    runs = pj.run_sweep(frame, "y", out=tmp_path, figures=False, **decisions, **SOLVED)
    expected = data.load(frame, target="y", **decisions)
    assert runs.notes == pj.load(tmp_path).notes == list(expected.notes)
    assert pj.load(tmp_path).extend(seeds=2, x=frame, y="y").notes == runs.notes
    with pytest.raises(pj.UsageError, match="lambda__weight"):
        pj.run_sweep(
            frame, "y", method=lambda f, y, weight: weight * f, task="regression", weight="id"
        )


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-01", periods=ROWS),
        pd.date_range("2020-01-01", periods=ROWS, freq="h", tz="Asia/Tokyo"),
        pd.date_range("2020-01-01", periods=ROWS, freq="ns"),
        pd.date_range("2020-01-01", periods=ROWS).where(np.arange(ROWS) != 30),
        pd.period_range("2020-01", periods=ROWS, freq="M"),
        pd.period_range("2020-01", periods=ROWS, freq="W"),
        pd.MultiIndex.from_product([pd.date_range("2020-01-01", periods=ROWS // 2), ["a", "b"]]),
    ],
)
def test_an_index_of_dates_puts_the_rows_in_blocks_of_time(index):
    walks = np.random.default_rng(0).normal(size=(ROWS, 2)).cumsum(0)
    dataset = data.load(pd.DataFrame(walks, index, ["x", "y"]))
    np.testing.assert_array_equal(data.assign_folds(dataset, 5), np.arange(ROWS) // 12)


def test_an_array_that_float32_cannot_resolve_is_refused_as_a_frame_is():
    seconds = np.random.default_rng(0).uniform(0, 60, (ROWS, 1))
    with pytest.raises(pj.UsageError, match="float32 cannot resolve"):
        pj.run_sweep(1.7e9 + seconds, seconds[:, 0], **SOLVED)
    with pytest.raises(pj.UsageError, match="float32 cannot resolve"):
        pj.run_sweep(data.load((1.7e9 + seconds, seconds[:, 0]), dtype="float64"), **SOLVED)
    with pytest.raises(pj.UsageError, match="float32 cannot resolve"):
        pj.run_sweep(np.stack([seconds, 1.7e9 + seconds]), seconds[:, 0], method="mse")
    assert (
        pj.run_sweep(1.7e9 + seconds, seconds[:, 0], dtype="float64", **SOLVED).train_score > 0.999
    )
    nearly_one = np.column_stack([seconds, (seconds + 0.1) - seconds + 0.9])
    assert pj.run_sweep(nearly_one, seconds[:, 0], **SOLVED).train_score > 0.999


def test_a_splitter_gives_its_own_folds_or_a_message():
    _, x, y = generated(0)
    ours, by_hand = (
        pj.run_sweep(x, y, folds=f, **SOLVED) for f in (KFold(3), np.arange(ROWS) // 20)
    )
    np.testing.assert_array_equal(ours.val_loss, by_hand.val_loss)
    with pytest.raises(pj.UsageError, match="TimeSeriesSplit does not fit"):
        pj.run_sweep(x, y, folds=TimeSeriesSplit(3), **SOLVED)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_parquet_file_keeps_its_frames_durations_and_categories(unit, tmp_path):
    rows = np.arange(ROWS)
    waits, codes = pd.to_timedelta(rows, "min").as_unit(unit), pd.Categorical(rows % 3)
    frame = pd.DataFrame({"wait": waits, "code": codes, "y": rows / 2})
    frame.to_parquet(tmp_path / "t.parquet")
    of_objects, batch = frame.astype({"wait": object}), pa.RecordBatch.from_pandas(frame)
    for source in (frame, tmp_path / "t.parquet", of_objects, batch):
        expected = np.column_stack([60 * rows, np.eye(3)[rows % 3]])
        np.testing.assert_array_equal(data.load(source).x, expected)
