"""What workbooks and Parquet files store beside plain numbers and text."""

import datetime as dt
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

ROWS = 60
PREDICT = "predict t.parquet --target y --new t.parquet --model linear"


def workbook(path, results, calculation="auto"):
    """x is a formula, with these results where XlsxWriter is given any."""
    with xlsxwriter.Workbook(path) as book:
        book.set_calc_mode(calculation)
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "z", "y"])
        for row in range(1, 4):
            sheet.write_formula(row, 0, f"=B{row + 1}-1", None, *results[row - 1 : row])
            sheet.write_formula(row, 1, f"={row}", None, row)
            sheet.write(row, 2, "ab"[row % 2])
    return path


@pytest.mark.parametrize("calculation", ["auto", "manual"])
@pytest.mark.parametrize("results", [[], [""] * 3])
def test_formulas_that_were_never_calculated_are_refused(load, tmp_path, results, calculation):
    with pytest.raises(ValueError, match=r"cell A2: the formula has no saved result.*recalculate"):
        load(workbook(tmp_path / "t.xlsx", results, calculation))


def test_calculated_formulas_give_their_results_even_if_all_are_zero(load, tmp_path):
    assert load(workbook(tmp_path / "t.xlsx", [0, 1, 2])).samples[0].X.x.tolist() == [0, 1, 2]
    with (
        zipfile.ZipFile(workbook(tmp_path / "t.xlsx", [])) as draft,
        zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved,
    ):
        # A spreadsheet program takes the request off once it has calculated.
        for name in draft.namelist():
            saved.writestr(name, draft.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert load(tmp_path / "saved.xlsx").samples[0].X.x.tolist() == [0, 0, 0]


def test_an_error_cell_is_no_category(load, tmp_path):
    path = workbook(tmp_path / "t.xlsx", ["#REF!", "#REF!", "north"])
    with pytest.raises(ValueError, match=r"row 2, column 'x': '#REF!'.*--na='#REF!'"):
        load(path)
    assert load(path, na=("#REF!",)).samples[0].X.x.isna().tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        ("a,a,1\n#VALUE!,b,2", ""),
        ("a,a,1\nb,#VALUE!,2", ""),
        ("a,a,1\nb,b,#VALUE!", "--groups g"),
        ("a,a,a\nb,b,#VALUE!", "--prediction g"),
    ],
)
def test_an_exported_error_cell_is_no_label_or_group(cli, tmp_path, rows, flags):
    (tmp_path / "t.csv").write_text(f"y,s,g\n{rows}\n")
    printed = cli(f"audit t.csv --target y --sets s --alpha 0.1 {flags}", status=2)
    assert "line 3" in printed
    assert "'#VALUE!' is what a spreadsheet shows" in printed


def parquet(tmp_path, **columns):
    x = np.random.default_rng(0).normal(size=ROWS)
    pq.write_table(
        pa.table({"x": x, "y": x + np.sin(range(ROWS))} | columns), tmp_path / "t.parquet"
    )
    return tmp_path / "t.parquet"


def decimals(texts, scale=0):
    return pa.array([text and Decimal(text) for text in texts], pa.decimal128(38, scale))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("pattern", "scale"), [("1000000000000000{:03}", 0), ("1.000000000000000{:03}1", 19)]
)
def test_decimal_identifiers_come_back_unchanged(cli, tmp_path, suffix, pattern, scale):
    written = [pattern.format(i) for i in range(ROWS)]
    parquet(tmp_path, key=decimals(written, scale))
    cli(f"{PREDICT} --id key --out out.{suffix}")
    if suffix == "parquet":
        assert pq.read_table("out.parquet")["key"] == pa.chunked_array([decimals(written, scale)])
        assert pd.read_parquet("out.parquet").key.tolist() == list(map(Decimal, written))
    else:
        read = pd.read_csv if suffix == "csv" else pd.read_excel
        assert read(f"out.{suffix}", dtype=str).key.tolist() == written


