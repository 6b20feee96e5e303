"""Do the test rows differ from the rows given to the predictor, and does that cost coverage?"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.naive_bayes import CategoricalNB

from cpstat.arrays.inputs import stream
from cpstat.arrays.scan import Scan, permutations_for
from cpstat.calibration.weights import estimate_weights
from cpstat.data.bins import OUTCOME, RARER, sample_positions
from cpstat.data.rows import take
from cpstat.evidence import Evidence
from cpstat.report.charts import Chart, Layer
from cpstat.report.text import listed, percent

# The reference has at most 3,000 rows, so more test rows than this add no power.
_MOST_TEST_ROWS = 20_000


# Weights that leave the calibration rows a smaller effective share give many infinite bounds.
_LEAST_OVERLAP = 0.15


_SELDOM = "a value that calibration rows seldom or never have"
_ROWS_FOR_WEIGHTS = 3_000


class Shift:
    def __init__(self, evidence: Evidence, strictest: float, min_cell_size: int) -> None:
        assert evidence.reference is not None
        rows = sample_positions(len(evidence), _MOST_TEST_ROWS, "shift")
        y = None if evidence.y is None else evidence.y[rows]
        X = take(evidence.X, rows)
        self._binned = binned = evidence.reference.beside(X, y, evidence.method.language)
        self._is_test = np.arange(len(binned.codes)) >= len(binned.codes) - len(rows)
        self.has_outcome = evidence.reference.has_outcome and y is not None
        self._scan = Scan(binned.codes, *binned.layout, fewest=max(10, min_cell_size))
        self.pvalue, self._gains, self._adjusted = self._scan.test(
            self._is_test, permutations_for(strictest), stream(0, "shift test")
        )
        self.n_columns = len(np.unique(self._scan.columns))
        self._evidence, self._covered = evidence, evidence.covered[rows]

    def against_weights(self) -> str | None:
        """Why ``estimate_weights`` would not help, as shown by a trial of it on the binned rows.

        Dividing by right weights turns the test rows into rows like the calibration ones, whose
        coverage is at the level.
        """
        covered, level = self._covered, 1 - self._evidence.alpha
        if stats.binom.cdf(covered.sum(), len(covered), level) > 0.05:
            return "Coverage has not clearly suffered, so weights would cost width and gain little."
        if self._reweighted is None:
            return "Weights cannot help, since few calibration rows are like the test rows."
        if level - self._reweighted > (level - covered.mean()) / 2:
            return "Estimated weights would not make up the shortfall."
        return None

    @cached_property
    def _reweighted(self) -> float | None:
        """The coverage of the test rows when weighted to be like the others, if they overlap."""
        bins = self._binned.columns[: -1 if self.has_outcome else None]
        rows = pd.DataFrame({i: b.typical(self._binned.codes[:, i]) for i, b in enumerate(bins)})
        source, target = rows[~self._is_test], rows[self._is_test]
        weights = estimate_weights(source, target[:_ROWS_FOR_WEIGHTS])
        inverse = 1 / weights(target)
        # The test rows show heavy weights that the calibration rows are too few to have.
        overlap = min(weights.effective_sample_size / len(source), 1 / np.mean(1 / inverse))
        return (
            None if overlap < _LEAST_OVERLAP else float(np.average(self._covered, weights=inverse))
        )

    def explains(self, kind: str, columns: list[dict[str, Any]]) -> float | None:
        """The coverage that comes back when the test rows are weighted to undo this shift."""
        evidence, covered = self._evidence, self._covered
        if kind == "outcome shift" or evidence.coverage >= 1 - evidence.alpha:
            return None
        names = [
            c["column"] for c in columns if (c["column"] == OUTCOME) == (kind == "label shift")
        ]
        undone = [self._reweighted] if kind == "covariate shift" else []
        for position, bins in enumerate(self._binned.columns):
            if bins.name in names[:5]:
                codes = self._binned.codes[:, position]
                before, after, hits = (
                    np.bincount(codes[rows], weights, len(bins))
                    for rows, weights in (
                        (~self._is_test, None),
                        (self._is_test, None),
                        (self._is_test, covered),
                    )
                )
                seen = after > 0
                overlaps = (
                    before[seen].sum() > 0.8 * before.sum()
                    and after[before > 0].sum() > 0.8 * after.sum()
                )
                undone.append(
                    np.average(hits[seen] / after[seen], weights=before[seen]) if overlaps else None
                )
        if not undone or None in undone:
            return None
        return min(1 - evidence.alpha, max(filter(None, undone), default=0.0)) - covered.mean()

    def outcome_p_value(self) -> float:
        """Whether y is harder to tell from X in the test rows, by a model of both samples.

        The model does not know which sample a row is from, so their errors can be compared by rank.
        """
        codes, outcome = self._binned.codes[:, :-1], self._binned.codes[:, -1]
        if self._evidence.task == "classification":
            model = CategoricalNB().fit(codes, outcome)
            chances = model.predict_proba(codes)
            errors = -chances[np.arange(len(codes)), model.classes_.searchsorted(outcome)]
        else:
            model = HistGradientBoostingRegressor(max_iter=60, max_depth=3, random_state=0)
            errors = abs(outcome - model.fit(codes, outcome).predict(codes))
        test, others = errors[self._is_test], errors[~self._is_test]
        return float(stats.mannwhitneyu(test, others, alternative="greater").pvalue)

    def columns(self, level: float) -> list[dict[str, Any]]:
        """The columns that differ, the clearest first, each with its clearest slice."""
        found: dict[int, dict[str, Any]] = {}
        # Of a slice and its complement, the one that the test rows have more of reads better.
        for index in np.lexsort((self._gains < 0, -abs(self._gains).round(6))):
            if self._adjusted[index] > level:
                break
            part = self._scan.slice(index)
            if part.column not in found:
                bins, inside = self._binned.columns[part.column], part.holds(self._binned.codes)
                found[part.column] = {
                    "column": bins.name,
                    "rows": bins.words(part.first, part.last).replace(RARER, _SELDOM),
                    "calibration_share": inside[~self._is_test].mean(),
                    "test_share": inside[self._is_test].mean(),
                }
        return list(found.values())

    def kind(self, columns: list[dict[str, Any]]) -> str:
        """A guess: label shift leaves X unchanged among rows with the same outcome.

        Whatever a shift starts from moves more clearly than what merely follows it.
        """
        outcome_moved = self.has_outcome and any(c["column"] == OUTCOME for c in columns)
        if not outcome_moved:
            return "covariate shift"
        if columns[0]["column"] != OUTCOME:
            return "covariate shift"
        follows = len(columns) > 1 or self._evidence.task == "classification"
        if (
            follows
            and self._scan.stratified_p_value(self._is_test, self._binned.codes[:, -1]) > 0.01
        ):
            return "label shift"
        return "covariate shift" if len(columns) > 1 else "outcome shift"

    @staticmethod
    def words(columns: list[dict[str, Any]]) -> str:
        features = [column["column"] for column in columns if column["column"] != OUTCOME]
        names = ", and in ".join(
            filter(None, [listed(features), OUTCOME * (len(features) < len(columns))])
        )
        first = columns[0]
        return (
            f"The test rows differ from the calibration rows in {names}. Those with "
            f"{first['rows']} are {percent(first['test_share'])} of the test rows, and "
            f"{percent(first['calibration_share'])} of the calibration rows."
        )

    @staticmethod
    def chart(columns: list[dict[str, Any]]) -> Chart:
        shown = columns[:6]
        x = list(range(len(shown)))
        before, after = ([c[key] for c in shown] for key in ("calibration_share", "test_share"))
        return Chart(
            "Where the rows differ",
            "For each column, the slice that differs most: "
            + "; ".join(c["rows"] for c in shown)
            + ".",
            "",
            "Share of rows in the slice",
            (
                Layer("line", [-0.5, len(x) - 0.5], [0, 0], role="reference"),
                Layer("range", x, before, after, role="reference"),
                Layer("points", x, before, label="Calibration", role="second"),
                Layer("points", x, after, label="Test"),
            ),
            tuple((i, column["column"][:24]) for i, column in enumerate(shown)),
        )
