"""Is the model stable enough for its out-of-bag or leave-one-out errors to stand for new ones?"""

import math
from typing import Any

import numpy as np

from cpstat.arrays.stability import square_tail, tied_share
from cpstat.checks.coverage import CoverageTest
from cpstat.checks.diagnostic import Case, Diagnostic
from cpstat.evidence import Evidence, StabilityRecord
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import lower_percent, percent, value_text
from cpstat.results.audit import Check

# An epsilon below this share of the half-width is of little practical weight.
SMALL_SHARE = 0.1
# A bound is of use if it loses at most this much coverage, for at most twice the width.
USEFUL_LOSS = 0.2
_HEAVY_TAIL = 0.01


def check_stability(evidence: Evidence, *, significance: float = 0.05) -> Check:
    """Report the (epsilon, nu) stability of a forest or jackknife predictor, and what it implies.

    It keeps apart the coverage that is proved, that which follows from the estimated stability
    [1]_, and that which was observed.

    Parameters
    ----------
    evidence : Evidence
        The result of ``evaluate`` for `Jackknife`, `JackknifePlus`, `CVPlus`, `JackknifePlusAB`, or
        `ForestOOB` with a regression forest of several trees, the absolute error, and no categories
        or weights.
    significance : float, default 0.05
        The level at which a shortfall of coverage calls for a cause.

    Returns
    -------
    Check
        The check ``stability``, whose statistic is epsilon. It is an estimate, so it has no p-value
        and rejects nothing. The verdict is ``"consistent"`` if epsilon is at most a tenth of a
        finite half-width and does not explain a shortfall, and otherwise ``"inconclusive"``.

    Notes
    -----
    The keys of ``details`` are:

    ``nu``
        The share of changes that may exceed epsilon.
    ``epsilon_interval``
        An approximate 95% interval for epsilon, over new rows.
    ``half_width_without_margin``
        Half the median width of the intervals, before any margin.
    ``proved_coverage``
        The finite-sample lower bound on coverage, or None if there is none.
    ``a_priori_margin``, ``a_priori_coverage_if_inflated``
        The margin at each end that is proved to suffice for the given ``y_range``, and the least
        coverage with it. None without ``y_range``.
    ``estimated_margin``, ``estimated_coverage_if_inflated``
        The margin from the estimated stability, and the least coverage with it if the estimate is
        right.
    ``step_epsilons``, ``step_nus``
        The epsilon and nu of each step of that bound.
    ``observed_coverage``
        The share of the test rows that were covered.
    ``margin_applied``
        How far each end was moved outwards by the ``epsilon`` given to ``evaluate``.
    ``trees``
        The number of trees or bags, or None if the model is not bagged.
    ``mean_squared_change``
        The mean squared change of a prediction on leaving out a row.
    ``part_due_to_trees``, ``part_due_to_data``
        Its part that more trees would remove, and the rest. None if the model is not bagged.
    ``trees_needed``
        About how many trees bring epsilon to a tenth of the half-width; infinite if none do. None
        if the model is not bagged or the intervals are infinite.
    ``influential_training_rows_from_1``
        Up to five training rows that move predictions most, counted from 1, or None.
    ``heavy_tail``
        Whether a test at 1% finds that the square of y has a heavier tail than an exponential,
        against a condition of the theorem for forests.
    ``tail_spread_1_if_exponential``
        That test's statistic: the coefficient of variation of the largest squares' excesses.
    ``share_of_errors_tied``
        The share of left-out errors that equal another. The upper bound needs 0.

    References
    ----------
    .. [1] Wang, Wu and Nettleton (2023), "Stability of Random Forests and Coverage of Random-Forest
       Prediction Intervals", NeurIPS poster.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 2))
    >>> y = X[:, 0] + rng.normal(size=2000)
    >>> model = cpstat.JackknifePlus(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> check = cpstat.check_stability(model.evaluate(X[1000:], y[1000:]))
    >>> print(check.verdict, round(check.statistic, 3), check.details["proved_coverage"])
    consistent 0.004 0.8
    """
    refusal = (
        "check_stability needs the evidence of ForestOOB with a regression forest of several "
        "trees, or of Jackknife, JackknifePlus, CVPlus or JackknifePlusAB."
    )
    return Case(evidence, significance).alone(StabilityCheck, refusal)


