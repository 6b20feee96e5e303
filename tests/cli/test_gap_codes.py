"""-999 is not a measurement unless the user says so."""

import numpy as np
import pandas as pd
import pytest

OUTSIDE = "--lower lo --upper hi --prediction fit --alpha 0.1"


@pytest.fixture
def write(cli):
    """Writes clean.csv, and coded.csv with a code in every sixth row of one column."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=120)
    frame = pd.DataFrame(
        {"x": x, "y": x + rng.normal(size=120), "lo": x - 2, "hi": x + 2, "fit": x}
    )
    frame.to_csv("clean.csv", index=False)

    def write(column, code=-999):
        coded = frame.assign(**{column: frame[column].mask(frame.index % 6 == 0, code)})
        coded.to_csv("coded.csv", index=False)
        return coded

    return write


@pytest.mark.parametrize(
    "command",
    [
        "audit coded.csv",
        "audit clean.csv --test coded.csv",
        f"audit coded.csv {OUTSIDE}",
        "predict coded.csv --new clean.csv --out out.csv",
        "compare coded.csv",
    ],
)
def test_a_code_in_the_target_stops_the_command(cli, write, command):
    write("y")
    printed = cli(f"{command} --target y", status=2)
    assert "coded.csv, line 2, column 'y': -999, in 20 rows" in printed
    assert "--na=-999." in printed
    assert "--not-na=-999." in printed


def test_both_answers_give_their_own_rows_without_a_warning(evidence_of, write):
    y = write("y").y
    flags = "coded.csv --test coded.csv --target y --model linear"
    assert evidence_of(f"{flags} --na=-999")[0].y.tolist() == y[y != -999].tolist()
    evidence, given = evidence_of(f"{flags} --not-na=-999")
    assert evidence.y.tolist() == y.tolist()
    assert "999" not in " ".join(given["notes"])


def test_a_comparison_does_not_doubt_a_value_declared_real(cli, write):
    write("y")
    printed = cli("compare coded.csv --target y --model linear --splits 2 --not-na=-999")
    assert "Wrote comparison.html" in printed
    assert "-999" not in printed


def test_a_code_among_numbered_classes_stops_the_command(load):
    text = pd.DataFrame({"x": 0.5, "y": [0, 1, 0, 1, -999] * 10}).to_csv(index=False)
    with pytest.raises(ValueError, match="--na=-999"):
        load(text)
    assert set(load(text, not_na=(-999,)).samples[0].y) == {0, 1, -999}


@pytest.mark.parametrize(("column", "code"), [("lo", -999), ("hi", 9999.9), ("fit", -999)])
def test_a_code_in_outside_output_stops_the_audit(cli, evidence_of, write, column, code):
    coded = write(column, code)
    flags = f"coded.csv --target y {OUTSIDE}"
    assert f"column {column!r}: {code}, in 20 rows" in cli(f"audit {flags}", status=2)
    evidence, _ = evidence_of(f"{flags} --not-na={code}")
    assert evidence.covered.tolist() == coded.y.between(coded.lo, coded.hi).tolist()


def test_a_code_in_a_feature_gets_a_note(cli, write):
    write("x")
    command = "predict coded.csv --target y --new clean.csv --model linear --out out.csv"
    assert "column 'x' holds -999, far from its other values" in cli(command)
    assert "far from" not in cli(f"{command} --na=-999") + cli(f"{command} --not-na=-999")
