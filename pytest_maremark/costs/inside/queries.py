"""Counting the statements that the project's code sends to a database, for the metric `queries`.

There are hooks on two mappers (Django and SQLAlchemy) and on three drivers (sqlite3, psycopg and psycopg2). A statement
that passes through a mapper and then a driver is counted once, by the mapper. `costs/metrics/sends.py` compares the
counts.

A driver's hook finds the mapper among the nearest frames of the stack. So no helper may come between a hook and `note`
unless `_NEAREST_FRAMES` in `tally.py` allows for it.

A *shape* is a statement without its values, so that statements of one kind are counted together. A *tally* does the
counting while a test runs, and the *barrier* keeps our exceptions from that test (see `tally.py`).
"""

import functools
import re
from typing import Any

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .library_hooks import Hooks, call_before
from .tally import Tally, barrier, note

__builtins__ = REAL_BUILTINS


NAME = "queries"
_MAPPER_MODULES = ("django.db.backends", "sqlalchemy.")
_MOST_CHARACTERS_READ = 20_000
"""Only the start of a longer statement goes into its shape, which bounds the time that finding the shape takes."""
_MOST_CHARACTERS_SHOWN = 300
"""A shape is cut to this length, since a finding shows it."""
_CACHED_SHAPES = 1000
"""The shapes of so many statements are remembered, since a project sends the same ones again and again."""

