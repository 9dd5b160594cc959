"""Running a test with more rows in its database. It happens in a sandboxed fork, which has its own copy of SQLite's.

Most tests have one row where users have hundreds, and with one row an N+1 looks like any other query. So the test runs
as it is up to one statement. There the rows of some tables are copied, and what the statement then sends is counted.

A copy differs from its original only where it must, or else the statement would not find it:

- A key or a unique column gets another value of the same form.
- A reference to another of the copied tables follows that row's copy. Any other reference stays, so that the one task
  of a test comes to have many comments.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.inside.kept_calls import Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.costs.inside.sends import sql
from pytest_maremark.costs.inside.sends.records import Counts

if TYPE_CHECKING:  # The gate imports no library whose sends it counts.
    import sqlite3

_STEP_OF_A_NUMBER = 1_000_000
"""Each copy adds this to a number, which leaves room for all the rows that a test has."""
_FIRST_PREFIX = 3000
"""A number from here on replaces the first four characters of a text. A date, a UUID or an address then stays one."""


class Copies(NamedTuple):
    """Says which rows to copy."""

    tables: tuple[str, ...]
    times: int
    """Each row gets so many copies, unless that makes too many rows."""
    varies_all_texts: bool = False
    """A look-up by a column that is not declared unique then still finds one row."""
    fixed_references: frozenset[str] | None = None
    """If it is given, the tables that the first one refers to are copied too, but for those behind these columns."""


class Added(NamedTuple):
    rows: int = 0
    tables: tuple[str, ...] = ()


class Outcome(NamedTuple):
    """What one tree did with the copied rows."""

    counts: Counts
    raised: str
    """The name of the exception that ended the test. A failed assertion is none, since other rows were expected."""
    added: Added


class CountingWithCopies(NamedTuple):
    """The trial that copies rows once a statement of the test reads the database, and counts what the test sends."""

    statement: str
    copies: Copies
    needs_a_fresh_fork: bool = True

    def run(self, call: Call, instruments: Instruments) -> Outcome:
        copier = _Copier(self, instruments)
        instruments.tally.before_sqlite = copier.before_executing
        run_the_test = call.ready(call.arguments)
        raised = ""
        with instruments.tally.counting() as counts:
            try:
                run_the_test()
            except AssertionError:
                pass
            except BaseException as error:
                raised = type(error).__name__
        return Outcome(counts, raised, copier.added)


class _Copier:
    """Waits for the first read of the trial's statement at which all its tables have rows, and copies them then."""

    def __init__(self, trial: CountingWithCopies, instruments: Instruments) -> None:
        self._trial = trial
        self._instruments = instruments
        self._is_waiting = True
        self.added = Added()

    def before_executing(self, connection: sqlite3.Connection, text: str) -> None:
        if not self._is_waiting or not sql.is_a_read(text):
            return
        if self._instruments.places.statement_of_the_test() != self._trial.statement:
            return
        tally = self._instruments.tally
        group_of_the_read = tally.latest
        self._is_waiting = False
        tally.is_paused = True
        try:
            self.added = copy_rows(connection, self._trial.copies)
            self._is_waiting = self.added.rows == 0
        except connection.Error:  # such as a file that the fork cannot write, or a trigger that refuses the rows
            pass
        tally.is_paused = False
        tally.latest = group_of_the_read


