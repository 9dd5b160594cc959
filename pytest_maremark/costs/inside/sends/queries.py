"""Counting the statements of SQL that the project's code sends, and the rows that they fetch.

There are hooks on two mappers (Django and SQLAlchemy), and on sqlite3, psycopg, psycopg2, asyncpg and PyMySQL. A
statement that passes through a mapper and then a driver is counted once, by the mapper.

A driver's hook finds the mapper among the nearest frames of the stack. So no helper may come between a hook and `note`
unless `_NEAREST_FRAMES` in `tally.py` allows for it.

A server says how many rows it has sent. SQLite makes each row only when it is asked for, so there the fetches count.
A *tally* does the counting while a test runs, and the *barrier* keeps our exceptions from that test (see `tally.py`).
"""

import functools
from collections.abc import Callable
from typing import Any

from pytest_maremark.session.unmocked import REAL_BUILTINS

from . import sql
from .library_hooks import Afterwards, Hooks, call_before
from .tally import Group, Sent, Tally, barrier, note

__builtins__ = REAL_BUILTINS


NAME = "queries"
_MAPPER_MODULES = ("django.db.backends", "sqlalchemy.")
_UNKNOWN_ROW_COUNT = 2**63
"""A cursor that streams its rows has a count of -1, which PyMySQL gives as an unsigned number past this one."""
_RESET_BY_ASYNCPG = "SELECT pg_advisory_unlock_all()"
"""Its pool sends a statement that begins so whenever it takes a connection back."""

_sent_by_sqlalchemy: dict[int, tuple[str, Group | None]] = {}
"""By the id of a cursor, the statement that SQLAlchemy has counted and is still executing, with its group.

Its driver may send that from another thread, whose stack does not show SQLAlchemy.
"""


def _note_query(
    statement: object, parameters: object, counted_by: tuple[str, ...] = (), *, is_awaited: bool = False
) -> Group | None:
    """Counts a statement, unless it came through one of the modules `counted_by`. Returns the group of a read."""
    if not Tally.running:
        return None
    text = statement.decode(errors="replace") if isinstance(statement, bytes | bytearray) else str(statement)
    if not sql.is_counted(text):
        return None
    key = (lambda: sql.read(text).key(parameters)) if sql.is_a_read(text) else None
    group = note(Sent(NAME, lambda _: sql.read(text).shape, key, is_awaited, counted_by))
    return group if key else None


def _adding_the_row_count(group: Group | None, cursor: Any) -> Afterwards | None:
    if group is None:
        return None
    return lambda _: _add_the_row_count(group, cursor)


def _add_the_row_count(group: Group, cursor: Any) -> None:
    count = cursor.rowcount
    if isinstance(count, int) and 0 < count < _UNKNOWN_ROW_COUNT:
        group.rows += count


def _parameters_in(arguments: tuple[object, ...], options: dict[str, object]) -> object:
    """Each driver has its own name for the argument that follows the statement."""
    if arguments:
        return arguments[0]
    return options.get("params") or options.get("vars") or options.get("args")


# The mappers


def _hook_django(utils: Any) -> None:
    for method_name in ("execute", "executemany"):
        call_before(utils.CursorWrapper, method_name, _count_in_django)


def _count_in_django(wrapper: Any, sql: object, params: object = None, **_: object) -> Afterwards | None:
    return _adding_the_row_count(_note_query(sql, params), wrapper.cursor)


def _hook_sqlalchemy(sqlalchemy: Any) -> None:
    @barrier
    def before_execute(connection: Any, cursor: object, statement: str, parameters: object, *_: object) -> None:
        group = _note_query(statement, parameters, is_awaited=connection.dialect.is_async)
        _sent_by_sqlalchemy[id(cursor)] = (statement, group)

    @barrier
    def after_execute(connection: object, cursor: object, *_: object) -> None:
        _statement, group = _sent_by_sqlalchemy.pop(id(cursor), ("", None))
        if group:
            _add_the_row_count(group, cursor)

    @barrier
    def after_an_error(error: Any) -> None:
        _sent_by_sqlalchemy.pop(id(getattr(error.execution_context, "cursor", None)), None)

    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "handle_error", after_an_error)
    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", before_execute)
    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "after_cursor_execute", after_execute)


# SQLite


