"""Python's messages in R's names and syntax."""

import re
from typing import Any

from cpstat import api
from cpstat.advice.wording import snake_case

_CLASSES = [name for name, value in vars(api).items() if hasattr(value, "fit") and name != "Score"]
_TYPES = {
    "str": "text",
    "int": "a number",
    "float": "a number",
    "bool": "a logical",
    "ndarray": "a vector",
    "DataFrame": "a data frame",
    "NoneType": "NULL",
}
_RULES: list[tuple[str, Any]] = [
    (r"\b(RandomForest\w+)\(\), or a pipeline", r'sklearn("ensemble.\1"), or a pipeline'),
    (r"\bKFold\(5, ", 'sklearn("model_selection.KFold", 5, '),
    (r"is not a column of X\. Give a column's name .*", "is not a column of the data."),
    (r"such as KFold,", "such as rsample::vfold_cv(data),"),
    (
        r"Pass an array for flags, or Python sets.*",
        "Pass flags as a matrix, labels as a list.",
    ),
    (r"\b(?:Own|R|Ranger|AdoptedForest)(?:Regressor|Classifier)\b(?!\()", "this R model"),
    (r"\b(Residual|Quantiles|AdaptiveSets)\(", lambda m: f"{snake_case(m[1])}("),
    (r"\ban Evidence\b", "evidence"),
    (r"\bwith Evidence\b", "with evidence_from_intervals()"),
    (r"\b([a-z]+(?:_[a-z]+)*)_\b", r"\1"),
    (r"\((\d+|rows), (\d+)\)(?=[.,;])", r"\1 by \2"),
    (r"\bshape\b", "size"),
    (r"\bgot (str|int|float|bool|ndarray|DataFrame|NoneType)\b", lambda m: f"got {_TYPES[m[1]]}"),
    (r"a list or a dict|\bdict\b", "a list"),
    (r"\(NaN\)", "(NA)"),
    (r"\bnan\b", "NaN"),
    (r"\binf\b", "Inf"),
    (r"\bX\b", "x"),
    (r"\((\d+),\)", r"\1"),
    (r"such as \(", "such as c("),
    (r"trusted=\[$", "trusted=c("),
    (r"^\]\.$", ")."),
    (rf"\b({'|'.join(_CLASSES)})\b(\(?)", lambda m: snake_case(m[1]) + (m[2] or "()")),
    (r"\bEvidence\.from_", "evidence_from_"),
    (r"\bX_(calibration|new|source|target|test)\b", r"x_\1"),
    (r"\b(True|False)\b", lambda m: m[1].upper()),
    (r"(=|\bgot |\bor )None\b(?! of)", r"\1NULL"),
    (r"(?<=\w)=(?!=)", " = "),
]
# Quoted text is the user's own: a label may well be "None".
_QUOTED = re.compile(r"""("[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w))""")
_LIST = re.compile(r"(?<![\w=\]])\[((?:(?:'[^'\n]*'|[-\d.e]+|True|False)(?:, )?)+)\]")


def message(text: str) -> str:
    parts = _QUOTED.split(_LIST.sub(r"\1", text))
    parts[1::2] = [part if '"' in part else f'"{part[1:-1]}"' for part in parts[1::2]]
    for pattern, replacement in _RULES:
        parts[::2] = [re.sub(pattern, replacement, part) for part in parts[::2]]
    return "".join(parts)