_UNCOUNTED_VERBS = {"", "BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "PRAGMA", "SET", "START"}
"""Statements that are empty, or that only manage a transaction or a connection, begin with these."""
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|$)"
_FIRST_WORD = re.compile(rf"(?:\s|\(|{_COMMENT})*(\w*)", re.DOTALL)
_WRITING_VERB = re.compile(r"\b(INSERT|DELETE|(?<!FOR )UPDATE)\b", re.IGNORECASE)
_TOKEN_TO_REPLACE = re.compile(
    rf"""
    (?P<comment>{_COMMENT})

    # Text. It may lack its closing quote, since a long statement is cut.
    | \b[Ee]'(?:[^'\\]|\\.|'')*'?                          # with backslash escapes
    | (?:\b[XxBbNn])?'(?:[^']|''|(?<=\\)'(?![\s,)]|$))*'?  # in plain quotes
    | \$(?P<tag>[A-Za-z_]*)\$.*?(?:\$(?P=tag)\$|$)         # between dollar signs

    # Double quotes surely hold a name if a dot is beside them, or one of these keywords is before them.
    | "(?P<qualifier>\w+)"(?=\.)
    | (?P<before_name>[.]|\b(?:FROM|JOIN|INTO|UPDATE|AS)\s+)"(?P<name>\w+)"
    # Elsewhere they may hold a value, since SQLite and MySQL take them for text.
    | "(?:[^"]|"")*"?

    | %\(\w+\)s | %[sbt] | (?<!:):\w+ | [$?]\d+            # a placeholder, but no cast such as ::int
    | (?<![\w.])-?\d[\w.]*(?:[-+]\d+)?                     # a number
    | (?<!IS\ )(?<!NOT\ )\b(?:NULL|TRUE|FALSE)\b           # a constant, unless it is part of a test such as IS NULL
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_LISTS_OF_VALUES = r"\(\?(?:, ?\?)*\)(?:, ?\(\?(?:, ?\?)*\))*"
"""Matches `(?, ?)` and `(?, ?), (?, ?)`, at any length."""
_SELECTED_COLUMNS = r"(?i)^(SELECT) .*? (FROM) "

_sent_by_sqlalchemy: dict[int, str] = {}
"""By the id of a cursor, the statement that SQLAlchemy has counted and is still executing.

Its driver may send that from another thread, whose stack does not show SQLAlchemy.
"""


@functools.lru_cache(maxsize=_CACHED_SHAPES)
def shape_of(statement: str) -> str:
    """Returns a statement without its values and its columns, as in `SELECT ... FROM customer WHERE id = ?`."""
    without_values = _TOKEN_TO_REPLACE.sub(_replacement_for, statement)
    shape = " ".join(without_values.split())
    shape = re.sub(_LISTS_OF_VALUES, "(...)", shape)
    shape = re.sub(_SELECTED_COLUMNS, r"\1 ... \2 ", shape, count=1)
    return shape[:_MOST_CHARACTERS_SHOWN]


def _replacement_for(token: re.Match[str]) -> str:
    """Returns a name without its quotes, a space for a comment, and a question mark for a value."""
    if token["name"]:
        return token["before_name"] + token["name"]
    if token["qualifier"]:
        return token["qualifier"]
    if token["comment"]:
        return " "
    return "?"


def _note_query(statement: object, counted_by: tuple[str, ...] = ()) -> None:
    """Counts a statement, unless it came through one of the modules `counted_by`. Only a read may block a patch."""
    if not Tally.running:
        return
    text = statement.decode(errors="replace") if isinstance(statement, bytes) else str(statement)
    first_word = _FIRST_WORD.match(text)
    verb = first_word[1].upper() if first_word else ""
    if verb in _UNCOUNTED_VERBS:
        return
    is_a_read = verb == "SELECT" or (verb == "WITH" and not _WRITING_VERB.search(text))
    note(NAME, lambda _: shape_of(text[:_MOST_CHARACTERS_READ]), may_block=is_a_read, counted_by=counted_by)


def _hook_django(utils: Any) -> None:
    for method_name in ("execute", "executemany"):
        call_before(utils.CursorWrapper, method_name, _count_in_django)


def _count_in_django(cursor: object, sql: object, *_: object, **__: object) -> None:
    _note_query(sql)


def _hook_sqlalchemy(sqlalchemy: Any) -> None:
    @barrier
    def before_execute(connection: object, cursor: object, statement: str, *_: object) -> None:
        _note_query(statement)
        _sent_by_sqlalchemy[id(cursor)] = statement

    @barrier
    def after_execute(connection: object, cursor: object, *_: object) -> None:
        _sent_by_sqlalchemy.pop(id(cursor), None)

    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", before_execute)
    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "after_cursor_execute", after_execute)


def _hook_sqlite(sqlite3: Any) -> None:
    """Hooks the methods that execute statements.

    sqlite3 has a trace callback, but that is the project's to use. It can also deadlock threads, and it copies
    every value.
    """
    _hook_sqlite_classes(sqlite3.Connection, sqlite3.Cursor)


@functools.cache
def _hook_sqlite_classes(connection_class: type, cursor_class: type) -> None:
    """Hooks these classes only once. They outlive their module, which a test may import again."""
    for method_name in ("execute", "executemany"):
        call_before(connection_class, method_name, _count_in_sqlite)
        call_before(cursor_class, method_name, _count_in_sqlite)
    call_before(cursor_class, "executescript", _count_in_sqlite)  # a connection's goes through this one


def _count_in_sqlite(connection_or_cursor: object, statement: str, *_: object, **__: object) -> None:
    if not isinstance(statement, str):
        return
    already_counted = list(_sent_by_sqlalchemy.values())  # a copy, since another thread may change the dictionary
    if statement not in already_counted:
        _note_query(statement, counted_by=_MAPPER_MODULES)


def _hook_psycopg(psycopg: Any) -> None:
    for cursor_class in (psycopg.Cursor, psycopg.AsyncCursor, psycopg.ServerCursor, psycopg.AsyncServerCursor):
        # A method that the class inherits is hooked on the class that defines it.
        defined_methods = vars(cursor_class).keys() & {"execute", "executemany", "stream"}
        for method_name in defined_methods:
            call_before(cursor_class, method_name, _count_in_psycopg)


def _hook_psycopg2(psycopg2: Any) -> None:
    """Hooks the class from which every cursor derives, whatever the factories of a connection and its cursors."""
    _hook_psycopg2_cursor(psycopg2.extensions.cursor)


@functools.cache
def _hook_psycopg2_cursor(cursor_class: type) -> None:
    """Hooks this class only once. Like those of sqlite3, it outlives its module."""
    for method_name in ("execute", "executemany"):
        call_before(cursor_class, method_name, _count_in_psycopg)


def _count_in_psycopg(cursor: Any, query: Any, *_: object, **__: object) -> None:
    is_composed = hasattr(query, "as_string")
    if is_composed:
        try:
            query = query.as_string(cursor)
        except cursor.connection.Error:  # the driver is about to raise the same, and sends nothing
            return
    _note_query(query, counted_by=_MAPPER_MODULES)


HOOKS: Hooks = {
    "django.db.backends.utils": _hook_django,
    "sqlalchemy": _hook_sqlalchemy,
    "sqlite3": _hook_sqlite,
    "psycopg": _hook_psycopg,
    "psycopg2": _hook_psycopg2,
}
