import json
import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace
from html import unescape
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import cpstat
from cpstat.report.charts import Chart, Layer
from cpstat.report.plots import image
from cpstat.report.text import percent
from cpstat.results.stability import StabilityBound
from tests.reference.learners import Slope, Votes, line, three_classes

HOSTILE = "<script>alert(1)</script> $x_$ =1+1 費用"


@pytest.fixture(scope="module")
def model():
    return cpstat.CrossCP(Votes(), random_state=0).fit(
        *three_classes(400, np.random.default_rng(0))
    )


@pytest.fixture(scope="module")
def evidence(model):
    return model.evaluate(*three_classes(400, np.random.default_rng(1)))


@pytest.fixture(scope="module")
def result(evidence):
    return cpstat.audit(evidence, notes=[HOSTILE], source={HOSTILE: HOSTILE, "Limit": np.inf})


@pytest.fixture(scope="module")
def page(result):
    return result.to_html()


def test_the_page_is_self_contained_and_has_every_part(result, page):
    assert all(a.startswith(("data:", "#")) for a in re.findall(r'(?:src|href)="([^"]*)"', page))
    first_screen, rest = unescape(page).split("Calibration and size")
    for text in (result.headline, result.guarantee.statement, *result.guarantee.conditions):
        assert text in first_screen
    assert f"covered {percent(result['coverage'].statistic)}" in first_screen
    for answer in result.answers.values():
        assert answer.text in first_screen
    methods = (sentence for check in result.checks for sentence in check.method.split(". "))
    for text in ("Error curve", "Set sizes", "Data hash", *methods):
        assert text in rest


def test_users_text_stays_text(result, page):
    for html in (page, result._repr_html_()):
        assert "<script>" not in html
        assert HOSTILE in unescape(html)
    chart = Chart(HOSTILE, "", HOSTILE, "", (Layer("line", [0, 1], [0, 1], label=HOSTILE),))
    svg = image([chart]).decode()
    assert "<script>" not in svg
    assert unescape(svg).count(HOSTILE) == 3


def test_json_is_strict_and_gives_back_the_same_report(result, page, tmp_path):
    result.to_json(tmp_path / "audit.json")
    stored = json.loads((tmp_path / "audit.json").read_text(), parse_constant=pytest.fail)
    assert (stored["format_version"], stored["verdict"]) == (4, result.verdict)
    again = cpstat.read_audit(tmp_path / "audit.json")
    assert again == result
    assert again.provenance["Limit"] == np.inf
    with matplotlib.rc_context({"lines.linewidth": 9, "text.usetex": True}):
        assert again.to_html() == page


def holds(now, stored):
    """Whether everything that was stored is there, whatever has been added."""
    if isinstance(stored, dict):
        return all(holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(now, stored, strict=True))
    return now == stored


def test_an_audit_stored_in_format_1_still_opens_whole():
    path = Path(__file__).with_name("audit_format_1.json")
    stored, result = json.loads(path.read_text()), cpstat.read_audit(path)
    assert holds(json.loads(result.to_json()), stored | {"format_version": 4})
    assert stored["headline"] in unescape(result.to_html())
    assert (result.status, result.answers["usefulness"].status) == ("undecided", "undecided")
    assert result.certificate.covered / result.certificate.rows == result["coverage"].statistic
    for text in (result.to_markdown(), result.to_latex(), result.methods_text(), repr(result)):
        assert len(text) > 500


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "[]", "not a cpstat audit"),
        (lambda text: text.replace('"format_version": 4', '"format_version": 9'), "Upgrade"),
        (lambda text: text.replace('"status": "', '"status": "x'), "damaged"),
        (lambda text: text.replace('"headline"', '"title"'), "damaged"),
    ],
)
def test_other_files_are_refused(result, tmp_path, damage, message):
    (tmp_path / "audit.json").write_text(damage(result.to_json()))
    with pytest.raises(ValueError, match=message):
        cpstat.read_audit(tmp_path / "audit.json")


