"""What save writes, and what load does with files that are old, damaged or not to be trusted."""

import datetime
import decimal
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from scipy import sparse
from sklearn import ensemble, neighbors, preprocessing, svm
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import cpstat
from cpstat.data.encoding import TableEncoder
from cpstat.saving import parts
from cpstat.saving.archive import from_bytes, to_bytes
from tests.reference.learners import Slope, line

X, y = line(200, np.random.default_rng(0))


class Mine(cpstat.CrossCP):
    pass


def relative(y, prediction):
    return abs(y - prediction) / (1 + abs(prediction))


@pytest.fixture
def path(tmp_path):
    cpstat.save(cpstat.InductiveCP(Ridge(), random_state=0).fit(X, y), tmp_path / "model.cpstat")
    return tmp_path / "model.cpstat"


def rewrite(path, change, member="manifest.json"):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    files[member] = change(files[member])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def edit_manifest(path, **changes):
    rewrite(path, lambda text: json.dumps(json.loads(text) | changes))


def ends(model, rows=X[:5]):
    return model.predict_interval(rows).to_frame().to_numpy().tolist()


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestRegressor(5),
        ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=["site"]),
        ensemble.GradientBoostingRegressor(n_estimators=5, loss="quantile"),
        neighbors.KNeighborsRegressor(),
        TransformedTargetRegressor(svm.SVR(), func=np.arcsinh, inverse_func=np.sinh),
        GridSearchCV(make_pipeline(TableEncoder(), Ridge()), {"ridge__alpha": [1, 9]}, cv=KFold(2)),
        make_pipeline(SelectKBest(f_regression, k=1), preprocessing.SplineTransformer(), Ridge()),
        make_pipeline(
            make_column_transformer((preprocessing.OneHotEncoder(), make_column_selector("site"))),
            Ridge(),
        ),
        xgboost.XGBRegressor(n_estimators=5, enable_categorical=True),
        lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_usual_models_load_with_nothing_more_trusted(estimator, path):
    frame = pd.DataFrame({"dose": X[:, 0], "site": pd.Categorical((X[:, 1] > 0).astype(int))})
    model = cpstat.InductiveCP(estimator, mondrian="site", random_state=0).fit(frame, y)
    cpstat.save(model, path)
    assert ends(cpstat.load(path), frame[:9]) == ends(model, frame[:9])


def test_the_file_names_none_of_the_modules_and_holds_no_pickle_or_raw_row(path):
    forest = make_pipeline(TableEncoder(), ensemble.RandomForestRegressor(15))
    for model in (
        cpstat.ForestOOB(forest, nonconformity="normalised", random_state=0).fit(
            X, y, np.arange(200) // 2
        ),
        cpstat.InductiveCP(
            Ridge(), nonconformity="signed", mondrian="prediction", random_state=0
        ).fit(X, y),
    ):
        cpstat.save(model, path)
        with zipfile.ZipFile(path) as archive:
            assert {name.rpartition(".")[2] for name in archive.namelist()} == {
                "json",
                "npy",
                "skops",
            }
        assert b"cpstat." not in path.read_bytes()
    assert not any(value.tobytes() in path.read_bytes() for value in [*X.ravel(), *y])


def test_a_model_that_parts_share_is_still_shared(path):
    forest = make_pipeline(TableEncoder(), ensemble.RandomForestRegressor(20))
    model = cpstat.ForestOOB(forest, nonconformity="tree_spread", random_state=0).fit(X, y)
    cpstat.save(model, path)
    loaded = cpstat.load(path)
    assert loaded.components_[0].score.difficulty_.view.model is loaded.estimator_
    assert loaded._engine.held_out.bags.view._source._forest is loaded.estimator_[-1]


