"""A Score that the user writes."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import cpstat
from tests.reference.learners import line, three_classes
from tests.reference.tolerance import mean_margin


class Distance(cpstat.Score):
    def scores(self, output, y):
        return abs(y - output[:, 0])


class PerDose(cpstat.Score):
    """The error over a scale that is learned from rows that do not calibrate."""

    def fit(self, rows):
        self.scale_ = Ridge().fit(abs(rows.X), abs(rows.y - rows.estimator.predict(rows.X)))
        return self

    def extend(self, output, X):
        return np.c_[output, self.scale_.predict(abs(X)).clip(min=0.05)]

    def scores(self, output, y):
        return abs(y - output[:, 0]) / output[:, 1]


class Unlikely(cpstat.Score):
    task = "classification"

    def scores(self, output, y):
        return 1 - output


def widening(n, rng):
    X = rng.normal(size=(n, 2))
    return X, X[:, 0] + abs(X[:, 1]) * rng.normal(size=n)


@pytest.mark.parametrize(
    "kind", [cpstat.InductiveCP, cpstat.CrossCP, cpstat.AggregatedCP, cpstat.TransductiveCP]
)
def test_it_gives_what_the_same_built_in_score_gives(kind):
    rng = np.random.default_rng(0)
    for draw, learner, score in (
        (line, Ridge, Distance),
        (three_classes, LogisticRegression, Unlikely),
    ):
        rows, new = draw(60, rng), draw(4, rng)
        own, usual = (
            kind(learner(), nonconformity=s, random_state=0).fit(*rows) for s in (score(), "auto")
        )
        assert own.evaluate(*new).p_values == pytest.approx(usual.evaluate(*new).p_values)
        assert own.evaluate(*new).sizes == pytest.approx(usual.evaluate(*new).sizes, rel=1e-2)


def test_one_that_learns_is_fitted_anew_for_each_component_and_keeps_the_guarantee(tmp_path):
    rng, score, shares = np.random.default_rng(0), PerDose(), []
    for seed in range(100):
        model = cpstat.InductiveCP(
            Ridge(), calibration_size=99, nonconformity=score, random_state=seed
        )
        shares.append(model.fit(*widening(300, rng)).evaluate(*widening(200, rng)).coverage)
    assert abs(np.mean(shares) - 0.9) < mean_margin(shares)
    cross = cpstat.CrossCP(Ridge(), n_folds=3, nonconformity=score).fit(*widening(300, rng))
    assert len({component.score.scale_.intercept_ for component in cross.components_}) == 3
    assert not hasattr(score, "scale_")
    cpstat.save(cross, tmp_path / "model")
    loaded, rows = cpstat.load(tmp_path / "model", trusted="tests"), np.array([[0, 0.1], [0, 2]])
    narrow, wide = loaded.predict_interval(rows).widths
    assert wide > 3 * narrow
    assert [narrow, wide] == cross.predict_interval(rows).widths.tolist()


def test_a_score_that_does_not_suit_is_refused_by_name():
    class Falling(cpstat.Score):
        def scores(self, output, y):
            return -abs(y - output[:, 0])

    class Wide(cpstat.Score):
        def scores(self, output, y):
            return abs(y[:, None] - output)

    X, y = line(100, np.random.default_rng(0))
    for model, message in [
        (cpstat.InductiveCP(Ridge(), nonconformity=Falling()), "must not fall"),
        (cpstat.InductiveCP(Ridge(), nonconformity=Wide()), r"must return the shape \(25,\)"),
        (cpstat.InductiveCP(Ridge(), nonconformity=Unlikely()), "For a regressor"),
        (cpstat.ForestOOB(RandomForestRegressor(30), nonconformity=PerDose()), "no out-of-bag"),
        (cpstat.TransductiveCP(Ridge(), nonconformity=PerDose()), "TransductiveCP takes"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)