def test_a_failed_write_leaves_the_old_report(result, tmp_path):
    path = tmp_path / "audit.html"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        replace(result, headline="\ud800", charts=(), checks=result.checks[:1]).to_html(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_plots_leak_no_settings(result):
    before = dict(matplotlib.rcParams)
    for drawable in (result, *result.checks):
        figure = drawable.plot()
        assert [axes.get_title("left") for axes in figure.axes] == [
            c.title for c in drawable.charts
        ]
        plt.close(figure)
    assert dict(matplotlib.rcParams) == before


def test_results_are_frozen_and_convert(model, evidence, result):
    X, y = line(50, np.random.default_rng(2))
    sets, intervals = (
        model.predict_set(X),
        cpstat.InductiveCP(Slope()).fit(X, y).predict_interval(X),
    )
    for item in (sets, intervals, evidence, result, result.checks[0], result.guarantee):
        with pytest.raises(FrozenInstanceError):
            item.alpha = 0.5
        assert json.dumps(pickle.loads(pickle.dumps(item)).to_dict()) == json.dumps(item.to_dict())
        assert len(item.to_frame()) > 0
        assert 1 < len(repr(item).splitlines()) < 70
    with pytest.raises(ValueError, match="read-only"):
        evidence.p_values[0] = 0
    with pytest.raises(TypeError, match="frozen"):
        result.checks[0].details["errors"] = 0
    frame = result.to_frame()
    assert frame.columns.tolist() == [
        "name",
        "statistic",
        "pvalue",
        "verdict",
        "advice",
        "details",
        "adjusted_pvalue",
    ]
    assert frame["name"].tolist() == [check.name for check in result.checks]


@pytest.mark.parametrize(
    ("lower", "upper", "said", "drawn"),
    [
        ([-3], [4, 4 + 1e-15], "Every interval is 7 wide.", False),
        ([-1], [1, 2, 3, np.inf], "25% that are infinite", True),
        ([-np.inf], [np.inf], "Every interval is infinite.", False),
        ([-np.inf], [1, 2, 3], "their median upper bound is 2.", False),
    ],
)
def test_widths_are_said_and_drawn_only_if_they_vary(lower, upper, said, drawn):
    y, ends = np.random.default_rng(0).normal(size=400), (np.resize(e, 400) for e in (lower, upper))
    result = cpstat.audit(cpstat.Evidence.from_intervals(y, *ends, alpha=0.1))
    assert said in result.findings[-1]
    assert ("Interval widths" in [chart.title for chart in result.charts]) == drawn


@pytest.mark.parametrize(
    ("share", "text"),
    [(0.9, "90%"), (0.8976, "89.8%"), (0.99996, "99.996%"), (0, "0%"), (1, "100%")],
)
def test_percentages_never_round_to_certainty(share, text):
    assert percent(share) == text


def test_a_lower_bound_is_never_rounded_up():
    assert "at least 79.9%" in cpstat.Guarantee(0.79999, "finite-sample", ()).statement
    assert "at least 93%" in cpstat.Guarantee(1 - 0.07, "finite-sample", ()).statement


@pytest.mark.parametrize(("upper", "text"), [(0.9001, "90.1%"), (0.93, "93%"), (1.0, "100%")])
def test_an_upper_bound_is_never_rounded_down(upper, text):
    assert f"at most {text}." in cpstat.Guarantee(0, "none", (), upper).statement


def test_a_loss_of_coverage_is_never_rounded_down():
    bound = StabilityBound(0.05, ("step",), (1.0,), (0.05,), 0.1234, 100, "model")
    assert "1 - alpha - 0.124." in " ".join(repr(bound).split())


def test_reports_made_in_threads_are_the_same_and_leave_settings_alone():
    scores = np.random.default_rng(0).random((2, 300))
    result = cpstat.audit(cpstat.Evidence.from_scores(*scores, random_state=0))
    page, before, filters = result.to_html(), matplotlib.rcParams.copy(), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: result.to_html(), range(6))) == {page}
    assert (matplotlib.rcParams, warnings.filters) == (before, filters)
