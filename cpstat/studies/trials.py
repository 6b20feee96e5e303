"""Fit one predictor on one random split, and score it on the rows held out."""

import warnings
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone

from cpstat.arrays.inputs import Array, as_seed, stream
from cpstat.data.rows import Data
from cpstat.data.splits import Split, Units
from cpstat.evidence.record import Evidence
from cpstat.report.disclosure import disclosed
from cpstat.warning import CopiesWarning, CpstatWarning, MissingCodeWarning


@dataclass(frozen=True)
class Trials:
    """Everything but the predictor that decides a run. A split depends on its number alone."""

    data: Data
    weights: Array | None
    alpha: float
    test_size: float
    seed: int

    def split(self, number: int) -> Split:
        units = Units(self.data, stream(self.seed, "comparison split", number))
        return units.holdout(self.test_size, "test_size")

    def run(self, name: str, predictor: Any, number: int) -> tuple[str, int, dict[str, Any]]:
        """The name, the number, and a record of the measures, the warnings and the predictions."""
        # A worker's warnings would never reach the user, and local ones would repeat every split.
        with warnings.catch_warnings(
            record=True, action="always", category=CpstatWarning
        ) as raised:
            # The comparison looks for these once, in all the rows.
            for category in (CopiesWarning, MissingCodeWarning):
                warnings.simplefilter("ignore", category)
            try:
                measures, outcome = self._measure(predictor, number)
            except ValueError as error:
                raise ValueError(f"{name}, on split {number}: {error}") from error
        whole = {" ".join(str(warning.message).split()) for warning in raised}
        record = {"measures": measures, "warnings": sorted(set(map(_reportable, raised)))}
        return name, number, record | {"fingerprint": outcome, "whole warnings": sorted(whole)}

    def _measure(self, predictor: Any, number: int) -> tuple[dict[str, Any], str]:
        train_rows, test_rows = self.split(number)
        train, test = self.data[train_rows], self.data[test_rows]
        weights = np.ones(len(test)) if self.weights is None else self.weights[test_rows]
        if not (counted := weights > 0).any():
            raise ValueError("every test row has the weight 0. Hold out more rows.")
        seed = as_seed(stream(self.seed, "comparison fit", number))
        start = perf_counter()
        model = clone(predictor).set_params(random_state=seed)
        model.fit(train.X, train.y, groups=train.groups)
        fitted = perf_counter()
        evidence = model.evaluate(test.X, test.y, self.alpha, groups=test.groups)
        evaluated = perf_counter()

        def mean(values: Array) -> float:
            return float(np.average(values[counted], weights=weights[counted]))

        # Random splits are exchangeable, but a proof under weights is about other rows.
        weighted = self.weights is not None or is_weighted(predictor)
        proved = evidence.guarantee.kind == "finite-sample" and not weighted
        if evidence.task == "classification":
            proved = proved and set(test.y.tolist()) <= set(train.y.tolist())
        return {
            "n_test": len(evidence),
            "coverage": mean(evidence.covered),
            "size": mean(evidence.sizes),
            "infinite": mean(np.isinf(evidence.sizes)),
            "proved": evidence.guarantee.coverage if proved else 0.0,
            "fit_seconds": fitted - start,
            "evaluate_seconds": evaluated - fitted,
        }, _fingerprint(evidence)


def _fingerprint(evidence: Evidence) -> str:
    """What a run predicted, without the last digits, which threads can change."""
    parts: list[Any] = [evidence.p_values, evidence.sizes, evidence.covered, evidence.prediction]
    if evidence.task == "classification":
        parts[-1] = evidence.prediction == evidence.y
    numbers = np.array(parts, dtype=float).clip(-1e300, 1e300)
    mixed = numbers @ stream(0, "fingerprint").random(len(evidence))
    return " ".join(f"{number:.10g}" for number in mixed)


def _reportable(warning: warnings.WarningMessage) -> str:
    """Another library's text can quote any of the user's values, so only its kind is reported."""
    if not issubclass(warning.category, CpstatWarning):
        return f"A model raised a {warning.category.__name__}."
    assert isinstance(warning.message, Warning)
    return " ".join(disclosed(warning.message.args[0]).split())


def is_weighted(predictor: Any) -> bool:
    return getattr(predictor, "weights", None) is not None
