"""Columns and rows of a file that only seem to be something else."""

import numpy as np
import pandas as pd
import pytest

from perceptron_jax import UsageError
from perceptron_jax.data import encode, load
from perceptron_jax.rows.folds import make_folds

ROWS = np.arange(240)


@pytest.fixture
def saved(tmp_path):
    def save(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize("chapters", [1, 40])
def test_sections_that_are_equal_as_numbers_are_different_classes(saved, chapters):
    sections = [f"{n // 3 % chapters}.{('1', '10', '2')[n % 3]}" for n in ROWS]
    dataset = load(saved(x=ROWS / 7, section=sections), task="classification")
    assert [dataset.classes[index] for index in dataset.y] == sections


def test_a_fraction_in_new_rows_finds_its_category_in_another_spelling(saved):
    schema = load(saved(dose=["0.50", "1.25"] * 120, y=ROWS / 7), categorical="dose").schema
    assert encode(schema, {"dose": [0.5, 1.25]}).tolist() == [[1, 0], [0, 1]]


def test_digits_grouped_in_lakhs_are_numbers(saved):
    dataset = load(saved(x=ROWS / 7, price=[f"{n % 80 + 1},25,000" for n in ROWS]))
    np.testing.assert_array_equal(dataset.y, (ROWS % 80 + 1) * 100_000 + 25_000)


@pytest.mark.parametrize(
    ("form", "strays"),
    [
        ("{} hp", ["null hp"] * 2),
        ("{}", ["ask", "sold", "soon", "<5", "n.d."] * 8),
        ("{},2500,0000", []),
        ("{}_000", []),
    ],
)
@pytest.mark.parametrize("is_target", [False, True])
def test_mostly_numbers_are_never_a_great_many_labels(saved, form, strays, is_target):
    cells = [form.format(n % 90 + 10) for n in ROWS[len(strays) :]] + strays
    with pytest.raises(UsageError, match=f"column 'odd': '{(strays or cells)[0]}' is not a number"):
        load(saved(odd=cells, x=ROWS / 7), target="odd" if is_target else "x")


def test_codes_that_are_often_numbers_are_still_left_out(saved):
    tickets = [f"{'PC ' * (n % 4 == 0)}{17000 + n * 7 % 200}" for n in range(240)]
    assert load(saved(ticket=tickets, x=ROWS / 7, y=ROWS % 2)).feature_names == ("x",)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_rows_from_different_times_are_not_copies(saved, is_shuffled):
    random = np.random.default_rng(0)
    order = random.permutation(240) if is_shuffled else ROWS
    hours, readings = (
        np.datetime64("2024-01-01T00:00") + 60 * ROWS,
        random.normal(size=120)[ROWS // 2],
    )
    for when, copies in ((hours, 0), (hours[ROWS // 2], 120)):
        dataset = load(saved(when=when[order], temp=readings[order], y=ROWS / 7))
        assert 239 - make_folds(dataset, 5).units.max() == pytest.approx(copies, rel=0.05)


def arff(tmp_path, target, rows):
    lines = ["@relation r", "@attribute x numeric", f"@attribute y {target}", "@data", *rows]
    (tmp_path / "t.arff").write_text("\n".join(lines))
    return load(tmp_path / "t.arff", target="y")


def test_arff_has_the_classes_that_its_header_declares(tmp_path):
    dataset = arff(tmp_path, "{NA,a,A,'?'}", ["1,NA", "2,a", "3,A", "4,?", "5,'?'"])
    assert [dataset.classes[index] for index in dataset.y] == ["NA", "a", "A", "?"]
    assert dataset.x.ravel().tolist() == [1, 2, 3, 5] and dataset.weights is None


def test_arff_has_the_task_that_its_header_declares(tmp_path):
    assert arff(tmp_path, "numeric", [f"{n},{n % 5 + 1}" for n in ROWS]).task == "regression"


def test_arff_rows_carry_their_weights(tmp_path):
    dataset = arff(tmp_path, "{a,b}", ["1,a,{5}", "2,b", "{0 3, 1 b}, {0.5}", "{0 4}"])
    assert dataset.weights.tolist() == [5, 1, 0.5, 1] and dataset.y.tolist() == [0, 1, 1, 0]
    assert dataset.x.ravel().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("unit", ["km/h", "sq ft", "m²", "kilometres"])
def test_a_long_unit_that_every_cell_has_is_dropped(saved, unit):
    dataset = load(saved(x=[f"{n % 99} {unit}" for n in ROWS], y=[f"{n} {unit}" for n in ROWS]))
    np.testing.assert_array_equal(dataset.x[:, 0], ROWS % 99)
    np.testing.assert_array_equal(dataset.y, ROWS)


def test_addresses_are_not_numbers_with_a_unit(saved):
    streets = [f"{n} {('Mill Lane', 'High Street', 'Church Road')[n % 3]}" for n in ROWS]
    assert load(saved(address=streets, x=ROWS % 7, y=ROWS / 2)).feature_names == ("x",)


@pytest.mark.parametrize(
    ("stray", "share"), [("unknown", 0.6), ("<{}", 0.3), ("{0}-{0}5", 0.1)], ids=str
)
def test_strays_among_many_numbers_are_named(saved, stray, share):
    column = [stray.format(n) if n % 10 < 10 * share else str(n) for n in ROWS]
    with pytest.raises(UsageError, match=f"'{stray.format(0)}' is not a number"):
        load(saved(x=column, y=ROWS % 2))


def test_true_and_1_are_one_class(saved):
    dataset = load(saved(x=ROWS / 2, y=[("FALSE", "TRUE", "0", "1")[n % 4] for n in ROWS]))
    np.testing.assert_array_equal(dataset.y, ROWS % 2)


def test_a_table_with_booleans_has_the_digest_that_saved_sweeps_hold(saved):
    """Folders of format 2 read true and false as two categories, as no and yes still are."""
    words = [np.take(pair, ROWS % 3 // 2) for pair in (["false", "true"], ["no", "yes"])]
    assert len({load(saved(x=column, y=ROWS / 2)).sha256 for column in words}) == 1
