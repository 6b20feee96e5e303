"""The public names, which `import cpstat` offers."""

import cpstat.arrays as arrays
import cpstat.datasets as datasets
from cpstat.advice.remedies import Remedy
from cpstat.calibration.weights import estimate_weights
from cpstat.checks.audit import audit
from cpstat.checks.catalogue import *
from cpstat.evidence import Evidence, Method
from cpstat.guarantees import Guarantee
from cpstat.models.forests.r_forest import RForestClassifier, RForestRegressor
from cpstat.papers.runner import reproduce
from cpstat.predictors.aggregated import AggregatedCP, BootstrapCP, CrossCP, RecalibratedCP
from cpstat.predictors.forest import ForestOOB
from cpstat.predictors.inductive import InductiveCP
from cpstat.predictors.jackknife import CVPlus, Jackknife, JackknifePlus, JackknifePlusAB
from cpstat.predictors.online import OnlineCP
from cpstat.predictors.transductive import TransductiveCP
from cpstat.results.audit import Answer, Audit, Check
from cpstat.results.certificates import Certificate, Plan
from cpstat.results.comparison import Comparison
from cpstat.results.predictions import Intervals, Sets
from cpstat.results.reproduction import Reproduction
from cpstat.results.stability import Stability, StabilityBound
from cpstat.saving.archive import load, save
from cpstat.saving.audits import read_audit
from cpstat.scores.catalogue import *
from cpstat.studies.compare import compare
from cpstat.studies.disagreement import disagreement_curve
from cpstat.studies.r_parity import check_r_parity
from cpstat.warning import CpstatWarning