def test_it_loads_in_a_new_process_and_can_be_fitted_again(path):
    code = f"import cpstat; print(cpstat.load({str(path)!r}).predict_interval([[1, 2]]).upper[0])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    loaded = cpstat.load(path)
    assert float(printed) == loaded.predict_interval([[1, 2]]).upper[0]
    assert ends(loaded) == ends(sklearn.clone(loaded).fit(X, y))


def test_a_calibrated_or_frozen_model_stays_one(path):
    fitted = Ridge().fit(*line(50, np.random.default_rng(1)))
    for estimator, verb in ((fitted, "calibrate"), (FrozenEstimator(fitted), "fit")):
        model = getattr(cpstat.InductiveCP(estimator, random_state=0), verb)(X, y)
        cpstat.save(model, path)
        loaded = cpstat.load(path)
        assert (loaded.method_, ends(loaded)) == (model.method_, ends(model))
        assert ends(getattr(loaded, verb)(X, y)) == ends(model)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (cpstat.InductiveCP(Slope()), "tests.reference.learners.Slope"),
        (cpstat.InductiveCP(Ridge(), nonconformity=relative), f"{__name__}.relative"),
        (Mine(Ridge(), n_folds=2), f"{__name__}.Mine"),
    ],
)
def test_the_users_own_code_loads_only_when_trusted(model, name, path):
    cpstat.save(model.fit(X, y), path)
    with pytest.raises(ValueError, match=rf'pass trusted=\["{name}"\]'):
        cpstat.load(path)
    with pytest.raises(ValueError, match="pass trusted"):
        cpstat.load(path, trusted=[name[:-1], "test"])
    for trusted in ([name], "tests"):
        loaded = cpstat.load(path, trusted=trusted)
        assert (type(loaded), ends(loaded)) == (type(model), ends(model))


@pytest.mark.parametrize(
    "name",
    [
        "posix.getcwd",
        "sklearn.datasets._base.load_files",
        "sklearn.base.defaultdict",
        "sklearn.tree._export.export_graphviz",
    ],
)
def test_other_code_is_not_trusted_even_under_the_name_of_a_trusted_library(name, path):
    step = preprocessing.FunctionTransformer(accept_sparse=True, kw_args=None)
    model = cpstat.InductiveCP(make_pipeline(step, Ridge())).fit(X, y)
    model.estimator_[0].inverse_func = os.getcwd
    cpstat.save(model, path)

    def renamed(models):
        with zipfile.ZipFile(stream := io.BytesIO(models)) as archive:
            schema = archive.read("schema.json").decode()
        module, _, function = name.rpartition(".")
        schema = schema.replace('"posix"', f'"{module}"').replace('"getcwd"', f'"{function}"')
        rewrite(stream, lambda _: schema, "schema.json")
        return stream.getvalue()

    rewrite(path, renamed, "models.skops")
    with pytest.raises(ValueError, match=f"pass trusted=.*{name}"):
        cpstat.load(path)


