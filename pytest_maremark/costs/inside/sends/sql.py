"""Reading a statement of SQL: whether it reads, what it is without its values, and which of those it looks up.

One regular expression finds the values and placeholders of all dialects. A parser would have to know each dialect, and
would take longer than most statements.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .keys import Key, key_of

__builtins__ = REAL_BUILTINS

_MOST_CHARACTERS_READ = 20_000
"""Only the start of a longer statement is read, which bounds the time that reading takes."""
_CACHED_STATEMENTS = 1000
"""So many statements are remembered, since a project sends the same ones again and again."""

_UNCOUNTED_VERBS = {"", "BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "PRAGMA", "SET", "START"}
"""Statements that are empty, or that only manage a transaction or a connection, begin with these."""
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|$)"
_FIRST_WORD = re.compile(rf"(?:\s|\(|{_COMMENT})*(\w*)", re.DOTALL)
_WRITING_VERB = re.compile(r"\b(INSERT|DELETE|(?<!FOR )UPDATE)\b", re.IGNORECASE)
_STANDARD_TEXT = r"'(?:[^']|'')*'?"
_TEXT_WITH_ESCAPES = r"'(?:[^'\\]|\\.|'')*'?"
_TOKEN_TO_REPLACE = rf"""
    (?P<comment>{_COMMENT})

    # Text. It may lack its closing quote, since a long statement is cut.
    | \b[Ee]{_TEXT_WITH_ESCAPES}
    | (?:\b[XxBbNn])?<plain text>                          # which each dialect fills in below
    | \$(?P<tag>[A-Za-z_]*)\$.*?(?:\$(?P=tag)\$|$)         # between dollar signs

    # Double quotes surely hold a name if a dot is beside them, or one of these keywords is before them.
    | "(?P<qualifier>\w+)"(?=\.)
    | (?P<before_name>[.]|\b(?:FROM|JOIN|INTO|UPDATE|AS)\s+)"(?P<name>\w+)"
    # Elsewhere they may hold a value, since SQLite and MySQL take them for text.
    | "(?:[^"]|"")*"?

    # A placeholder, but no cast such as ::int.
    | %\((?P<named>\w+)\)s | [$?](?P<numbered>\d+) | (?P<unnamed>%[sbt]|\?)
    | (?:(?<!:):|(?<![\w@])[@$])(?P<named_by_a_sign>\w+)
    | (?<![\w.])-?\d[\w.]*(?:[-+]\d+)?                     # a number
    | (?<!IS\ )(?<!NOT\ )\b(?:NULL|TRUE|FALSE)\b           # a constant, unless it is part of a test such as IS NULL
    """
_TOKEN_FLAGS = re.VERBOSE | re.DOTALL | re.IGNORECASE
_STANDARD_TOKEN = re.compile(_TOKEN_TO_REPLACE.replace("<plain text>", _STANDARD_TEXT), _TOKEN_FLAGS)
_MYSQL_TOKEN = re.compile(_TOKEN_TO_REPLACE.replace("<plain text>", _TEXT_WITH_ESCAPES), _TOKEN_FLAGS)
_SIGN_OF_A_MISREADING = re.compile(r"\\|\?\w|\?$")
"""With its texts as question marks, a misread statement has a stray backslash, a word stuck to a text, or no end."""

# The next patterns are for a statement whose values have become question marks.
_VALUE = r"\?(?:::[\w ]+)?"
_LIST = rf"\({_VALUE}(?:, ?{_VALUE})*\)"
_LISTS_OF_VALUES = re.compile(rf"{_LIST}(?:, ?{_LIST})*")
"""Matches `(?)`, `(?, ?)` and `(?, ?), (?, ?)`, at any length."""
_NO_KEYS = re.compile(
    rf"""
    \({_VALUE}(?:,\ ?{_VALUE})+\)                          # a batch
    | [<>]=?\ ?{_VALUE} | {_VALUE}\ ?[<>]                  # a bound
    | BETWEEN\ {_VALUE}\ AND\ \?
    | (?:LIMIT|OFFSET|FIRST|NEXT)\ \?(?:,\ ?\?)?           # a page
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SELECTED_COLUMNS = re.compile(r"\b(SELECT) (.*?) (FROM) ", re.IGNORECASE)
_AGGREGATE = re.compile(r"\b((?:COUNT|SUM|MIN|MAX|AVG) ?)\(", re.IGNORECASE)
_GIVES_MANY_ROWS = re.compile(r"\b(?:SELECT|OVER|GROUP BY)\b", re.IGNORECASE)
"""An aggregate in a subquery, over a window or of each group does not make the result one row."""


