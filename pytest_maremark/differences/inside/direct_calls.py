"""Making a script of a call that the project made to one of its own changed functions."""

import inspect
from collections.abc import Mapping
from types import CodeType
from typing import Any

from .cutting import Cut
from .writing import Writer


def script_of_a_call(
    code: CodeType, arguments: Mapping[str, Any], module_globals: Mapping[str, Any], writer: Writer
) -> Cut | None:
    """Returns the call with its arguments written out. One that has no source is named as its parameter is.

    There is none for a nested function, which nothing else can call.
    """
    *class_names, name = code.co_qualname.split(".")
    if "<" in code.co_qualname or len(class_names) > 1:
        return None
    holder = module_globals.get(class_names[0] if class_names else name)
    callee = writer.source_of(holder)
    if callee is None:
        return None

    parameters = inspect.getargs(code)
    positional = parameters.args[: code.co_argcount]
    sources = {parameter: writer.source_of(value) or parameter for parameter, value in arguments.items()}
    member = inspect.getattr_static(holder, name, None) if class_names else None
    used = []
    if class_names and (name in ("__init__", "__new__") or isinstance(member, classmethod)):
        positional = positional[1:]
    elif class_names and not isinstance(member, staticmethod) and positional:
        used.append(positional.pop(0))
        callee = sources[used[0]]
    if class_names and name not in ("__init__", "__new__"):
        callee += f".{name}"

    if isinstance(member, property):
        text = callee
    else:
        passed = dict.fromkeys(positional, "")
        passed |= {parameter: f"{parameter}=" for parameter in parameters.args[code.co_argcount :]}
        for parameter, stars in ((parameters.varargs, "*"), (parameters.varkw, "**")):
            if parameter and arguments[parameter]:
                passed[parameter] = stars
        used += passed
        in_order = sorted(passed, key=lambda parameter: ("", "*").count(passed[parameter]) == 0)
        text = f"{callee}({', '.join(passed[parameter] + sources[parameter] for parameter in in_order)})"
    if code.co_flags & inspect.CO_COROUTINE:
        text = f"await {text}"
    return Cut(text, frozenset(parameter for parameter in used if sources[parameter] == parameter))


def arguments_in(code: CodeType, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments among the variables of a frame."""
    parameters = inspect.getargs(code)
    names = (*parameters.args, parameters.varargs, parameters.varkw)
    return {name: variables.get(name) for name in names if name is not None}
