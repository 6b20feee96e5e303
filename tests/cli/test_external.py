"""`cpstat audit` on another predictor's output, and --by and --time."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

BOUNDS = "out.csv --target y --lower lo --upper hi --alpha 0.1"
SETS = "out.csv --target y --sets s --alpha 0.1"


def write(**columns):
    pd.DataFrame(columns).to_csv("out.csv", index=False)


def test_bounds_are_closed_and_may_be_infinite(evidence_of):
    Path("out.csv").write_text(
        ";y;lo;hi;x\n1;1,5;1,5;2;a\n2;9;-Inf;Inf;b\n3;9;\u2212\u221e;8,5;a\n4;NA;NA;NA;a\n5;0;1;inf;b\n",
        encoding="utf-8",
    )
    evidence, _ = evidence_of(f"{BOUNDS} --n-calibration 99")
    assert evidence.covered.tolist() == [True, True, False, False]
    assert evidence.sizes.tolist() == [0.5, np.inf, np.inf, np.inf]
    assert (list(evidence.X), evidence.n_calibration, evidence.method.language) == (
        ["x"],
        99,
        "cli",
    )
    one_sided, _ = evidence_of("out.csv --target y --upper hi --drop lo --alpha 0.1")
    assert one_sided.covered.tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("labels", "both", "first", "empty"),
    [
        ("a|b", "{a, b}", "{a}", "{}"),
        ("a|b", "['a' 'b']", "['a']", "[]"),
        ("a|b", 'c("a", "b")', "a", "character(0)"),
        ("a|b", "A;B", "A", ""),
        ("a|b", "a|b", "a", ""),
        ("a|b", "a b", "a", "\u2205"),
        ("a|b", "a/b", "a", ""),
        ("a|b", "[np.str_('a'), np.str_('b')]", "('a',)", "set()"),
        ("a|b", "frozenset({'b', 'a'})", "frozenset({'a'})", "frozenset()"),
        ("0|1", "[0. 1.]", "[0.]", "[]"),
        ("1|2", "1:2", "1", "integer(0)"),
        ("-1|1", "-1,1", "-1.0", ""),
        ("TRUE|FALSE", "[True, False]", "[True]", "[]"),
        ("New York|Paris, TX", "New York, Paris, TX", "New York", ""),
        ("New York|York", "New York York", "New York", ""),
        ("(0,5]|(5,9]", "(0,5] (5,9]", "(0,5]", ""),
        ("it's|a/b", "[\"it's\", 'a/b']", "it's", "[]"),
    ],
)
def test_sets_as_people_write_them(evidence_of, labels, both, first, empty):
    a, b = labels.split("|")
    write(y=[a, b, a, b, a], s=[both, both, first, first, empty])
    evidence, _ = evidence_of(SETS)
    assert evidence.covered.tolist() == [True, True, True, False, False]
    assert evidence.sizes.tolist() == [2, 2, 1, 1, 0]


@pytest.mark.parametrize(
    "sets", ["--sets 'in_*'", "--sets 'IN *'", "--sets in_ill --sets in_in.bed"]
)
def test_sets_in_a_column_per_label(evidence_of, sets):
    write(y=["ill", "in bed", "ill"], in_ill=[1, 1, 0], **{"in_in.bed": ["TRUE", "no", "F"]})
    evidence, _ = evidence_of(f"out.csv --target y {sets} --alpha 0.1")
    assert (evidence.covered.tolist(), evidence.sizes.tolist()) == ([True, False, False], [2, 1, 0])
    assert evidence.X is None


def test_a_lone_column_of_p_values(evidence_of):
    p = np.random.default_rng(0).random(50)
    write(p=p)
    evidence, _ = evidence_of("out.csv --p-values p --independent --alpha 0.2")
    assert evidence.p_values.tolist() == p.tolist()
    assert (evidence.alpha, evidence.n_calibration) == (0.2, np.inf)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("target", "columns"),
    [("price --side upper", "--lower lower --upper upper"), ("town", "--sets set")],
)
def test_predictions_audit_as_the_predictor_itself_does(
    cli, evidence_of, houses, suffix, target, columns
):
    for name, frame in zip(["sold.csv", "new.csv"], houses, strict=True):
        town = np.where(frame.price > 50, "=high, 'very'", "-")
        frame.assign(town=town).to_csv(name, index=False)
    fit = f"sold.csv --model linear --alpha 0.2 --target {target}"
    cli(f"predict {fit} --new new.csv --all-columns --out out.{suffix}")
    direct, _ = evidence_of(f"{fit} --test new.csv")
    name = target.split()[0]
    stored, _ = evidence_of(
        f"out.{suffix} --target {name} {columns} --prediction prediction --alpha 0.2"
    )
    assert stored.covered.tolist() == direct.covered.tolist()
    assert stored.sizes.tolist() == direct.sizes.tolist()
    assert (stored.prediction == stored.y).tolist() == (direct.prediction == direct.y).tolist()
    assert "area" in stored.X


@pytest.mark.parametrize(
    "flags", ["", "--groups town", "--test new.csv", "--lower lo --alpha 0.1 --groups town"]
)
def test_by_and_time_stay_with_their_rows(evidence_of, houses, flags):
    for name, frame in zip(["sold.csv", "new.csv"], houses, strict=True):
        day = pd.Timestamp(0) + pd.to_timedelta((100 * frame.area).round(), "D")
        frame = frame.assign(town=frame.index // 4, twice=2 * frame.area, day=day, lo=0)
        frame.assign(price=frame.price.mask(frame.index % 7 == 0)).to_csv(name, index=False)
    model = "" if "--lower" in flags else "--model linear"
    evidence, given = evidence_of(
        f"sold.csv --target price {model} {flags} --drop twice --by Twice --time day"
    )
    area = evidence.X.area.to_numpy()
    np.testing.assert_allclose(given["by"]["twice"], 2 * area)
    np.testing.assert_allclose((given["time"] - pd.Timestamp(0)).dt.days, 100 * area)


def test_a_whole_audit_finds_the_fault_and_advises_no_option_of_its_own(cli):
    rng = np.random.default_rng(0)
    site = rng.choice(["calm", "wild"], 600)
    write(y=rng.normal(size=600) * np.where(site == "wild", 4, 1), lo=-2, hi=2, site=site)
    cli(f"audit {BOUNDS} --n-calibration 500 --by site --json a.json --fail-on violated", status=1)
    stored = json.loads(Path("a.json").read_text())
    advice = json.dumps([stored["advice"], [c["advice"] for c in stored["checks"]]])
    assert "site apart: use Mondrian conformal prediction in the tool" in advice
    assert "--mondrian" not in advice


@pytest.mark.parametrize(
    "output",
    [
        "--target y --lower lo --upper hi --n-calibration 500",
        "--target y --upper hi --independent",
        "--target label --sets s",
        "--p-values p --n-calibration 500",
    ],
)
def test_outside_output_is_claimed_and_never_proved(cli, output):
    rng = np.random.default_rng(0)
    label = rng.choice(["a", "b"], 200)
    write(y=rng.normal(size=200), lo=-1.6, hi=1.6, label=label, s="{a}", p=rng.random(200))
    printed = cli(f"audit out.csv {output} --alpha 0.1 --json a.json")
    html, stored = (Path(name).read_text("utf-8") for name in ("audit.html", "a.json"))
    assert json.loads(stored)["guarantee"]["kind"] == "claimed"
    for text in (printed, html, stored):
        assert "claimed" in text.lower()
        assert not re.search(r"\bproved\b", text, re.IGNORECASE)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("y,lo,hi\n1,0,2", "out.csv --target y --lower lo", "with --alpha"),
        ("y,lo,hi\n1,0,2", f"{BOUNDS} --method oob", "--method has no use"),
        ("y,lo,hi\n1,0,2", f"{BOUNDS} --sets lo", "one at a time"),
        ("y,lo,hi\n1,0,2", "out.csv --target y --lower lo --upper LO --alpha 0.1", "both name"),
        ("y,lo,hi\n1,0,2", "out.csv --target y --n-calibration 9", "applies only with"),
        ("y,lo,hi\n1,0,2", "out.csv --target y --shift-to out.csv", "--test FILE"),
        ("y,lo,hi\n1,2,0\n5,7,4", BOUNDS, "swapped"),
        ("y,lo,hi\n1,0,2\n5,,7", BOUNDS, "line 3, column 'lo' is missing"),
        ("y,lo,hi,t\n1,0,2,May\n5,3,7,June", f"{BOUNDS} --time t", "no order in time"),
        ("p\n0.5\n12", "out.csv --p-values p --alpha 0.1", "12 is not a p-value"),
        ("y,s\na,a\nb,NA", SETS, "line 3, column 's': the set is missing"),
        ("y,s\na,\nb,", SETS, "column 's' is empty"),
        ("y,s\na,[0]\nb,[1]", SETS, "Code them alike"),
        ("y,s\n0,[1 0 0]\n2,[0 1 1]", SETS, "reads as a mask"),
        ("y,s\n0,[1 0]\n1,[0 1]", SETS, "reads as a mask"),
        ("y,a,b\na,1,0.4\nb,0,1", "out.csv --target y --sets a --sets b --alpha 0.1", "'0.4'"),
    ],
)
def test_bad_input_is_named(cli, content, flags, message):
    Path("out.csv").write_text(content)
    assert message in cli(f"audit {flags}", status=2)


def test_labels_counted_from_one_against_sets_from_zero_are_pointed_out(evidence_of):
    write(y=[1, 2, 3], s=["[0]", "[1]", "[1 2]"])
    assert "coded in two ways" in " ".join(evidence_of(SETS)[1]["notes"])
