"""Do an aggregate's components rank rows alike, and what does their disagreement cost?"""

import math
from typing import Any

import numpy as np
from scipy import stats

from cpstat.advice.remedies import advise, offer_mean_rule, offer_recalibration, offer_shared_ties
from cpstat.arrays import agreement
from cpstat.arrays.agreement import bates_cdf, beta_shape, effective_components
from cpstat.arrays.inputs import Array
from cpstat.arrays.merging import RULES
from cpstat.arrays.nulls import (
    UniformityNull,
    default_bins,
    miscalibration_area,
    noise_area,
    variance_inflation,
)
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.evidence import Components, Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import percent, value_text
from cpstat.results.audit import Check

FEWEST_ROWS = 10
NEEDS_COMPONENTS = (
    "compares the components of an aggregated predictor. Use the evidence of a CrossCP, "
    f"BootstrapCP or AggregatedCP with 2 or more components, on {FEWEST_ROWS} or more test rows."
)


# A predicted area below this is of no practical weight.
SMALL_AREA = 0.02
SOURCES = {
    "model instability": "Use a more stable learner, such as a forest with more trees.",
    "calibration noise": "Give each component more calibration rows, with fewer folds.",
}


def check_ranking(evidence: Evidence, *, significance: float = 0.05) -> Check:
    """Estimate how alike the components of an aggregate rank the test rows.

    An aggregate is calibrated only if they rank alike; see Definition 4 of [1]_. A rank here is a
    component's smoothed p-value for the true outcome.

    Parameters
    ----------
    evidence : Evidence
        The result of ``evaluate`` for a `CrossCP`, `BootstrapCP` or `AggregatedCP` with 2 or more
        components, on 10 or more test rows.
    significance : float, default 0.05
        The intervals have the confidence ``1 - significance``. In an audit they are always 95%
        intervals.

    Returns
    -------
    Check
        The check ``ranking``, whose statistic is the mean Spearman correlation over pairs of
        components. It is an estimate, so it has no p-value. The verdict is ``"miscalibrated"`` if
        the predicted area's whole interval is above twice the area by chance. Otherwise it is
        ``"consistent"`` if that interval or the area by chance is at most 0.02, and
        ``"inconclusive"`` if not.

    Notes
    -----
    The intervals are approximate, over test rows, for these fitted components. The keys of
    ``details`` are:

    ``rank_correlation_interval``
        The interval for the statistic.
    ``kendall_w``, ``kendall_w_interval``
        Kendall's coefficient of concordance, and its interval.
    ``mean_rank_difference``, ``mean_rank_difference_interval``
        The mean absolute difference between the ranks from one component and the next, and its
        interval.
    ``rank_difference_quantiles_50_90_99``
        The median, and the 90% and 99% quantiles, of those differences.
    ``mean_squared_difference``, ``mean_squared_difference_interval``
        The mean squared difference of ranks over all pairs of components, and its interval.
    ``calibration_noise``
        The part of the expected squared difference that one fixed model would show.
    ``tie_breaking``
        The part that ``ties="shared"`` would remove.
    ``model_instability``
        The rest of it.
    ``outlying_component``
        A component, counted from 1, that disagrees with the others over twice as much as the median
        one does. None if there is none, or with under four components.
    ``predicted_area``, ``predicted_area_interval``
        The miscalibration area that a Gaussian copula with this correlation gives under the merging
        rule, and its interval.
    ``observed_area``
        The miscalibration area of the merged p-values.
    ``area_by_chance``
        About the area that a valid predictor shows.
    ``mean_size``
        The mean set size or width, on a sample of the test rows.
    ``recalibrated_size``
        An estimate of that size if the merged p-values were recalibrated.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.CrossCP(Ridge(), n_folds=5, random_state=0).fit(X[:1000], y[:1000])
    >>> check = cpstat.check_ranking(model.evaluate(X[1000:], y[1000:]))
    >>> print(check.verdict, round(check.statistic, 2))
    consistent 1.0
    """
    if not (ranking := RankingCheck(Case(evidence, significance))).applies:
        raise ValueError(f"check_ranking {NEEDS_COMPONENTS}")
    return _ranking(ranking, significance)


