"""Counting what a test sends on each tree when its database has more rows. `enlarging/database.py` makes them.

It starts from a *suspect*: a read that the patch sends more often than the parent under one statement of a test. With
the test's few rows that may be harmless, and it may be an N+1 or a lost limit. Which table decides that is unknown, so
the suspect's own is tried, and those that the statement has read just before.

A *send* is one kind of query from one line, and its *shape* is its text without the values.
"""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import thresholds
from .choosing import interleaved
from .comparing import Compared
from .enlarging.database import Copies, CountingWithCopies, Outcome
from .inside.sends import queries
from .inside.sends.records import Counts, Send
from .keeping import kept_whole
from .kept import KeptCall
from .leads import Search
from .statements import tables_of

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


def best_suspects(search: Search, reads: Iterable[Suspect]) -> list[Suspect]:
    """Returns a few of these reads, each in its best test before any has a second. A test is better for more sends."""
    suspects_by_label: dict[str, list[Suspect]] = defaultdict(list)
    for suspect in reads:
        # A test with effects has its rows on a server, which no fork can reach.
        if not suspect.compared.has_effects and suspect.send.function not in search.blocked_for:
            suspects_by_label[suspect.send.label].append(suspect)
    rankings = []
    for suspects in suspects_by_label.values():
        suspects.sort(key=lambda suspect: -suspect.compared.patch.counts.total[suspect.send])
        rankings.append(suspects[: thresholds.TESTS_FOR_A_SUSPECT_READ])
    rankings.sort(key=lambda ranking: ranking[0].send.function not in search.changed.functions)
    return interleaved(rankings)[: thresholds.MOST_SUSPECT_READS]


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


def copies_for_a_loop(suspect: Suspect) -> list[Copies]:
    """The suspect may be a look-up for each row of an earlier read, or itself the read that a loop goes through."""
    send = suspect.send
    reads = [read for read in _reads_in(suspect.compared.patch.counts) if read.statement == send.statement]
    earlier_reads = reads[: reads.index(send)][-thresholds.READS_BEFORE_A_LOOP :]
    copies_by_tables: dict[tuple[str, ...], Copies] = {}
    for read in (*reversed(earlier_reads), send):
        # A column that a statement names most likely says which rows it wants, as in `WHERE task_id = ?`.
        named_columns = frozenset(_WORD.findall(read.shape.lower()))
        for tables in _groups_of_tables(read):
            copies = Copies(tables, thresholds.COPIES_FOR_A_LOOP, fixed_references=named_columns)
            copies_by_tables.setdefault(tables, copies)
    return list(copies_by_tables.values())


def copies_for_a_bound(suspect: Suspect) -> list[Copies]:
    """A lost limit shows on rows that are like the test's, and a lost condition on rows that are not."""
    copies = []
    for tables in _groups_of_tables(suspect.send):
        for varies_all_texts in (False, True):
            copies.append(Copies(tables, thresholds.COPIES_FOR_A_BOUND, varies_all_texts))
    return copies


def _groups_of_tables(read: Send) -> list[tuple[str, ...]]:
    """A joined table may hold the one row that is asked for, or the links that each copy needs."""
    tables = tables_of(read.shape)
    return list(dict.fromkeys([tables[:1], tables])) if tables else []


@contextlib.contextmanager
def with_more_rows(search: Search, suspect: Suspect, ways: Sequence[Copies]) -> Iterator[Iterator[WithMoreRows]]:
    """Yields the ways that work on both trees. Each is tried only when it is asked for, within this context."""
    if not ways or search.cap.is_reached:
        yield iter(())
        return
    with kept_whole(suspect.compared) as test:
        trials = [CountingWithCopies(suspect.send.statement, copies) for copies in ways]
        yield _those_that_work(search, test, trials) if test else iter(())


def _those_that_work(search: Search, test: KeptCall, trials: Iterable[CountingWithCopies]) -> Iterator[WithMoreRows]:
    for trial in trials:
        more_rows = _try(test, trial)
        if more_rows:
            search.public.add(more_rows.evidence)  # It holds only the names of tables.
            yield more_rows


def _try(test: KeptCall, trial: CountingWithCopies) -> WithMoreRows | None:
    """Returns None unless both trees had the same rows, and came as far with them."""
    parent, patch = test.try_on_both_sides(trial, thresholds.STEP_SECONDS)
    if not isinstance(parent, Outcome) or not isinstance(patch, Outcome):
        return None
    if not patch.added.rows or parent.added != patch.added or parent.raised != patch.raised:
        return None
    counts = CountsOfBoth(parent.counts.under(trial.statement), patch.counts.under(trial.statement))
    evidence = f"with {patch.added.rows:,} copies of the test's rows in {', '.join(patch.added.tables)}"
    return WithMoreRows(counts, evidence, test, trial)
