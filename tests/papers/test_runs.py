"""Both papers from end to end, at the tiny sizes of conftest.py."""

import json
import pickle
from dataclasses import FrozenInstanceError

import matplotlib.pyplot as plt
import numpy as np
import pytest

import cpstat
from cpstat.papers import linusson2017, wang2023
from cpstat.papers.linusson2017 import Rows, Splits, _describe, one_split, paper_claims
from cpstat.papers.runner import Runner
from cpstat.papers.wang2023 import METHODS, Size, compare_methods, why_not_r


@pytest.fixture(scope="module")
def linusson(tmp_path_factory):
    out = tmp_path_factory.mktemp("linusson")
    return cpstat.reproduce("linusson2017", out, quick=True), out


@pytest.fixture(scope="module")
def wang(tmp_path_factory):
    """As on a machine without R."""
    out = tmp_path_factory.mktemp("wang")

    def no_r(*arguments):
        raise ImportError("No R")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpstat.RForestRegressor, "fit", no_r)
        return cpstat.reproduce("wang2023", out, quick=True), out


@pytest.mark.parametrize("paper", ["linusson", "wang"])
def test_the_folder_holds_what_the_result_does(paper, request):
    result, out = request.getfixturevalue(paper)
    claims = json.loads((out / "claims.json").read_text())
    assert claims == result.to_dict()["claims"]
    assert len({claim["name"] for claim in claims}) == len(claims) == len(result.to_frame())
    for claim in claims:
        assert {"claim", "paper", "measured", "holds"} <= claim.keys()
        assert claim["measured"]["low"] <= claim["measured"]["value"] <= claim["measured"]["high"]
    for figure in result.figures:
        assert (out / f"figure-{figure.name}.png").read_bytes().startswith(b"\x89PNG")
    page = (out / "index.html").read_text("utf-8")
    assert page.count("<img") == len(result.charts)
    assert "This is a quick run" in page


def test_every_panel_of_figures_1_to_7_is_drawn(linusson):
    result = linusson[0]
    assert [len(figure.charts) for figure in result.figures[:7]] == [2, 2, 3, 2, 4, 9, 9]
    figure = result.plot(3)
    assert [axes.get_title("left")[:3] for axes in figure.axes] == ["(a)", "(b)", "(c)"]
    plt.close(figure)
    with pytest.raises(ValueError, match="figure='8' is unknown"):
        result.plot(8)


def test_a_quick_run_does_not_judge_claims_about_the_papers_sizes(linusson, wang):
    claims = [linusson[0][f"area_{trees}"] for trees in (1, 21, 100)]
    # At these sizes the deflated interval's bound is 100%, which says nothing.
    claims += [wang[0][name] for name in ("stable_scikit_learn", "theorem_11", "theorem_10")]
    for claim in claims:
        assert claim.holds is None
        assert "too small to judge" in claim.rule


def test_the_result_is_frozen_and_can_be_pickled(wang):
    result = wang[0]
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    with pytest.raises(FrozenInstanceError):
        result.claims[0].holds = True
    with pytest.raises(KeyError, match="theorem_9"):
        result["unknown"]


def test_the_page_says_when_rs_forest_is_left_out(wang):
    result, out = wang
    assert "forest is left out" in (out / "index.html").read_text("utf-8")
    assert not [claim for claim in result.claims if claim.name.endswith("_r")]


def test_neither_workers_nor_r_change_the_scikit_learn_numbers(wang):
    found = wang2023.run(wang2023.QUICK, Runner(seed=0, n_jobs=2))
    own = [claim.to_dict() for claim in found.claims if not claim.name.endswith("_r")]
    assert own == wang[0].to_dict()["claims"]
    assert found.figures[1].to_dict() == wang[0].figures[1].to_dict()
    assert len(found.claims) - len(own) == (0 if why_not_r() else 4)


def test_repeats_differ_by_seed_and_number_but_not_by_what_else_is_run(capsys):
    draw = np.random.Generator.random
    alone = Runner(0).repeat({"a": (draw, 2)})
    assert capsys.readouterr().err == ""
    together = Runner(0, progress=True).repeat({"b": (draw, 2), "a": (draw, 2), "a: R": (draw, 2)})
    assert "0/6" in capsys.readouterr().err
    assert alone["a"] == together["a"] == together["a: R"]
    assert len({*alone["a"], *together["b"], *Runner(1).repeat({"a": (draw, 2)})["a"]}) == 6


def test_the_papers_claims_fail_when_its_learners_are_swapped():
    plan, rng = linusson2017.Plan(1, 400, 99, 1000), np.random.default_rng(0)
    split = one_split(plan, rng)
    swapped = split | {"SVM": split["1 tree"], "1 tree": split["SVM"]}
    # Copies of one split save time; the gaps are far beyond the noise that they hide.
    honest, wrong = (
        {claim.name: claim.holds for claim in paper_claims(Splits(plan, [each] * 3))}
        for each in (split, swapped)
    )
    assert honest["invalid_high"] is honest["snf"] is True
    assert wrong["svm"] is wrong["svm_low"] is wrong["area_falls"] is False


def test_excess_size_is_what_a_calibrated_threshold_would_save():
    # No true label is below 0.3, so the 40 sets can lose two of them, and the 10 wrong ones at 0.2.
    p = np.c_[np.linspace(0.3, 1, 40), np.repeat([0.2, 0.01], [10, 30])]
    found = _describe(p, Rows(None, None, None, np.zeros(40, dtype=int)))
    assert (found["low"], found["size"]) == (0, 50 / 40)
    assert found["excess"] == pytest.approx(12 / 40)


def test_the_table_has_every_row_of_the_poster_with_its_cost():
    found = compare_methods(Size(n=12, trees=25, repeats=1), 100, True, np.random.default_rng(0))
    assert METHODS.keys() <= found.keys()
    widths = [found[name]["width"] for name in ("theorem_10", "zhang", "theorem_11", "theorem_9")]
    assert np.all(np.diff(widths) > 0)
    assert found["jackknife_plus"]["trees"] == 13 * found["theorem_11"]["trees"] == 13 * 25
