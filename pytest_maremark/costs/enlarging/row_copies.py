"""Copying the rows of a table in SQLite, in such a way that a query which found the originals finds the copies too.

Take `SELECT ... FROM comment WHERE task_id = ?`. A copy of a comment differs from its original only where it must:

- Its key, and any unique column, gets another value of the same form.
- It keeps its task, since the query's condition names that. So the test's one task comes to have many comments.
- It refers to a copy of its author, since a mapper may remember a row, and look up only those that differ.
- It gets copies of the rows that refer to it, if the query joins their table.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_maremark.costs import thresholds

if TYPE_CHECKING:  # The gate imports no library whose sends it counts.
    import sqlite3

_STEP_OF_A_NUMBER = 1_000_000
"""Each copy adds this to a number, which leaves room for all the rows that a test has."""
_FIRST_PREFIX = 3000
"""Each copy of a text begins with a number from here on. It has four digits, as a year does."""
_DATE = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-*"
_UUID = "[0-9a-f]" * 8 + "?" * 24 + "*"
"""In these two, which are patterns for `GLOB`, the number replaces the first characters, so that the form stays."""


class Copies(NamedTuple):
    """Says which rows to copy. All names are in lower case."""

    table: str
    times: int
    """Each row gets so many copies, unless that makes too many rows."""
    companions: frozenset[str] = frozenset()
    """Each of these tables is copied too if it refers to `table`."""
    names_in_the_condition: frozenset[str] = frozenset()
    """A reference stays as it is if its column or its table is among these."""
    varies_all_values: bool = False
    """The copies are to be such that a condition does not find them."""


class Added(NamedTuple):
    rows: int = 0
    tables: tuple[str, ...] = ()


def keep_the_journal_in_memory(connection: sqlite3.Connection) -> bool:
    """A fork cannot create a journal beside a file. Returns False for `WAL`, whose index it shares with its session."""
    with _plain_cursor(connection) as cursor:
        if _execute(cursor, "PRAGMA journal_mode") == [("wal",)]:
            return False
        _execute(cursor, "PRAGMA journal_mode = MEMORY")
        return True


def copy_rows(connection: sqlite3.Connection, copies: Copies) -> Added:
    with _plain_cursor(connection) as cursor:
        if not _length_of(cursor, copies.table):
            return Added()
        lengths = {table: _length_of(cursor, table) for table in _tables_to_copy(cursor, copies)}
        tables = tuple(table for table, length in lengths.items() if length)
        times = min(copies.times, thresholds.MOST_COPIED_ROWS // sum(lengths.values()))
        added_rows = 0
        with _transaction(cursor):
            for table in tables:
                statement = _statement_that_copies(cursor, table, tables, varies_all_values=copies.varies_all_values)
                _execute(cursor, statement, [times])
                added_rows += cursor.rowcount
        return Added(added_rows, tables)


@contextlib.contextmanager
def _plain_cursor(connection: sqlite3.Connection) -> Iterator[sqlite3.Cursor]:
    """The project may have its rows and texts in another form."""
    text_factory = connection.text_factory
    connection.text_factory = str
    cursor = connection.cursor()
    cursor.row_factory = None
    try:
        yield cursor
    finally:
        connection.text_factory = text_factory


@contextlib.contextmanager
def _transaction(cursor: sqlite3.Cursor) -> Iterator[None]:
    """Unlike `BEGIN`, a savepoint may lie within a transaction of the test's."""
    _execute(cursor, "SAVEPOINT copying")
    _execute(cursor, "PRAGMA defer_foreign_keys = ON")  # A copy may refer to one that is yet to be made.
    try:
        yield
        _execute(cursor, "RELEASE copying")
    except cursor.connection.Error:
        _execute(cursor, "ROLLBACK TO copying")
        _execute(cursor, "RELEASE copying")
        raise


