"""Reading the attributes of an object that holds data, so that a trial can look inside an argument.

A *trial* is an experiment on one of a test's calls, such as making it with larger arguments (see `kept_calls.py`).
"""

import contextlib
import enum
import types
from typing import Any

_TYPES_WITHOUT_DATA = (type, enum.Enum, types.ModuleType, types.FunctionType, types.MethodType, BaseException)
_PACKAGES_WITHOUT_DATA = ("unittest", "_pytest", "logging")
"""Their objects, such as mocks, fixtures and loggers, are the test's machinery and not the project's data."""


def fields_of(value: Any) -> dict[str, Any]:
    """Returns the attributes in an object's `__dict__` and slots, by name. It runs none of the object's properties."""
    value_type = type(value)
    if issubclass(value_type, _TYPES_WITHOUT_DATA):
        return {}
    package = value_type.__module__.partition(".")[0]
    if package in _PACKAGES_WITHOUT_DATA:
        return {}

    fields: dict[str, Any] = {}
    has_a_dict = value_type.__dictoffset__ != 0
    if has_a_dict:
        fields = dict(object.__getattribute__(value, "__dict__"))
    if hasattr(value_type, "__slots__"):
        for base in value_type.__mro__:
            for name, member in vars(base).items():
                is_a_slot = type(member) is types.MemberDescriptorType and not name.startswith("__")
                if is_a_slot:
                    with contextlib.suppress(AttributeError):  # It may be unset.
                        fields[name] = member.__get__(value)
    return fields
