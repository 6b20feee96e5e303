"""The Remedy class, and the remedies that checks may offer.

Each offer is a Remedy if the predictor can take it, None if it is already in force, and otherwise
a sentence that says where it is to be had.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cpstat.advice.wording import ESTIMATED, code
from cpstat.calibration.mondrian import KEYWORDS, is_quantity, mondrian_parts
from cpstat.calibration.weights import estimate_weights
from cpstat.data.bins import Bins
from cpstat.data.rows import column_in
from cpstat.evidence import Evidence, Method
from cpstat.frozen import Result
from cpstat.predictors.aggregated import RecalibratedCP
from cpstat.report.text import paragraph
from cpstat.scores.catalogue import as_score
from cpstat.warning import warn


@dataclass(frozen=True, repr=False)
class Remedy(Result):
    """Describe a change to a predictor that an audit advises.

    Remedies are found in the ``remedies`` of an `Audit` or a `Check`.

    Attributes
    ----------
    text : str
        What to do, and what becomes of the guarantee.
    settings : mapping
        The options to change, with their new values as plain data.
    method : Method
        How the predictor that it applies to was made.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> import cpstat
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 9, size=(2000, 1))
    >>> y = X[:, 0] * (2 + rng.normal(size=2000))
    >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
    >>> remedy = cpstat.audit(model.evaluate(X[1000:], y[1000:])).remedies[0]
    >>> print(remedy.code)
    model.set_params(nonconformity="normalised").fit(X, y)
    """

    text: str
    settings: Mapping[str, Any]
    method: Method

    @property
    def code(self) -> str:
        """This is the line that applies the remedy, in the language that the audit was run from."""
        return code(self.method, self.settings)

    def apply(self, model: Any, X: Any, y: Any, groups: Any = None, *, X_new: Any = None) -> Any:
        """Make a new predictor with this change, and with every other setting of the old one.

        A predictor made by ``calibrate`` is calibrated again, and its model is not refitted. New
        categories join those in force. The test rows have now helped to choose the predictor, so
        audit it on new ones for a figure to publish.

        Parameters
        ----------
        model : predictor
            The fitted predictor that was audited. It is left as it was.
        X : array_like, DataFrame or sparse matrix
            The features of the rows that were given to ``fit`` or ``calibrate``.
        y : array_like of shape (n,)
            Their outcomes or labels.
        groups : array_like of shape (n,), default None
            Their groups, which are required if the predictor had any.
        X_new : array_like, DataFrame or sparse matrix, default None
            Rows like those to be predicted, which a remedy of weights requires.

        Returns
        -------
        predictor
            The new, fitted predictor. It has the class of ``model``, unless the remedy wraps it in
            a `RecalibratedCP`.

        Raises
        ------
        ValueError
            If the remedy does not apply to this predictor, or ``groups`` or ``X_new`` is required
            and missing, or a predictor made by ``calibrate`` is given other rows.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import Ridge
        >>> import cpstat
        >>> rng = np.random.default_rng(0)
        >>> X = rng.uniform(1, 9, size=(2000, 1))
        >>> y = X[:, 0] * (2 + rng.normal(size=2000))
        >>> model = cpstat.InductiveCP(Ridge(), random_state=0).fit(X[:1000], y[:1000])
        >>> remedy = cpstat.audit(model.evaluate(X[1000:], y[1000:])).remedies[0]
        >>> better = remedy.apply(model, X[:1000], y[:1000])
        >>> better.nonconformity
        'normalised'
        >>> easy, hard = better.predict_interval([[2], [8]]).widths
        >>> print(hard > 2 * easy)
        True
        """
        now = self._for(model)
        method, changes = now.method, dict(now.settings)
        if method.grouped and groups is None:
            raise ValueError(
                "This predictor was fitted with groups, and would lose its coverage without them. "
                "Pass the group of each row as groups."
            )
        if observed := getattr(model, "n_observed_", 0):
            warn(
                f"The new predictor starts again from these rows. Pass the {observed:,} rows that "
                "the old one had observed to its observe."
            )
        if "recalibrate" in self.settings:
            return RecalibratedCP(_changed(model, {})).fit(X, y, groups)
        inner = model.estimator if method.wraps else model
        if "mondrian" in changes:
            changes["mondrian"] = _joined(inner.mondrian, self.settings["mondrian"])
        if isinstance(changes.get("nonconformity"), Mapping):
            changes["nonconformity"] = as_score(inner.nonconformity, False).adaptive()
        if "weights" in changes:
            if X_new is None:
                raise ValueError(
                    "Weights need rows like those you will predict. Pass them as X_new."
                )
            changes["weights"] = estimate_weights(X, X_new)
        new = _changed(inner, changes)
        new = _changed(model, {"estimator": new}) if method.wraps else new
        getattr(new, str(method.verb))(X, y, groups)
        # Few models can show that they were trained on a row, so only these are known to be safe.
        if method.verb == "calibrate" and not np.isin(new._seen.hashes, model._seen.hashes).all():
            raise ValueError(
                "These are not the rows that calibrated the predictor, and its model may have been "
                "trained on them. Pass the rows that were given to calibrate."
            )
        return new

    def _for(self, model: Any) -> "Remedy":
        """The same remedy for the model as it is now, which other remedies may have changed."""
        method, settings = getattr(model, "method_", None), dict(self.settings)
        if not isinstance(method, Method):
            raise TypeError(f"A remedy needs the fitted predictor that was audited; got {model!r}.")
        if closed := [name for name in settings if name not in method.options]:
            raise ValueError(
                f"{closed[0]} does not apply to this {method.name} with its present settings. "
                "Audit it again, for the remedies that do."
            )
        if "mondrian" in settings:
            settings["mondrian"] = _joined(method.settings["mondrian"], settings["mondrian"])
        if "nonconformity" in settings:
            settings["nonconformity"] = method.adaptive_score
        return Remedy(self.text, {k: v for k, v in settings.items() if v is not None}, method)

    def to_frame(self) -> pd.DataFrame:
        """Convert the remedy to a data frame.

        Returns
        -------
        DataFrame
            One row, with the ``text`` and the ``code``.
        """
        return pd.DataFrame([{"text": self.text, "code": self.code}])

    def __repr__(self) -> str:
        return paragraph(f"{self.text}: `{self.code}`")


def _joined(earlier: Any, added: Any) -> Any:
    """Categories add up. A lone keyword stays bare, since in a list it could name a column."""
    parts = [part for part in mondrian_parts(added) if part is not None]
    parts = mondrian_parts([*mondrian_parts(earlier), *parts])
    return parts if len(parts) > 1 or isinstance(added, tuple) else parts[0]


def _changed(model: Any, changes: Mapping[str, Any]) -> Any:
    # Unlike clone, this leaves a fitted estimator fitted.
    settings = {**model.get_params(deep=False), **changes}
    if settings.get("random_state", 0) is None:
        # The same split, so that only the remedy differs.
        settings["random_state"] = getattr(model, "seed_", None)
    return type(model)(**settings)


Offer = Remedy | str | None
_ROWS_PER_CELL = 50


def advise(lead: str, *offers: Offer) -> dict[str, Any]:
    """A check's advice and remedies: a lead, and then the offers as alternatives."""
    lines = [
        f"{offer.text}: `{offer.code}`." if isinstance(offer, Remedy) else offer
        for offer in offers
        if offer
    ]
    lines[1:] = [f"Or {line[0].lower()}{line[1:]}" for line in lines[1:]]
    remedies = [offer for offer in offers if isinstance(offer, Remedy)]
    return {"advice": " ".join(filter(None, [lead, *lines])), "remedies": remedies}