class _Slot(NamedTuple):
    """One value of a statement. It is written out, or it is the parameter with a name or a position."""

    literal: str = ""
    parameter: str | int | None = None


class Statement(NamedTuple):
    shape: str
    """The statement without its values and its columns, as in `SELECT ... FROM customer WHERE id = ?`."""
    key_slots: tuple[_Slot, ...]

    def key(self, parameters: Any) -> Key:
        """Returns the key of what the statement looks up with these parameters."""
        return key_of(_value_in(slot, parameters) for slot in self.key_slots)


def is_counted(text: str) -> bool:
    return _verb_of(text) not in _UNCOUNTED_VERBS


def is_a_read(text: str) -> bool:
    verb = _verb_of(text)
    return verb == "SELECT" or (verb == "WITH" and not _WRITING_VERB.search(text))


def _verb_of(text: str) -> str:
    first_word = _FIRST_WORD.match(text)
    return first_word[1].upper() if first_word else ""


def read(text: str) -> Statement:
    return _read(text[:_MOST_CHARACTERS_READ])


@functools.lru_cache(maxsize=_CACHED_STATEMENTS)
def _read(text: str) -> Statement:
    slots: list[_Slot] = []
    unnamed_so_far = 0

    def replacement(token: re.Match[str]) -> str:
        """Returns a name without its quotes, a space for a comment, and a question mark for a value."""
        nonlocal unnamed_so_far
        if token["name"]:
            return token["before_name"] + token["name"]
        if token["qualifier"]:
            return token["qualifier"]
        if token["comment"]:
            return " "
        if token["unnamed"]:
            slots.append(_Slot(parameter=unnamed_so_far))
            unnamed_so_far += 1
        elif token["numbered"]:
            slots.append(_Slot(parameter=int(token["numbered"]) - 1))
        else:
            slots.append(_Slot(token[0], token["named"] or token["named_by_a_sign"]))
        return "?"

    without_values = " ".join(_token_pattern_for(text).sub(replacement, text).split())
    shape = _LISTS_OF_VALUES.sub("(...)", without_values)
    shape = _SELECTED_COLUMNS.sub(_without_columns, shape)
    return Statement(shape, _key_slots(without_values, slots))


def _token_pattern_for(text: str) -> re.Pattern[str]:
    """Returns the pattern of the dialect in which the statement makes more sense.

    A quote after a backslash ends its text in standard SQL, and belongs to it in MySQL.
    """
    if "\\'" not in text:
        return _STANDARD_TOKEN

    def misreadings(pattern: re.Pattern[str]) -> int:
        # A text that is never closed swallows the semicolon.
        without_values = pattern.sub("?", f"{text}\n;")
        return len(_SIGN_OF_A_MISREADING.findall(without_values))

    return min(_STANDARD_TOKEN, _MYSQL_TOKEN, key=misreadings)


def _without_columns(match: re.Match[str]) -> str:
    """An aggregate stays if it says that one row comes back."""
    select, columns, from_ = match.groups()
    aggregate = _AGGREGATE.search(columns)
    if aggregate and not _GIVES_MANY_ROWS.search(f"{columns} {outside_brackets(match.string[match.end() :])}"):
        return f"{select} {aggregate[1]}(...) {from_} "
    return f"{select} ... {from_} "


def outside_brackets(text: str) -> str:
    """Returns a statement without its subqueries. Text from within a subquery ends where that does."""
    depth = 0
    parts = []
    for part in re.split(r"([()])", text):
        depth += (part == "(") - (part == ")")
        if depth < 0:
            break
        if depth == 0 and part != ")":
            parts.append(part)
    return "".join(parts)


def _key_slots(without_values: str, slots: Sequence[_Slot]) -> tuple[_Slot, ...]:
    marked = _NO_KEYS.sub(lambda match: match[0].replace("?", "\0"), without_values)
    marks = re.findall(r"[?\0]", marked)
    return tuple(slot for slot, mark in zip(slots, marks, strict=False) if mark == "?")


def _value_in(slot: _Slot, parameters: Any) -> object:
    if isinstance(slot.parameter, str) and isinstance(parameters, Mapping):
        return parameters.get(slot.parameter)
    if isinstance(slot.parameter, int) and isinstance(parameters, list | tuple):
        return parameters[slot.parameter : slot.parameter + 1]
    if slot.parameter is None:
        return slot.literal
    # PyMySQL takes a single value without a list around it.
    return parameters
