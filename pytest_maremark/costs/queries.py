"""The metric `queries`: the statements that the project's code sends to a database. `sends.py` compares the counts."""

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

from ..session.sends import Hooks, InPlaceOf, Tally, call_before, note

NAME = "queries"
_MAPPERS = ("django.db.backends", "sqlalchemy.")
_MOST_CHARACTERS = 20_000
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|$)"
_VERB = re.compile(rf"(?:\s|\(|{_COMMENT})*(\w*)", re.DOTALL)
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
            is_read = verb in ("SELECT", "WITH")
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
    def count(connection: object, cursor: object, statement: str, *_: object) -> None:
        _sent(statement)

    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", count)


def _hook_sqlite(sqlite3: Any) -> None:
    connect = sqlite3.connect

    def connect_and_trace(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        connection = connect(*arguments, **options)
        is_a_mappers = str(sys._getframe(2).f_globals.get("__name__")).startswith(_MAPPERS)
        if not is_a_mappers and type(connection).__init__ is sqlite3.Connection.__init__:  # else it may trace itself
            connection.set_trace_callback(functools.partial(_sent, counted_by=_MAPPERS))
        return connection

    sqlite3.connect = sqlite3.dbapi2.connect = InPlaceOf(connect, connect_and_trace)


def _count_in_psycopg(cursor: Any, query: Any, *_: object, **__: object) -> None:
    _sent(query.as_string(cursor) if hasattr(query, "as_string") else query, _MAPPERS)


def _hook_psycopg(psycopg: Any) -> None:
    for cursor in (psycopg.Cursor, psycopg.AsyncCursor, psycopg.ServerCursor, psycopg.AsyncServerCursor):
        for name in vars(cursor).keys() & {"execute", "executemany", "stream"}:
            call_before(cursor, name, _count_in_psycopg)


def _hook_psycopg2(psycopg2: Any) -> None:
    """Its classes are written in C, so each connection and cursor is made from a subclass."""

    @functools.cache
    def counting(base: Any) -> type:
        cursor = type(base.__name__, (base,), {})
        for name in ("execute", "executemany"):
            call_before(cursor, name, _count_in_psycopg)
        return cursor

    class Connection(psycopg2.extensions.connection):  # type: ignore[misc]
        def cursor(self, name: Any = None, cursor_factory: Any = None, *rest: Any, **options: Any) -> Any:
            base = cursor_factory or self.cursor_factory or psycopg2.extensions.cursor
            return super().cursor(name, counting(base) if isinstance(base, type) else base, *rest, **options)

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