class StabilityCheck(Diagnostic):
    name, title, question, role = "stability", "Stability", "calibration", "explanation"

    def measure(self) -> None:
        self.applies = self.evidence.stability is not None

    def judge(self, level: float) -> Check:
        evidence: Any = self.evidence
        record = evidence.stability
        stability, bound, alpha = record.stability, record.stability.bound, evidence.alpha
        half_width = max(0.0, float(np.median(evidence.sizes)) / 2 - record.margin)
        if record.margin < 0 and not np.median(evidence.sizes):
            # Deflated to points, the intervals no longer show their width.
            half_width = float(np.quantile(record.errors, 1 - alpha))
        target = SMALL_SHARE * half_width
        tail_spread, tail_p = square_tail(record.training_y)
        coverage = self.case.shared(CoverageTest).judge(level)
        proved = evidence.guarantee.coverage if evidence.guarantee.kind == "finite-sample" else None
        forest, a_priori = stability.n_trees is not None, stability.a_priori
        details: dict[str, Any] = {
            "nu": stability.nu,
            "epsilon_interval": stability.epsilon_interval,
            "half_width_without_margin": half_width,
            "proved_coverage": proved,
            "a_priori_margin": a_priori and a_priori.margin,
            "a_priori_coverage_if_inflated": a_priori and a_priori.lower(alpha),
            "estimated_margin": bound.margin,
            "estimated_coverage_if_inflated": bound.lower(alpha),
            "step_epsilons": bound.epsilons,
            "step_nus": bound.nus,
            "observed_coverage": evidence.coverage,
            "margin_applied": record.margin,
            "trees": stability.n_trees,
            "mean_squared_change": stability.mean_square,
            "part_due_to_trees": stability.tree_part,
            "part_due_to_data": stability.data_part,
            "trees_needed": stability.trees_needed(target)
            if forest and target < math.inf
            else None,
            "influential_training_rows_from_1": (stability.influential_rows[:5] + 1).tolist()
            or None,
            "heavy_tail": tail_p < _HEAVY_TAIL,
            "tail_spread_1_if_exponential": tail_spread,
            "share_of_errors_tied": tied_share(record.errors),
        }
        stable = stability.epsilon <= target < math.inf
        cause = "model instability" if _explains(record, coverage) else None
        return self.check(
            statistic=stability.epsilon,
            verdict="consistent" if stable and not cause else "inconclusive",
            finding=" ".join(
                [
                    stability.statement,
                    *_three_coverages(evidence, record, half_width),
                    *_conditions(details),
                ]
            ),
            advice=_advice(stable, cause, details["trees_needed"], target),
            method=(
                "Epsilon is the 1 - nu quantile, over pairs of a training and a new row, of how "
                "far the prediction moves without that training row. It describes this one fit: no "
                "test on one data set can certify stability. The bounds' constants are derived in "
                "cpstat's manual from Wang, Wu and Nettleton (2023). The verdict is consistent if "
                "epsilon is under a tenth of the half-width."
            ),
            details=details,
            charts=(
                *stability.charts,
                *error_chart(evidence, record),
                *trade_chart(evidence, record, half_width),
            ),
            cause=cause,
        )


def _explains(record: StabilityRecord, coverage: Check) -> bool:
    """Whether widening by the data's part of epsilon would end a shortfall.

    The trees' part makes out-of-bag errors larger than new ones, so it cannot cause one.
    """
    widened = (record.misses <= record.stability.epsilon_floor).mean()
    enough = coverage.details["valid_coverage_range"][0]
    return bool(coverage.verdict == "violated" and record.margin >= 0 and widened >= enough)


def _three_coverages(evidence: Evidence, record: StabilityRecord, half_width: float) -> list[str]:
    stability, alpha = record.stability, evidence.alpha
    proved = "Proved: nothing, for these intervals at this sample size."
    if evidence.guarantee.kind == "finite-sample":
        proved = f"Proved: coverage of at least {lower_percent(evidence.guarantee.coverage)}."
    if a_priori := stability.a_priori:
        proved += (
            f" If y never leaves its stated range, a margin of {value_text(a_priori.margin)} at "
            f"each end gives {lower_percent(a_priori.lower(alpha))}."
        )
    bound = stability.bound
    estimated = (
        f"Estimated: a margin of {value_text(bound.margin)} at each end, on a half-width of "
        f"{value_text(half_width)}, would give at least {lower_percent(bound.lower(alpha))}."
    )
    if (
        evidence.guarantee.kind == "finite-sample"
        and bound.lower(alpha) < evidence.guarantee.coverage
    ):
        estimated += " That adds nothing to the proof."
    elif not any(
        b.loss <= USEFUL_LOSS and b.margin <= half_width for b in (bound, *stability.trade)
    ):
        estimated += (
            " The stability bounds are too loose to use here: none comes within "
            f"{100 * USEFUL_LOSS:g} points of the level without doubling the width."
        )
    return [proved, estimated, f"Observed: {percent(evidence.coverage)} of the test rows."]