def _offer(
    evidence: Evidence, option: str, value: Any, action: str, effect: str, technique: str
) -> Offer:
    method = evidence.method
    if method.name is None:
        return f"{action}: use {technique} in the tool that made this output."
    if method.verb is None:
        return f"{action}. For the line of code, evaluate the predictor again."
    if option not in method.options and evidence.horizon:
        # The predictors that have the option would not follow a series.
        return None
    if option not in method.options:
        where = "without the recalibration" if method.wraps else "in the inductive predictor"
        return f"{action}, which this predictor cannot do, but which works {where}."
    if evidence.guarantee.kind == "none":
        effect = "though there will still be no guarantee"
    elif method.fragile:
        effect = "which gives up the guarantee, as the out-of-bag theorems do not cover it"
    return Remedy(f"{action}, {effect}", {option: value}, method)


def offer_adaptive_score(evidence: Evidence) -> Offer:
    method = evidence.method
    if "nonconformity" in method.settings and method.adaptive_score is None:
        # It adapts already, or is the user's own.
        return None
    action, technique = "Give doubtful rows larger sets", "adaptive prediction sets"
    if evidence.task == "classification":
        # The likeliest label scores 0, so a common class that is calibrated apart would never be
        # ruled out. Two classes get the same sets as before, unless those are empty.
        by_class = "class" in mondrian_parts(method.settings.get("mondrian"))
        if by_class or len(pd.unique(np.asarray(evidence.y))) < 3:
            return None
    else:
        action = "Let the width follow each row's difficulty"
        technique = "normalised scores or conformalised quantile regression"
    effect = "which keeps the guarantee"
    return _offer(evidence, "nonconformity", method.adaptive_score, action, effect, technique)


