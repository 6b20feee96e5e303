"""When copies of rows flatter the calibration, the user says what they are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cpstat.studies.compare import Trials

FIT = "--target y --model extra-trees --trees 5"
COMMANDS = {
    "audit": f"audit twice.csv {FIT}",
    "predict": f"predict twice.csv {FIT} --new twice.csv --out out.csv",
    "compare": f"compare twice.csv {FIT} --method inductive --method recalibrated --splits 2",
}


@pytest.fixture(autouse=True)
def once(cli):
    """600 records in once.csv. twice.csv has 180 of them again, each under a new number."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b", "w"]).abs()
    frame["y"] = frame.a + rng.normal(size=600)
    frame.to_csv("once.csv", index_label="id")
    pd.concat([frame, frame[:180]], ignore_index=True).to_csv("twice.csv", index_label="id")
    return frame


@pytest.mark.parametrize("command", COMMANDS)
def test_the_command_stops_and_asks_before_it_writes_or_compares(cli, monkeypatch, command):
    monkeypatch.setattr(Trials, "run", lambda *_: pytest.fail("The long run began."))
    printed = cli(COMMANDS[command], status=2)
    assert "of the rows have an exact copy" in printed
    assert "--copies repeats" in printed
    assert "--copies separate" in printed
    assert "pass groups" not in printed
    assert {path.name for path in Path().iterdir()} == {"once.csv", "twice.csv"}


@pytest.mark.parametrize("command", COMMANDS)
def test_separate_observations_go_on_without_the_warning(cli, command):
    printed = cli(f"{COMMANDS[command]} --copies separate")
    assert "Wrote" in printed
    assert "repeats of one record" not in printed


@pytest.mark.parametrize("flags", ["", "--weights w"])
def test_without_repeats_every_new_row_gets_the_clean_file_s_numbers(cli, flags):
    cli(f"predict once.csv {FIT} {flags} --new twice.csv --out clean.csv")
    printed = cli(f"{COMMANDS['predict']} {flags} --copies repeats")
    assert "twice.csv: dropped 180 repeats" in printed
    assert Path("out.csv").read_text() == Path("clean.csv").read_text()
    assert pd.read_csv("out.csv").id.tolist() == list(range(780))


def test_repeats_go_before_the_split_and_are_counted(evidence_of):
    clean, expected = evidence_of(f"once.csv {FIT} --by b")
    evidence, given = evidence_of(f"twice.csv {FIT} --by b --copies repeats")
    assert evidence.p_values.tolist() == clean.p_values.tolist()
    assert given["by"]["b"].tolist() == expected["by"]["b"].tolist()
    assert (given["source"]["Rows read"], given["source"]["Rows dropped"]) == (780, 180)


def test_test_rows_that_repeat_training_rows_go_too(cli, evidence_of, once):
    once[:400].to_csv("train.csv", index=False)
    once[300:].to_csv("test.csv", index=False)
    evidence, _ = evidence_of(f"train.csv --test test.csv {FIT} --copies repeats")
    assert evidence.y.tolist() == once.y[400:].tolist()
    printed = cli(f"audit train.csv --test train.csv {FIT} --copies repeats", status=2)
    assert "leaves none to test on" in printed


def test_outside_output_has_no_calibration_to_flatter(cli):
    printed = cli("audit twice.csv --target y --lower a --alpha 0.1 --copies repeats", status=2)
    assert "--copies has no use" in printed


def test_spambase_s_copies_are_separate_messages(cli):
    printed = cli("compare --example spambase --method inductive --trees 5 --splits 2")
    assert "Wrote comparison.html" in printed
    assert "exact copy" not in printed
