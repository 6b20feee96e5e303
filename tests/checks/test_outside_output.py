import numpy as np
import pandas as pd
import pytest

from cpstat import Evidence, audit, check_coverage, check_uniformity
from tests.reference.tolerance import margin

ACCUSATIONS = ("violated", "conservative", "miscalibrated")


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


@pytest.mark.parametrize("n", [9, 28, 300])
@pytest.mark.parametrize("told", [False, True])
def test_valid_intervals_are_rarely_accused(n, told):
    rng, runs, alarms = np.random.default_rng(2), 400, 0
    for _ in range(runs):
        q = np.sort(abs(rng.normal(size=n)))[-((n + 1) // 10)]
        evidence = Evidence.from_intervals(
            rng.normal(size=500), -q, q, alpha=0.1, n_calibration=n if told else None
        )
        alarms += check_coverage(evidence).verdict in ACCUSATIONS
    assert alarms / runs < 0.05 + margin(0.05, runs)
