"""A cell gets the value that its writer meant, or the message names its line."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def column(load):
    def column(cells, **options):
        lines = [f'"{cell}",{"ab"[i % 2]}' for i, cell in enumerate(cells)]
        return load("\n".join(["x,y", *lines]), **options).samples[0].X["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.1", "1e-3", "-.5", "+7"], [0.1, 0.001, -0.5, 7]),
        (["0.30000000000000004", "1"], [0.1 + 0.2, 1]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1\u00a0234,5", "\u22122"], [1234.5, -2]),
        (["$1,200.50", "($30.00)", "5"], [1200.5, -30, 5]),
        (["12.3%", "50 %"], [0.123, 0.5]),
        (["\uff12\uff0e\uff15", "1"], [2.5, 1]),
        (["7 kg", "8.5 kg"], [7, 8.5]),
        (["1", "NA", "", ".", "#N/A", " 2 "], [1, np.nan, np.nan, np.nan, np.nan, 2]),
    ],
)
def test_numbers_have_their_written_value(column, cells, values):
    np.testing.assert_array_equal(column(cells), values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "2,345"], "line 2.*could be 1234 or 1.234.*--decimal"),
        (["1.5", "2,5"], "line 3.*one decimal mark"),
        (["1", "2", "<0.5"], "line 4.*'<0.5' is not a number.*--text"),
        (["1", "2", "#DIV/0!"], "line 4.*--na="),
        (["1.5", "Inf"], "line 3.*infinite"),
        (["7 kg", "8 lb"], "line 3.*same unit"),
        (["7%", "0.08"], "line 3.*same unit"),
        (["01/02/2024", "03/04/2024"], "line 2.*--date-order"),
        (["13/02/2024", "02/13/2024"], "line 3.*not a date in the order"),
    ],
)
def test_doubtful_cells_are_named_with_a_fix(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column(cells)


def test_options_settle_doubts(column):
    assert column(["1,234", "2,345"], decimal=",").tolist() == [1.234, 2.345]
    assert column(["1,234", "2,345"], decimal=".").tolist() == [1234, 2345]
    assert column(["1", "-999.0", "2"], na=("-999",)).isna().tolist() == [False, True, False]
    assert column(["1", "2", "3+"], roles={"text": ("x",)}).tolist() == ["1", "2", "3+"]
    assert column(["01/02/2024", "03/04/2024"], date_order="mdy").dt.month.tolist() == [1, 3]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-02-13"],
        ["01.02.2024", "13.02.2024"],
        ["2/1/24", "2/13/24"],
        ["1 Feb 2024", "February 13, 2024"],
        ["2024-02-01T01:00:00+01:00", "2024-02-13T00:00:00Z"],
    ],
)
def test_dates_have_their_written_value(column, cells):
    assert column(cells).tolist() == [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 2, 13)]


def test_codes_with_underscores_stay_text(column):
    assert column(["2024_01", "2024_02"]).tolist() == ["2024_01", "2024_02"]


def test_none_is_a_category_and_na_is_one_on_request(column):
    cells = ["None", "Brick", "NA", "Stone"]
    assert column(cells).dropna().tolist() == ["None", "Brick", "Stone"]
    assert column(cells, roles={"text": ("x",)}).tolist() == cells
