"""A user's own check, and a guarantee with a null law of its own."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import cpstat
from cpstat import Evidence, audit
from tests.reference.tolerance import assert_level


def valid(seed, m=1_000):
    rng = np.random.default_rng(seed)
    covered = rng.random(m) > 0.1
    return Evidence.from_intervals(2.0 * ~covered, -1, 1, alpha=0.1, independent=True)


class OddRows(cpstat.Diagnostic):
    name, title, question = "odd_rows", "Odd rows", "subgroups"
    finding, advice = "Odd rows are covered less often.", "Ask who entered them."

    def measure(self):
        covered = self.evidence.covered
        self.pvalue = stats.fisher_exact([np.bincount(covered[i::2]) for i in (0, 1)]).pvalue


class OddPromise(OddRows):
    role = "promise"


def odd_rows_missed():
    covered = np.arange(1_000) % 10 != 1
    return Evidence.from_intervals(2.0 * ~covered, -1, 1, alpha=0.1, independent=True)


def test_a_search_adds_a_finding_and_a_promise_decides_the_verdict():
    searched, promised = (audit(odd_rows_missed(), also=[kind]) for kind in (OddRows, OddPromise))
    assert (searched.verdict, promised.verdict) == ("consistent", "violated")
    for report in (searched, promised):
        check = report["odd_rows"]
        assert check.pvalue <= check.details["adjusted_pvalue"] < 1e-6
        assert (check.question, '"Odd rows"' in report.headline) == ("subgroups", True)
        assert (OddRows.finding in report.findings, OddRows.advice in report.advice) == (True, True)
        assert (report.causes, "Odd rows" in report.to_html()) == (("Odd rows",), True)
    assert audit(valid(0), also=OddPromise)["odd_rows"].verdict == "consistent"


def test_own_promises_share_the_significance():
    kinds = [
        type("Coin", (cpstat.Diagnostic,), {"name": f"coin{i}", "role": "promise"})
        for i in range(8)
    ]
    rng, evidence, runs, alarms = np.random.default_rng(0), valid(1, m=9), 1_000, []
    for _ in range(runs):
        for kind in kinds:
            kind.pvalue = rng.random()
        alarms.append(audit(evidence, also=kinds).verdict == "violated")
    # Unadjusted, eight tests would give 34%.
    assert_level(alarms)
    assert np.mean(alarms) > 0.02


def test_a_violated_check_that_was_run_apart_reaches_the_verdict():
    check = cpstat.Check("tails", "Tails", 3.0, 1e-9, "violated", "It fails in the tails.", "Stop.")
    report = audit(valid(0), also=[check])
    assert (report.verdict, report.advice[0]) == ("violated", "Stop.")
    assert check.finding in report.findings
    assert audit(valid(0), also=[replace(check, verdict="miscalibrated")]).verdict == "consistent"


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"pvalue": 1.5}, "gave 1.5 as its p-value"),
        ({"pvalue": np.nan}, "gave nan as its p-value"),
        ({}, "set no pvalue"),
        ({"pvalue": 1, "role": "test"}, "role"),
        ({"pvalue": 1, "question": "why"}, "question"),
        ({"pvalue": 1, "name": "coverage"}, "Two checks are named 'coverage'"),
    ],
)
def test_a_faulty_check_is_named(attributes, message):
    with pytest.raises(ValueError, match=message):
        audit(valid(0), also=[type("Faulty", (cpstat.Diagnostic,), attributes)])
    with pytest.raises(TypeError, match="subclasses of Diagnostic"):
        audit(valid(0), also=[print])


def test_coverage_is_tested_against_the_null_law_of_the_guarantee():
    class Stricter(cpstat.Guarantee):
        def null_law(self, evidence):
            return replace(super().null_law(evidence), rate=0.05)

    evidence = valid(0)
    stricter = replace(evidence, guarantee=Stricter(0.95, "finite-sample", ()))
    errors = int((~evidence.covered).sum())
    assert cpstat.check_coverage(evidence).verdict == "consistent"
    check = cpstat.check_coverage(stricter)
    assert check.verdict == "violated"
    assert 1 <= check.pvalue / stats.binom.sf(errors - 1, 1_000, 0.05) <= 2
    assert [g.type for g in (evidence.guarantee, stricter.guarantee)] == ["claimed", "marginal"]
