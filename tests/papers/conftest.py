import pytest

from cpstat.papers import linusson2017, wang2023
from cpstat.papers.judging import Statement, mean_of
from cpstat.papers.runner import Findings
from cpstat.papers.wang2023 import Size
from cpstat.report.charts import Chart, Layer
from cpstat.results.reproduction import Panels


@pytest.fixture(scope="package", autouse=True)
def _tiny_quick_runs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            linusson2017, "QUICK", linusson2017.Plan(splits=2, train=200, calibration=59, test=200)
        )
        patch.setattr(
            wang2023,
            "QUICK",
            wang2023.Plan(((30, 30), (150, 60)), 2, 100, Size(10, 25, 2), Size(60, 30, 2)),
        )
        yield


@pytest.fixture
def instant(monkeypatch):
    """Replace wang2023's experiments with one claim, true for seed 0 and false for any other.

    It returns the runners that were used, so a test can tell whether work began.
    """
    runners = []

    def run(plan, runner):
        runners.append(runner)
        measured = mean_of("Seed", [runner.seed, runner.seed + 0.01, runner.seed + 0.02])
        claim = Statement("small", "The seed is <small>.", "Nowhere").judge(measured, below=0.5)
        chart = Chart("Seed", "", "x", "y", (Layer("line", [0, 1], [0, runner.seed]),))
        return Findings((claim,), (Panels("1", "Figure 1", (chart,)),), (), ())

    monkeypatch.setattr(wang2023, "run", run)
    return runners