def copy_rows(connection: sqlite3.Connection, copies: Copies) -> Added:
    """Adds no rows unless all of the given tables have some."""
    cursor = connection.cursor()
    cursor.row_factory = None  # The project may have its rows in another form.
    referred_tables = _referred_tables(cursor, copies)
    copies = copies._replace(tables=tuple(dict.fromkeys([*copies.tables, *referred_tables])))
    lengths = [_length_of(cursor, table) for table in copies.tables]
    if not all(lengths):
        return Added()
    times = min(copies.times, thresholds.MOST_COPIED_ROWS // sum(lengths))
    was_in_a_transaction = connection.in_transaction
    if not was_in_a_transaction:
        _execute(cursor, "PRAGMA journal_mode = MEMORY")  # The fork cannot create a journal beside a file.
        _execute(cursor, "BEGIN")
    _execute(cursor, "PRAGMA defer_foreign_keys = ON")  # A copy may refer to one that is yet to be made.
    added_rows = 0
    for table in copies.tables:
        _execute(cursor, _statement_that_copies(cursor, table, copies), [times])
        added_rows += cursor.rowcount
    if not was_in_a_transaction:
        _execute(cursor, "COMMIT")
    return Added(added_rows, copies.tables)


def _referred_tables(cursor: sqlite3.Cursor, copies: Copies) -> list[str]:
    """Returns the further tables to copy. A mapper may remember a row, and look up only those that differ."""
    if copies.fixed_references is None:
        return []
    references = _references_of(cursor, copies.tables[0])
    fixed_tables = {table for column, table in references.items() if column.lower() in copies.fixed_references}
    return [table for table in sorted(set(references.values()) - fixed_tables) if _length_of(cursor, table)]


def _references_of(cursor: sqlite3.Cursor, table: str) -> dict[str, str]:
    """Returns for each of a table's foreign keys its column, and the table that it refers to."""
    return dict(_execute(cursor, 'SELECT "from", lower("table") FROM pragma_foreign_key_list(?)', [table]))


def _length_of(cursor: sqlite3.Cursor, table: str) -> int:
    """A name that is no table, such as that of a view, has a length of 0."""
    if not _execute(cursor, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND lower(name) = ?", [table]):
        return 0
    [(length,)] = _execute(cursor, f"SELECT count(*) FROM {_quoted(table)}")
    return int(length)


def _statement_that_copies(cursor: sqlite3.Cursor, table: str, copies: Copies) -> str:
    """Its one parameter is the number of copies. A copy that would break a constraint is left out."""
    columns = _execute(cursor, "SELECT name, pk FROM pragma_table_info(?)", [table])
    targets = _references_of(cursor, table)
    unique_columns = _unique_columns(cursor, table)
    values = []
    for name, is_in_the_key in columns:
        column = f"original.{_quoted(name)}"
        if name in targets:
            follows_a_copy = targets[name] in copies.tables and targets[name] != table
            values.append(_varied(column) if follows_a_copy else column)
        elif is_in_the_key or name in unique_columns:
            values.append(_varied(column))
        else:
            values.append(_varied_if_a_text(column) if copies.varies_all_texts else column)
    names = ", ".join(_quoted(name) for name, _ in columns)
    return f"""
        INSERT OR IGNORE INTO {_quoted(table)} ({names})
        WITH RECURSIVE copy(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM copy WHERE number < ?)
        SELECT {", ".join(values)} FROM copy, {_quoted(table)} AS original
    """


def _unique_columns(cursor: sqlite3.Cursor, table: str) -> set[str]:
    query = """
        SELECT part.name FROM pragma_index_list(?) AS its_index, pragma_index_info(its_index.name) AS part
        WHERE its_index."unique"
    """
    return {name for (name,) in _execute(cursor, query, [table])}


def _varied(column: str) -> str:
    """Returns the SQL for a copy's value. It depends only on the original's, so a key and a reference to it agree."""
    number = f"{column} + copy.number * {_STEP_OF_A_NUMBER}"
    return f"CASE WHEN typeof({column}) IN ('integer', 'real') THEN {number} ELSE {_varied_if_a_text(column)} END"


def _varied_if_a_text(column: str) -> str:
    text = f"({_FIRST_PREFIX} + copy.number) || substr({column}, {len(str(_FIRST_PREFIX)) + 1})"
    return f"CASE WHEN typeof({column}) = 'text' THEN {text} ELSE {column} END"


def _quoted(name: str) -> str:
    doubled = name.replace('"', '""')
    return f'"{doubled}"'


def _execute(cursor: sqlite3.Cursor, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
    return cursor.execute(statement, parameters).fetchall()