def _hook_sqlite(sqlite3: Any) -> None:
    """Hooks the methods that execute statements and fetch rows.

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
    for method_name in ("fetchmany", "fetchall"):
        call_before(cursor_class, method_name, _count_a_fetch_in_sqlite)


def _count_in_sqlite(receiver: object, statement: str, parameters: object = None) -> Afterwards | None:
    if not isinstance(statement, str):
        return None
    tally = Tally.running
    if tally is None:
        return None
    tally.has_seen_sqlite = True
    if tally.before_sqlite:
        tally.before_sqlite(getattr(receiver, "connection", receiver), statement)
    in_progress = list(_sent_by_sqlalchemy.values())  # a copy, since another thread may change the dictionary
    if all(statement != counted for counted, _ in in_progress):
        _note_query(statement, parameters, _MAPPER_MODULES)
    return _count_each_row if tally.is_exact else None


class _CountingFactory:
    """Stands in front of a cursor's row factory, which is the only way to see the rows of a `for` loop.

    A test could notice it, so the user's run does without, and counts only what is fetched as a list.
    """

    def __init__(self, factory: Callable[[Any, Any], Any] | None) -> None:
        self._factory = factory
        self.group: Group | None = None

    def __call__(self, cursor: object, row: object) -> object:
        if self.group:
            self.group.rows += 1
        return self._factory(cursor, row) if self._factory else row


def _count_each_row(cursor: Any) -> None:
    if not isinstance(cursor.row_factory, _CountingFactory):
        cursor.row_factory = _CountingFactory(cursor.row_factory)
    cursor.row_factory.group = Tally.running.latest if Tally.running else None


def _count_a_fetch_in_sqlite(cursor: Any, *_: object, **__: object) -> Afterwards | None:
    group = Tally.running.latest if Tally.running else None
    if isinstance(cursor.row_factory, _CountingFactory):
        return None
    return adding_the_length(group)


def adding_the_length(group: Group | None) -> Afterwards | None:
    """Returns a function that is given what a call has fetched. Anything but a list or the like counts as one row."""
    if group is None:
        return None

    def add(fetched: Any) -> None:
        if type(fetched) in (list, set, dict):
            group.rows += len(fetched)
        elif fetched is not None:
            group.rows += 1

    return add


# PostgreSQL and MySQL


def _hook_psycopg(psycopg: Any) -> None:
    for cursor_class in (psycopg.Cursor, psycopg.AsyncCursor, psycopg.ServerCursor, psycopg.AsyncServerCursor):
        count = functools.partial(_count_in_a_cursor, cursor_class.__name__.startswith("Async"))
        # A method that the class inherits is hooked on the class that defines it.
        for method_name in vars(cursor_class).keys() & {"execute", "executemany", "stream"}:
            call_before(cursor_class, method_name, count)


def _hook_psycopg2(psycopg2: Any) -> None:
    """Hooks the class from which every cursor derives, whatever the factories of a connection and its cursors."""
    _hook_psycopg2_cursor(psycopg2.extensions.cursor)


@functools.cache
def _hook_psycopg2_cursor(cursor_class: type) -> None:
    """Hooks this class only once. Like those of sqlite3, it outlives its module."""
    for method_name in ("execute", "executemany"):
        call_before(cursor_class, method_name, functools.partial(_count_in_a_cursor, False))


def _hook_pymysql(pymysql: Any) -> None:
    """Its `executemany` goes through `execute`."""
    call_before(pymysql.cursors.Cursor, "execute", functools.partial(_count_in_a_cursor, False))


def _count_in_a_cursor(
    is_awaited: bool, cursor: Any, query: Any, *arguments: object, **options: object
) -> Afterwards | None:
    is_composed = hasattr(query, "as_string")
    if is_composed:
        try:
            query = query.as_string(cursor)
        except cursor.connection.Error:  # the driver is about to raise the same, and sends nothing
            return None
    group = _note_query(query, _parameters_in(arguments, options), _MAPPER_MODULES, is_awaited=is_awaited)
    return _adding_the_row_count(group, cursor)


def _hook_asyncpg(asyncpg: Any) -> None:
    for method_name in ("fetch", "fetchrow", "fetchval"):
        call_before(asyncpg.Connection, method_name, _count_in_asyncpg)
        call_before(asyncpg.prepared_stmt.PreparedStatement, method_name, _count_a_prepared_statement)
    for method_name in ("execute", "executemany", "cursor"):
        call_before(asyncpg.Connection, method_name, _count_in_asyncpg)


def _count_in_asyncpg(_connection: object, query: str, *parameters: object, **_: object) -> Afterwards | None:
    if query.startswith(_RESET_BY_ASYNCPG):
        return None
    return adding_the_length(_note_query(query, parameters, _MAPPER_MODULES, is_awaited=True))


def _count_a_prepared_statement(prepared: Any, *parameters: object, **_: object) -> None:
    _note_query(prepared._query, parameters, _MAPPER_MODULES, is_awaited=True)


HOOKS: Hooks = {
    "django.db.backends.utils": _hook_django,
    "sqlalchemy": _hook_sqlalchemy,
    "sqlite3": _hook_sqlite,
    "psycopg": _hook_psycopg,
    "psycopg2": _hook_psycopg2,
    "pymysql": _hook_pymysql,
    "asyncpg": _hook_asyncpg,
}