class ComponentsCheck(Diagnostic):
    question, role = "calibration", "explanation"

    def measure(self) -> None:
        if self.evidence.components is not None:
            self.evidence = self.case.independent
        self.components: Any = self.evidence.components
        several = self.components is not None and self.components.ranks.shape[1] > 1
        self.applies = several and len(self.evidence) >= FEWEST_ROWS


class RankingCheck(ComponentsCheck):
    name, title = "ranking", "Ranking agreement"

    def judge(self, level: float) -> Check:
        """An audit shows 95% intervals, whatever its level."""
        return _ranking(self, 0.05)


def _ranking(ranking: RankingCheck, significance: float) -> Check:
    evidence, components, ranks = ranking.evidence, ranking.components, ranking.components.ranks
    m, K = ranks.shape
    z = stats.t.isf(significance / 2, m - 1)
    standard = agreement.standard_ranks(ranks)
    correlations = standard.T @ standard / m
    rho, error = agreement.pair_mean(correlations), agreement.correlation_error(standard)
    low, high = max(rho - z * error, -1 / (K - 1)), min(rho + z * error, 1.0)
    parts = agreement.split_disagreement(
        components.starts, components.widths, components.overlap, components.ties == "independent"
    )
    rule = components.merge if components.merge in RULES else "mean"
    areas = [agreement.predicted_area(r, K, rule, components.order) for r in (rho, low, high)]
    # Neighbours in a ring stand for all pairs, so that memory does not grow as K squared.
    gaps = abs(ranks - np.roll(ranks, 1, axis=1))
    assert evidence.p_values is not None
    details: dict[str, Any] = {
        "rank_correlation_interval": (low, high),
        "kendall_w": agreement.kendall_w(rho, K),
        "kendall_w_interval": [agreement.kendall_w(r, K) for r in (low, high)],
        **_mean_with_interval("mean_rank_difference", gaps.mean(axis=1), z),
        "rank_difference_quantiles_50_90_99": np.quantile(gaps, [0.5, 0.9, 0.99]),
        **_mean_with_interval("mean_squared_difference", agreement.squared_differences(ranks), z),
        **{name.replace(" ", "_").replace("-", "_"): part for name, part in parts.items()},
        "outlying_component": agreement.outlying_component(correlations, error),
        "predicted_area": areas[0],
        "predicted_area_interval": (min(areas), max(areas)),
        "observed_area": miscalibration_area(np.sort(evidence.p_values)),
        "area_by_chance": noise_area(evidence.urns or ()),
        "mean_size": components.mean_size,
        "recalibrated_size": components.recalibrated_size,
    }
    if (outlier := details["outlying_component"]) is not None:
        # Counted from 1, as in the chart, so that it reads the same in every language.
        details["outlying_component"] = outlier + 1
    verdict, cause = _judge(details, rule, K, components.order)
    return ranking.check(
        statistic=rho,
        verdict=verdict,
        finding=" ".join(_finding(evidence, components, rho, parts, details, cause)),
        **_advice(evidence, verdict, cause, parts),
        method=(
            "The statistic is Spearman's correlation between two components' p-values for the true "
            "outcome, averaged over pairs. Intervals are approximate, over test rows, for these "
            "fitted components. The predicted area is an estimate from a Gaussian copula with "
            "that correlation. The verdict is miscalibrated if it is over twice the area by "
            "chance. The recalibrated size is an estimate, made on the test rows."
        ),
        details=details,
        charts=_ranking_charts(ranks, gaps, correlations),
        cause=cause,
    )


def _mean_with_interval(name: str, per_row: Array, z: float) -> dict[str, Any]:
    mean, half = per_row.mean(), z * per_row.std(ddof=1) / math.sqrt(len(per_row))
    return {name: mean, f"{name}_interval": (max(0.0, mean - half), mean + half)}


def _judge(details: dict[str, Any], rule: str, K: int, order: int) -> tuple[str, str | None]:
    least, most = details["predicted_area_interval"]
    verdict = "consistent" if most <= SMALL_AREA else "inconclusive"
    if least > 2 * details["area_by_chance"]:
        verdict = "miscalibrated"
    elif details["area_by_chance"] <= SMALL_AREA:
        verdict = "consistent"
    if agreement.predicted_area(1, K, rule, order) > SMALL_AREA:
        return verdict, "merging rule"
    # It is blamed only if it can account for a fair part of what was seen.
    explains = least > max(details["observed_area"] / 3, details["area_by_chance"] / 2)
    return verdict, "ranking disagreement" if explains else None


