"""Conformal predictors and forest intervals, and audits of whether they keep their promise."""

from cpstat import arrays, datasets
from cpstat.checks.audit import audit
from cpstat.checks.coverage import check_coverage
from cpstat.checks.uniformity import check_uniformity
from cpstat.evidence import Evidence
from cpstat.predictors.inductive import InductiveCP
from cpstat.report.storage import read_audit
from cpstat.results import Audit, Check, Guarantee, Intervals, Sets
from cpstat.version import __version__
from cpstat.warning import CpstatWarning

__all__ = [
    "Audit",
    "Check",
    "CpstatWarning",
    "Evidence",
    "Guarantee",
    "InductiveCP",
    "Intervals",
    "Sets",
    "__version__",
    "arrays",
    "audit",
    "check_coverage",
    "check_uniformity",
    "datasets",
    "read_audit",
]
