"""The verdict is true of awkward tables. Tables share shapes, so that programs are reused."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics, model_selection

ROWS = 600
GRID = "--hidden=0 --seeds=1 --epochs=30 --learning_rate=0.03,0.1"


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def verdict(sweep):
    """Sweep a table, and give `best` from its summary with the text of its report."""

    def run(frame, flags="", test=None):
        frame.to_csv("table.csv", index=False)
        if test is not None:
            test.to_csv("test.csv", index=False)
            flags += " --test_data=test.csv"
        method = "mse" if frame.y.dtype == float else "log"
        summary, _ = sweep(f"--data=table.csv --method={method} {GRID} --overwrite {flags}")
        return summary["best"], Path("out/report.md").read_text("utf-8").replace("\\", "")

    return run


def linear(random, rows=ROWS):
    frame = pd.DataFrame(random.normal(size=(rows, 3)).round(4), columns=list("abc"))
    return frame.assign(y=2 * frame.a - frame.b + random.normal(size=rows))


def labelled(frame, above=0):
    return frame.assign(y=np.where(frame.y > above, "yes", "no"))


def with_dates(frame):
    return pd.concat(
        [pd.Series(pd.date_range("2020", periods=len(frame)), name="day"), frame], axis=1
    )


def held_out():
    return pd.read_csv("out/out_of_fold.csv")


def test_a_table_of_categories_is_scored_on_categories_that_it_knows(verdict, random):
    city = random.integers(12, size=ROWS)
    y = (city % 2 == 0) ^ (random.random(ROWS) < 0.05)
    best, report = verdict(pd.DataFrame({"city": [f"c{n}" for n in city], "y": y}))
    assert best["score"] == pytest.approx(np.mean(y == (city % 2 == 0)), abs=0.01)
    assert "learned nothing" not in report and "copies" not in report


def test_a_much_repeated_row_does_not_hide_what_was_learned(verdict, random):
    frame = linear(random)
    frame[:200] = -1.0
    _, report = verdict(labelled(frame, 4))
    assert held_out().fold[:200].nunique() == 5
    assert metrics.roc_auc_score(frame.y > 4, held_out().probability_yes) > 0.95
    assert "learned nothing" not in report


def test_copies_share_a_fold_and_are_counted(verdict, random):
    _, report = verdict(labelled(pd.concat([linear(random, ROWS // 2)] * 2)))
    assert held_out().fold[:300].tolist() == held_out().fold[300:].tolist()
    assert "300 rows look like copies" in report


def test_rows_at_the_mean_of_the_target_count(verdict, random):
    frame = linear(random)
    frame["y"] = 2.0 + (frame.y.rank() > 550) - (frame.y.rank() <= 50)
    best, _ = verdict(frame)
    expected = metrics.r2_score(held_out().actual, held_out().prediction)
    assert best["uncorrected_score"] == pytest.approx(expected, abs=1e-5)
    assert best["score"] == pytest.approx(expected, abs=0.02)


def test_one_misspelled_label_is_named_and_costs_no_folds(verdict, random):
    frame = labelled(linear(random))
    clean, report = verdict(frame)
    assert "occurs only" not in report
    frame.loc[7, "y"] = "yse"
    best, report = verdict(frame)
    assert held_out().fold.nunique() == 5
    assert best["score"] == pytest.approx(clean["score"], abs=0.02)
    assert "'yse' occurs only in data row 8, and may be a misspelling of 'yes'" in report


def test_unrelated_random_walks_are_not_found_to_be_related(verdict, random):
    walks = with_dates(pd.DataFrame(random.normal(size=(ROWS, 4)).cumsum(0), columns=list("abcy")))
    best, report = verdict(walks)
    assert held_out().fold.tolist() == (np.arange(ROWS) // 120).tolist()
    assert best["score"] < 0 and "blocks of time, by day" in report and "streaks" in report
    best, report = verdict(walks, "--split=random")
    assert best["interval"][0] > 0.2 and "They ignore day" in report
    assert "own order" in verdict(walks.drop(columns="day"), "--split=time")[1]


def test_dates_on_independent_rows_change_little(verdict, random):
    frame = linear(random)
    (plain, _), (dated, report) = verdict(frame), verdict(with_dates(frame))
    assert "blocks of time" in report and "streaks" not in report
    assert dated["interval"] == pytest.approx(plain["interval"], abs=0.02)


@pytest.mark.parametrize("weight", [0, 1e-14])
def test_a_row_without_weight_does_not_set_the_scale(verdict, random, weight):
    frame = linear(random).assign(w=1.0)
    frame.loc[5, ["a", "w"]] = 99999, weight
    verdict(frame, "--weight=w --target=y")
    slope = json.loads(Path("out/model.json").read_bytes())["coefficients"]["a"]
    assert slope == pytest.approx(2, abs=0.2)


def test_a_wild_cell_is_named_and_emptying_it_mends_the_score(verdict, random):
    frame = linear(random)
    frame.loc[5, "b"] = 99999
    assert "b is 99999 in data row 6" in verdict(frame)[1]
    frame.loc[5, "b"] = np.nan
    best, report = verdict(frame)
    assert best["score"] > 0.75 and "in data row" not in report


def test_rare_categories_score_as_ridge_does(verdict, random):
    frame = linear(random, 4000)
    for name in ("town", "agent", "council"):
        frame.insert(0, name, [*"vwxyz", *random.choice(["p", "q"], 3995)])
    best, _ = verdict(frame, "--epochs=5")
    x = pd.get_dummies(frame.drop(columns="y"))
    ridge = model_selection.cross_val_predict(linear_model.Ridge(), x, frame.y)
    assert best["score"] == pytest.approx(metrics.r2_score(frame.y, ridge), abs=0.015)


def test_a_leak_is_named_in_place_of_advice_on_rates(verdict, random):
    frame = labelled(linear(random))
    frame.insert(0, "closed", frame.y == "yes")
    best, report = verdict(frame)
    assert "closed alone gives y away" in report and "--ignore=closed" in report
    assert best["rate_cautions"] == [] and "grid's edge" not in report
    assert "away" not in verdict(frame, "--ignore=closed")[1]


def test_imbalance_is_named_with_a_remedy_that_works(verdict, random):
    frame = linear(random)
    frame = labelled(frame.assign(y=frame.y + 4 * random.normal(size=ROWS)), 7)
    _, report = verdict(frame)
    assert "--class_weight=balanced" in report and "learned nothing" not in report
    best, report = verdict(frame, "--class_weight=balanced", test=frame)
    assert best["balanced_accuracy"] > 0.62
    assert "imbalance" not in report and "the interval" not in report


def test_a_test_score_outside_the_interval_is_remarked(verdict, random):
    frame, fresh = linear(random), linear(random, 2000)
    assert "usual causes" not in verdict(frame, test=fresh)[1]
    _, report = verdict(frame, test=fresh.assign(y=fresh.y + 1))
    assert "below the interval. The usual causes" in report
    _, report = verdict(frame, test=fresh.assign(y=2 * fresh.a - fresh.b))
    assert "above the interval. The usual causes" in report
    _, report = verdict(labelled(frame), test=labelled(fresh[fresh.y.abs() > 4][:6]))
    assert "no more than chance explains" in report


@pytest.mark.parametrize("flags", ["--hidden=8", "--hidden=8 --activation=relu", "--hidden=0"])
def test_only_units_that_level_off_are_warned_against_on_a_long_tail(verdict, random, flags):
    frame = linear(random).assign(c=random.lognormal(size=ROWS).round(4))
    best, report = verdict(frame.assign(y=frame.y + 5 * frame.c), f"{flags} --optimizer=adam")
    assert best["long_tail"] and ("units level off" in report) == (flags == "--hidden=8")
