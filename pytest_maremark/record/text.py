"""Users' values as bounded, stable text that never raises, and digests of our own values."""

import enum
import hashlib
import math
import re
import reprlib
from collections.abc import Callable
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

_short = reprlib.Repr()
_short.maxlevel = 4
_short.maxlist = _short.maxtuple = _short.maxset = _short.maxfrozenset = _short.maxdeque = 16
_short.maxdict = 10
_short.maxstring = _short.maxother = 200


def clip(text: str, limit: int = 2000) -> str:
    """At most `limit` characters that UTF-8 can hold."""
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    return text.encode(errors="backslashreplace").decode()


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def show(value: object, limit: int = 500) -> str:
    try:
        text = _short.repr(value[:1000] if isinstance(value, bytes | bytearray) else value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return clip(without_addresses(text), limit)


def as_plain(value: Any, otherwise: Callable[[Any], Any] = show) -> Any:
    """As JSON holds it. A function, a class or a member of an enum becomes its name."""
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, tuple | list):
        return [as_plain(item, otherwise) for item in value]
    if type(value) is dict and all(type(key) is str for key in value):
        return {clip(key): as_plain(item, otherwise) for key, item in value.items()}
    if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    name = value.name if isinstance(value, enum.Enum) else getattr(value, "__name__", value)
    return name if type(name) is str and name == clip(name) else otherwise(value)


def has_plain_form(value: Any) -> bool:
    lost: list[Any] = []
    as_plain(value, lost.append)
    return not lost


def show_error(error: BaseException, limit: int = 500) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return clip(without_addresses(f"{type(error).__name__}: {message}".removesuffix(": ")), limit)


def printable(text: str) -> str:
    """One line, with control characters escaped, so that text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def digest(value: Any) -> str:
    import msgspec  # the user's own run loads this module, and must load no library of ours

    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:16]


def without_logins(text: str) -> str:
    """Without the user, the password and the query of any address in it."""
    return re.sub(r"(?<=://)[^/\s]*@|(?<=\S)\?[\w.%-]+=[^\s)`'\"]*", "", text)
