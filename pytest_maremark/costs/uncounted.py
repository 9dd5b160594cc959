"""Telling the user of the libraries through which the project talks to a server, and whose sends are not counted."""

from collections.abc import Iterable

from pytest_maremark.record import events
from pytest_maremark.report.wording import join_with_and
from pytest_maremark.runner.comparison.comparison import Comparison

from .choosing import Counted

_COMPILED_CLIENTS = {
    "MySQLdb", "mariadb", "asyncmy", "pyodbc", "pymssql", "oracledb", "cx_Oracle", "pylibmc", "grpc", "confluent_kafka",
    "pycurl", "zmq",
}  # fmt: skip
"""These connect without an audit event. Any other library is seen to connect (`inside/sends/uncounted.py`)."""


def note_uncounted_libraries(comparison: Comparison, counted: Iterable[Counted]) -> None:
    libraries = _compiled_clients_in_use(comparison)
    for test in counted:
        libraries.update(test.sent.uncounted)
    if libraries:
        names = join_with_and(sorted(libraries))
        comparison.trees.request.censor.public.add(*libraries)
        comparison.patch.emit(events.Note(text=f"Not counted: what the project sends to a server through {names}"))


def _compiled_clients_in_use(comparison: Comparison) -> set[str]:
    """A mapper may have imported such a client, and then counts for it. So the project's own code must name it."""
    imported: set[str] = set()
    for journal in comparison.tests.journals:
        for closing in journal.closings:
            imported |= _COMPILED_CLIENTS.intersection(closing.imported)
    trees = comparison.trees
    return {name for name in imported if any(name in trees.index.words(path) for path in trees.layout.code)}
