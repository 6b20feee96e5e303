import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

import cpstat
from cpstat.cli.commands.reproduce import reproduce_command


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_failing_claim_is_shown_as_failing_everywhere(instant, tmp_path):
    result = cpstat.reproduce("wang2023", tmp_path, random_state=1)
    assert result["small"].holds is False
    assert "\nfails " in repr(result)
    assert result.to_frame()["holds"].tolist() == [False]
    assert json.loads((tmp_path / "claims.json").read_text())[0]["holds"] is False
    page = (tmp_path / "index.html").read_text("utf-8")
    assert '<tr class="fails"' in page
    assert "0 held, 1 failed" in page
    assert "<small>" not in page


def test_a_second_run_replaces_only_its_own_files(instant, tmp_path):
    out = tmp_path / "new" / "nested"
    cpstat.reproduce("wang2023", out)
    (out / "notes.txt").write_text("mine")
    cpstat.reproduce("wang2023", out, random_state=1)
    assert sorted(os.listdir(out)) == ["claims.json", "figure-1.png", "index.html", "notes.txt"]
    assert (out / "notes.txt").read_text() == "mine"
    assert json.loads((out / "claims.json").read_text())[0]["holds"] is False


@pytest.mark.parametrize(
    ("file", "text", "out", "message"),
    [
        ("data.csv", "1", "data.csv", "is a file"),
        ("data.csv", "1", "data.csv/inside", "is a file"),
        ("index.html", "my site", ".", "not from a reproduction of wang2023"),
        ("index.html", "<title>cpstat reproduction of linusson2017</title>", ".", "not from a"),
        ("claims.json", "[]", ".", "already holds claims.json"),
        ("figure-1.png", "mine", ".", "already holds figure-1.png"),
        ("index.html/inside", "", ".", "not a plain, writable file"),
        ("data.csv", "1", "", "is empty"),
        ("data.csv", "1", "new/" + "x" * 300, "Cannot write"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_folder_is_refused_before_any_work(
    instant, tmp_path, monkeypatch, file, text, out, message
):
    monkeypatch.chdir(tmp_path)
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(text)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        cpstat.reproduce("wang2023", out)
    assert not instant
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("step", "calls"), [("write_bytes", 1), *(("replace", k) for k in range(6))]
)
def test_a_failure_while_writing_leaves_the_earlier_run_whole(
    instant, tmp_path, monkeypatch, step, calls
):
    cpstat.reproduce("wang2023", tmp_path)
    before, real, seen = contents(tmp_path), getattr(Path, step), []

    def fail_once(*arguments):
        seen.append(arguments)
        if len(seen) == calls + 1:
            raise OSError("No space left on device")
        return real(*arguments)

    monkeypatch.setattr(Path, step, fail_once)
    with pytest.raises(OSError, match="No space"):
        cpstat.reproduce("wang2023", tmp_path, random_state=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paper": "wang"}, "Use 'linusson2017', 'wang2023'"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_arguments_are_named_and_make_no_folder(instant, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        cpstat.reproduce(**{"paper": "wang2023", "out": tmp_path / "out"} | options)
    assert not instant
    assert not contents(tmp_path)


def test_the_command_uses_every_core_and_reports_a_failed_claim_with_status_0(instant, tmp_path):
    run = CliRunner().invoke(reproduce_command, ["wang2023", "--out", str(tmp_path), "--seed", "4"])
    assert run.exit_code == 0
    assert "0 held, 1 failed" in run.stdout
    assert str(tmp_path / "index.html") in run.stdout
    assert [(r.seed, r.n_jobs, r.progress) for r in instant] == [(4, -1, True)]


def test_the_quiet_command_prints_nothing(instant, tmp_path):
    options = ["--quiet", "--quick", "--jobs", "1"]
    run = CliRunner().invoke(reproduce_command, ["wang2023", "--out", str(tmp_path), *options])
    assert (run.exit_code, run.output) == (0, "")
    assert [(r.n_jobs, r.progress) for r in instant] == [(1, False)]
    assert "This is a quick run" in (tmp_path / "index.html").read_text("utf-8")


def test_the_command_exits_with_2_on_a_bad_folder(instant, tmp_path):
    (tmp_path / "file").touch()
    run = CliRunner().invoke(reproduce_command, ["wang2023", "--out", str(tmp_path / "file")])
    assert run.exit_code == 2
    assert "is a file. Name a folder." in run.stderr
    assert not instant