def _tables_to_copy(cursor: sqlite3.Cursor, copies: Copies) -> list[str]:
    references = _references_of(cursor, copies.table)
    keys = _keys_of(cursor, copies.table)
    fixed_tables = set()
    for column, table in references.items():
        is_named = not copies.names_in_the_condition.isdisjoint([column.lower(), table])
        is_one_to_one = {column} in keys
        if is_named and not is_one_to_one:
            fixed_tables.add(table)
    referred = set(references.values()) - fixed_tables
    referring = {table for table in copies.companions if copies.table in _references_of(cursor, table).values()}
    return [copies.table, *sorted((referred | referring) - {copies.table})]


def _length_of(cursor: sqlite3.Cursor, table: str) -> int:
    """A name that is no table, such as that of a view, has a length of 0."""
    if not _execute(cursor, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND lower(name) = ?", [table]):
        return 0
    [(length,)] = _execute(cursor, f"SELECT count(*) FROM {_quoted(table)}")
    return int(length)


def _references_of(cursor: sqlite3.Cursor, table: str) -> dict[str, str]:
    """Returns for each of a table's foreign keys its column, and the table that it refers to."""
    return dict(_execute(cursor, 'SELECT "from", lower("table") FROM pragma_foreign_key_list(?)', [table]))


def _keys_of(cursor: sqlite3.Cursor, table: str) -> list[set[str]]:
    """Returns the columns of the primary key, and those of each unique index."""
    queries = [("SELECT name FROM pragma_table_info(?) WHERE pk", table)]
    for (index,) in _execute(cursor, 'SELECT name FROM pragma_index_list(?) WHERE "unique"', [table]):
        queries.append(("SELECT name FROM pragma_index_info(?)", index))
    return [{column for (column,) in _execute(cursor, query, [name])} for query, name in queries]


def _statement_that_copies(
    cursor: sqlite3.Cursor, table: str, copied_tables: Collection[str], *, varies_all_values: bool
) -> str:
    """Its one parameter is the number of copies. A copy that would break a constraint is left out."""
    columns = [name for (name,) in _execute(cursor, "SELECT name FROM pragma_table_info(?)", [table])]
    references = _references_of(cursor, table)
    keys = _keys_of(cursor, table)
    values = []
    for column in columns:
        if column in references:
            # The copies of a tree's nodes keep their parent, as those of a comment keep their task.
            differs = references[column] in copied_tables and references[column] != table
        else:
            differs = varies_all_values or any(column in key for key in keys)
        original = f"original.{_quoted(column)}"
        values.append(_varied(original) if differs else original)
    return f"""
        INSERT OR IGNORE INTO {_quoted(table)} ({", ".join(map(_quoted, columns))})
        WITH RECURSIVE copy(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copy WHERE number < ?)
        SELECT {", ".join(values)} FROM copy, {_quoted(table)} AS original
    """


def _varied(value: str) -> str:
    """Returns the SQL for a copy's value. It depends only on the original's, so a key and a reference to it agree."""
    number = f"{value} + copy.number * {_STEP_OF_A_NUMBER}"
    has_a_form = f"{value} GLOB '{_DATE}' OR {value} GLOB '{_UUID}'"
    rest = f"CASE WHEN {has_a_form} THEN substr({value}, {len(str(_FIRST_PREFIX)) + 1}) ELSE {value} END"
    text = f"({_FIRST_PREFIX} + copy.number) || {rest}"
    # JSON and a time of day cannot begin with that number.
    must_stay = f"typeof({value}) = 'blob' OR substr({value}, 1, 1) IN ('{{', '[', '\"') OR {value} GLOB '??:??*'"
    return f"CASE WHEN {must_stay} THEN {value} WHEN typeof({value}) = 'text' THEN {text} ELSE {number} END"


def _quoted(name: str) -> str:
    doubled = name.replace('"', '""')
    return f'"{doubled}"'


def _execute(cursor: sqlite3.Cursor, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
    return cursor.execute(statement, parameters).fetchall()
