"""The forest and jackknife methods on the command line, and life without R."""

import sys

import pytest
from click.testing import CliRunner

import cpstat
from cpstat.cli import main
from cpstat.cli.commands import audit as command
from cpstat.models.forests import r_session


@pytest.fixture
def run(tmp_path, monkeypatch, patients):
    """Gives the command's result and its audit, which is not drawn."""
    monkeypatch.chdir(tmp_path)
    patients.to_csv("data.csv", index=False)
    audits = []
    monkeypatch.setattr(command, "write_reports", lambda audit, *_: audits.append(audit))

    def run(options, command="audit", target="dose"):
        result = CliRunner().invoke(
            main, [command, "data.csv", "--target", target, *options.split()]
        )
        return result, audits[-1] if audits else None

    return run


@pytest.mark.parametrize(
    ("options", "named", "kind"),
    [
        ("oob --trees 40 --rule zhang", "rule='zhang'", "asymptotic"),
        (
            "oob --trees 40 --model extra-trees --epsilon measured",
            "bootstrap=True",
            "under stability",
        ),
        ("oob --trees 40 --epsilon a-priori --y-range -9 19", "ForestOOB", "under stability"),
        ("jackknife --model linear --test-size 0.8 --epsilon 0.1 --deflate", "Jackknife(", "none"),
        ("jackknife-plus --model linear --test-size 0.8 --minmax", "minmax=True", "finite-sample"),
        ("cv-plus --model linear --folds 4 --nu 0.1", "n_folds=4", "finite-sample"),
        ("jackknife-plus-ab --model tree --components 30", "n_components=30", "finite-sample"),
        ("jackknife-plus-ab --bags forest --trees 40", "bags='forest'", "none"),
    ],
)
def test_each_method_is_audited_with_its_stability(run, options, named, kind):
    result, audit = run(f"--method {options}")
    assert result.exit_code == 0, result.output
    assert named in audit.provenance["Method"]
    assert audit.guarantee.kind == kind
    details = audit["stability"].details
    assert details["nu"] == (0.1 if "--nu" in options else 0.05)
    assert (details["margin_applied"] != 0) == ("--epsilon" in options)
    assert (details["margin_applied"] < 0) == ("--deflate" in options)


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ("--epsilon 1", "dose", "--epsilon applies only to --method oob"),
        ("--method oob --epsilon nan", "dose", "give a number"),
        ("--method oob --model linear", "dose", "need --model forest"),
        ("--method oob --epsilon a-priori", "dose", "needs --y-range"),
        ("--method oob --deflate", "dose", "needs --epsilon"),
        ("--method cv-plus", "outcome", "the task is classification"),
        ("--method oob --trees 40 --epsilon 1", "outcome", "needs a regressor"),
    ],
)
def test_options_that_do_not_fit_are_refused(run, options, target, message):
    result, _ = run(options, target=target)
    assert result.exit_code == 2
    assert message in " ".join(result.output.split())


def test_without_r_the_message_says_how_to_get_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "rpy2", None)
    r_session._interface.cache_clear()
    with pytest.raises(ImportError, match="conda install"):
        cpstat.RForestRegressor().fit([[1.0], [2.0]], [1, 2])
    result, _ = run("", command="crosscheck")
    assert result.exit_code == 2
    assert "install.packages('randomForest')" in result.output
