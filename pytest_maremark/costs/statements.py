"""The statements that a patch changes: those that a test sends on only one of the trees, paired up by their tables.

A *shape* is a statement without its values (see `inside/sends/sql.py`).
"""

import difflib
import re
from collections.abc import Iterable, Iterator

from pytest_maremark.record.events import ChangedStatement

from . import thresholds
from .comparing import Compared
from .inside.sends import queries
from .inside.sends.records import Counts, Send

_TABLE = re.compile(r"\b(?:FROM|INTO|UPDATE|JOIN) (?!\()(\S+?)(?=[ ),])", re.IGNORECASE)


def tables_of(shape: str) -> tuple[str, ...]:
    """Returns the tables that a statement names, in their order and in lower case."""
    return tuple(dict.fromkeys(name.lower() for name in _TABLE.findall(f"{shape} ")))


def table_of(shape: str) -> str:
    """Returns the first table that a statement names, or an empty text."""
    return next(iter(tables_of(shape)), "")


def changed_statements(tests: Iterable[Compared]) -> list[ChangedStatement]:
    """Returns each once. Those that both trees have a form of come first."""
    statements: dict[tuple[str, str], ChangedStatement] = {}
    for compared in tests:
        for statement in _changed_under(compared):
            statements.setdefault((statement.parent, statement.patch), statement)
    in_order = sorted(statements.values(), key=lambda statement: not (statement.parent and statement.patch))
    return in_order[: thresholds.MOST_CHANGED_STATEMENTS]


def _changed_under(compared: Compared) -> Iterator[ChangedStatement]:
    before = _queries_by_shape(compared.parent.counts)
    after = _queries_by_shape(compared.patch.counts)
    gone = [send for shape, send in before.items() if shape not in after]
    for shape, send in after.items():
        if shape in before:
            continue
        older = most_alike(send, gone)
        if older:
            gone.remove(older)
        old_shape = older.shape if older else ""
        yield ChangedStatement(function=send.function, line=send.line, parent=old_shape, patch=shape)
    for send in gone:
        yield ChangedStatement(function=send.function, parent=send.shape)


def _queries_by_shape(counts: Counts) -> dict[str, Send]:
    return {send.shape: send for send in counts.total if send.metric == queries.NAME}


def most_alike(send: Send, others: Iterable[Send]) -> Send | None:
    """Returns the one that this query has most likely replaced. It must do the same to the same table."""
    words = send.shape.split()
    candidates = []
    for other in others:
        has_the_same_verb = other.shape.split()[:1] == words[:1]
        if has_the_same_verb and table_of(other.shape) == table_of(send.shape):
            candidates.append(other)
    return max(
        candidates, key=lambda other: difflib.SequenceMatcher(None, other.shape.split(), words).ratio(), default=None
    )
