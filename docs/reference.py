"""The API reference, as Markdown made from the signatures and docstrings."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from typing import Any

import cpstat

SECTIONS = {
    "Predictors and their options": ("predictors", "forests"),
    "Evidence": ("evidence",),
    "Checks and studies": ("checks", "studies", "papers", "report"),
    "Results": ("results", "warning"),
    "Arrays and data": ("arrays", "datasets"),
}


def public() -> Iterator[tuple[str, Any]]:
    for name in cpstat.__all__:
        value = getattr(cpstat, name)
        if inspect.ismodule(value):
            members = ((f"{name}.{member}", getattr(value, member)) for member in value.__all__)
            yield from (pair for pair in members if callable(pair[1]))
        else:
            yield name, value


def _call(name: str, value: Any) -> str:
    signature = inspect.signature(value)
    plain = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(plain)}`"


def _prose(value: Any) -> str:
    """NumPy-style sections become lists."""
    text, *sections = re.split(r"\n(\w+)\n-{3,}\n", inspect.getdoc(value) or "")
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        items = re.sub(r"(?m)^(\S.*)$", r"- `\1`", body).replace("\n    ", "\n  ")
        text += f"\n\n**{title}**\n\n{items}"
    return text


def _entry(name: str, value: Any) -> Iterator[str]:
    # In HTML, since Markdown would give audit and Audit one anchor.
    yield f'<h3 id="{name}">{name}</h3>'
    if dataclasses.is_dataclass(value) and "predictors" not in value.__module__:
        yield "Fields: " + ", ".join(f"`{field.name}`" for field in dataclasses.fields(value))
    elif not (inspect.isclass(value) and issubclass(value, Warning)):
        yield _call(name, value)
    yield _prose(value)
    for member, method in inspect.getmembers(value) if inspect.isclass(value) else ():
        function = getattr(method, "fget", method)
        if not member.startswith("_") and getattr(function, "__module__", "").startswith("cpstat"):
            call = f"`.{member}`" if isinstance(method, property) else _call(f".{member}", method)
            yield f"- {call}\n\n  " + _prose(function).replace("\n", "\n  ")


def reference() -> str:
    parts = ["# API reference", "In R, each name is in snake_case, with the same arguments."]
    for title, packages in SECTIONS.items():
        entries = [
            (name, value) for name, value in public() if value.__module__.split(".")[1] in packages
        ]
        links = (f"[{name}](#{name})" for name, _ in entries)
        parts += [f"## {title}", ", ".join(links)]
        parts += [part for entry in entries for part in _entry(*entry)]
    return "\n\n".join(parts)