def _finding(
    evidence: Evidence,
    components: Components,
    rho: float,
    parts: dict[str, float],
    details: dict[str, Any],
    cause: str | None,
) -> list[str]:
    sentences = []
    if cause == "merging rule":
        careless = RULES[components.merge].factor is None
        fault = (
            "treats the components as independent, and so counts the same evidence many times"
            if careless
            else "guards against the worst dependence, and so gives p-values that are too large"
        )
        sentences.append(f"The merging rule is the cause: {components.merge!r} {fault}.")
    elif cause:
        sentences.append(
            "Ranking disagreement between the components pulls their merged p-values to the middle."
        )
    total = sum(parts.values()) or 1.0
    ordered = sorted(parts.items(), key=lambda part: -part[1])
    shares = ", ".join(f"{round(100 * part / total)}% {name}" for name, part in ordered if part)
    sentences.append(
        f"Their rank correlation is {rho:.2f}, which predicts a miscalibration area of "
        f"{details['predicted_area']:.3f}; {details['observed_area']:.3f} was observed."
    )
    if shares:
        sentences.append(f"The disagreement is {shares}.")
    if (outlier := details["outlying_component"]) is not None:
        sentences.append(f"Component {outlier}, counting from 1, stands apart from the rest.")
    now, recalibrated = components.mean_size, components.recalibrated_size
    if cause and min(now, recalibrated) > 0 and math.isfinite(now + recalibrated):
        what = "set size" if evidence.task == "classification" else "width"
        change = (
            f"{percent(abs(recalibrated / now - 1))} {'less' if recalibrated <= now else 'more'}"
        )
        sentences.append(
            f"The mean {what} is {value_text(now)}; recalibrated it would be about "
            f"{value_text(recalibrated)}, or {change}."
        )
    return sentences


def _advice(
    evidence: Evidence, verdict: str, cause: str | None, parts: dict[str, float]
) -> dict[str, Any]:
    if cause == "merging rule":
        return advise("", offer_recalibration(evidence), offer_mean_rule(evidence))
    if cause or verdict == "miscalibrated":
        source = SOURCES[max(SOURCES, key=parts.__getitem__)]
        ties = parts["tie-breaking"] > sum(parts.values()) / 4 and offer_shared_ties(evidence)
        return advise("", offer_recalibration(evidence), source, ties or None)
    if verdict == "inconclusive":
        return advise(
            "The disagreement may matter, but these rows are too few to show it. Use more."
        )
    return advise(
        "The components agree well enough for no miscalibration to show at this sample size."
    )


_MOST_POINTS = 1_000


