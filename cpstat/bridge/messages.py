"""Python's errors and warnings, with its names and syntax as an R user would type them."""

import re
from typing import Any

from cpstat import api
from cpstat.advice.wording import snake_case

_CLASSES = [name for name, value in vars(api).items() if hasattr(value, "fit") and name != "Score"]
_RULES: list[tuple[str, Any]] = [
    (r"\b(RandomForest\w+)\(\), or a pipeline", r'sklearn("ensemble.\1"), or a pipeline'),
    (r"\bKFold\(5, ", 'sklearn("model_selection.KFold", 5, '),
    (r"a list or a dict|\bdict\b", "a list"),
    (r"\(NaN\)", "(NA)"),
    (r"\bnan\b", "NaN"),
    (r"\binf\b", "Inf"),
    (r"\bX\b", "x"),
    (r"\((\d+),\)", r"\1"),
    (r"such as \(", "such as c("),
    (rf"\b({'|'.join(_CLASSES)})\b(\(?)", lambda m: snake_case(m[1]) + (m[2] or "()")),
    (r"\bEvidence\.from_", "evidence_from_"),
    (r"\bX_(calibration|new|source|target|test)\b", r"x_\1"),
    (r"\b(True|False)\b", lambda m: m[1].upper()),
    (r"(=|\bgot |\bor )None\b(?! of)", r"\1NULL"),
    (r"(?<=\w)=(?!=)", " = "),
]
# Quoted text is the user's own: a label may well be "None".
_QUOTED = re.compile(r"""("[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w))""")


def message(text: str) -> str:
    parts = _QUOTED.split(text)
    for pattern, replacement in _RULES:
        parts[::2] = [re.sub(pattern, replacement, part) for part in parts[::2]]
    return "".join(parts)