def offer_mondrian(evidence: Evidence, *, keyword: str | None = None, column: Any = None) -> Offer:
    """Categories by the keyword, by the column or by both, beside those in force."""
    settings, names = evidence.method.settings, getattr(evidence.X, "columns", ())
    earlier = settings.get("mondrian")
    parts = list(earlier) if isinstance(earlier, tuple) else mondrian_parts(earlier)
    if not (new := [part for part in (keyword, column) if part is not None and part not in parts]):
        return None
    words = ("class" if p == keyword == "class" else _category_words(evidence, p) for p in new)
    action = f"Calibrate each {' and '.join(words)} apart"
    effect = "which guarantees each that has enough rows"
    value: Any = tuple(dict.fromkeys([*parts, *new]))
    if len(value) == 1 and column not in KEYWORDS:
        value = value[0]
    elif keyword in names or (earlier in KEYWORDS and earlier in names):
        return f"{action}, once the column that is named like a keyword of mondrian is renamed."
    if new != ["class"] and not isinstance(settings.get("mondrian_bins", 0), int):
        return (
            f"{action}, with a function as mondrian, since the given edges are for another column."
        )
    # Components cut their own predictions, so they share no categories to make promises about.
    if "ties" in settings and "prediction" in (keyword, *parts):
        if keyword == "prediction" and parts:
            return None
        effect = "which guarantees only the average"
    elif "ties" in settings and column is not None:
        effect += " (approximately, where numbers are cut into bins)"
    if "ties" in settings and "merge" not in settings:
        effect += "; the stated bound is then that of the smallest category, and can fall to none"
    return _offer(evidence, "mondrian", value, action, effect, "Mondrian conformal prediction")


def _category_words(evidence: Evidence, part: Any) -> str:
    if part == "prediction" and part not in getattr(evidence.X, "columns", ()):
        binned = evidence.task != "classification"
    else:
        binned = evidence.X is None or is_quantity(column_in(evidence.X, part, "mondrian"))
    return f"{'bin' if binned else 'value'} of {Bins(part, None).name}"


def offer_cells(evidence: Evidence, columns: list[Any]) -> Offer:
    """Cells of two columns, which part the corners where a product of them is large."""
    if evidence.method.settings.get("mondrian") is not None:
        return None
    one = _category_words(evidence, columns[0])
    both = f"cell of {' and '.join(Bins(column, None).name for column in columns)}"
    offer = offer_mondrian(evidence, column=columns[0])
    if not isinstance(offer, Remedy):
        return offer and offer.replace(one, both, 1)
    text = offer.text.replace(one, both, 1)
    bins = int(np.clip(math.sqrt((evidence.n_calibration or 0) / _ROWS_PER_CELL), 3, 5))
    binned = any(is_quantity(column_in(evidence.X, column, "mondrian")) for column in columns)
    settings = {"mondrian": tuple(columns)} | ({"mondrian_bins": bins} if binned else {})
    return Remedy(text, settings, offer.method)


def offer_weights(evidence: Evidence) -> Offer:
    if evidence.method.settings.get("weights") is not None:
        return None
    action = "Without labels, weight the calibration rows towards the new ones"
    effect = "which makes the guarantee asymptotic, and true only if the weights are right"
    return _offer(evidence, "weights", ESTIMATED, action, effect, "weighted conformal prediction")


def _setting(evidence: Evidence, option: str, value: Any, text: str) -> Offer:
    """An option that only some predictors have, with a text that says what it guarantees."""
    method = evidence.method
    if option not in method.options or method.settings.get(option) == value:
        return None
    return Remedy(text, {option: value}, method)


def offer_recalibration(evidence: Evidence) -> Offer:
    text = "Recalibrate it, which guarantees the level exactly, for any learner"
    return _setting(evidence, "recalibrate", True, text)


def offer_both_coverages(evidence: Evidence) -> Offer:
    text = "Calibrate so that both a random row and a random group's row get the level"
    method = evidence.method
    if method.grouped and (remedy := _setting(evidence, "cover", "both", text)):
        return remedy
    return f"{text}, as cpstat's inductive predictor does when it is fitted with groups."


def offer_mean_rule(evidence: Evidence) -> Offer:
    text = "Take the mean, which is calibrated if components agree, and guarantees 1 - 2 alpha"
    return _setting(evidence, "merge", "mean", text)


def offer_shared_ties(evidence: Evidence) -> Offer:
    text = "Break ties with one draw per row, which removes their part and keeps the guarantee"
    return _setting(evidence, "ties", "shared", text)
