"""The public names, which `import cpstat` offers."""

import cpstat.arrays as arrays
import cpstat.datasets as datasets
from cpstat.calibration.weights import estimate_weights
from cpstat.checks.agreement import check_ranking
from cpstat.checks.audit import audit
from cpstat.checks.coverage import check_coverage
from cpstat.checks.exchangeability import check_exchangeability
from cpstat.checks.irwin_hall import check_irwin_hall
from cpstat.checks.stability import check_stability
from cpstat.checks.subgroups import check_conditional_coverage
from cpstat.checks.uniformity import check_uniformity
from cpstat.evidence.record import Evidence
from cpstat.guarantees import Guarantee
from cpstat.models.forests.r_forest import RForestClassifier, RForestRegressor
from cpstat.papers import reproduce
from cpstat.predictors.aggregated import AggregatedCP, BootstrapCP, CrossCP
from cpstat.predictors.choices import AdaptiveSets, Quantiles, Residual
from cpstat.predictors.forest import ForestOOB
from cpstat.predictors.inductive import InductiveCP
from cpstat.predictors.jackknife import CVPlus, Jackknife, JackknifePlus, JackknifePlusAB
from cpstat.predictors.recalibrated import RecalibratedCP
from cpstat.predictors.transductive import TransductiveCP
from cpstat.results import Audit, Check, Intervals, Sets, Stability, StabilityBound
from cpstat.results.comparison import Comparison
from cpstat.results.reproduction import Reproduction
from cpstat.saving.audits import read_audit
from cpstat.studies.compare import compare
from cpstat.studies.disagreement import disagreement_curve
from cpstat.studies.r_parity import check_r_parity
from cpstat.warning import CpstatWarning

__all__ = [
    "AdaptiveSets",
    "AggregatedCP",
    "Audit",
    "BootstrapCP",
    "CVPlus",
    "Check",
    "Comparison",
    "CpstatWarning",
    "CrossCP",
    "Evidence",
    "ForestOOB",
    "Guarantee",
    "InductiveCP",
    "Intervals",
    "Jackknife",
    "JackknifePlus",
    "JackknifePlusAB",
    "Quantiles",
    "RForestClassifier",
    "RForestRegressor",
    "RecalibratedCP",
    "Reproduction",
    "Residual",
    "Sets",
    "Stability",
    "StabilityBound",
    "TransductiveCP",
    "arrays",
    "audit",
    "check_conditional_coverage",
    "check_coverage",
    "check_exchangeability",
    "check_irwin_hall",
    "check_r_parity",
    "check_ranking",
    "check_stability",
    "check_uniformity",
    "compare",
    "datasets",
    "disagreement_curve",
    "estimate_weights",
    "read_audit",
    "reproduce",
]
