"""Labels, codes and identifiers leave as they came, and two codes never become one."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

FORMATS = ["csv", "xlsx", "parquet"]
CODES = {
    "dotted": ["008", "038.1", "038.10", "250.0", "250.00"],
    "padded": ["01", "02", "10"],
    "long": ["9007199254740992", "9007199254740993", "123456789012345678901"],
    "lettered": ["1E5", "10E4", "2E3"],
    "lower case": ["true", "false"],
    "capitalised": ["True", "False"],
    "pointed": ["1.0", "2.0"],
    "trailing zero": ["0.50", "1.25"],
    "signed": ["+1", "-1"],
}
PREDICT = "predict train.csv --target y --new new.csv --model linear"
SETS = "out.csv --target y --alpha 0.1"


def save(frame, name):
    writers = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
    writers[name.split(".")[1]](name, index=False)


def texts(name):
    if name.endswith("parquet"):
        return pd.read_parquet(name).astype(str)
    return (pd.read_csv if name.endswith("csv") else pd.read_excel)(name, dtype=str)


def separable(labels, rows=150):
    """Each label has a place of its own on x, so a tree predicts it without error."""
    which = np.arange(rows) % len(labels)
    x = 10 * which + np.random.default_rng(0).random(rows)
    return pd.DataFrame({"x": x, "y": np.array(labels, object)[which]})


def lines(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("kind", CODES)
def test_classes_leave_as_they_came_and_audit_as_themselves(cli, evidence_of, kind, suffix):
    frame = separable(CODES[kind])
    save(frame, f"t.{suffix}")
    cli(f"predict t.{suffix} --target y --new t.{suffix} --model tree --out out.{suffix}")
    out = texts(f"out.{suffix}")
    assert out.y.tolist() == out.prediction.tolist() == frame.y.tolist()
    assert all(held.strip('{"}') in ("", y) for held, y in zip(out.set, frame.y, strict=True))
    evidence, _ = evidence_of(
        f"out.{suffix} --target y --sets set --prediction prediction --alpha 0.1"
    )
    assert evidence.y.tolist() == evidence.prediction.tolist() == frame.y.tolist()
    assert evidence.covered.tolist() == (out.set != "{}").tolist()


@pytest.mark.parametrize("kind", ["dotted", "padded", "long", "lettered"])
@pytest.mark.parametrize("layout", ["--sets s", "--sets 'in_*'"])
def test_a_set_with_a_similar_code_does_not_cover(evidence_of, kind, layout):
    y = CODES[kind] * 4
    other = np.roll(y, 1)
    held = {f"in_{code}": (other == code).astype(int) for code in CODES[kind]}
    Path("out.csv").write_text(lines(y=y, s=[f"{{{code}}}" for code in other], **held))
    evidence, _ = evidence_of(f"{SETS} {layout}")
    assert (evidence.covered.sum(), set(evidence.sizes)) == (0, {1})


def test_columns_for_minus_one_and_one_are_never_taken_for_each_other(cli, evidence_of):
    Path("out.csv").write_text("y,in_-1,in_1\n-1,1,0\n1,1,0\n")
    assert evidence_of(f"{SETS} --sets 'in_*'")[0].covered.tolist() == [True, False]
    Path("out.csv").write_text("y,in_a,in_A\na,1,0\nb,1,0\n")
    assert "all seem to be for the label 'a'" in cli(f"audit {SETS} --sets 'in_*'", status=2)


@pytest.mark.parametrize(
    ("train", "test", "first", "second"),
    [
        (["1", "1.0", "2.0", "2"], ["2.0", "1.0"], [1, 1, 2, 2], [2, 1]),
        (["1.0", "2.0"], ["2", "1"], ["1.0", "2.0"], ["2.0", "1.0"]),
        (["0.5", "1"], ["1.0", "0.50"], ["0.5", "1"], ["1", "0.5"]),
        (["100000", "0"], ["1e+05", "0"], [100000, 0], [100000, 0]),
        (["True", "False"], ["TRUE", "false"], ["True", "False"], ["True", "False"]),
        (["low", "1"], ["1.0", "low"], ["low", "1"], ["1", "low"]),
    ],
)
def test_one_class_in_two_exports_takes_the_training_file_s_spelling(
    load, train, test, first, second
):
    problem = load(lines(x=0.5, y=train), test=lines(x=0.5, y=test))
    assert [sample.y.tolist() for sample in problem.samples] == [first, second]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (["01", "02", "10"], ["1", "2", "10"]),
        (["1", "2", "10"], ["01", "02", "10"]),
        (["01", "1", "02"], None),
        (["038.1", "250.00"], ["38.1", "250.0"]),
        (["1.1", "1.10", "2"], None),
        (["250.0", "250.00", "401.0"], None),
        (["1E5", "2E3"], ["1.00E+05", "2E3"]),
    ],
)
def test_what_may_be_one_class_or_two_is_asked_and_both_answers_work(load, train, test):
    files = {"content": lines(x=0.5, y=train * 4), "test": test and lines(x=0.5, y=test)}
    with pytest.raises(ValueError, match=r"line \d.*one value or two codes.*--number 'y'.*--text"):
        load(**files)
    merged = load(**files, number=("y",)).samples
    assert len({label for sample in merged for label in sample.y}) == len(set(map(float, train)))
    assert load(files["content"], roles={"text": ("y",)}).samples[0].y.tolist() == train * 4


def test_a_label_that_training_lacks_is_pointed_out(load):
    problem = load(
        lines(x=0.5, y=["01", "10"]), test=lines(x=0.5, y=["1", "10"]), roles={"text": ("y",)}
    )
    assert "test.csv has labels absent from the training file: '1'" in " ".join(problem.notes)


@pytest.mark.parametrize("flags", ["--sets s", "--sets 'in_*'", "--sets t --prediction guess"])
def test_outside_labels_that_lost_their_zeros_are_asked_about(cli, evidence_of, flags):
    y, bare = ["01", "10"], ["1", "10"]
    Path("out.csv").write_text(lines(y=y, s=bare, t=y, guess=bare, in_1=[1, 0], in_10=[0, 1]))
    assert "'1' and '01' could be one value" in cli(f"audit {SETS} {flags}", status=2)
    assert evidence_of(f"{SETS} {flags} --number y")[0].covered.all()


def test_groups_keep_codes_apart_and_one_number_together(load):
    groups = ["038.1", "038.10", "9007199254740992", "9007199254740993", "0E12", "0E13"]
    groups += ["1.0000000000000000011", "1.0000000000000000021"]
    problem = load(lines(g=groups, x=0.5, y=list("ab") * 4), roles={"groups": "g"})
    assert problem.samples[0].groups.tolist() == groups
    text = lines(g=["7", "7.0", "8"], x=0.5, y=list("aba"))
    problem = load(text, test=lines(g=["8.0"], x=0.5, y="a"), roles={"groups": "g"})
    assert [sample.groups.tolist() for sample in problem.samples] == [["7", "7", "8"], ["8"]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["06761", "10001", "06761"], ["06761", "10001", "06761"]),
        (["01", "02", "-9"], ["01", "02", "-9"]),
        (["038.1", "038.10", "V30"], ["038.1", "038.10", "V30"]),
        (["9007199254740993"] * 2, ["9007199254740993"] * 2),
        (["0", "10", "0.5"], [0, 10, 0.5]),
        (["007.50", "112.25"], [7.5, 112.25]),
        (["-05", "03", "12"], [-5, 3, 12]),
        (["05", "6.25", "112.5"], [5, 6.25, 112.5]),
        (["1e+05", "1E+05", "20"], [1e5, 1e5, 20]),
    ],
)
def test_a_feature_is_codes_or_a_quantity_as_it_is_written(load, cells, values):
    problem = load(lines(x=cells, y=list("aba")[: len(cells)]))
    assert problem.samples[0].X.x.tolist() == values
    assert ("--number 'x'" in " ".join(problem.notes)) == isinstance(values[0], str)


def test_later_files_are_read_as_the_training_file_was(load):
    def later(train, test, **options):
        problem = load(lines(x=train, y=["a", "b"]), test=lines(x=test, y="a"), **options)
        return problem.samples[1].X.x.tolist()

    assert later(["06761", "10001"], ["10001", "10001.0"]) == ["10001", "10001"]
    assert later(["5", "12"], ["05"]) == [5]
    assert later(["05", "12"], ["7"], number=("x",)) == [7]
    with pytest.raises(ValueError, match=r"test.csv, line 2.*'6761' and '06761' in data.csv"):
        later(["06761", "10001"], ["6761"])


@pytest.fixture
def sites(cli):
    """Twenty-five sites, of which the one with the code 00113 is four times as noisy."""
    rng = np.random.default_rng(0)
    site, x = rng.integers(101, 126, 9000), rng.normal(size=9000)
    y = x + rng.normal(size=9000) * np.where(site == 113, 4, 1)
    return pd.DataFrame({"site": [f"{code:05}" for code in site], "x": x, "y": y})


@pytest.mark.parametrize("padded", [True, False])
def test_each_site_code_gets_its_own_guarantee(cli, sites, padded):
    frame = sites if padded else sites.astype({"site": int})
    save(frame[:6000], "train.csv")
    save(frame[6000:], "new.csv")
    command = f"{PREDICT} --mondrian site --calibration-size 0.8 --out out.csv"
    if not padded:
        assert "--text 'site' makes each a category" in cli(command)
        command += " --text site"
    assert "makes each a category" not in cli(command)
    weak = pd.read_csv("out.csv")[sites.site[6000:].to_numpy() == "00113"]
    assert weak.y.between(weak.lower, weak.upper).mean() == pytest.approx(0.9, abs=0.08)


def test_by_keeps_codes_and_time_orders_padded_months(evidence_of):
    site, month = ["06761", "10001", "10002"] * 20, [f"{i % 12 + 1:02}" for i in range(60)]
    frame = pd.DataFrame({"site": site, "month": month, "y": np.arange(60) / 7})
    save(frame, "train.csv")
    save(test := frame[frame.site > "1"], "test.csv")
    _, given = evidence_of(
        "train.csv --test test.csv --target y --model linear --drop site --by site --time month"
    )
    assert given["by"]["site"].tolist() == test.site.tolist()
    assert given["time"].tolist() == test.month.astype(int).tolist()


def timed(times):
    save(pd.DataFrame({"t": times, "y": np.arange(len(times)) / 7, "lo": 0, "hi": 5}), "t.csv")
    return "t.csv --target y --lower lo --upper hi --alpha 0.1 --time t"


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize("form", ["%d%m%Y", "%m%d%Y", "%m%Y", "%m.%Y"])
def test_time_refuses_dates_that_are_out_of_order_as_numbers(cli, evidence_of, form, padded):
    written = pd.date_range("2019-11-20", periods=60, freq="9D").strftime(form)
    command = timed(written if padded else written.str.lstrip("0"))
    assert "looks like a date with the year last" in cli(f"audit {command}", status=2)
    assert evidence_of(f"{command} --number t")[1]["time"].tolist() == list(map(float, written))


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2019-11-20", periods=60, freq="9D").strftime("%Y%m%d"),
        pd.date_range("2019-11-01", periods=60, freq="MS").strftime("%Y%m"),
        pd.date_range("2024-01-01", periods=60, freq="5D").strftime("%m%d%Y"),
        pd.date_range("2024-01-01", periods=60, freq="17min").strftime("%H%M%S"),
        np.arange(41_950, 42_010),
        np.arange(10, 70) / 10,
    ],
)
def test_time_takes_numbers_that_are_in_order(evidence_of, times):
    assert evidence_of(timed(times))[1]["time"].tolist() == list(map(float, times))


@pytest.mark.parametrize("option", ["--by", "--mondrian"])
def test_numbers_that_would_merge_two_categories_are_asked_about(cli, option):
    Path("t.csv").write_text(lines(section=["1.1", "1.10", "1.2"] * 20, y=np.arange(60) / 7))
    printed = cli(f"audit t.csv --target y --model linear {option} section", status=2)
    assert "'1.10' and '1.1' could be one value or two codes" in printed


def test_padded_quantities_are_read_as_numbers_on_request(load):
    text = lines(x=[f"{i:03}" for i in range(0, 60, 2)], z=1.5, y=[f"{i:02}" for i in range(30)])
    with pytest.raises(ValueError, match="--task regression"):
        load(text)
    assert "--number 'x'" in " ".join(load(text, roles={"task": "regression"}).notes)
    (sample,) = load(text, number=("x", "y")).samples
    assert (sample.X.x.tolist(), sample.y.tolist()) == (list(range(0, 60, 2)), list(range(30)))
    with pytest.raises(ValueError, match="--text and --number both name 'x'"):
        load(text, number=("x", "y"), roles={"text": ("x",)})


def test_codes_that_a_sheet_shows_by_their_format_stay_apart(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    for row, (value, shown) in enumerate([(38.1, "000.0"), (38.1, "000.00"), (8, "000")] * 2, 2):
        book.active.append([0.5, value])
        book.active.cell(row, 2).number_format = shown
    book.save(tmp_path / "codes.xlsx")
    assert load(tmp_path / "codes.xlsx").samples[0].y.tolist() == ["038.1", "038.10", "008"] * 2


@pytest.mark.parametrize("suffix", FORMATS)
def test_copied_features_keep_their_codes(cli, suffix):
    frame = separable(["a", "b"]).assign(
        site=["007", "010"] * 75, flag=["true", "false"] * 75, account=2**60 + np.arange(150)
    )
    save(frame, "train.csv")
    save(frame, "new.csv")
    cli(f"{PREDICT} --all-columns --out out.{suffix}")
    names = ["site", "flag", "account"]
    assert texts(f"out.{suffix}")[names].to_dict() == frame[names].astype(str).to_dict()
