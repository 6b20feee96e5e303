"""Rows of a CSV or TSV file."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from cpstat.tables.table import ReadOptions, Row, check_size, tidy

# The comma comes last, and so loses ties, because decimal commas can mimic a delimiter.
_DELIMITERS = "\t;|,"
_SAMPLE_CHARACTERS = 1_000_000
_SAMPLE_ROWS = 200


def read_delimited(path: Path, options: ReadOptions) -> tuple[list[Row], str]:
    """The file's rows and its delimiter."""
    text = _decode(path, options.encoding).rstrip("\x1a")
    declared = re.match(r'"?sep=(.)"?\n', text)
    skip = max(options.skip, 1 if declared else 0)
    text = text.split("\n", skip)[-1]
    delimiter = options.delimiter or (declared[1] if declared else _find_delimiter(text))
    check_size(path.name, n_cells=text.count(delimiter) + text.count("\n"))

    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], skip + 1
    try:
        for cells in reader:
            rows.append((line, [tidy(cell) for cell in cells]))
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path.name}, line {line}: a quoted value does not end where it should ({error}). "
            'Close the quotation mark, and write one inside a value as "".'
        ) from error
    return rows, delimiter


def _decode(path: Path, encoding: str) -> str:
    fix = "Save it as CSV UTF-8, or name its encoding: --encoding cp1252 or --encoding utf-16."
    try:
        text = path.read_text(encoding=encoding)
    except LookupError as error:
        raise ValueError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise ValueError(f"{path.name} is not {encoding} text. {fix}") from error
    if "\0" in text:
        raise ValueError(f"{path.name} has NUL characters when read as {encoding}. {fix}")
    return text


def _find_delimiter(text: str) -> str:
    """The delimiter that cuts the most lines into the same number of cells."""

    def regular_rows(delimiter: str) -> int:
        sample = io.StringIO(text[:_SAMPLE_CHARACTERS])
        reader = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
        try:
            widths = Counter(len(row) for row in islice(reader, _SAMPLE_ROWS) if len(row) > 1)
        except csv.Error:
            return 0
        return max(widths.values(), default=0)

    return max(_DELIMITERS, key=regular_rows)
