"""`cpstat compare` from end to end."""

import json
from pathlib import Path

import pytest

from cpstat.studies.compare import Trials

USUAL = "compare sold.csv --target price --splits 3 --json c.json"


@pytest.fixture(autouse=True)
def _no_drawing(houses, monkeypatch):
    monkeypatch.setattr("cpstat.report.plots.image", lambda charts: b"")


def stored():
    return json.loads(Path("c.json").read_text())


def numbers():
    return [(run["predictor"], run["coverage"], run["size"]) for run in stored()["runs"]]


def test_every_pairing_that_can_run_is_compared(cli):
    printed = cli(
        f"{USUAL} --method inductive --method oob --model linear --model forest --trees 20"
    )
    names = [row["predictor"] for row in stored()["summary"]]
    assert names == ["inductive/linear", "inductive/forest", "oob/forest"]
    assert "oob was not run with linear" in printed
    assert "Column 'house_id' was left out" in printed
    assert "oob/forest" in Path("comparison.html").read_text()


def test_the_same_command_resumes_and_then_tidies_up(cli, monkeypatch, tmp_path):
    command, real = (
        f"{USUAL} --model linear --mondrian town --shift-to new.csv --side signed",
        Trials.run,
    )
    cli(command)
    whole, files = numbers(), set(tmp_path.iterdir())

    def interrupted(self, name, predictor, number):
        if number == 3:
            raise KeyboardInterrupt
        return real(self, name, predictor, number)

    with monkeypatch.context() as patch:
        patch.setattr(Trials, "run", interrupted)
        assert "Run the same command" in cli(command, status=130)
    assert "Took 4 of 6 fits" in cli(command)
    assert (numbers(), set(tmp_path.iterdir())) == (whole, files)
    assert not list(tmp_path.glob("*.checkpoint"))


def test_r_s_file_with_a_title_gives_the_clean_file_s_numbers(cli, houses):
    command = f"{USUAL} --model linear --method inductive"
    cli(command)
    clean = numbers()
    text = (
        houses[0]
        .rename(columns={"price": "PRICE", "town": "<script>"})
        .to_csv(sep=";", decimal=",")
    )
    Path("sold.csv").write_text(f"\ufeffSales\n\n{text}\n\n", encoding="utf-8", newline="\r\n")
    cli(command)
    assert numbers() == clean


def test_under_a_shift_the_unweighted_method_is_passed_over(cli, houses):
    houses[0].assign(w=houses[0].area ** 3).to_csv("sold.csv", index=False)
    printed = cli(
        "compare sold.csv --target price --splits 20 --json c.json --model linear --weights w "
        "--method inductive --method cv-plus --folds 3"
    )
    weighted, plain = stored()["summary"]
    assert plain["verdict"] == "violated" != weighted["verdict"]
    assert "--weights does not apply to cv-plus" in printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--checkpoint notes.txt", "not a cpstat checkpoint"),
        ("--checkpoint sold.csv", "also an input file"),
        ("--rule zhang", "applies only to --method oob"),
        ("--method oob --model linear", "need --model forest"),
        ("--jobs 2 --scheduler unused", "Leave --jobs out"),
        ("--alpha 90", "0.1"),
        ("--model linear --merge nonsense --method aggregated", "merge='nonsense'"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(cli, tmp_path, flags, message):
    Path("notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli(f"{USUAL} {flags}", status=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