def _conditions(details: dict[str, Any]) -> list[str]:
    texts = []
    if details["heavy_tail"] and details["trees"]:
        texts.append(
            "The square of y looks heavy-tailed, so the theorem that forests are stable may not "
            "apply, and more trees may help less than predicted. The measured epsilon stands."
        )
    if tied := details["share_of_errors_tied"]:
        texts.append(f"{percent(tied)} of the errors are tied, so no upper bound applies.")
    return texts


def _advice(stable: bool, cause: str | None, trees: float | None, target: float) -> str:
    if cause:
        return (
            "The model moves enough to explain the shortfall. Use a more stable one, such as one "
            "with a stronger penalty; or the minmax form of jackknife+, or split conformal "
            "prediction, which cover at the level for any model."
        )
    if stable:
        return "The model is stable: its left-out errors should stand well for new ones."
    if math.isinf(target):
        return "The intervals are infinite, so epsilon has nothing to be compared with. Add rows."
    goal = f"bring epsilon to {value_text(target)}, a tenth of the half-width"
    if trees is None:
        return f"To {goal}, use more rows, more folds or a more stable model."
    if math.isinf(trees):
        return f"No number of trees would {goal}. Use more rows, or larger leaves."
    return f"About {float(f'{trees:.2g}'):,.0f} trees would {goal}."


def error_chart(evidence: Evidence, record: StabilityRecord) -> list[Chart]:
    assert evidence.y is not None
    assert evidence.prediction is not None
    samples = [record.errors, abs(evidence.y - evidence.prediction)]
    logs = [np.log10(errors[errors > 0]) for errors in samples]
    if not all(map(len, logs)):
        return []
    pooled = np.concatenate(logs)
    bars = min(40, max(5, math.isqrt(min(map(len, logs)))))
    edges = np.histogram_bin_edges(pooled, bars, (np.quantile(pooled, 0.002), pooled.max()))
    training, test = (np.histogram(v, edges)[0] / len(v) / np.diff(edges) for v in logs)
    chart = Chart(
        "Left-out and new errors",
        "The intervals rest on the two being alike. Errors of zero are not drawn.",
        "log10 |error|",
        "Density",
        (
            Layer("bars", edges, training, label="Training rows, left out", role="reference"),
            Layer("line", (edges[1:] + edges[:-1]) / 2, test, label="Test rows"),
        ),
    )
    return [chart]


def trade_chart(evidence: Evidence, record: StabilityRecord, half_width: float) -> list[Chart]:
    if not 0 < half_width < math.inf:
        return []
    trade, layers = record.stability.trade, []
    if estimated := [bound for bound in trade if bound.y_range is None]:
        widths = [1 + bound.margin / half_width for bound in estimated]
        lower = [bound.lower(evidence.alpha) for bound in estimated]
        layers.append(Layer("line", widths, lower, label="Estimated bound", role="second"))
        margins = np.linspace(0, 1, 40) ** 2 * max(bound.margin for bound in trade)
        seen = [(record.misses <= margin - record.margin).mean() for margin in margins]
        layers.append(Layer("line", 1 + margins / half_width, seen, label="Observed"))
    if proved := [bound for bound in trade if bound.y_range is not None]:
        widths = [1 + bound.margin / half_width for bound in proved]
        lower = [bound.lower(evidence.alpha) for bound in proved]
        layers.append(Layer("line", widths, lower, label="Proved, given the range", role="third"))
    chart = Chart(
        "Width against guaranteed coverage",
        "A smaller nu raises the bound and needs a wider margin. Estimates stop at the smallest "
        "nu that the new rows can show.",
        "Width, as a multiple of that with no margin",
        "Coverage",
        tuple(layers),
        x_ticks=tuple(
            (w, str(w)) for w in (1, 2, 5, 10, 20, 50, 100) if proved and w <= max(widths)
        ),
        log_x=bool(proved),
    )
    return [chart]
