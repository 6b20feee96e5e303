"""Which rows and columns are used, as what, and how they are split."""

import numpy as np
import pandas as pd
import pytest

from cpstat import datasets
from cpstat.cli.runs.problem import Sample, split


def with_target(values):
    return pd.DataFrame({"x": np.arange(len(values)) % 7, "y": values}).to_csv(index=False)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b", "c"] * 10, "classification"),
        ([True, False] * 15, "classification"),
        ([0, 1, 2] * 10, "classification"),
        ([0.5, 1.5] * 15, "classification"),
        ([0.5, 1.5, 2.5] * 10, "regression"),
        (list(range(100, 130)), "regression"),
    ],
)
def test_the_task_follows_the_target(load, values, task):
    assert load(with_target(values)).task == task


@pytest.mark.parametrize("gap", ["", "NA", "NaN"])
@pytest.mark.parametrize("values", [["a", "b", "a"], [1.5, 2.5, 4.0]])
def test_rows_without_a_target_are_dropped_and_counted(load, gap, values):
    problem = load(with_target([values[0], gap, *values[1:]]))
    assert problem.samples[0].y.tolist() == values
    assert problem.samples[0].X["x"].tolist() == [0, 2, 3]
    assert (problem.rows_read, problem.rows_dropped) == (4, 1)
    assert "data.csv: dropped 1 row with no 'y' (line 3)." in problem.notes


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a"] * 6, "one value"),
        (["yes", "no", "Yes", "no"], "line 4.*only in case"),
        (["yes", "no", "yes.", "no"], "line 4.*full stop"),
        (["yes", "no", "\uff59\uff45\uff53", "no"], "line 4.*Spell them alike"),
        (["null", "shift"] * 3, "could be a label or a missing target"),
        ([1.5, 2.5, 3.5, "2.5x"], "line 5.*not a number"),
        ([f"name {letter}" for letter in "abcdef"], "6 classes in 6 rows"),
        (["2024-01-01", "2024-01-02"], "holds dates"),
    ],
)
def test_doubtful_targets_are_refused(load, values, message):
    with pytest.raises(ValueError, match=message):
        load(with_target(values))


def test_a_label_that_looks_missing_can_be_kept(load):
    problem = load(with_target(["NA", "EU"] * 3), roles={"text": ("y",)})
    assert problem.samples[0].y.tolist() == ["NA", "EU"] * 3


def test_identifiers_are_left_out_unless_kept(load, patients):
    text = patients.assign(patient_id=range(len(patients))).to_csv(index=False)
    assert "patient_id" not in load(text, "outcome").samples[0].X
    assert "patient_id" in load(text, "outcome", roles={"keep": ("patient_id",)}).samples[0].X


def test_notes_quote_no_cell_of_a_feature(load, patients):
    frame = patients.assign(doctor=[f"Dr Secret{i % 50}" for i in patients.index], fee="$4321")
    notes = " ".join(load(frame.to_csv(index=False), "outcome").notes)
    assert "'doctor' is text with 50 different values" in notes
    assert "'fee' was read as numbers in $" in notes
    assert "Secret" not in notes
    assert "4321" not in notes


def test_test_columns_are_matched_by_name_and_typed_as_in_training(load):
    train, test = load("x,z,y\n1,u,a\n2,v,b\n3,7,b\n", test="Y,extra,Z,X\nb,0,7,5\n").samples
    assert list(test.X) == list(train.X)
    assert test.X.iloc[0].tolist() == [5.0, "7"]


@pytest.mark.parametrize(
    ("test", "message"),
    [("z,y\n1,a\n", "test.csv has no column 'x'"), ("x,y\n1,0\n2,1\n", "Code them alike")],
)
def test_a_test_file_that_does_not_fit_is_refused(load, test, message):
    with pytest.raises(ValueError, match=message):
        load("x,y\n1,a\n2,b\n", test=test)


def test_a_missing_group_is_refused_and_shared_groups_are_reported(load):
    text, roles = "g,x,y\np,1,a\nq,2,b\n", {"groups": "g"}
    with pytest.raises(ValueError, match=r"line 4.*group is missing"):
        load(text + ",3,a\n", roles=roles)
    assert "shares 1 group" in str(load(text, test="g,x,y\nq,5,a\nr,6,b\n", roles=roles).notes)


def test_splits_are_shuffled_and_not_stratified():
    sample = Sample(pd.DataFrame({"x": range(200)}), pd.Series([0] * 100 + [1] * 100), None)
    splits = [split(sample, 0.25, seed) for seed in range(200)]
    train, test = splits[0]
    assert sorted([*train.X["x"], *test.X["x"]]) == list(range(200))
    assert (test.y == (test.X["x"] >= 100)).all()
    # The hypergeometric count has mean 25 and variance 9.4. Stratifying would fix it at 25.
    ones = [test.y.sum() for _, test in splits]
    assert np.mean(ones) == pytest.approx(25, abs=1)
    assert np.var(ones) == pytest.approx(9.4, abs=3)


def test_no_group_straddles_the_split():
    groups = np.arange(200) % 40
    train, test = split(Sample(pd.DataFrame({"g": groups}), pd.Series(groups), groups), 0.25, 0)
    assert set(train.groups).isdisjoint(test.groups)
    assert len(set(test.groups)) == 10
    assert test.X["g"].tolist() == test.groups.tolist()


@pytest.mark.parametrize("name", datasets.TARGETS)
def test_real_data_survive_a_trip_through_csv(load, name):
    X, y = (part[::5].reset_index(drop=True) for part in datasets.load(name))
    sample = load(X.join(y).to_csv(index=False), y.name).samples[0]
    # One level of Ames is padded, and padding is removed.
    assert sample.X.to_dict("list") == X.astype(object).replace("WD ", "WD").to_dict("list")
    assert sample.y.tolist() == y.tolist()
