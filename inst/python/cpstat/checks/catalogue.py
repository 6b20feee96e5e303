"""The checks that an audit runs, and the public function of each."""

from cpstat.checks.agreement import IrwinHallCheck, RankingCheck, check_irwin_hall, check_ranking
from cpstat.checks.categories import CategoryTest
from cpstat.checks.certificates import certify, plan
from cpstat.checks.coverage import CoverageTest, check_coverage
from cpstat.checks.diagnostic import Diagnostic
from cpstat.checks.exchangeability import ExchangeabilityTest, check_exchangeability
from cpstat.checks.group_size import GroupSizeTest
from cpstat.checks.independence import IndependenceTest, check_independence
from cpstat.checks.quantiles import QuantilesTest
from cpstat.checks.stability import StabilityCheck, check_stability
from cpstat.checks.subgroups import SubgroupTest, check_conditional_coverage
from cpstat.checks.uniformity import AndersonDarling, ChiSquare, KolmogorovSmirnov, check_uniformity
from cpstat.checks.usefulness import UsefulnessCheck, check_usefulness

__all__ = [
    "Diagnostic",
    "certify",
    "check_conditional_coverage",
    "check_coverage",
    "check_exchangeability",
    "check_independence",
    "check_irwin_hall",
    "check_ranking",
    "check_stability",
    "check_uniformity",
    "check_usefulness",
    "plan",
]

# Coverage comes first, since its finding opens every audit.
DIAGNOSTICS: tuple[type[Diagnostic], ...] = (
    *(CoverageTest, CategoryTest, QuantilesTest, KolmogorovSmirnov, ChiSquare, AndersonDarling),
    *(StabilityCheck, RankingCheck, IrwinHallCheck),
    *(ExchangeabilityTest, IndependenceTest, SubgroupTest, GroupSizeTest, UsefulnessCheck),
)
