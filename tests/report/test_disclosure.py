"""No report holds a value that fewer rows have than the least cell, unless asked to."""

import base64
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cpstat
from cpstat.data.bins import round_edges
from cpstat.report.disclosure import Quoting, disclosed

pytestmark = pytest.mark.filterwarnings("ignore::cpstat.CpstatWarning")


def people(n, seed):
    rng = np.random.default_rng(seed)
    who, x = rng.integers(n // 2, size=n), rng.normal(size=n)
    born = pd.Timestamp("1940-01-02") + pd.to_timedelta(who * 7919 % 25_000, "D")
    table = pd.DataFrame(
        {
            "x": x,
            "email": [f"secret{i}@example.org" for i in who],
            "born": born.where(born.day > 1, born + pd.Timedelta(days=1)),
            "salary": 1_234_567 + 9_871 * who,
        }
    )
    return table, x + np.where(table["born"] > "1990", 4, 1) * rng.normal(size=n)


def everything(report):
    page = report.to_html()
    charts = [base64.b64decode(data).decode() for data in re.findall('base64,([^"]+)', page)]
    return " ".join([report.to_json(), repr(report), re.sub('base64,[^"]+', "", page), *charts])


def leaks(report, table):
    text = everything(report)
    values = [*table["email"], *table["born"].astype(str), *map("{:,}".format, table["salary"])]
    return {value for value in values if value in text} | set(re.findall("secret", text))


def only_x(learner):
    return make_pipeline(make_column_transformer(("passthrough", ["x"])), learner)


@pytest.mark.parametrize("mondrian", [None, "email", "born", "salary"])
def test_no_column_gives_a_person_away(mondrian):
    # The null law of a category for each person is slow to simulate.
    (train, y), (test, y_test) = people(150 if mondrian == "email" else 600, 0), people(400, 1)
    model = cpstat.InductiveCP(only_x(Ridge()), mondrian=mondrian, random_state=0).fit(train, y)
    evidence = model.evaluate(test, y_test)
    report = cpstat.audit(evidence, by=["email", "born", "salary"], time="born")
    assert not leaks(report, pd.concat([train, test]))
    assert sum("not given by email" in note for note in report.notes) == 1
    assert leaks(cpstat.audit(evidence, by="email", min_cell_size=1), test)


@pytest.mark.parametrize("mondrian", [None, "class", "prediction"])
def test_nor_does_a_rare_label(mondrian):
    (train, y), (test, y_test) = people(600, 0), people(400, 1)
    labels, test_labels = (
        np.where(abs(values) > 4.5, rows["email"], np.where(values > 0, "up", "down"))
        for rows, values in ((train, y), (test, y_test))
    )
    learner = only_x(LogisticRegression(class_weight="balanced"))
    model = cpstat.InductiveCP(learner, mondrian=mondrian, random_state=0).fit(train, labels)
    assert not leaks(cpstat.audit(model.evaluate(test, test_labels)), test)
    outside = cpstat.Evidence.from_sets(test_labels, [["up"]] * 400, alpha=0.1)
    assert not leaks(cpstat.audit(outside), test)


def test_nor_a_warning_in_a_comparison_or_its_checkpoint(tmp_path):
    table, y = people(300, 0)
    encoder = OneHotEncoder(handle_unknown="warn", drop="first")
    learner = make_pipeline(make_column_transformer((encoder, ["email"])), Ridge())
    with pytest.warns(cpstat.CpstatWarning) as raised:
        result = cpstat.compare(
            [cpstat.InductiveCP(learner, mondrian="email")],
            table,
            y,
            n_splits=2,
            checkpoint=tmp_path / "runs",
        )
    assert any("secret" in str(warning.message) for warning in raised)
    assert "A model raised a UserWarning." in result.notes
    assert not leaks(result, table)
    assert "secret" not in (tmp_path / "runs").read_text()


def test_a_larger_least_cell_holds_for_every_stratum():
    table, y = people(600, 0)
    table["ward"] = np.repeat(["big", "large", "small"], [280, 280, 40])
    evidence = cpstat.Evidence.from_intervals(y, -2, 2, alpha=0.1, X=table)
    report = cpstat.audit(evidence, by=["ward", "salary"], min_cell_size=150)
    rows = report["conditional_coverage"].details["strata"]
    assert [row["stratum"] for row in rows if row["rows"] < 150] == ["any rarer value"]
    assert "ward = small" not in everything(report)
    with pytest.raises(ValueError, match="min_cell_size must be a whole number"):
        cpstat.audit(evidence, min_cell_size=0)


def test_a_quoting_lists_common_values_and_counts_the_rest():
    text = pickle.loads(pickle.dumps(Quoting("Saw ", ["a"] * 10 + ["b"] * 9 + ["c"], ".")))
    assert json.dumps(text) == "\"Saw 'a', 'b', 'c'.\""
    assert disclosed(text) == "Saw 'a' and 2 rare values, withheld."
    assert disclosed(text, 1) == text


def test_edges_are_round():
    cuts = np.array([0.25, 0.5, 0.75])
    assert round_edges(np.arange(1.0, 101) * 3.7, cuts).tolist() == [100, 200, 280]
    assert round_edges(np.repeat([0.0, 1], 10), cuts).tolist() == [0]
    assert round_edges(np.repeat([0.0, 1], [30, 9]), cuts).tolist() == []


@given(
    st.lists(st.floats(allow_nan=False) | st.integers(-3, 3), max_size=80),
    st.integers(1, 15),
)
def test_every_bin_holds_a_cell(values, least):
    values = np.array(values, dtype=float)
    edges = round_edges(values, np.arange(1, 10) / 10, min_cell_size=least)
    sizes = np.bincount(
        np.searchsorted(edges, values[np.isfinite(values)]), minlength=len(edges) + 1
    )
    assert not len(edges) or sizes.min() >= least
