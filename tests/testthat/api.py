"""Python's public functions and methods, with each argument's default."""

import inspect

import cpstat

REQUIRED = "(required)"


def _arguments(function):
    return {
        name: REQUIRED if p.default is p.empty else p.default
        for name, p in inspect.signature(function).parameters.items()
        if name != "self"
    }


functions, methods = {}, []
for module in (cpstat, cpstat.arrays, cpstat.datasets):
    for name in module.__all__:
        value = getattr(module, name)
        if value in (cpstat.Score, cpstat.Diagnostic):
            # Where Python subclasses these, R passes a function.
            continue
        name = f"datasets.{name}" if module is cpstat.datasets else name
        is_result = hasattr(value, "to_dict") or name == "CpstatWarning"
        if callable(value) and not is_result:
            functions[name] = _arguments(value)
        for verb, member in inspect.getmembers(value) if inspect.isclass(value) else ():
            own = callable(member) and str(getattr(member, "__module__", "")).startswith("cpstat")
            hook = hasattr(cpstat.Score, verb) and issubclass(value, cpstat.Score)
            if own and not (verb.startswith("_") or hook or verb == "null_law"):
                methods.append({"owner": name, "verb": verb, "arguments": _arguments(member)})
