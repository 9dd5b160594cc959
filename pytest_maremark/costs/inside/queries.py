"""The metric `queries`: the statements that the project's code sends to a database. `sends.py` compares the counts."""

import functools
import re
from typing import Any

from pytest_maremark.session.unmocked import REAL_BUILTINS

from .tally import Hooks, Tally, barrier, call_before, note

__builtins__ = REAL_BUILTINS


NAME = "queries"
_MAPPERS = ("django.db.backends", "sqlalchemy.")
_under_way: dict[int, str] = {}
"""By cursor, what SQLAlchemy has counted and its driver may now be sending from another thread."""
_MOST_CHARACTERS = 20_000
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|$)"
_VERB = re.compile(rf"(?:\s|\(|{_COMMENT})*(\w*)", re.DOTALL)
_WRITES = re.compile(r"\b(INSERT|DELETE|(?<!FOR )UPDATE)\b", re.IGNORECASE)
_TRANSACTIONS = {"", "BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "PRAGMA", "SET", "START"}
_VALUE = re.compile(
    rf"""(?P<comment>{_COMMENT})
    | \b[Ee]'(?:[^'\\]|\\.|'')*'? | (?:\b[XxBbNn])?'(?:[^']|''|(?<=\\)'(?![\s,)]|$))*'?  # text
    | \$(?P<tag>[A-Za-z_]*)\$.*?(?:\$(?P=tag)\$|$)
    | "(?P<name>\w+)"(?=\.) | (?P<before>[.]|\b(?:FROM|JOIN|INTO|UPDATE|AS)\s+)"(?P<last>\w+)"  # surely a name
    | "(?:[^"]|"")*"?  # SQLite and MySQL take it for text
    | %\(\w+\)s | %[sbt] | (?<!:):\w+ | [$?]\d+ | (?<![\w.])-?\d[\w.]*(?:[-+]\d+)?
    | (?<!IS\ )(?<!NOT\ )\b(?:NULL|TRUE|FALSE)\b
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


@functools.lru_cache(maxsize=1000)
def shape_of(statement: str) -> str:
    """Returns it without its values and its columns, as `SELECT ... FROM customer WHERE id = ?`."""

    def in_its_place(found: re.Match[str]) -> str:
        if found["last"]:
            return found["before"] + found["last"]
        return " " if found["comment"] else found["name"] or "?"

    shape = " ".join(_VALUE.sub(in_its_place, statement).split())
    shape = re.sub(r"\(\?(?:, ?\?)*\)(?:, ?\(\?(?:, ?\?)*\))*", "(...)", shape)
    return re.sub(r"(?i)^(SELECT) .*? (FROM) ", r"\1 ... \2 ", shape, count=1)[:300]


def _sent(statement: object, counted_by: tuple[str, ...] = ()) -> None:
    if Tally.running:
        text = statement.decode(errors="replace") if isinstance(statement, bytes) else str(statement)
        verb = found[1].upper() if (found := _VERB.match(text)) else ""
        if verb not in _TRANSACTIONS:
            is_read = verb == "SELECT" or (verb == "WITH" and not _WRITES.search(text))
            note(NAME, lambda _: shape_of(text[:_MOST_CHARACTERS]), may_block=is_read, counted_by=counted_by)


def _count_in_django(cursor: object, sql: object, *_: object, **__: object) -> None:
    _sent(sql)


def _hook_django(utils: Any) -> None:
    for name in ("execute", "executemany"):
        call_before(utils.CursorWrapper, name, _count_in_django)


def _hook_sqlalchemy(sqlalchemy: Any) -> None:
    @barrier
    def before(connection: object, cursor: object, statement: str, *_: object) -> None:
        _sent(statement)
        _under_way[id(cursor)] = statement

    @barrier
    def after(connection: object, cursor: object, *_: object) -> None:
        _under_way.pop(id(cursor), None)

    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", before)
    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "after_cursor_execute", after)


def _count_in_sqlite(owner: object, statement: str, *_: object, **__: object) -> None:
    if isinstance(statement, str) and statement not in list(_under_way.values()):
        _sent(statement, _MAPPERS)


def _hook_sqlite(sqlite3: Any) -> None:
    """Its trace callback is the project's to use. That can also deadlock threads, and copies every value."""
    _hook_sqlite_classes(sqlite3.Connection, sqlite3.Cursor)


@functools.cache  # the classes outlive their module, which a test may import again
def _hook_sqlite_classes(connection: type, cursor: type) -> None:
    for name in ("execute", "executemany"):
        call_before(connection, name, _count_in_sqlite)
        call_before(cursor, name, _count_in_sqlite)
    call_before(cursor, "executescript", _count_in_sqlite)  # a connection's goes through this one


def _count_in_psycopg(cursor: Any, query: Any, *_: object, **__: object) -> None:
    if hasattr(query, "as_string"):
        try:
            query = query.as_string(cursor)
        except cursor.connection.Error:  # the driver is about to raise the same, and sends nothing
            return
    _sent(query, _MAPPERS)


def _hook_psycopg(psycopg: Any) -> None:
    for cursor in (psycopg.Cursor, psycopg.AsyncCursor, psycopg.ServerCursor, psycopg.AsyncServerCursor):
        for name in vars(cursor).keys() & {"execute", "executemany", "stream"}:
            call_before(cursor, name, _count_in_psycopg)


def _hook_psycopg2(psycopg2: Any) -> None:
    _hook_psycopg2_cursor(psycopg2.extensions.cursor)


@functools.cache
def _hook_psycopg2_cursor(cursor: type) -> None:
    """Whatever the factories of a connection and its cursors, each cursor derives from this class."""
    for name in ("execute", "executemany"):
        call_before(cursor, name, _count_in_psycopg)


HOOKS: Hooks = {
    "django.db.backends.utils": _hook_django,
    "sqlalchemy": _hook_sqlalchemy,
    "sqlite3": _hook_sqlite,
    "psycopg": _hook_psycopg,
    "psycopg2": _hook_psycopg2,
}
