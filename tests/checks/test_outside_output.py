import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cpstat import Evidence, audit, check_coverage, check_uniformity, read_audit
from cpstat.evidence import Method
from tests.reference.tolerance import assert_level

REJECTIONS = ("violated", "conservative", "miscalibrated")


def intervals(errors, m=1000, **options):
    y = np.random.default_rng(0).permutation(np.arange(m) < errors) * 2.0
    return Evidence.from_intervals(y, -1, np.ones(m), alpha=0.1, **options)


def test_intervals_are_closed_and_may_be_infinite_or_empty():
    lower, upper = [0, -np.inf, 2, 5, np.inf], [1, np.inf, np.inf, 4, np.inf]
    evidence = Evidence.from_intervals([1, 7, 1, 4.5, 0], lower, upper, alpha=0.1)
    assert evidence.covered.tolist() == [True, True, False, False, False]
    assert evidence.sizes.tolist() == [1, np.inf, np.inf, 0, 0]
    assert "1 intervals have lower above upper" in audit(evidence).notes[0]


@pytest.mark.parametrize(
    ("sets", "classes"),
    [
        ([["b"], [], ["a", "c"], {"c"}], None),
        (np.array([[0, 1, 0], [0, 0, 0], [1, 0, 1], [0, 0, 1]]), None),
        ([[0, 0, 1], [0, 0, 0], [1, 1, 0], [1, 0, 0]], ["c", "a", "b"]),
        (
            np.array([[0, 1, 0], [0, 0, 0], [1, 0, 1], [0, 0, 1]], dtype=bool)[:, :, None],
            list("abc"),
        ),
        (
            pd.DataFrame(
                {"c": [0, 0, 1, 1], "b": [1, 0, 0, 0], "a": [0, 0, 1, 0]}, index=[9, 3, 1, 0]
            ),
            None,
        ),
    ],
)
def test_sets_in_every_usual_form(sets, classes):
    evidence = Evidence.from_sets(pd.Categorical(list("bacb")), sets, alpha=0.1, classes=classes)
    assert evidence.covered.tolist() == [True, False, True, False]
    assert evidence.sizes.tolist() == [1, 0, 2, 1]


def test_lists_of_zeros_and_ones_are_labels_unless_they_cannot_be():
    assert Evidence.from_sets([0, 1], [[0, 1], [0]], alpha=0.1).covered.tolist() == [True, False]
    flags = [[False, True], [False, True]]
    assert Evidence.from_sets([0, 1], flags, alpha=0.1).covered.tolist() == [False, True]
    assert Evidence.from_sets([0, 1], [[0, 1], [1, 1]], alpha=0.1).covered.tolist() == [False, True]
    with pytest.raises(ValueError, match="could be labels or"):
        Evidence.from_sets([0, 1], [[0, 1], [1, 0]], alpha=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Evidence.from_intervals([1, 2], [3, 3], [0, 0], alpha=0.1), "Swap"),
        (lambda: Evidence.from_intervals([1, 2], [0, np.nan], 3, alpha=0.1), "lower has 1 missing"),
        (lambda: Evidence.from_intervals([1, 2], [0, 0, 0], 3, alpha=0.1), "3 values for the 2"),
        (lambda: Evidence.from_intervals([1, 2], 0, 3, alpha=90), r"alpha=0\.1"),
        (lambda: Evidence.from_sets(["a"], ["a,b"], alpha=0.1), "list of labels"),
        (lambda: Evidence.from_sets(["1"], [[1, 2]], alpha=0.1), "Spell them alike"),
        (lambda: Evidence.from_sets([1, 2], np.eye(2, 3), alpha=0.1), "Pass classes"),
        (lambda: Evidence.from_sets([0, 1], np.full((2, 2), 0.5), alpha=0.1), "only true"),
        (lambda: intervals(1, X_calibration=np.eye(3)), "give both"),
    ],
)
def test_bad_output_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("errors", "verdict"), [(100, "consistent"), (150, "violated"), (40, "conservative")]
)
def test_a_known_calibration_size_gives_a_verdict(errors, verdict):
    assert audit(intervals(errors, n_calibration=1000)).verdict == verdict


