"""The attributes of an object that holds data."""

import enum
import types
from typing import Any

_NO_RECORDS = (type, enum.Enum, types.ModuleType, types.FunctionType, types.MethodType, BaseException)


def fields_of(value: Any) -> dict[str, Any]:
    """Returns an object's own attributes, without running any of its code."""
    kind = type(value)
    if issubclass(kind, _NO_RECORDS) or kind.__module__.partition(".")[0] in ("unittest", "_pytest", "logging"):
        return {}
    found = dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}
    for base in kind.__mro__ if hasattr(kind, "__slots__") else ():
        for name, member in vars(base).items():
            if type(member) is types.MemberDescriptorType and not name.startswith("__") and hasattr(value, name):
                found[name] = member.__get__(value)
    return found