def joint_ranks(ranks: Array, title: str = "Ranks from two components") -> Chart:
    """Figure 5 of Linusson et al., for the first two components."""
    shown = ranks[:: 1 + (len(ranks) - 1) // _MOST_POINTS].round(4)
    edges = np.linspace(0, 1, 11)
    return Chart(
        title,
        "Each margin is uniform, since each component is valid alone. Their mean stays uniform "
        "only if the points lie on the diagonal.",
        "Component 1",
        "Component 2",
        (
            Layer("points", shown[:, 0], shown[:, 1]),
            Layer("line", [0, 1], [0, 1], role="reference"),
            Layer("top margin", edges, np.histogram(ranks[:, 0], edges)[0]),
            Layer("side margin", edges, np.histogram(ranks[:, 1], edges)[0]),
        ),
    )


def _ranking_charts(ranks: Array, gaps: Array, correlations: Array) -> tuple[Chart, ...]:
    K = len(correlations)
    density, edges = np.histogram(gaps, bins=25, range=(0, 1), density=True)
    differences = Chart(
        "Rank differences",
        "The gap between two components' normalised ranks for the same row.",
        "Absolute difference",
        "Density",
        (
            Layer("bars", edges, density, label="Observed"),
            Layer("line", [0, 1], [2, 0], label="Independent components", role="reference"),
        ),
    )
    by_component = Chart(
        "Agreement by component",
        "Each component's mean rank correlation with the others.",
        "Component",
        "Rank correlation",
        (Layer("bars", np.arange(K + 1) + 0.5, (correlations.sum(axis=1) - 1) / (K - 1)),),
        tuple((number, str(number)) for number in range(1, K + 1, 1 + K // 13)),
    )
    return joint_ranks(ranks), differences, by_component


ADVICE = {
    "miscalibrated": "The mean of these components' p-values is not uniform. The ranking check "
    "says whether their disagreement is the reason.",
    "inconclusive": "These rows cannot tell identical components from ones that differ enough to "
    "matter. Use more test rows.",
    "consistent": "The components act as one, so averaging them keeps their calibration.",
}


def check_irwin_hall(evidence: Evidence, *, significance: float = 0.05) -> Check:
    """Estimate how many independent components an aggregate's mean rank behaves like.

    The mean of the components' p-values is uniform if they are identical, and follows Irwin and
    Hall's law, rescaled, if they are independent [1]_. Calibration needs the first.

    Parameters
    ----------
    evidence : Evidence
        The result of ``evaluate`` for a `CrossCP`, `BootstrapCP` or `AggregatedCP` with 2 or more
        components, on 10 or more test rows.
    significance : float, default 0.05
        The level of the test, from 0.001 to 0.5. Where the null is exact, it is the largest chance
        of rejecting a valid predictor. It is unrelated to alpha.

    Returns
    -------
    Check
        The check ``irwin_hall``. Its statistic is ``k_eff = 1 / (12 * Var(mean rank))``, and its
        p-value is for the uniform law. The verdict is ``"miscalibrated"`` if that is rejected.
        Otherwise it is ``"consistent"`` if the interval for k_eff lies below 1.5, and
        ``"inconclusive"`` if not.

    Notes
    -----
    Each p-value is from a Kolmogorov-Smirnov test that allows for shared calibration rows, and is
    approximate. The keys of ``details`` are:

    ``components``
        The number of components, K.
    ``k_eff``, ``k_eff_interval``
        The statistic, which is about 1 for identical components and K for independent ones, and its
        approximate 95% interval.
    ``beta_shape``
        The shape ``a = (3 * k_eff - 1) / 2`` of the Beta(a, a) law with the observed variance.
    ``uniform_pvalue``
        The p-value for identical components.
    ``irwin_hall_pvalue``
        The p-value for independent components.
    ``fit_pvalue``
        The p-value for the Beta law. It is lenient, since the shape was fitted to these rows.

    References
    ----------
    .. [1] Linusson, Norinder, Boström, Johansson and Löfström (2017), "On the Calibration of
       Aggregated Conformal Predictors".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.CrossCP(Ridge(), n_folds=5, random_state=0).fit(X[:1000], y[:1000])
    >>> check = cpstat.check_irwin_hall(model.evaluate(X[1000:], y[1000:]))
    >>> print(check.verdict, round(check.statistic, 1))
    consistent 1.0
    """
    case = Case(evidence, significance)
    return case.alone(IrwinHallCheck, f"check_irwin_hall {NEEDS_COMPONENTS}")


class IrwinHallCheck(ComponentsCheck):
    name, title = "irwin_hall", "Effective components (Irwin-Hall)"

    def judge(self, level: float) -> Check:
        evidence, components = self.evidence, self.components
        (m, K), n = components.ranks.shape, evidence.n_calibration or 1
        means = np.sort(components.ranks.mean(axis=1))
        k_eff, low, high = effective_components(means, variance_inflation(((n, m),)))
        fitted = stats.beta(beta_shape(k_eff), beta_shape(k_eff))
        # Independent components each bring their own calibration noise, so less of it averages out.
        one_set = max(1, round(stats.hmean(components.n_calibration)))

        def ks(transformed: Array, calibration_rows: float) -> float:
            return UniformityNull(((calibration_rows, m),), default_bins(m)).test(
                transformed, "ks"
            )[1]

        self.pvalue = pvalue = ks(means, n)
        verdict = (
            "miscalibrated" if pvalue <= level else "consistent" if high < 1.5 else "inconclusive"
        )
        return self.check(
            statistic=k_eff,
            verdict=verdict,
            finding=(
                f"The mean rank varies as if the {K} components were {k_eff:.2f} independent ones "
                f"(95% interval {low:.2f} to {high:.2f}). A calibrated mean needs 1; components "
                f"with nothing in common give {K}."
            ),
            advice=ADVICE[verdict],
            method=(
                "The statistic is k_eff = 1 / (12 Var(mean rank)). Each law is given the "
                "Kolmogorov-Smirnov test under a shared calibration set: the uniform with the "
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
