"""libseccomp, which builds a filter of system calls from their names, for any processor."""

import ctypes
import functools
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

ALLOW, ASK, ERROR = 0x7FFF0000, 0x7FC00000, 0x00050000
"""What becomes of a call. `ASK` has it wait for a supervisor, and `ERROR` takes an error's number in its low bits."""
_NOT_EQUAL, _MASKED_EQUAL = 1, 7
_LEVEL_WITH_FILTERS, LEVEL_WITH_A_SUPERVISOR = 2, 5
"""Of `seccomp_api_get`, which tells what both the library and the kernel can do."""


class Condition(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


def has_bits(argument: int, mask: int, value: int) -> Condition:
    return Condition(argument, _MASKED_EQUAL, mask, value)


def is_not_zero(argument: int) -> Condition:
    return Condition(argument, _NOT_EQUAL, 0, 0)


class Rule(NamedTuple):
    call: str
    action: int
    condition: Condition | None = None


@functools.cache
def library() -> Any:
    loaded = ctypes.CDLL("libseccomp.so.2")
    loaded.seccomp_init.restype = ctypes.c_void_p
    return loaded


def why_there_is_none(level: int = _LEVEL_WITH_FILTERS) -> str:
    """Returns an empty text where a filter can be had."""
    if sys.platform != "linux":
        return "only Linux can keep a call from having effects"
    try:
        return "" if library().seccomp_api_get() >= level else "this kernel has no seccomp"
    except (OSError, AttributeError):
        return "libseccomp2 is not installed"


def number_of(call: str) -> int | None:
    """Returns None where this processor lacks the call."""
    number: int = library().seccomp_syscall_resolve_name(call.encode())
    return number if number >= 0 else None


def build(otherwise: int, rules: Iterable[Rule]) -> ctypes.c_void_p:
    context = ctypes.c_void_p(library().seccomp_init(ctypes.c_uint32(otherwise)))
    for call, action, condition in rules:
        if (number := number_of(call)) is None:
            continue
        count, conditions = (0, None) if condition is None else (1, ctypes.byref(condition))
        if library().seccomp_rule_add_array(context, ctypes.c_uint32(action), number, count, conditions):
            raise OSError(f"seccomp refuses a rule for {call}")
    return context


def load(context: ctypes.c_void_p) -> None:
    """From now on the filter holds for this thread, and for all that it starts."""
    if library().seccomp_load(context):
        raise OSError("seccomp refuses the filter")
