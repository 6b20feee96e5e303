"""Tells codes that look like numbers, such as 06761, 038.1 or 1E5, from quantities."""

import re

import pandas as pd

# Programs that write a number with an exponent give it a sign or a point.
LETTERED = re.compile(r"\d+E\d+")
PADDED = re.compile(r"0\d+(?:\.\d*)?")
# Floats skip some of the whole numbers from here on.
LONG = 2**53

_MARKED = re.compile(rf"\n'?(?:{PADDED.pattern}|{LETTERED.pattern})(?=\n)")
_SIGNED_AND_PADDED = re.compile(r"\n[-+]0\d")
_WITH_FRACTION = re.compile(r"\d+[.,]\d+")


def are_written_as_codes(cells: pd.Series) -> bool:
    """Whether these cells, which mostly read as numbers, would lose something as numbers."""
    # One search of the joined cells keeps a plain column fast.
    text = "\n".join(["", *map(str, cells.tolist()), ""])
    if not _MARKED.search(text) or _SIGNED_AND_PADDED.search(text):
        return False
    if not _WITH_FRACTION.search(text):
        return True
    # Dotted codes have one width before the point. Padded measurements have one after it too.
    parts = [re.split("[.,]", cell) for cell in set(text.split("\n")) if cell[:1].isdigit()]
    before, after = {len(p[0]) for p in parts}, {len("".join(p[1:])) for p in parts}
    return len(before) == 1 and len(after) > 1


def are_long_codes(cells: pd.Series, values: pd.Series) -> bool:
    """Whether whole numbers that floats could merge repeat, as amounts and times would not."""
    if not (values.abs() >= LONG).any() or cells.dtype.kind == "f":
        return False
    return 2 * cells.nunique() <= len(cells) and bool((values % 1 == 0).all())
