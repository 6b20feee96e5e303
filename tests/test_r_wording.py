"""Every error and warning that R can reach is free of Python's names, once it is translated."""

import ast
import re
from pathlib import Path

import cpstat
from cpstat.bridge.wording import message

SOURCE = Path(cpstat.__file__).parent
NOT_FROM_R = {"cli", "tables", "papers", "saving", "cluster.py", "r_session.py"}
# R cannot make what these are about.
PYTHON_ONLY = re.compile(r"FrozenEstimator|pickled by|index of x|must define|not a class")
PYTHON = re.compile(
    r"\b(True|False|nan\b|inf\b|dict|tuple|ndarray|DataFrame|shape|X|[A-Z]\w+CP|CVPlus|ForestOOB|"
    r"Jackknife\w*|Evidence|Residual|Quantiles|Python sets|KFold,)|None(?! of)|\w=\w|\w_\b"
)


def texts(call):
    for node in call.args:
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        yield "".join(str(p.value) if isinstance(p, ast.Constant) else "7" for p in parts)


def test_no_message_keeps_pythons_words():
    found = [
        message(text)
        for path in SOURCE.rglob("*.py")
        if not NOT_FROM_R & set(path.relative_to(SOURCE).parts)
        for call in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(call, ast.Call) and re.fullmatch(r"warn|\w+Error", ast.unparse(call.func))
        for text in texts(call)
    ]
    assert len(found) > 150
    unquoted = [re.sub(r'"[^"]*"', "", text) for text in found if not PYTHON_ONLY.search(text)]
    assert not [text for text in unquoted if PYTHON.search(text)]


def test_lists_sizes_and_quotes_are_rs():
    text = "y (['a', 'None']) has the shape (3, 2); got None."
    assert message(text) == 'y ("a", "None") has the size 3 by 2; got NULL.'
