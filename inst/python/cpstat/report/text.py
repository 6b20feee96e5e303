"""Numbers and paragraphs, worded the same way in terminals and reports."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any


def percent(share: float) -> str:
    """One decimal, or as many as keep a share near 0 or 1 from reading as 0% or 100%."""
    digits = 1
    while digits < 8 and 0 < min(share, 1 - share) < 10.0 ** -(digits + 1):
        digits += 1
    return f"{100 * share:.{digits}f}".rstrip("0").rstrip(".") + "%"


def stated(share: float) -> str:
    """A level that the user chose, with all its digits."""
    return f"{100 * share:.10g}%"


def lower_percent(bound: float) -> str:
    """Rounded down, so that the text claims no more than the bound."""
    scale = 10.0 ** (3 if bound < 0.99 else min(8, 2 - math.floor(math.log10(1 - bound or 1e-9))))
    return f"{100 * math.floor(bound * scale + 1e-6) / scale:.8g}%"


def rounded_up(share: float) -> float:
    """To three places, ignoring an excess that is only floating-point error."""
    return math.ceil(share * 1e3 - 1e-6) / 1e3


def upper_percent(bound: float) -> str:
    return f"{100 * rounded_up(bound):g}%"


def listed(names: Sequence[str], most: int = 5) -> str:
    """As in "a, b and c", or "a, b and 3 more"."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def p_text(pvalue: float | None) -> str:
    if pvalue is None:
        return "none"
    return "< 0.0001" if pvalue < 1e-4 else f"{pvalue:.4f}" if pvalue < 0.1 else f"{pvalue:.2f}"


def value_text(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return ", ".join(map(value_text, value)) or "none"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return str(value)


class Once:
    """Drops each sentence that it has been given before, so that a reader meets it only once."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, text: str) -> str:
        sentences = re.split(r"(?<=[.?]) (?=[A-Z0-9])", text)
        new = [sentence for sentence in sentences if sentence not in self._seen]
        self._seen.update(new)
        return " ".join(new)


def paragraph(text: str, bullet: str = "") -> str:
    """Code between backticks stays on one line, so that it can be copied."""
    glued = re.sub("`[^`]*`", lambda code: code[0].replace(" ", "\0"), text)
    indents: dict[str, Any] = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    filled = textwrap.fill(glued, 88, break_on_hyphens=False, break_long_words=False, **indents)
    return filled.replace("\0", " ")
