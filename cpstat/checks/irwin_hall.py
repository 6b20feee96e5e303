"""Where the components' rank sums lie between identical and independent components."""

import numpy as np
from scipy import stats

from cpstat.arrays.agreement import bates_cdf, beta_shape, effective_components
from cpstat.arrays.inputs import Array
from cpstat.arrays.uniformity import UniformityNull, default_bins, variance_inflation
from cpstat.checks.agreement import NEEDS_COMPONENTS, ComponentsCheck
from cpstat.checks.diagnostic import Case
from cpstat.evidence.record import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.results import Check

ADVICE = {
    "miscalibrated": "The mean of these components' p-values is not uniform. The ranking check "
    "says whether their disagreement is the reason.",
    "inconclusive": "These rows cannot tell identical components from ones that differ enough to "
    "matter. Use more test rows.",
    "consistent": "The components act as one, so averaging them keeps their calibration.",
}


def check_irwin_hall(evidence: Evidence, *, significance: float = 0.05) -> Check:
    """Compare the sums of the components' ranks with the two extremes, and fit the case between.

    Identical components give a uniform law, and K independent ones Irwin and Hall's. The
    statistic is k_eff, the number of independent components that would give the observed
    variance. The p-value is for the uniform law, which calibration needs.
    """
    case = Case(evidence, significance)
    return case.alone(IrwinHallCheck, f"check_irwin_hall {NEEDS_COMPONENTS}")


class IrwinHallCheck(ComponentsCheck):
    name, title = "irwin_hall", "Effective components (Irwin-Hall)"

    def judge(self, level: float) -> Check:
        return _irwin_hall(self, level)


def _irwin_hall(check: IrwinHallCheck, level: float) -> Check:
    evidence, components = check.evidence, check.components
    (m, K), n = components.ranks.shape, evidence.n_calibration or 1
    means = np.sort(components.ranks.mean(axis=1))
    k_eff, low, high = effective_components(means, variance_inflation(((n, m),)))
    fitted = stats.beta(beta_shape(k_eff), beta_shape(k_eff))
    # Independent components each bring their own calibration noise, so less of it averages out.
    one_set = max(1, round(stats.hmean(components.n_calibration)))

    def ks(transformed: Array, calibration_rows: float) -> float:
        return UniformityNull(((calibration_rows, m),), default_bins(m)).test(transformed, "ks")[1]

    check.pvalue = pvalue = ks(means, n)
    verdict = "miscalibrated" if pvalue <= level else "consistent" if high < 1.5 else "inconclusive"
    return check.check(
        statistic=k_eff,
        verdict=verdict,
        finding=(
            f"The mean rank varies as if the {K} components were {k_eff:.2f} independent ones "
            f"(95% interval {low:.2f} to {high:.2f}). A calibrated mean needs 1; components with "
            f"nothing in common give {K}."
        ),
        advice=ADVICE[verdict],
        method=(
            "The statistic is k_eff = 1 / (12 Var(mean rank)). Each law is tested by Kolmogorov "
            "and Smirnov's statistic under a shared calibration set: the uniform with the "
            "effective calibration size, Irwin-Hall with that of one component, and the fitted "
            "Beta in between. All are approximate, and the last "
            "is lenient because its shape was fitted to these rows."
        ),
        details={
            "components": K,
            "k_eff": k_eff,
            "k_eff_interval": (low, high),
            "beta_shape": beta_shape(k_eff),
            "uniform_pvalue": pvalue,
            "irwin_hall_pvalue": ks(bates_cdf(means, K), one_set),
            "fit_pvalue": ks(fitted.cdf(means), max(one_set, round(n / max(k_eff, 1)))),
        },
        charts=(_sums_chart(means, K, k_eff),),
    )


def _sums_chart(means: Array, K: int, k_eff: float) -> Chart:
    density, edges = np.histogram(K * means, bins=25, range=(0, K), density=True)
    levels = np.linspace(0, 1, 151)
    sums, shape = K * (levels[1:] + levels[:-1]) / 2, beta_shape(k_eff)
    independent = np.diff(bates_cdf(levels, K)) * 150 / K
    fitted = stats.beta.pdf(sums / K, shape, shape) / K
    return Chart(
        "Sums of the components' ranks",
        "The less the components agree, the more their rank sums crowd the middle.",
        f"Sum of {K} normalised ranks",
        "Density",
        (
            Layer("bars", edges, density),
            Layer("line", [0, K], [1 / K, 1 / K], label="Identical", role="reference"),
            Layer("line", sums, independent, label="Independent", role="third"),
            Layer("line", sums, fitted, label=f"k_eff = {k_eff:.2f}", role="second"),
        ),
    )
