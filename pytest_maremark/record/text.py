"""Turns users' values into short, stable texts without ever raising, and makes digests of our own values.

The user's run loads this module, so at its top it imports only the standard library.
"""

import enum
import hashlib
import math
import re
import reprlib
from collections.abc import Callable
from typing import Any

_MAX_TEXT_CHARACTERS = 2000
"""Unless the caller says otherwise, a text is cut to this length, so that no value can swell a record."""

_MAX_SHOWN_CHARACTERS = 500
"""Unless the caller says otherwise, a value or an error is shown in at most this many characters."""

_MAX_SHOWN_BYTES = 1000
"""Bytes are cut to this length first, because `reprlib` would write all of them out before it shortens the result."""

_DIGEST_DIGITS = 16
"""A digest has this many hexadecimal digits. Records and tickets store digests, so the length must not change."""

_ELLIPSIS = "..."
_MEMORY_ADDRESS = re.compile(r" (?:at|@) 0x[0-9a-fA-F]+")

# These limits keep the `repr` of a large value quick to make and short to read.
_short_repr = reprlib.Repr()
_short_repr.maxlevel = 4  # levels of nesting
_short_repr.maxlist = _short_repr.maxtuple = _short_repr.maxdeque = 16  # items
_short_repr.maxset = _short_repr.maxfrozenset = 16  # items
_short_repr.maxdict = 10  # entries
_short_repr.maxstring = _short_repr.maxother = 200  # characters


def clip(text: str, limit: int = _MAX_TEXT_CHARACTERS) -> str:
    """Cuts a text to `limit` characters, and then escapes any that UTF-8 cannot hold, such as a lone surrogate."""
    if len(text) > limit:
        text = text[: limit - len(_ELLIPSIS)] + _ELLIPSIS
    return text.encode(errors="backslashreplace").decode()


def without_addresses(text: str) -> str:
    """Removes the memory addresses that a default `repr` shows, since they differ from one process to the next."""
    return _MEMORY_ADDRESS.sub("", text)


def without_logins(text: str) -> str:
    """Removes the user, the password and the query from any URL in the text."""
    login = r"(?<=://)[^/\s]*@"
    query = r"(?<=\S)\?[\w.%-]+=[^\s)`'\"]*"
    return re.sub(f"{login}|{query}", "", text)


def show(value: object, limit: int = _MAX_SHOWN_CHARACTERS) -> str:
    """Returns a short `repr` of any value, or the name of its type if that fails."""
    try:
        shortened = value[:_MAX_SHOWN_BYTES] if isinstance(value, bytes | bytearray) else value
        text = _short_repr.repr(shortened)
    except Exception:
        text = f"<{type(value).__name__}>"
    return clip(without_addresses(text), limit)


def show_error(error: BaseException, limit: int = _MAX_SHOWN_CHARACTERS) -> str:
    """Returns an exception as `Type: message`, or only its type if it has no message or cannot give one."""
    try:
        message = str(error)
    except Exception:
        message = ""
    text = f"{type(error).__name__}: {message}".removesuffix(": ")
    return clip(without_addresses(text), limit)


def printable(text: str) -> str:
    """Returns the text as one line, with its control characters escaped, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    pieces = []
    for character in text:
        if character.isprintable():
            pieces.append(character)
        else:
            pieces.append(character.encode("unicode_escape").decode())
    return "".join(pieces)


def as_plain(value: Any, otherwise: Callable[[Any], Any] = show) -> Any:
    """Returns a value in a form that JSON can hold.

    A function, a class or a member of an enum becomes its name. Any other part that has no such form is passed to
    `otherwise`, whose result takes its place.
    """
    is_a_numpy_scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0
    if is_a_numpy_scalar:
        value = value.item()
    if isinstance(value, tuple | list):
        return [as_plain(item, otherwise) for item in value]
    if type(value) is dict and all(type(key) is str for key in value):
        return {clip(key): as_plain(item, otherwise) for key, item in value.items()}
    is_a_finite_float = type(value) is float and math.isfinite(value)
    if value is None or type(value) in (bool, int) or is_a_finite_float:
        return value
    # A text has no `__name__`, and so stands for itself here.
    text = value.name if isinstance(value, enum.Enum) else getattr(value, "__name__", value)
    if type(text) is str and text == clip(text):
        return text
    return otherwise(value)


def has_plain_form(value: Any) -> bool:
    """Returns whether `as_plain` has a form for every part of the value, and need not fall back on showing one."""
    parts_without_a_form: list[Any] = []
    as_plain(value, parts_without_a_form.append)
    return not parts_without_a_form


def digest(value: Any) -> str:
    """Returns a short digest of a value that msgspec can encode. The order within dicts and sets does not count."""
    import msgspec  # The user's run loads this module, and must load none of the libraries that we depend on.

    encoded = msgspec.json.encode(value, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:_DIGEST_DIGITS]
