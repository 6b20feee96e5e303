"""The Remedy class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from cpstat.advice.wording import code
from cpstat.calibration.mondrian import mondrian_parts
from cpstat.calibration.weights import estimate_weights
from cpstat.evidence.record import Method
from cpstat.frozen import Result
from cpstat.predictors.aggregated import RecalibratedCP
from cpstat.report.text import paragraph
from cpstat.scores.catalogue import as_score, name_of


@dataclass(frozen=True, repr=False)
class Remedy(Result):
    """A change to a predictor that an audit advises."""

    text: str
    settings: Mapping[str, Any]
    method: Method

    @property
    def code(self) -> str:
        """The line that applies it, in the language that the audit was run from."""
        return code(self.method, self.settings)

    def apply(self, model: Any, X: Any, y: Any, groups: Any = None, *, X_new: Any = None) -> Any:
        """Make a new predictor with this change, and with everything else that ``model`` has."""
        method = self._method_of(model)
        if method.grouped and groups is None:
            raise ValueError(
                "This predictor was fitted with groups, and would lose its coverage without them. "
                "Pass the group of each row as groups."
            )
        if "recalibrate" in self.settings:
            return RecalibratedCP(_changed(model, {})).fit(X, y, groups)
        inner, changes = model.estimator if method.wraps else model, dict(self.settings)
        if "mondrian" in changes:
            changes["mondrian"] = joined_mondrian(inner.mondrian, changes["mondrian"])
        if "nonconformity" in changes:
            score = as_score(inner.nonconformity, is_classifier(model)).adaptive()
            changes["nonconformity"] = (name_of(score) or score) if score else inner.nonconformity
        if "weights" in changes:
            if X_new is None:
                raise ValueError(
                    "Weights need rows like those you will predict. Pass them as X_new."
                )
            changes["weights"] = estimate_weights(X, X_new)
        new = _changed(inner, changes)
        new = _changed(model, {"estimator": new}) if method.wraps else new
        return getattr(new, str(method.verb))(X, y, groups)

    def _method_of(self, model: Any) -> Method:
        """How the model was made, if this remedy applies to it."""
        method = getattr(model, "method_", None)
        if not isinstance(method, Method):
            raise TypeError(
                f"A remedy applies to the fitted predictor that was audited; got {model!r}."
            )
        if closed := [name for name in self.settings if name not in method.options]:
            raise ValueError(
                f"{closed[0]} does not apply to this {method.name} with its present settings. "
                "Audit it again, for the remedies that do."
            )
        return method

    def to_frame(self) -> pd.DataFrame:
        """One row, with the text and the code."""
        return pd.DataFrame([{"text": self.text, "code": self.code}])

    def __repr__(self) -> str:
        return paragraph(f"{self.text}: `{self.code}`")


def joined_mondrian(earlier: Any, added: Any) -> Any:
    """Categories add up. A lone keyword stays bare, since in a list it could name a column."""
    parts = [part for part in mondrian_parts(added) if part is not None]
    parts = mondrian_parts([*mondrian_parts(earlier), *parts])
    return parts if len(parts) > 1 or isinstance(added, tuple) else parts[0]


def _changed(model: Any, changes: Mapping[str, Any]) -> Any:
    # Unlike clone, this leaves a fitted estimator fitted.
    return type(model)(**{**model.get_params(deep=False), **changes})