def test_what_cannot_be_stored_is_refused_and_the_old_file_stays(path):
    before = path.read_bytes()
    model = cpstat.InductiveCP(Ridge(), mondrian=lambda X: X[:, 0] > 0).fit(X, y)
    with pytest.raises(ValueError, match="top level of a module, and not with lambda"):
        cpstat.save(model, path)
    with pytest.raises(NotFittedError):
        cpstat.save(cpstat.InductiveCP(Ridge()), path)
    with pytest.raises(TypeError, match="to_json"):
        cpstat.save(cpstat.audit(model.evaluate(X + 1, y)), path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


def test_a_write_that_fails_halfway_leaves_the_old_file(path, monkeypatch):
    def fill_disk(self, data):
        self.write_text("half")
        raise OSError("No space left on device")

    model, before = cpstat.load(path), path.read_bytes()
    monkeypatch.setattr(type(path), "write_bytes", fill_disk)
    with pytest.raises(OSError, match="No space"):
        cpstat.save(model, path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


def test_no_damage_gives_other_numbers(path):
    whole, expected, rng = path.read_bytes(), ends(cpstat.load(path)), np.random.default_rng(0)
    flipped = (
        whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for at in rng.integers(len(whole), size=300).tolist()
    )
    refused = 0
    for data in (b"", whole[:-40], whole[: len(whole) // 2], pickle.dumps(Ridge()), *flipped):
        path.write_bytes(data)
        try:
            assert ends(cpstat.load(path)) == expected
        except ValueError as error:
            refused += "model.cpstat" in str(error) and "fit the predictor again" in str(error)
    # A zip file's headers have bytes that nothing reads.
    assert refused > 270


def test_a_newer_format_and_other_libraries_are_named(path, monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "99.1")
    with pytest.warns(cpstat.CpstatWarning, match=r"saved with sklearn \d.* \(now 99.1\)"):
        cpstat.load(path)
    edit_manifest(path, format_version=2, cpstat="7.0")
    with pytest.raises(ValueError, match=r"format version 2, from cpstat 7\.0.*Upgrade"):
        cpstat.load(path)


def test_an_edited_or_missing_function_is_named(path, tmp_path, monkeypatch):
    source = tmp_path / "own_scores.py"
    source.write_text("def distance(y, prediction):\n    return abs(y - prediction)\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("own_scores")
    cpstat.save(cpstat.InductiveCP(Ridge(), nonconformity=module.distance).fit(X, y), path)
    cpstat.load(path, trusted="own_scores")
    source.write_text("def distance(y, prediction):\n    return 2 * abs(y - prediction)\n")
    with pytest.warns(cpstat.CpstatWarning, match=r"own_scores\.distance source"):
        cpstat.load(path, trusted="own_scores")
    del module.distance
    with pytest.raises(ValueError, match=r"own_scores.*Install or define"):
        cpstat.load(path, trusted="own_scores")


def test_a_pickle_opens_in_its_own_version_only(monkeypatch):
    fitted, unfitted = map(pickle.dumps, (Mine(Ridge()).fit(X, y), Mine(Ridge())))
    monkeypatch.setattr("cpstat.predictors.base.__version__", "99.1")
    with pytest.raises(pickle.UnpicklingError, match=r"this is 99\.1.*cpstat\.save"):
        pickle.loads(fitted)
    assert pickle.loads(unfitted).n_folds == 10


def test_any_table_and_any_label_come_back_as_they_were():
    days = pd.to_datetime(["2024-03-30", "2024-03-31", "2024-04-02"]).tz_localize("Europe/Oslo")
    frame = pd.DataFrame(
        {
            "text": ["a", None, "NA"],
            "mixed": pd.array([1, "1", pd.NA], dtype=object),
            "objects": [datetime.date(2020, 1, 1), decimal.Decimal("1.10"), pd.NaT],
            "counts": pd.array([1, None, 2**60], "Int64"),
            "bands": pd.cut([1, 5, 9], [0, 4, 9]),
            "months": pd.period_range("2020-01", periods=3, freq="M"),
            ("zone", 1): days,
            days[0]: [np.inf, np.nan, -0.0],
        }
    ).set_axis(pd.MultiIndex.from_arrays([[1, 1, 2], days], names=["id", None]))
    values = [frame, frame.text, sparse.csr_array(np.eye(2)), np.array(["a"])[0], 2**70, b"\0"]
    found = from_bytes(to_bytes(values), "The copy", trusted=[])
    pd.testing.assert_frame_equal(found[0], frame)
    pd.testing.assert_series_equal(found[1], frame.text)
    assert (found[2] != values[2]).nnz == 0
    assert [(type(v), v) for v in found[3:]] == [(type(v), v) for v in values[3:]]


def test_no_two_parts_have_one_name():
    modules = {kind.__module__ for kind in parts.kinds().values()}
    classes = [
        c for name in modules for c in vars(sys.modules[name]).values() if isinstance(c, type)
    ]
    assert {c for c in classes if c.__module__ in modules} == set(parts.kinds().values())
