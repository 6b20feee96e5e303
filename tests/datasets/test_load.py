from importlib.resources import files

import pytest

from cpstat import datasets

# The expected counts and sums were computed in R, on kernlab::spam and modeldata::ames.


def test_spambase_matches_kernlab():
    X, y = datasets.load("spambase")
    assert X.shape == (4601, 57)
    assert y.name == "type"
    assert y.value_counts().to_dict() == {"nonspam": 2788, "spam": 1813}
    assert X.to_numpy().sum() == pytest.approx(1613083, abs=0.5)


def test_ames_matches_modeldata():
    X, y = datasets.load("ames")
    assert X.shape == (2930, 73)
    assert (y.name, y.sum()) == ("Sale_Price", 529732456)
    assert X.select_dtypes("category").shape[1] == 40
    assert X.select_dtypes("number").shape[1] == 33


def test_the_level_none_stays_text():
    X, _ = datasets.load("ames")
    assert "None" in X["Mas_Vnr_Type"].cat.categories
    assert not X.isna().any(axis=None)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="'spambase' or 'ames'"):
        datasets.load("iris")


def test_every_data_set_is_credited():
    notice = (files(datasets) / "NOTICE.md").read_text(encoding="utf-8")
    assert all(f"## {name}.csv.gz" in notice for name in datasets.TARGETS)
