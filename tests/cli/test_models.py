import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

from cpstat.cli.predictors import MODELS, MOST_SVM_ROWS, build_model
from cpstat.data.encoding import MOST_LEVELS, TableEncoder


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_from_text_and_gaps(patients, name, task):
    X = patients.drop(columns="outcome")
    y = patients["outcome"] if task == "classification" else 1e6 * patients["dose"]
    model = build_model(name, task, n_rows=120, trees=30).fit(X[:120], y[:120])
    assert is_classifier(model) == (task == "classification")
    assert model.score(X[120:], y[120:]) > 0.6


def test_svm_refuses_more_rows_than_it_can_fit():
    with pytest.raises(ValueError, match="Use --model boosting"):
        build_model("svm", "regression", n_rows=MOST_SVM_ROWS + 1)


def test_trees_see_small_differences_between_large_numbers():
    X, y = pd.DataFrame({"x": 1e12 + np.arange(40)}), np.arange(40) >= 20
    assert build_model("tree", "classification", n_rows=40).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("ranks", [False, True])
def test_a_row_is_encoded_alike_alone_and_in_a_batch(patients, ranks):
    X = patients.assign(day=pd.date_range("2024-01-01", periods=160), flat=1.0, empty=np.nan)
    encoder = TableEncoder(ranks).fit(X[:100])
    X.loc[159, ["site", "day", "dose"]] = ["Lima", pd.NaT, np.nan]
    batch = encoder.transform(X)
    assert np.isfinite(batch).all()
    np.testing.assert_array_equal(encoder.transform(X.iloc[[159], ::-1]), batch[[159]])


def test_text_never_expands_to_a_column_per_row():
    X = pd.DataFrame({"name": [f"n{i}" for i in range(500)]})
    assert TableEncoder().fit_transform(X).shape == (500, MOST_LEVELS)
