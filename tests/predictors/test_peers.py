"""On identical scores, cpstat gives what MAPIE and crepes give."""

from fractions import Fraction

import crepes
import numpy as np
import pytest
from crepes.extras import margin
from mapie.classification import SplitConformalClassifier
from mapie.conformity_scores import AbsoluteConformityScore
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor

from cpstat import AdaptiveSets, InductiveCP, Quantiles, Residual
from tests.reference import conformal
from tests.reference.learners import line, three_classes

RNG = np.random.default_rng(0)
(X, Y), (X_CAL, Y_CAL), (X_NEW, Y_NEW) = (line(n, RNG) for n in (200, 250, 100))
LINE = LinearRegression().fit(X, Y)
RESIDUALS = Y_CAL - LINE.predict(X_CAL)
LABELLED = [three_classes(n, RNG) for n in (200, 250, 100)]
CLASSIFIER = LogisticRegression().fit(*LABELLED[0])


def regressor(**options):
    return InductiveCP(LINE, random_state=0, **options).calibrate(X_CAL, Y_CAL)


def classifier(**options):
    return InductiveCP(CLASSIFIER, **options).calibrate(*LABELLED[1])


def ends(model):
    return model.predict_interval(X_NEW).to_frame()[["lower", "upper"]].to_numpy()


def side(rows):
    return rows[:, 1] > 0


@pytest.mark.parametrize("symmetric", [True, False])
def test_symmetric_and_signed_intervals_match_mapie(symmetric):
    peer = SplitConformalRegressor(LINE, conformity_score=AbsoluteConformityScore(sym=symmetric))
    expected = peer.conformalize(X_CAL, Y_CAL).predict_interval(X_NEW)[1][:, :, 0]
    assert ends(regressor(nonconformity="auto" if symmetric else "signed")) == pytest.approx(
        expected
    )


def test_quantile_regression_matches_mapie():
    low, high, middle = (
        QuantileRegressor(quantile=q, alpha=0).fit(X, Y) for q in (0.05, 0.95, 0.5)
    )
    peer = ConformalizedQuantileRegressor([low, high, middle], prefit=True)
    expected = peer.conformalize(X_CAL, Y_CAL).predict_interval(X_NEW, symmetric_correction=True)
    found = ends(regressor(nonconformity=Quantiles(lower=low, upper=high)))
    assert found == pytest.approx(expected[1][:, :, 0])


def test_mondrian_intervals_with_limits_match_crepes():
    limits = Y_CAL.min(), Y_CAL.max()
    peer = crepes.ConformalRegressor().fit(RESIDUALS, bins=side(X_CAL))
    expected = peer.predict_int(LINE.predict(X_NEW), None, side(X_NEW), 0.9, *limits)
    found = ends(regressor(mondrian=side, nonconformity=Residual(limits=limits)))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("difficulty", ["model", "neighbours"])
def test_normalised_intervals_match_crepes(difficulty):
    component = (model := regressor(nonconformity=Residual(difficulty))).components_[0]
    own, new = (component.score.output(component.model, rows)[:, 3] for rows in (X_CAL, X_NEW))
    peer = crepes.ConformalRegressor().fit(RESIDUALS[component.rows], sigmas=own[component.rows])
    assert ends(model) == pytest.approx(peer.predict_int(LINE.predict(X_NEW), new, confidence=0.9))


def test_predictive_distributions_match_crepes():
    model, peer = (
        regressor(nonconformity="signed"),
        crepes.ConformalPredictiveSystem().fit(RESIDUALS),
    )
    centre = LINE.predict(X_NEW)
    expected = peer.predict_percentiles(
        centre, lower_percentiles=[5, 25], higher_percentiles=[50, 90]
    )
    assert model.predict_quantiles(X_NEW, [0.05, 0.25, 0.5, 0.9]) == pytest.approx(expected)
    # crepes counts the row's own place below it; cpstat counts half.
    expected = peer.predict_p(centre, Y_NEW, smoothing=False) - 0.5 / 251
    assert model.predict_cdf(X_NEW, Y_NEW) == pytest.approx(expected)


@pytest.mark.parametrize("by_class", [False, True])
def test_p_values_match_crepes(by_class):
    peer = crepes.WrapClassifier(CLASSIFIER).calibrate(*LABELLED[1], class_cond=by_class, nc=margin)
    model = classifier(nonconformity="margin", mondrian="class" if by_class else None)
    assert model.p_values(LABELLED[2][0]) == pytest.approx(
        peer.predict_p(LABELLED[2][0], smoothing=False)
    )


def test_adaptive_sets_match_mapie_once_its_draws_are_fixed():
    class NoDraw(np.random.RandomState):
        def uniform(self, size):
            return np.ones(size)

    peer = SplitConformalClassifier(CLASSIFIER, conformity_score="aps", random_state=NoDraw())
    expected = peer.conformalize(*LABELLED[1]).predict_set(LABELLED[2][0])[1][:, :, 0]
    model = classifier(nonconformity=AdaptiveSets())
    ours = model.predict_set(LABELLED[2][0]).mask
    scores = model.calibration_scores_.tolist()
    assert peer._mapie_classifier.quantiles_[0] in scores
    assert conformal.quantile(scores, Fraction(1, 10)) <= peer._mapie_classifier.quantiles_[0]
    assert (ours == expected).all()
