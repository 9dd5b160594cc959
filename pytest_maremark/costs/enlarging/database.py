"""Running a test with more rows in its database. It happens in a sandboxed fork, which has its own copy of SQLite's.

Most tests have one row where users have hundreds, and with one row an N+1 looks like any other query. So the test runs
as it is up to one statement. There the rows that one of its reads fetches are copied (`row_copies.py`), and what the
statement then sends is counted.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from pytest_maremark.costs.inside.kept_calls import Call
from pytest_maremark.costs.inside.runs import Instruments
from pytest_maremark.costs.inside.sends import sql
from pytest_maremark.costs.inside.sends.records import Counts

from .row_copies import Added, Copies, copy_rows, keep_the_journal_in_memory

if TYPE_CHECKING:  # The gate imports no library whose sends it counts.
    import sqlite3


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
    """Waits for the first read of the trial's statement at which its table has rows, and copies them then."""

    def __init__(self, trial: CountingWithCopies, instruments: Instruments) -> None:
        self._trial = trial
        self._instruments = instruments
        self._is_writable: dict[sqlite3.Connection, bool] = {}
        self.added = Added()

    def before_executing(self, connection: sqlite3.Connection, text: str) -> None:
        if connection not in self._is_writable:
            self._is_writable[connection] = False
            with self._unnoticed(connection):
                self._is_writable[connection] = keep_the_journal_in_memory(connection)
        if self.added.rows or not self._is_writable[connection] or not sql.is_a_read(text):
            return
        if self._instruments.places.statement_of_the_test() == self._trial.statement:
            with self._unnoticed(connection):
                self.added = copy_rows(connection, self._trial.copies)

    @contextlib.contextmanager
    def _unnoticed(self, connection: sqlite3.Connection) -> Iterator[None]:
        """Keeps our statements from the count, and their errors from the test. A trigger may refuse the rows, say."""
        tally = self._instruments.tally
        was_paused = tally.is_paused
        latest_group = tally.latest
        tally.is_paused = True
        tally.before_sqlite = None
        with contextlib.suppress(connection.Error):
            yield
        tally.is_paused = was_paused
        tally.before_sqlite = self.before_executing
        tally.latest = latest_group
