"""Counting what a test sends on each tree when its database has more rows. `enlarging/database.py` makes them.

It starts from a *suspect*: a read that the patch sends more often than the parent under one statement of a test. With
the test's few rows that may be harmless, and it may be an N+1 or a lost limit. Which table decides that is unknown, so
the suspect's own is tried, and those that the statement has read just before.

A *send* is one kind of query from one line, and its *shape* is its text without the values.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import thresholds
from .comparing import Compared
from .enlarging.database import CountingWithCopies, Outcome
from .enlarging.row_copies import Copies
from .inside.sends import queries
from .inside.sends.records import Counts, Send
from .keeping import kept_whole
from .kept import KeptCall
from .leads import Search
from .statements import table_of, tables_of

_TOO_MANY = "the patch adds more queries than are tried on more rows"
_NO_MORE_ROWS = "a query changed in a test that could not be given more rows"
_WORD = re.compile(r"\w+")


class Suspect(NamedTuple):
    compared: Compared
    send: Send


class CountsOfBoth(NamedTuple):
    parent: Counts
    patch: Counts


@dataclass
class WithMoreRows:
    """One way to give a test more rows, and what the suspect's statement then sends."""

    counts: CountsOfBoth
    evidence: str
    """It tells the user which rows there were."""
    _test: KeptCall
    _trial: CountingWithCopies

    def count_again(self, pairs: int) -> list[CountsOfBoth]:
        """Returns so many fresh counts, or fewer if a trial fails."""
        repeats = (_try(self._test, self._trial) for _ in range(pairs))
        return [repeat.counts for repeat in repeats if repeat]


def best_suspects(search: Search, reads: Iterable[Suspect], metric: str) -> list[Suspect]:
    """Returns each of these reads in the test that sends it most often. Tells the account of any that are too many."""
    best_by_label: dict[str, Suspect] = {}
    for suspect in sorted(reads, key=_rank_of):
        if suspect.send.function not in search.blocked_for:
            best_by_label.setdefault(suspect.send.label, suspect)
    # A statement without a condition may be what a loop goes through, but more often it is only one more query.
    suspects = sorted(
        best_by_label.values(), key=lambda suspect: (suspect.compared.has_effects, not _condition_of(suspect.send))
    )
    for suspect in suspects[thresholds.MOST_SUSPECT_READS :]:
        search.account.take_back(suspect.compared.counted.changes, _TOO_MANY, metric)
    return suspects[: thresholds.MOST_SUSPECT_READS]


def _rank_of(suspect: Suspect) -> tuple[bool, int]:
    """A test with effects comes last, since it has its rows on a server, which no fork can reach."""
    return suspect.compared.has_effects, -suspect.compared.patch.counts.total[suspect.send]


def further_reads(compared: Compared) -> Iterator[Suspect]:
    """Yields the reads that the patch sends more often, under the statements that have read on the parent too."""
    before = _times_by_statement_and_shape(compared.parent.counts)
    after = _times_by_statement_and_shape(compared.patch.counts)
    statements_on_the_parent = {statement for statement, _ in before}
    for send in _reads_in(compared.patch.counts):
        key = (send.statement, send.shape)
        if after[key] > before[key] and send.statement in statements_on_the_parent:
            yield Suspect(compared, send)


def _times_by_statement_and_shape(counts: Counts) -> Counter[tuple[str, str]]:
    times: Counter[tuple[str, str]] = Counter()
    for send in _reads_in(counts):
        times[send.statement, send.shape] += counts.total[send]
    return times


def _reads_in(counts: Counts) -> list[Send]:
    """They come in the order in which each was first sent."""
    return [send for send in counts.total if send.metric == queries.NAME and send.is_a_read]


def copies_for_a_loop(send: Send, counts: Counts) -> list[Copies]:
    """A send may be a look-up for each row of an earlier read, or itself the read that a loop goes through."""
    reads = [read for read in _reads_in(counts) if read.statement == send.statement]
    earlier_reads = reads[: reads.index(send)][-thresholds.READS_BEFORE_A_LOOP :]
    ways = []
    for read in (*reversed(earlier_reads), send):
        # A copy must have what the send looks up for it, as a user has a profile.
        companions = frozenset(tables_of(read.shape) + tables_of(send.shape))
        ways.append(Copies(table_of(read.shape), thresholds.COPIES_FOR_A_LOOP, companions, _condition_of(read)))
    return list(dict.fromkeys(ways))


def copies_for_a_bound(send: Send) -> list[Copies]:
    """A lost limit shows on rows that are like the test's, and a lost condition on rows that are not."""
    copies = Copies(table_of(send.shape), thresholds.COPIES_FOR_A_BOUND, frozenset(tables_of(send.shape)))
    return [copies._replace(names_in_the_condition=_condition_of(send)), copies._replace(varies_all_values=True)]


def _condition_of(read: Send) -> frozenset[str]:
    """Returns the words from the statement's `WHERE` on."""
    _, _, condition = read.shape.lower().partition(" where ")
    return frozenset(_WORD.findall(condition))


@contextlib.contextmanager
def with_more_rows(
    search: Search, suspect: Suspect, ways: Sequence[Copies], metric: str
) -> Iterator[Iterator[WithMoreRows]]:
    """Yields the ways that work on both trees. Each is tried only when it is asked for, within this context.

    If none works, the suspect was not judged, and the account is told so.
    """
    has_worked = False

    def those_that_work(test: KeptCall) -> Iterator[WithMoreRows]:
        nonlocal has_worked
        for copies in ways:
            more_rows = _try(test, CountingWithCopies(suspect.send.statement, copies))
            if more_rows:
                has_worked = True
                search.public.add(more_rows.evidence)  # It holds only the names of tables.
                yield more_rows

    if search.cap.is_reached or suspect.compared.has_effects:
        yield iter(())
    else:
        with kept_whole(suspect.compared) as test:
            yield those_that_work(test) if test else iter(())
    if not has_worked:
        why = search.cap.reason if search.cap.is_reached else _NO_MORE_ROWS
        search.account.take_back(suspect.compared.counted.changes, why, metric)


def _try(test: KeptCall, trial: CountingWithCopies) -> WithMoreRows | None:
    """Returns None unless both trees had the same rows, and came as far with them."""
    seconds = thresholds.STEP_SECONDS + thresholds.PATIENCE_FOR_MORE_ROWS * test.compared.counted.seconds
    parent, patch = test.try_on_both_sides(trial, seconds)
    if not isinstance(parent, Outcome) or not isinstance(patch, Outcome):
        return None
    if not patch.added.rows or parent.added != patch.added or parent.raised != patch.raised:
        return None
    counts = CountsOfBoth(parent.counts.under(trial.statement), patch.counts.under(trial.statement))
    evidence = f"with {patch.added.rows:,} more rows in {', '.join(patch.added.tables)}"
    return WithMoreRows(counts, evidence, test, trial)
