"""However a table was saved, the same rows come out, or a message that names the cause."""

import csv

import openpyxl
import pandas as pd
import pytest

from cpstat.tables import table as limits


def as_csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def assert_holds(problem, frame):
    (sample,) = problem.samples
    pd.testing.assert_frame_equal(
        sample.X.assign(outcome=sample.y), frame, check_dtype=False, check_exact=True
    )


SAVED_AS = {
    "clean": as_csv,
    "tabs": lambda frame: as_csv(frame, sep="\t"),
    "pipes": lambda frame: as_csv(frame, sep="|"),
    "all quoted": lambda frame: as_csv(frame, quoting=csv.QUOTE_ALL),
    "write.table": lambda frame: as_csv(frame, sep="\t", index=True, index_label=False),
    "sep line": lambda frame: "sep=;\n" + as_csv(frame, sep=";"),
    "old Mac line ends": lambda frame: as_csv(frame, lineterminator="\r"),
    "trailing delimiter": lambda frame: as_csv(frame, lineterminator=",\n"),
    "header repeated": lambda frame: as_csv(frame[:50]) + as_csv(frame[50:]),
    "footnote": lambda frame: as_csv(frame) + "\nSource: the registry\n",
    "total row": lambda frame: as_csv(frame) + "800.1,8000,100.5,Total,\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_files_give_the_rows_that_were_saved(load, patients, form):
    assert_holds(load(SAVED_AS[form](patients), "outcome"), patients)


def test_parquet_gives_the_rows_without_the_pandas_index(load, patients, tmp_path):
    shuffled = patients.sample(frac=1, random_state=0)
    shuffled.astype({"site": "category"}).to_parquet(tmp_path / "data.parquet")
    assert_holds(load(tmp_path / "data.parquet", "outcome"), shuffled.reset_index(drop=True))


def test_the_sheet_with_the_target_is_found_and_two_such_need_a_choice(load, patients, tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["A trial"]}).to_excel(book, sheet_name="About", index=False)
        patients.to_excel(book, sheet_name="2023", index=False, startrow=2, startcol=1)
    assert_holds(load(path, "outcome"), patients)
    with pd.ExcelWriter(path, mode="a", engine="openpyxl") as book:
        patients[:40].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(ValueError, match="Choose one with --sheet"):
        load(path, "outcome")
    with pytest.raises(ValueError, match=r"no sheet '2025'.*'2024'"):
        load(path, "outcome", sheet="2025")
    assert_holds(load(path, "outcome", sheet="2024"), patients[:40])


def test_merged_cells_fill_their_rows_and_formulas_need_a_result(load, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "data.xlsx"
    for row in [["site", "y"], ["north", "a"], [None, "b"], ["south", "a"]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert load(path).samples[0].X["site"].tolist() == ["north", "north", "south"]
    book.active["B4"] = "=B2"
    book.save(path)
    with pytest.raises(ValueError, match="cell B4: the formula has no saved result"):
        load(path)


def test_subtotals_are_skipped_only_when_they_add_up(load):
    sums = "shop,x,y\na,1,10.5\na,2,20\nSubtotal,3,30.5\nb,4,5\nb,5,6\nSubtotal,9,11\n"
    problem = load(sums + "Grand total,12,41.5\n")
    assert problem.samples[0].y.tolist() == [10.5, 20, 5, 6]
    assert "3 lines of totals" in problem.notes[0]
    surgery = "cut,x,y\nnone,1,1.5\nnone,2,2\nSubtotal,7,3\nTotal,4,5\nSubtotal,5,6\nTotal,9,1\n"
    assert len(load(surgery).samples[0].y) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "header but no rows"),
        ("y x\na 1\nb 2\n", "single column"),
        ("1,a\n2,b\n", "line 1 looks like data.*--no-header"),
        ("u,a\nv,b\n", "no column 'y'.*If that is not the header"),
        ("x,x,y\n1,2,a\n", "more than one column is named 'x'"),
        ("x,y\n1,a\n2,5,b\n3,a\n", "line 3 has 3 cells"),
        ("x,z,y\n1,2,a\n2,b\n3,4,b\n", "line 3 has 2 cells"),
        ('x,y\n1,a\n2,"b\n3,a\n', "line 3: a quoted value does not end"),
        ("x,,y\n1,5,a\n2,6,b\n", "has no header above it"),
    ],
)
def test_broken_tables_are_named(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "not a readable xlsx"), ("a.parquet", "not a readable Parquet"), ("a.xls", "Use")],
)
def test_files_of_another_format_are_named(load, tmp_path, name, message):
    (tmp_path / name).write_text("x,y\n1,a\n2,b\n")
    with pytest.raises(ValueError, match=message):
        load(tmp_path / name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(load, patients, tmp_path, encoding):
    path = tmp_path / "data.csv"
    patients.to_csv(path, index=False, encoding=encoding)
    with pytest.raises(ValueError, match="--encoding"):
        load(path, "outcome")
    assert_holds(load(path, "outcome", encoding=encoding), patients)


def test_a_file_over_the_size_limit_is_refused_unread(load, tmp_path):
    path = tmp_path / "huge.csv"
    with path.open("wb") as file:
        file.truncate(2 * limits.MAX_BYTES)
    with pytest.raises(ValueError, match="2,000 MB uncompressed; the limit is 1,000 MB"):
        load(path)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_every_format_is_held_to_the_cell_limit(load, patients, tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_CELLS", 500)
    save = {"csv": patients.to_csv, "xlsx": patients.to_excel, "parquet": patients.to_parquet}
    save[name[2:]](tmp_path / name, index=False)
    with pytest.raises(ValueError, match="cells; the limit is 500"):
        load(tmp_path / name, "outcome")
