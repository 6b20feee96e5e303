"""Finds formulas whose result no spreadsheet program has calculated."""

import re
import zipfile

_FORMULA = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^>]*)>\s*<(?:\w+:)?f\b[^>]*>(?:[^<]*</(?:\w+:)?f>)?\s*"
    rb"(?:<(?:\w+:)?v\b[^>]*>(?P<result>[^<]*))?"
)
_ADDRESS = re.compile(rb'\br="(([A-Z]+)\d+)"')
# Libraries that cannot calculate leave it to the program that opens the workbook.
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(?:1|true)"|calcOnSave="(?:0|false)"')


def uncalculated_cell(archive: zipfile.ZipFile, sheet: bytes) -> str | None:
    """The address of a formula with no result, or with the 0 that XlsxWriter puts in its place."""
    zeros: dict[bytes, str] = {}
    calculated = set()
    for formula in _FORMULA.finditer(sheet):
        attributes, result = formula["attributes"], (formula["result"] or b"").strip()
        address = _ADDRESS.search(attributes)
        cell, column = (address[1].decode(), address[2]) if address else ("without address", b"")
        if not result and not re.search(rb't="(?:str|inlineStr)"', attributes):
            return cell
        if result == b"0" and b't="' not in attributes.replace(b't="n"', b""):
            zeros.setdefault(column, cell)
        else:
            calculated.add(column)
    # A writer can be given the results, and then some of them can well be 0.
    suspects = [cell for column, cell in zeros.items() if column not in calculated]
    parts = (name for name in archive.namelist() if name.endswith("workbook.xml"))
    if suspects and any(_NEVER_CALCULATED.search(archive.read(name)) for name in parts):
        return suspects[0]
    return None
