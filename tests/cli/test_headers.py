"""A first line of data is never taken for a header, and an odd header still gets through."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIT = "--model linear --out out.csv"


@pytest.fixture
def frame(cli):
    values = np.random.default_rng(0).normal(size=(80, 3)).round(4)
    frame = pd.DataFrame(values, columns=["a", "y", "b"])
    frame.to_csv("named.csv", index=False)
    frame.to_csv("bare.csv", index=False, header=False)
    frame.to_excel("bare.xlsx", index=False, header=False)
    return frame


@pytest.mark.parametrize(
    "first",
    ["1.5,2,3", "0,0,1", "NA,2,3", "1.5,,3"],
)
def test_a_first_line_of_numbers_is_refused(load, first):
    with pytest.raises(ValueError, match=r"line 1 looks like data.*--no-header.*--header"):
        load(f"{first}\n4,5,6\n7,8,9\n", first[-1])


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,a\n4.9,3,a\n6,2,b\n",
        "P1,2024-01-05,a\nP2,2024-01-06,a\nP3,2024-01-09,b\n",
        "red,big,a\nred,small,a\nblue,big,b\n",
    ],
)
def test_a_first_line_with_words_is_refused_if_the_rest_is_like_it(load, text):
    with pytest.raises(ValueError, match="line 1 looks like data"):
        load(text, "a")


@pytest.mark.parametrize(
    "command",
    [
        "audit bare.xlsx --target y",
        "audit named.csv --target y --test bare.csv",
        "audit named.csv --target y --test named.csv --shift-to bare.csv",
        "audit bare.csv --target y --lower a --alpha 0.1",
        "predict named.csv --target y --new bare.csv --out out.csv",
        "compare bare.csv --target y",
        "crosscheck bare.csv --target y",
    ],
)
def test_every_file_of_every_command_is_checked(cli, frame, command):
    assert "1 looks like data" in cli(command, status=2)


@pytest.mark.parametrize("name", ["bare.csv", "bare.xlsx"])
def test_without_a_header_every_row_is_read(load, frame, name):
    (sample,) = load(Path(name), "column2", header=False).samples
    assert sample.y.tolist() == frame.y.tolist()
    assert sample.X.to_dict("list") == {"column 1": list(frame.a), "column 3": list(frame.b)}


def test_a_lone_column_of_p_values_needs_no_header(cli, evidence_of):
    Path("p.txt").write_text("0.25\n0.5\n0.75\n")
    assert "--no-header" in cli("audit p.txt --p-values p --alpha 0.1", status=2)
    evidence, _ = evidence_of("p.txt --no-header --p-values column1 --alpha 0.1")
    assert evidence.p_values.tolist() == [0.25, 0.5, 0.75]


@pytest.mark.parametrize("columns", [["a", "y", "b"], ["a", "b"]])
def test_new_rows_line_up_with_or_without_the_target(cli, frame, columns):
    cli(f"predict named.csv --target y --new named.csv {FIT}")
    expected = pd.read_csv("out.csv").upper
    frame[columns].to_csv("new.csv", index=False, header=False)
    printed = cli(f"predict bare.csv --no-header --target column2 --new new.csv {FIT}")
    assert pd.read_csv("out.csv").upper.tolist() == expected.tolist()
    assert ("all but the target" in printed) == (len(columns) == 2)


def test_columns_that_cannot_line_up_are_refused(cli, frame):
    frame.assign(more=1).to_csv("new.csv", index=False, header=False)
    command = f"predict bare.csv --no-header --target column2 --new new.csv {FIT}"
    assert "new.csv has 4 columns, and the training file has 3" in cli(command, status=2)
    assert "given 2 times" in cli(f"{command} --header", status=2)


@pytest.mark.parametrize(
    ("header", "labels", "flags"),
    [
        (["400.5", "fat", "402.5"], False, ""),
        (["2019", "class", "2020"], True, ""),
        (["2019", "2021", "2020"], False, "--header"),
    ],
)
def test_years_and_wavelengths_can_name_columns(cli, frame, header, labels, flags):
    if labels:
        frame["y"] = np.where(frame.y > 0, "up", "down")
    frame.set_axis(header, axis=1).to_csv("train.csv", index=False)
    frame.set_axis(header, axis=1).drop(columns=header[1]).to_csv("new.csv", index=False)
    cli(f"predict train.csv --target {header[1]} --new new.csv --all-columns {flags} {FIT}")
    assert pd.read_csv("out.csv")[header[0]].tolist() == frame.a.tolist()


def test_a_target_named_after_one_of_its_labels_is_a_header(load):
    text = "sender,spam\nknown,spam\nnew,ham\nnew,spam\n"
    assert load(text, "spam").samples[0].y.tolist() == ["spam", "ham", "spam"]
