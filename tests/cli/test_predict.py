"""`cpstat predict`: its numbers, and the file that holds them."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import cpstat
from cpstat.cli.predictors import Settings, build_model, build_predictor

FILES = "predict sold.csv --target price --new new.csv"
USUAL = f"{FILES} --model linear"
FEATURES = ["area", "town"]
AWKWARD = ["007", "1e3", "NA", "=1+1", "@home", "-5", "e\u0301", 'a,"b"', "12345678901234567890"]


def read(path="out.csv"):
    return pd.read_csv(path, dtype={"house_id": str})


def fitted(sold, **arguments):
    model = build_model("linear", "regression", n_rows=len(sold))
    return cpstat.InductiveCP(model, random_state=0, **arguments).fit(sold[FEATURES], sold.price)


def test_the_rows_are_the_library_s_in_order_with_the_guarantee(cli, houses):
    sold, new = houses
    printed = cli(f"{USUAL} --alpha 0.2 --out out.csv")
    expected = fitted(sold).predict_interval(new[FEATURES], 0.2)
    pd.testing.assert_frame_equal(read(), new[["house_id", "price"]].join(expected.to_frame()))
    assert expected.guarantee.statement in printed


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_identifiers_stay_as_written_and_are_never_formulas(cli, houses, suffix):
    new = houses[1][: len(AWKWARD)].assign(house_id=AWKWARD, **{"=note": "x"})
    new.to_csv("new.csv", index=False)
    printed = cli(f"{USUAL} --out out.{suffix}")
    if suffix == "xlsx":
        columns = list(openpyxl.load_workbook("out.xlsx").active.columns)
        assert {cell.data_type for column in columns for cell in column} == {"s", "n"}
        assert [cell.value for cell in columns[0][1:]] == AWKWARD
    elif suffix == "parquet":
        assert pd.read_parquet("out.parquet").house_id.tolist() == AWKWARD
    else:
        sep = "," if suffix == "csv" else "\t"
        out = pd.read_csv(f"out.{suffix}", sep=sep, dtype=str, keep_default_na=False)
        assert out.house_id.tolist() == ["'" * (i[0] in "=@") + i for i in AWKWARD]
        assert "'=note" in out
        assert "apostrophe before 3 cells" in printed


def test_a_sheet_s_leading_zeros_are_kept(cli, houses):
    book = openpyxl.Workbook()
    book.active.append(["code", "area", "town"])
    book.active.append([42, 3.5, "north"])
    book.active["A2"].number_format = "00000"
    book.save("new.xlsx")
    cli("predict sold.csv --target price --new new.xlsx --model linear --out out.csv")
    assert Path("out.csv").read_text().splitlines()[1].startswith("00042,")


def test_r_s_file_with_a_title_gives_the_clean_file_s_numbers(cli, houses):
    cli(f"{USUAL} --out clean.csv")
    text = (
        houses[1][["town", "price", "area"]].rename(columns=str.upper).to_csv(sep=";", decimal=",")
    )
    Path("new.csv").write_text(f"\ufeffListed\n\n{text}\n\n", encoding="utf-8", newline="\r\n")
    cli(f"{USUAL} --out out.csv")
    out = read().rename(columns=str.lower)
    assert out.pop("rownames").tolist() == list(range(100))
    pd.testing.assert_frame_equal(out, read("clean.csv").drop(columns="house_id"))


def test_rows_without_an_identifier_get_their_line(cli, houses):
    Path("new.csv").write_text("area\n2.5\n\n7\n")
    cli(f"{USUAL} --drop town --out out.csv")
    assert read().input_line.tolist() == [2, 4]


def test_gaps_and_categories_that_training_lacks_are_pointed_out(cli, houses):
    Path("new.csv").write_text("area,town\n2.5,north\n,south\n7,North\n")
    printed = cli(f"{USUAL} --out out.csv --quiet")
    assert "'area' has 1 gap" in printed
    assert "absent from the training file: 'North', in 1 row" in printed


def test_a_column_of_the_user_s_is_never_replaced(cli, houses):
    houses[1].assign(Lower="mine").to_csv("new.csv", index=False)
    cli(f"{USUAL} --out out.csv")
    assert set(read().Lower) == {"mine"}
    assert (read().cpstat_lower < read().cpstat_upper).all()


def test_id_takes_a_column_out_of_the_features(cli, houses):
    cli(f"{USUAL} --id town --out out.csv")
    cli(f"{USUAL} --drop town --out dropped.csv")
    pd.testing.assert_frame_equal(read(), read("dropped.csv"))
    assert read().town.equals(houses[1].town)


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("--mondrian TOWN", lambda: {"mondrian": ["town"]}),
        (
            "--mondrian prediction --mondrian-bins 3",
            lambda: {"mondrian": "prediction", "mondrian_bins": 3},
        ),
        ("--nonconformity normalised", lambda: {"nonconformity": "normalised"}),
        ("--side upper", lambda: {"nonconformity": "upper"}),
        (
            "--nonconformity neighbours --limits 12 inf",
            lambda: {
                "nonconformity": cpstat.Residual(difficulty="neighbours", limits=(12, np.inf))
            },
        ),
    ],
)
def test_remedies_reach_the_predictor(cli, houses, flags, arguments):
    sold, new = houses
    sold = sold[sold.price > 12]
    sold.to_csv("sold.csv", index=False)
    cli(f"{USUAL} {flags} --out out.csv")
    expected = fitted(sold, **arguments()).predict_interval(new[FEATURES]).to_frame()
    pd.testing.assert_frame_equal(read()[expected.columns], expected)


@pytest.mark.parametrize(
    ("method", "model"),
    [("inductive", "linear"), ("cross", "linear"), ("bootstrap", "linear"), ("oob", "forest")],
)
def test_weights_follow_their_rows_and_are_no_feature(cli, evidence_of, houses, method, model):
    sold, new = houses
    for name, frame in {"sold.csv": sold, "new.csv": new}.items():
        frame.assign(w=frame.area**2).to_csv(name, index=False)
    flags = f"--weights w --method {method} --model {model}"
    cli(f"{FILES} {flags} --out out.csv")
    settings = Settings(model, None, method, 0, 1, weights=lambda X: X.area**2)
    predictor = build_predictor(method, "regression", len(sold), settings)
    expected = predictor.fit(sold[FEATURES], sold.price).predict_interval(new[FEATURES])
    pd.testing.assert_frame_equal(read()[["prediction", "lower", "upper"]], expected.to_frame())
    evidence, _ = evidence_of(f"sold.csv --target price --test new.csv {flags}")
    np.testing.assert_allclose(evidence.sizes, expected.widths)


def test_a_shift_to_noisy_rows_widens_the_intervals(cli, houses):
    houses[1].query("area > 6").to_csv("new.csv", index=False)
    cli(f"{USUAL} --out plain.csv")
    cli(f"{USUAL} --shift-to new.csv --out out.csv")
    assert (read().upper > read("plain.csv").upper).all()


def test_quantiles_and_exceedance_come_from_the_signed_errors(cli, houses):
    sold, new = houses
    cli(f"{USUAL} --quantile 0.9 --quantile 0.5 --exceed 50 --out out.csv")
    model = fitted(sold, nonconformity="signed")
    quantiles = model.predict_quantiles(new[FEATURES], [0.9, 0.5])
    np.testing.assert_allclose(read()[["quantile_0.9", "quantile_0.5"]], quantiles)
    np.testing.assert_allclose(read().above_50, model.predict_exceedance(new[FEATURES], 50))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out new.csv", "is also an input file"),
        ("--out ./sold.csv", "is also an input file"),
        ("--out out.html", "must end in"),
        ("--id nothing", "no column 'nothing' (--id)"),
        ("--quantile 0.5 --side upper", "need --side signed"),
        ("--exceed 3 --method cv-plus", "apply only to --method"),
        ("--scheduler unused", "nothing to spread"),
        ("--method cv-plus --nu 0.1", "need --epsilon"),
        ("--mondrian class", "the task is regression"),
        ("--mondrian house_id", "needs a feature"),
        ("--mondrian town --mondrian-bins 3", "nothing to cut"),
        ("--weights area --shift-to new.csv", "only one"),
        ("--limits 5 1", "LOW below HIGH"),
        ("--target town --side upper", "the task is classification"),
    ],
)
def test_bad_input_is_named_and_nothing_is_touched(cli, houses, tmp_path, flags, message):
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    usual = {"--target": "price", "--out": "out.csv"}
    rest = " ".join(f"{flag} {value}" for flag, value in usual.items() if flag not in flags)
    assert message in cli(f"predict sold.csv --new new.csv --model linear {rest} {flags}", status=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
