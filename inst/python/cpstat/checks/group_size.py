"""Are the rows of large groups covered as often as those of small ones?"""

import numpy as np

from cpstat.advice.remedies import advise, offer_both_coverages
from cpstat.arrays.groups import size_trend
from cpstat.checks.diagnostic import Diagnostic
from cpstat.checks.strata import GROUP_SIZE
from cpstat.report.text import percent
from cpstat.results.audit import Check, Remark

FEWEST_GROUPS = 10


class GroupSizeTest(Diagnostic):
    name, title, question = "group_size", "Coverage and group size", "subgroups"
    pvalue: float

    def measure(self) -> None:
        dependence, groups = self.case.dependence, np.asarray(self.evidence.groups)
        self.applies = len(dependence.tallies) > 1 and (dependence.n_groups or 0) >= FEWEST_GROUPS
        if self.applies:
            self._sizes = np.bincount(groups)
            rates = np.bincount(groups, ~self.evidence.covered) / self._sizes
            self._statistic, self.pvalue = size_trend(self._sizes, rates)

    @property
    def _cost(self) -> float:
        """How far the worse of the two coverages is from what was asked, because of the other."""
        worse, better = sorted((self.evidence.coverage, self.evidence.group_coverage))
        return min(better, 1 - self.evidence.alpha) - worse

    def judge(self, level: float) -> Check:
        evidence, depends = self.evidence, self.pvalue <= level
        both = (
            f"Coverage is {percent(evidence.coverage)} per row and "
            f"{percent(evidence.group_coverage)} per group, in groups of {self._sizes.min():,} to "
            f"{self._sizes.max():,} rows."
        )
        finding, advice = f"No dependence of the errors on group size shows. {both}", advise("")
        if depends:
            finding = (
                f"Large groups are missed {'more' if self._statistic > 0 else 'less'} often "
                f"than small ones. {both}"
            )
        # A predictor that covers both has allowed for it already.
        harms = (
            depends
            and self._cost > 0
            and not (evidence.whole_groups and evidence.guarantee.cover == "both")
        )
        if harms:
            advice = advise("", offer_both_coverages(evidence))
        return self.check(
            statistic=self._statistic,
            verdict="miscalibrated" if depends else "consistent",
            finding=finding,
            **advice,
            method=(
                "A two-sided t test of each group's error rate against the log of its size, with "
                "the larger of a robust and a model-based variance. It is approximate."
            ),
            details={
                "coverage": evidence.coverage,
                "group_coverage": evidence.group_coverage,
                "significance": level,
            },
            cause=GROUP_SIZE if harms else None,
        )

    def _causes(self, check: Check) -> list[Remark]:
        return [Remark(check.finding, check.cause, check.advice, explains=self._cost)] * bool(
            check.cause
        )

    def caveat(self, check: Check) -> str:
        return "coverage depends on the size of the group."
