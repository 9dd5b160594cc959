"""A thin binding of libseccomp, which builds a filter of system calls from their names, for any processor.

A filter is a list of rules and a default action. `build` makes one, and `load` puts it into force for good.
"""

import ctypes
import functools
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

# An action says what becomes of a call. The numbers are those of <seccomp.h>.
ALLOW = 0x7FFF0000
"""SCMP_ACT_ALLOW lets the call go on."""
ASK = 0x7FC00000
"""SCMP_ACT_NOTIFY has the call wait for a supervisor."""
ERROR = 0x00050000
"""SCMP_ACT_ERRNO skips the call. It takes the number of the error in its low bits, as in `ERROR | errno.EPERM`."""

_SCMP_CMP_NE = 1
_SCMP_CMP_MASKED_EQ = 7

# `seccomp_api_get` returns a level, which tells what both the library and the kernel can do.
_LEVEL_WITH_FILTERS = 2
LEVEL_WITH_A_SUPERVISOR = 5


class Condition(ctypes.Structure):
    """A test of one argument of a call. It is libseccomp's `struct scmp_arg_cmp`."""

    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


def has_bits(argument: int, mask: int, value: int) -> Condition:
    """Returns the condition `arguments[argument] & mask == value`."""
    return Condition(argument, _SCMP_CMP_MASKED_EQ, mask, value)


def is_not_zero(argument: int) -> Condition:
    """Returns the condition `arguments[argument] != 0`."""
    return Condition(argument, _SCMP_CMP_NE, 0, 0)


class Rule(NamedTuple):
    """The action to take for the named system call, either always or where the condition holds."""

    call: str
    action: int
    condition: Condition | None = None


@functools.cache
def library() -> Any:
    """Returns libseccomp, through which the functions of the C library can be called too."""
    libseccomp = ctypes.CDLL("libseccomp.so.2")
    libseccomp.seccomp_init.restype = ctypes.c_void_p
    return libseccomp


def why_there_is_none(level: int = _LEVEL_WITH_FILTERS) -> str:
    """Returns the reason why this system offers no filter of that level, or an empty string if it does."""
    if sys.platform != "linux":
        return "only Linux can keep a call from having effects"
    try:
        available_level = library().seccomp_api_get()
    except (OSError, AttributeError):
        return "libseccomp2 is not installed"
    if available_level < level:
        return "this kernel has no seccomp"
    return ""


def number_of(call: str) -> int | None:
    """Returns the number of a system call, or None if this processor lacks the call."""
    number: int = library().seccomp_syscall_resolve_name(call.encode())
    return number if number >= 0 else None


def build(default_action: int, rules: Iterable[Rule]) -> ctypes.c_void_p:
    """Returns a filter that `load` can put into force. Rules for calls that this processor lacks are left out."""
    context = ctypes.c_void_p(library().seccomp_init(ctypes.c_uint32(default_action)))
    for call, action, condition in rules:
        number = number_of(call)
        if number is None:
            continue
        condition_count = 0
        conditions = None
        if condition is not None:
            condition_count = 1
            conditions = ctypes.byref(condition)
        error = library().seccomp_rule_add_array(context, ctypes.c_uint32(action), number, condition_count, conditions)
        if error:
            raise OSError(f"seccomp refuses a rule for {call}")
    return context


def load(context: ctypes.c_void_p) -> None:
    """Puts a filter into force for this thread, and for every thread and process that it starts later."""
    error = library().seccomp_load(context)
    if error:
        raise OSError("seccomp refuses the filter")