def test_an_unknown_calibration_size_says_what_can_still_be_concluded():
    assert audit(intervals(105)).verdict == "consistent"
    assert audit(intervals(500)).verdict == "violated"
    result = audit(intervals(180))
    assert result.verdict == "inconclusive"
    assert "calibration size" in result.headline
    rows = int(result.advice[0].split("With about ")[1].split()[0])
    assert audit(intervals(180, n_calibration=rows)).verdict == "violated"
    assert audit(intervals(180, n_calibration=rows // 2)).verdict != "violated"


def test_uniformity_is_withheld_without_a_calibration_size():
    evidence = Evidence.from_p_values(np.random.default_rng(1).random(500))
    check = check_uniformity(evidence)
    assert (check.pvalue, check.verdict) == (None, "inconclusive")
    assert "band" not in audit(evidence).charts[0].caption


@pytest.mark.parametrize("n", [9, pytest.param(28, marks=pytest.mark.measured), 300])
@pytest.mark.parametrize("told", [False, True])
def test_valid_intervals_are_rarely_rejected(n, told):
    rng, runs, alarms = np.random.default_rng(2), 1_000, []
    for _ in range(runs):
        q = np.sort(abs(rng.normal(size=n)))[-((n + 1) // 10)]
        evidence = Evidence.from_intervals(
            rng.normal(size=500), -q, q, alpha=0.1, n_calibration=n if told else None
        )
        alarms.append(check_coverage(evidence).verdict in REJECTIONS)
    assert_level(alarms)


def by_class(m=1000):
    rng = np.random.default_rng(0)
    y, own = rng.choice(["cat", "dog"], m), rng.random(m)
    return y, own, {label: np.where(y == label, own, own / 20) for label in ("dog", "cat")}


def test_each_label_picks_its_own_p_value():
    y, own, columns = by_class()
    table = pd.DataFrame(columns)
    for p, classes in (
        (table, None),
        (table.to_numpy(), list(table)),
        (table.values[:, ::-1], None),
    ):
        evidence = Evidence.from_p_values(p, y=y, classes=classes, independent=True)
        assert (evidence.p_values == own).all()
        assert (evidence.sizes == (own > 0.1)).all()
    assert audit(evidence).verdict == "consistent"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"p": np.full((2, 2), 0.5)}, "give the true labels as y"),
        ({"p": [0.5, 0.5], "y": [0, 1]}, "leave them out"),
        ({"p": np.full((2, 3), 0.5), "y": [0, 1]}, "Pass classes"),
        ({"p": np.full((2, 2), 0.5), "y": [0, 1], "classes": ["0", "1"]}, "Spell them alike"),
        ({"p": [[0.5, 2], [0.5, 0.5]], "y": [0, 0], "classes": [0, 1]}, "between 0 and 1"),
    ],
)
def test_p_values_by_class_that_cannot_be_matched_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Evidence.from_p_values(**arguments)


@pytest.mark.parametrize("language", ["python", "r", "cli"])
def test_outside_output_is_claimed_and_its_advice_names_no_option(language):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2000, 1)), rng.normal(size=2000)
    labels, given = np.where(X[:, 0] > 1, "rare", "usual"), {"alpha": 0.1, "X": X}
    for evidence in (
        Evidence.from_intervals(noise * np.exp(X[:, 0]), -2, 2, **given),
        Evidence.from_sets(labels, [["usual"]] * 2000, **given),
        Evidence.from_scores(X[::-1, 0] - 0.7, X[:, 0], X_calibration=X - 0.7, **given),
        Evidence.from_p_values(rng.random(2000) * np.where(X[:, 0] > 1, 0.2, 1), **given),
    ):
        report = audit(replace(evidence, method=Method(language=language)))
        assert report.guarantee.kind == "claimed"
        assert "in the tool that made this output" in " ".join(report.advice)
        for text in (repr(report), report.to_json(), report.to_html(), report._repr_html_()):
            assert not re.search(
                r"(?i:\bproved)|mondrian|nonconformity|InductiveCP|weights ?=", text
            )


def test_outside_output_stored_as_proved_opens_as_claimed(tmp_path):
    report = audit(intervals(100))
    (tmp_path / "old.json").write_text(report.to_json().replace('"claimed"', '"finite-sample"'))
    assert read_audit(tmp_path / "old.json").to_dict() == report.to_dict()
