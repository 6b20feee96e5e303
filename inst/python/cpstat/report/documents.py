"""Tables and paragraphs for a paper, as Markdown or LaTeX. A user's text stays text in both."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from cpstat.report.files import FilePath, deliver
from cpstat.report.methods import methods
from cpstat.report.text import stated
from cpstat.report.words import NOT_ASSESSED, checks_table, groups_table, status_text

_MOST_GROUPS = 10
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$@^#]")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        character: f"\\text{name}{{}}"
        for character, name in zip(
            "\\~^<>|`",
            ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar", "asciigrave"),
            strict=True,
        )
    }
    # After a line break, LaTeX would read the first two as its arguments.
    | {"[": "{[}", "*": "{*}", '"': "{''}", "…": "\\ldots{}"}
)
_BREAKS = re.compile(r"(?<=[(=_])(?=[A-Za-z])|(?<=[a-z]{4})(?=[A-Z])")
# The characters on a line of a table. Longer tables wrap their columns of over a word.
_LINE, _WORD = 74, 14


class Table(NamedTuple):
    caption: str
    cells: pd.DataFrame


class Document(NamedTuple):
    tables: Sequence[Table]
    paragraphs: Sequence[str]


def _is_numeric(column: pd.Series) -> bool:
    return bool(column.str.fullmatch(r"[-<\d.,%()e+ ]*(to [-\d.,%()e+]+)?|inf").all())


def markdown(document: Document) -> str:
    def text(value: Any) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", " ".join(str(value).split()))

    blocks = []
    for caption, cells in document.tables:
        rule = ["---:" if _is_numeric(column) else ":---" for _, column in cells.items()]
        rows = [map(text, cells.columns), rule, *(map(text, row) for row in cells.to_numpy())]
        blocks += [text(caption), "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join([*blocks, *map(text, document.paragraphs)]) + "\n"


def _latex_text(value: Any) -> str:
    text = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", str(value)).split()).translate(_LATEX)
    text = re.sub("-(?=-)", "-{}", text)
    # A call or a column's name can be longer than a line.
    return re.sub(r"\S{22,}", lambda word: _BREAKS.sub(r"\\allowbreak{}", word[0]), text)


def _latex_columns(cells: pd.DataFrame) -> list[str]:
    kinds = ["r" if _is_numeric(column) else "l" for _, column in cells.items()]
    widths = [max([len(str(name)), *map(len, column)]) for name, column in cells.items()]
    if sum(widths) + len(widths) > _LINE:
        long = {column: min(width, 40) for column, width in enumerate(widths) if width > _WORD}
        room = 1 - (sum(width for width in widths if width <= _WORD) + len(widths) * 1.5) / _LINE
        for column, width in long.items():
            kinds[column] = f"p{{{room * width / sum(long.values()):.2f}\\linewidth}}"
    return kinds


def _latex_table(table: Table) -> str:
    kinds = _latex_columns(table.cells)
    # Unlike \raggedright, this leaves the end of a row as it is.
    starts = ["\\rightskip=0pt plus 1fil\\relax " * kind.startswith("p") for kind in kinds]
    head, *rows = (
        " & ".join(start + _latex_text(cell) for start, cell in zip(starts, row, strict=True))
        for row in (table.cells.columns, *table.cells.to_numpy())
    )
    lines = [r"\begin{table}[htbp]", r"\centering\footnotesize\renewcommand{\arraystretch}{1.2}"]
    lines += [r"\setlength{\tabcolsep}{3pt}"]
    lines += [f"\\caption{{{_latex_text(table.caption)}}}", r"\smallskip"]
    lines += [f"\\begin{{tabular}}{{{''.join(kinds)}}}", r"\toprule", rf"{head} \\", r"\midrule"]
    lines += [rf"{row} \\" for row in rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def latex(document: Document) -> str:
    """It needs no package, and takes the rules of booktabs if that is loaded."""
    rules = (f"\\providecommand{{\\{rule}rule}}{{\\hline}}" for rule in ("top", "mid", "bottom"))
    blocks = ["\n".join(rules), *map(_latex_table, document.tables)]
    paragraphs = (f"{{\\sloppy {_latex_text(text)}\\par}}" for text in document.paragraphs)
    return "\n\n".join([*blocks, *paragraphs]) + "\n"


def audit_document(audit: Any, groups: list[dict[str, Any]]) -> Document:
    answers = pd.DataFrame(
        {
            "Question": name.capitalize(),
            "Status": answer.status or NOT_ASSESSED,
            "Answer": answer.text,
        }
        for name, answer in audit.answers.items()
    )
    lead = f"Audit at a coverage of {stated(1 - audit.alpha)}: the status is {audit.status}."
    if audit.status == "pass":
        lead += f" {status_text(audit)}"
    tables = [
        Table(f"{lead} {audit.findings[0]}", answers),
        Table(
            f"The checks, whose verdict on the method is {audit.verdict}. A test rejects if its "
            "p-value after Holm's adjustment is at most its level.",
            checks_table(audit),
        ),
    ]
    if groups:
        shown = groups[:_MOST_GROUPS]
        caption = (
            f"The weakest {len(shown)} of {len(groups):,} subgroups. The intervals allow for their "
            "number, and for any search."
        )
        # What the search left out is said in its finding, and among the notes.
        findings = [c.finding for c in audit.checks if c.name == "conditional_coverage"]
        caption = " ".join([caption, *(n for n in audit.notes if n in "".join(findings))])
        tables.append(Table(caption, groups_table(shown)))
    text, references = methods(audit)
    return Document(tables, [text, *references])


class Tabled:
    def _document(self) -> Document:
        raise NotImplementedError

    def to_markdown(self, path: FilePath | None = None) -> str | None:
        """Write the tables as Markdown, and after them an audit's methods or a comparison's notes.

        Parameters
        ----------
        path : path-like, default None
            The file to write. With None, the text is returned.

        Returns
        -------
        str or None
            The text, if there is no ``path``.
        """
        return deliver(markdown(self._document()), path)

    def to_latex(self, path: FilePath | None = None) -> str | None:
        """Write the tables as LaTeX, and after them an audit's methods or a comparison's notes.

        The text is for the body of a document, and needs no package. Names in scripts that pdfLaTeX
        lacks need XeLaTeX or LuaLaTeX.

        Parameters
        ----------
        path : path-like, default None
            The file to write. With None, the text is returned.

        Returns
        -------
        str or None
            The text, if there is no ``path``.
        """
        return deliver(latex(self._document()), path)