@pytest.mark.parametrize(
    ("written", "scale"),
    [(["1000000000000000001", "1000000000000000002"], 0), (["38.10", "38.11"], 2)],
)
def test_decimal_groups_and_labels_stay_apart(load, tmp_path, written, scale):
    cells = written * (ROWS // 2)
    path = parquet(tmp_path, g=decimals(cells, scale), y=decimals(cells, scale))
    (sample,) = load(path, roles={"groups": "g"}).samples
    assert sample.groups.tolist() == sample.y.tolist() == cells


def test_long_integer_classes_stay_apart(load, tmp_path):
    cells = [2**53, 2**53 + 1] * (ROWS // 2)
    assert load(parquet(tmp_path, y=cells)).samples[0].y.tolist() == list(map(str, cells))


@pytest.mark.parametrize("scale", [2, 18])
def test_decimal_quantities_are_the_nearest_floats(load, tmp_path, scale):
    written = [f"{i * 7.31:.2f}" for i in range(ROWS)]
    path = parquet(tmp_path, x=decimals([None, *written[1:]], scale), y=decimals(written, scale))
    (sample,) = load(path).samples
    assert sample.y.tolist() == list(map(float, written))
    np.testing.assert_array_equal(sample.X.x, [np.nan, *sample.y[1:]])


DAYS = [dt.datetime(2024, 3, 1) + dt.timedelta(i) for i in range(ROWS)]
DATES = {
    "date32": pa.array([day.date() for day in DAYS], pa.date32()),
    "zoned": pa.array(DAYS, pa.timestamp("us", "America/New_York")),
    "offset": pa.array(DAYS, pa.timestamp("ns", "+05:30")),
}


@pytest.mark.parametrize("kind", DATES)
def test_arrow_dates_serve_in_every_role_and_come_back(cli, evidence_of, tmp_path, kind):
    parquet(tmp_path, day=DATES[kind])
    evidence, given = evidence_of(
        "t.parquet --test t.parquet --target y --model linear --by day --time day "
        "--mondrian day --mondrian-bins 2 --alpha 0.4"
    )
    assert evidence.X.day.tolist() == given["time"].tolist() == given["by"]["day"].tolist() == DAYS
    for flags in ("--id day", "--all-columns"):
        cli(f"{PREDICT} {flags} --out out.parquet")
        assert pq.read_table("out.parquet")["day"] == pa.chunked_array([DATES[kind]])
    for suffix, read in {"csv": pd.read_csv, "xlsx": pd.read_excel}.items():
        cli(f"{PREDICT} --id day --out out.{suffix}")
        days = pd.to_datetime(read(f"out.{suffix}").day, utc=True)
        assert days.dt.tz_localize(None).tolist() == DAYS


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_other_parquet_types_are_copied_in_their_own(cli, tmp_path, suffix):
    columns = {
        "flag": pa.array([None, True, False] * (ROWS // 3)),
        "clock": pa.array([None, dt.time(9, 30)] * (ROWS // 2)),
        "wait": pa.array([None, dt.timedelta(minutes=90)] * (ROWS // 2)),
        "key": pa.array([None, b"\xff\x00"] * (ROWS // 2), pa.binary(2)),
        "count": pa.array([None, 2**60 + 1] * (ROWS // 2)),
    }
    parquet(tmp_path, **columns)
    cli(f"{PREDICT} --id flag --id clock --id wait --id key --id count --out out.{suffix}")
    if suffix == "parquet":
        assert pq.read_table("out.parquet").select(list(columns)) == pa.table(columns)
    else:
        out = (pd.read_csv if suffix == "csv" else pd.read_excel)(f"out.{suffix}", dtype=str)
        assert out.loc[0, list(columns)].isna().all()
        assert out.loc[1, ["flag", "clock", "count"]].tolist() == [
            "True",
            "09:30:00",
            str(2**60 + 1),
        ]


@pytest.mark.parametrize("writer", ["openpyxl", "xlsxwriter"])
def test_merged_cells_are_those_of_the_chosen_sheet(load, tmp_path, writer):
    """One library links its sheets by absolute paths, and the other by relative ones."""
    rows = pd.DataFrame({"site": ["a", None, "b", "b"], "y": [1.5, 2.5, 3.5, 4.5]})
    with pd.ExcelWriter(tmp_path / "data.xlsx", engine=writer) as book:
        for name in ("plain", "R&D"):
            rows.to_excel(book, sheet_name=name, index=False)
        if writer == "openpyxl":
            book.sheets["R&D"].merge_cells("A2:A3")
        else:
            book.sheets["R&D"].merge_range("A2:A3", "a")
    for name, gaps in {"plain": 1, "R&D": 0}.items():
        assert load(tmp_path / "data.xlsx", sheet=name).samples[0].X["site"].isna().sum() == gaps
