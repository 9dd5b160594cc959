"""The metric `queries`: the statements that the project's code sends to a database. `sends.py` compares the counts."""

import functools
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..session.sends import Hooks, InPlaceOf, Tally, call_before, note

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


def _hook_django(signals: Any) -> None:
    def counted(execute: Callable[..., Any], statement: object, *rest: Any) -> Any:
        __tracebackhide__ = True
        _sent(statement)
        return execute(statement, *rest)

    def add_to(connection: Any, **_: object) -> None:
        if counted not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, counted)  # Django takes the user's own off the end

    signals.connection_created.connect(add_to, weak=False)


def _hook_sqlalchemy(sqlalchemy: Any) -> None:
    def before(connection: object, cursor: object, statement: str, *_: object) -> None:
        _sent(statement)
        _under_way[id(cursor)] = statement

    def after(connection: object, cursor: object, *_: object) -> None:
        _under_way.pop(id(cursor), None)

    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", before)
    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "after_cursor_execute", after)


@functools.cache
def _counting(base: type, count: Callable[..., object]) -> type:
    """Returns a subclass of a driver's connection or cursor, which is written in C and cannot be changed."""
    subclass = type(base.__name__, (base,), {"__module__": base.__module__})
    for name in ("execute", "executemany", "executescript"):
        # A connection's own method in Python goes through a cursor, which counts it.
        if hasattr(base, name) and not (hasattr(base, "cursor") and isinstance(getattr(base, name), FunctionType)):
            call_before(subclass, name, count)
    return subclass


def _count_in_sqlite(owner: object, statement: str, *_: object, **__: object) -> None:
    if statement not in list(_under_way.values()):
        _sent(statement, _MAPPERS)


def _hook_sqlite(sqlite3: Any) -> None:
    """Its own trace callback can deadlock threads that share a connection, and copies every value."""
    connect, place_of_the_factory = sqlite3.connect, 5

    @functools.cache
    def counting(base: Any) -> type:
        def cursor(connection: Any, *given: Any, **named: Any) -> Any:
            factory = next(iter((*given, *named.values())), sqlite3.Cursor)
            return base.cursor(
                connection, _counting(factory, _count_in_sqlite) if isinstance(factory, type) else factory
            )

        subclass: Any = _counting(base, _count_in_sqlite)
        subclass.cursor = cursor if base.cursor is sqlite3.Connection.cursor else base.cursor
        return subclass  # type: ignore[no-any-return]

    def connect_and_count(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        is_a_mappers = str(sys._getframe(2).f_globals.get("__name__")).startswith(_MAPPERS)
        factory = options.get("factory", sqlite3.Connection)
        if not is_a_mappers and isinstance(factory, type) and len(arguments) <= place_of_the_factory:
            options["factory"] = counting(factory)
        return connect(*arguments, **options)

    sqlite3.connect = sqlite3.dbapi2.connect = InPlaceOf(connect, connect_and_count)


def _count_in_psycopg(cursor: Any, query: Any, *_: object, **__: object) -> None:
    _sent(query.as_string(cursor) if hasattr(query, "as_string") else query, _MAPPERS)


def _hook_psycopg(psycopg: Any) -> None:
    for cursor in (psycopg.Cursor, psycopg.AsyncCursor, psycopg.ServerCursor, psycopg.AsyncServerCursor):
        for name in vars(cursor).keys() & {"execute", "executemany", "stream"}:
            call_before(cursor, name, _count_in_psycopg)


def _hook_psycopg2(psycopg2: Any) -> None:
    class Connection(psycopg2.extensions.connection):  # type: ignore[misc]
        def cursor(self, name: Any = None, cursor_factory: Any = None, *rest: Any, **options: Any) -> Any:
            base = cursor_factory or self.cursor_factory or psycopg2.extensions.cursor
            return super().cursor(
                name, _counting(base, _count_in_psycopg) if isinstance(base, type) else base, *rest, **options
            )

    connect = psycopg2._connect
    psycopg2._connect = lambda address, connection_factory=None, **options: connect(
        address, connection_factory=connection_factory or Connection, **options
    )


HOOKS: Hooks = {
    "django.db.backends.signals": _hook_django,
    "sqlalchemy": _hook_sqlalchemy,
    "sqlite3": _hook_sqlite,
    "psycopg": _hook_psycopg,
    "psycopg2": _hook_psycopg2,
}
