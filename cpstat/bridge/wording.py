"""Python's words as an R user would type them."""

import re
from dataclasses import fields, replace
from typing import Any

from cpstat import api
from cpstat.guarantees import Guarantee
from cpstat.results import Audit, Check


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


_CLASSES = [
    name
    for name in api.__all__
    if hasattr(getattr(api, name), "fit") or name in ("AdaptiveSets", "Quantiles", "Residual")
]
_NAMES = [
    (rf"\b({'|'.join(_CLASSES)})\b(\(?)", lambda m: snake_case(m[1]) + (m[2] or "()")),
    (r"\bEvidence\.from_", "evidence_from_"),
    (r"\bX_(calibration|new|source|target|test)\b", r"x_\1"),
]
_CODE = [
    (r"\b(True|False)\b", lambda m: m[1].upper()),
    (r"(=|\bgot |\bor )None\b(?! of)", r"\1NULL"),
    (r"(?<=\w)=(?!=)", " = "),
]
_MESSAGE = [
    (r"\b(RandomForest\w+)\(\), or a pipeline", r'sklearn("ensemble.\1"), or a pipeline'),
    (r"\bKFold\(5, ", 'sklearn("model_selection.KFold", 5, '),
    (r"a list or a dict|\bdict\b", "a list"),
    (r"\(NaN\)", "(NA)"),
    (r"\bnan\b", "NaN"),
    (r"\binf\b", "Inf"),
    (r"\bX\b", "x"),
    (r"\((\d+),\)", r"\1"),
    (r"such as \(", "such as c("),
]
# Quoted text is the user's own: a label may well be "None".
_QUOTED = re.compile(r"""("[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w))""")
_TEXTS = ("headline", "finding", "findings", "advice", "method", "notes", "conditions")


def _outside_quotes(text: str, rules: list[Any]) -> str:
    parts = _QUOTED.split(text)
    for pattern, replacement in rules:
        parts[::2] = [re.sub(pattern, replacement, part) for part in parts[::2]]
    return "".join(parts)


def message(text: str) -> str:
    """An error or a warning."""
    return _outside_quotes(text, [*_MESSAGE, *_NAMES, *_CODE])


def prose(text: str) -> str:
    """Findings name the user's columns and levels without quotes, so only their code changes."""
    return re.sub(
        r"`[^`]*`|(?<=[Uu]se )[A-Z][\w ]*",
        lambda code: _outside_quotes(code[0], [*_NAMES, *_CODE]),
        text,
    )


def reworded(value: Any, is_text: bool = False) -> Any:
    """A result in R's words, so that it prints and saves alike."""
    if isinstance(value, Audit | Check | Guarantee):
        names = [f.name for f in fields(value) if f.name in (*_TEXTS, "checks", "guarantee")]
        return replace(value, **{n: reworded(getattr(value, n), n in _TEXTS) for n in names})
    if isinstance(value, tuple):
        return tuple(reworded(item, is_text) for item in value)
    return prose(value) if is_text and isinstance(value, str) else value
