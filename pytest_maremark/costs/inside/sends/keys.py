"""The *key* of a look-up is a digest of the values that say what is looked up. It never leaves the process.

Keys tell a loop from a retry, whose key stays the same, and from a batch, whose list of values is no part of its key.
"""

import re
from collections.abc import Iterable

from pytest_maremark.session.unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS

_PLAIN_TYPES = (str, int, float, bytes)
_MODULES_OF_VALUES = ("uuid", "decimal", "datetime", "ipaddress", "bson.", "asyncpg.")
"""Hashing an object of these runs none of the project's code."""
_WORD = re.compile(r"[^\W_]+")


Key = tuple[int | None, ...]
"""It has a digest of each value."""


def key_of(values: Iterable[object]) -> Key:
    return tuple(_digest_of(value) for value in values)


def form_of(key: Key) -> tuple[bool, ...]:
    """The last of several batches may have just one item. Its key has another form, which keeps it apart from them."""
    return tuple(digest is None for digest in key)


def _digest_of(value: object) -> int | None:
    """Returns None for a batch, and for an object that cannot be looked into safely."""
    value_type = type(value)
    for plain_type in _PLAIN_TYPES:
        if issubclass(value_type, plain_type):
            return plain_type.__hash__(value)  # type: ignore[arg-type]
    if value_type is list or value_type is tuple:
        return _digest_of(value[0]) if len(value) == 1 else None  # type: ignore[index,arg-type]
    if value_type.__module__.startswith(_MODULES_OF_VALUES):
        return hash(value)
    return None


def without_unknown_words(text: str, strings: Iterable[str]) -> str:
    """Returns a name such as `user:17` as `user:?`. It keeps the words of `strings`, the project's literals."""
    known_words: set[str] = set()
    for string in strings:
        known_words.update(_WORD.findall(string))

    def replacement(word: re.Match[str]) -> str:
        return word[0] if word[0] in known_words and not word[0].isdigit() else "?"

    return re.sub(r"\?(?:[-_.]?\?)+", "?", _WORD.sub(replacement, text))
