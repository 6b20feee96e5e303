"""Removes rows that sum up other rows, which would otherwise pass for extreme observations."""

import re

import numpy as np
import pandas as pd

from cpstat.tables.numbers import readings
from cpstat.tables.table import Table, counted, listing

_SUBTOTAL = re.compile(r"\b(?:sub)?totals?\b", re.IGNORECASE)
_TOTAL = re.compile(r"(?:(?:grand )?totals?|totale|summe|gesamt|sum)(?: ?[:(].*)?", re.IGNORECASE)
_AVERAGE = re.compile(r"(?:average|avg|mean):?", re.IGNORECASE)
# Among fewer rows, a value can equal the sum of the others by chance.
_FEWEST_SUMMED = 8
_MOST_BLOCKS_CHECKED = 100
_LABEL_COLUMNS = 3


def drop_totals(table: Table) -> None:
    cells = _without_subtotals(table.cells)
    # An average often follows the total, so the end of the data is sought from the inside out.
    for back in (2, 1):
        if len(cells) > back and _sums_up(cells.iloc[-back], cells.iloc[:-back]):
            rest = cells.iloc[:-back]
            if back == 1 or _sums_up(cells.iloc[-1], rest):
                cells = rest
                break
    if len(cells) > 1 and _sums_up(cells.iloc[0], cells.iloc[1:]):
        cells = cells.iloc[1:]
    dropped = table.cells.index.difference(cells.index).tolist()
    if dropped:
        table.cells = cells
        table.notes.append(
            f"{table.name}: skipped {counted(len(dropped), table.row_word)} of totals or averages "
            f"({listing(dropped)})."
        )


def _without_subtotals(cells: pd.DataFrame) -> pd.DataFrame:
    """The word is no proof, since a resection can be total or subtotal. The sums must agree."""
    labels = cells.iloc[:, :_LABEL_COLUMNS].map(lambda cell: bool(_SUBTOTAL.search(str(cell))))
    labelled = np.flatnonzero(labels.any(axis=1))
    if not labelled.size:
        return cells
    starts = [0, *(labelled[:-1] + 1)]
    blocks = [(start, end) for start, end in zip(starts, labelled, strict=True) if end - start > 1]
    proofs = [
        _all_add_up(cells.iloc[end], cells.iloc[start:end], 1)
        for start, end in blocks[:_MOST_BLOCKS_CHECKED]
    ]
    return cells.drop(cells.index[labelled]) if 2 * sum(proofs) > len(proofs) else cells


def _sums_up(row: pd.Series, others: pd.DataFrame) -> bool:
    def is_labelled(pattern: re.Pattern[str]) -> bool:
        # A word that other rows use too is a category.
        return any(
            pattern.fullmatch(str(cell)) and not (others[name] == cell).any()
            for name, cell in row.items()
        )

    if is_labelled(_TOTAL):
        return True
    if len(others) < _FEWEST_SUMMED:
        return False
    return _all_add_up(row, others, len(others) if is_labelled(_AVERAGE) else 1)


def _all_add_up(row: pd.Series, others: pd.DataFrame, divisor: int) -> bool:
    numeric = [name for name, cell in row.items() if readings(cell)[0]]
    return bool(numeric) and all(_adds_up(row[name], others[name], divisor) for name in numeric)


def _adds_up(cell: object, column: pd.Series, divisor: int) -> bool:
    options = [readings(other)[0] for other in column]
    for mark, claimed in readings(cell)[0].items():
        values = np.array([values.get(mark, 0.0) for values in options])
        if not np.isfinite(values).all() or np.count_nonzero(values) < 2:
            continue
        # Totals are often rounded, but far less than the size of one observation.
        if abs(values.sum() / divisor - claimed) <= 0.01 * np.abs(values / len(values)).sum():
            return True
    return False
