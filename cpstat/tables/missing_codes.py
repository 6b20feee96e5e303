"""Numbers such as -999 that stand for a gap, and that the user has not declared."""

import pandas as pd

from cpstat.arrays.missing_codes import missing_codes
from cpstat.report.disclosure import Quoting
from cpstat.tables.table import Table, counted


def refuse_gap_codes(table: Table, values: pd.Series, fix: str, *others: pd.Series) -> None:
    """`others` are the same column in other files, which show where the real values lie."""
    for code in _undeclared(table, pd.concat([values, *others])):
        if (rows := values == float(code)).any():
            raise ValueError(
                f"{table.place(rows.idxmax(), values.name)}: {code}, in "
                f"{counted(rows.sum(), 'row')}, lies far from the other values and looks like a "
                f"code for a missing one. {fix.format(code=code)} If it is a real value, pass "
                f"--not-na={code}."
            )


def gap_code_notes(table: Table, values: pd.Series) -> list[str]:
    if not (codes := _undeclared(table, values)):
        return []
    return [
        Quoting(
            f"{table.name}: column {values.name!r} holds ",
            codes,
            ", far from its other values. If that is a code for a missing value, name it in --na.",
        )
    ]


def _undeclared(table: Table, values: pd.Series) -> dict[int | float, int]:
    found = missing_codes(values.to_numpy(float))
    return {
        int(code) if code.is_integer() else code: rows
        for code, rows in found.items()
        if code not in table.options.not_na
    }
