"""Comparing how many queries, requests or commands the project's code sends under a test.

Any rise is listed. What blocks is an N+1: within one call, a loop looks up one key after another, and twice as often as
on the parent. Retries, batches and separate lines are no such loop. The counts come from each test's first run, so only
a lead costs further runs. A further read that is no loop on the test's few rows is tried on more (`../more_rows.py`).
`loops.py` judges the loops of tests that cannot run on both trees.

A *send* is one kind of query, request or command from one line, and its *shape* is its text without the values (see
`../inside/sends/records.py`). A *lead* is a difference that has yet to be confirmed (see `../leads.py`). A *target*
is a function that the patch changed or affects.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.costs import judging, more_rows, thresholds
from pytest_maremark.costs.comparing import Compared, calls_of
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.inside.first_run import FirstRun
from pytest_maremark.costs.inside.sends import queries
from pytest_maremark.costs.inside.sends.records import Counts, Send, Sighting
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line
from pytest_maremark.costs.more_rows import CountsOfBoth, Suspect
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Rise, Weighing
from pytest_maremark.record.text import clip

from . import loops


class _CountPair(NamedTuple):
    before: int
    after: int

    @property
    def added(self) -> int:
        return self.after - self.before


class _Move(NamedTuple):
    """One way in which a test's counts differ between the trees."""

    send: Send
    totals: _CountPair
    """The whole test sends so many. For a move that blocks, only reads count."""
    repeats: _CountPair
    """The line sends so many within one call. Both are 0 unless the move blocks."""
    loop: Sighting | None = None

    @property
    def blocks(self) -> bool:
        return self.loop is not None

    @property
    def is_a_rise(self) -> bool:
        return self.totals.added > 0

    @property
    def cause(self) -> tuple[str, str, bool, bool]:
        """A key that is equal for the moves which are reported as one, in whichever test they show."""
        shape = self.send.shape if self.blocks else ""
        return self.send.function, shape, self.is_a_rise, self.blocks

    def in_words(self, search: Search) -> list[str]:
        if self.loop:
            return loops.in_words(search, self.loop, self.repeats.after)
        how_often = "more often" if self.is_a_rise else "less often"
        return [f"{how_often}: {clip(self.send.shape, thresholds.MOST_CHARACTERS_OF_A_SHAPE)}"]


class _Shown(NamedTuple):
    """A move with the test that shows it."""

    compared: Compared
    move: _Move


class Sends(SearchedMetric):
    """The metric for one of queries, requests and processes. Its name says which."""

    limits = thresholds.SENDS

    def __init__(self, name: str) -> None:
        self.name = name

    def search_and_report(self, search: Search, limits: Limits) -> None:
        shown_by_cause: dict[object, list[_Shown]] = defaultdict(list)
        for compared in search.compared:
            search.account.note_done(compared.functions_run, self.name, "they were counted")
            its_loops = _loops_in(search, compared)
            for move in self.moves(compared.parent.counts, compared.patch.counts, its_loops, limits):
                # A test with effects is not run again for what can only be listed.
                if move.blocks or not compared.has_effects:
                    shown_by_cause[move.cause].append(_Shown(compared, move))
        leads = [self._lead_of_the_best(search, shown, limits) for shown in shown_by_cause.values()]
        leads.sort(key=_repeats_on_the_patch, reverse=True)
        search.follow_each(self, [lead for lead in leads if lead.may_block])
        if limits.blocks_from:
            for sightings in loops.new_loops(search, self.name, limits.blocks_from.amount):
                self._report_a_new_loop(search, sightings, limits)
        # Beside such a loop, the count on the test's few rows would only mislead.
        tests_with_a_loop = {line.check for line in self._report_loops_on_more_rows(search, limits)}
        only_listed = [lead for lead in leads if not lead.may_block and _tests_of(lead).isdisjoint(tests_with_a_loop)]
        search.follow_each(self, only_listed)
        for counted in search.counted.values():
            search.account.note_done(counted.changes - search.changed.on_both_trees, self.name, "they were counted")

    def _report_loops_on_more_rows(self, search: Search, limits: Limits) -> list[Weighing]:
        """Reports the further reads that become a loop once their test has more rows, and returns their lines."""
        if self.name != queries.NAME or not limits.blocks_from:
            return []
        reads: list[Suspect] = []
        for compared in (*search.compared, *search.comparing.compared_in_part.values()):
            reads += more_rows.further_reads(compared)
        lines: list[Weighing] = []
        for suspect in more_rows.best_suspects(search, reads, self.name):
            if suspect.send.function not in search.blocked_for:
                lines += self._report_a_loop_of(search, suspect, limits)
        return lines

    def _report_a_loop_of(self, search: Search, suspect: Suspect, limits: Limits) -> list[Weighing]:
        copies = more_rows.copies_for_a_loop(suspect.send, suspect.compared.patch.counts)
        with more_rows.with_more_rows(search, suspect, copies, self.name) as ways:
            for way in ways:
                its_loops = [loop for loop in way.counts.patch.loops if loops.follows_the_data(search, loop)]
                leads = []
                for move in self.moves(*way.counts, its_loops, limits):
                    if move.blocks:
                        lead = self._lead(search, _Shown(suspect.compared, move), limits, way.count_again)
                        lead.line = structs.replace(lead.line, evidence=[*lead.line.evidence, way.evidence])
                        leads.append(lead)
                if leads:
                    return search.follow_each(self, leads)
        return []

    def _report_a_new_loop(self, search: Search, sightings: Sequence[loops.Seen], limits: Limits) -> None:
        test, loop = sightings[0]
        line = structs.replace(
            first_line(self.name, test, 0, loop.times, limits),
            repeats=(0, loop.times),
            evidence=loops.in_words(search, loop, loop.times),
            also_in=sorted({seen.test for seen in sightings} - {test}),
        )
        search.report_on_a_path(self, line, loop.path)

    def judge(self, line: Weighing) -> CostFinding | None:
        """Returns a blocking finding for a new loop of sends, and at most a listed one for any other change."""
        pairs = list(zip(line.parent, line.patch, strict=False))
        is_always_more = len(pairs) > 1 and all(after > before for before, after in pairs)
        is_shown = is_always_more or line.basis == "new"
        if line.repeats and is_shown and _is_a_new_loop(_CountPair(*line.repeats), line.blocks_from):
            return judging.finding_of(line, costs_more=True, blocks=True)
        return judging.judge_counts(structs.replace(line, only_listed_since="only a new loop of look-ups blocks"))

    def moves(self, before: Counts, after: Counts, its_loops: Sequence[Sighting], limits: Limits) -> list[_Move]:
        """Returns a move for each line that blocks, or else for the one whose count moved most, if the total did."""
        reads = _CountPair(self._total(before, only_reads=True), self._total(after, only_reads=True))
        new_loops = []
        if reads.added > 0:
            for send, repeats in _rises(before.in_one_call, after.in_one_call, self.name).items():
                loop = _largest_loop_of(send, its_loops)
                if loop is None or limits.blocks_from is None or loop.times < limits.blocks_from.amount:
                    continue
                if loop.times > repeats.after:  # In the user's run, earlier tests had left more rows.
                    repeats = _CountPair(repeats.before * loop.times // repeats.after, loop.times)
                if _is_a_new_loop(repeats, limits.blocks_from):
                    new_loops.append(_Move(send, reads, repeats, loop))
        if new_loops:
            return new_loops

        totals = _CountPair(self._total(before, only_reads=False), self._total(after, only_reads=False))
        if totals.added == 0:
            return []
        if totals.added > 0:
            differences = _rises(before.total, after.total, self.name)
        else:
            differences = _rises(after.total, before.total, self.name)
        most_moved = max(differences, key=lambda send: differences[send].added)
        return [_Move(most_moved, totals, _CountPair(0, 0))]

    def _total(self, counts: Counts, *, only_reads: bool) -> int:
        total = 0
        for send, count in counts.total.items():
            if send.metric == self.name and (send.is_a_read or not only_reads):
                total += count
        return total

    def _lead_of_the_best(self, search: Search, shown: Sequence[_Shown], limits: Limits) -> Lead:
        """Makes one lead of the tests that show one cause. It follows the test with the most repeats."""
        best = max(shown, key=lambda entry: entry.move.repeats.after)
        count_again = functools.partial(fresh_counts, best.compared, may_start_anew=best.move.blocks)
        lead = self._lead(search, best, limits, count_again)
        other_tests = {entry.compared.test for entry in shown} - {best.compared.test}
        lead.line = structs.replace(lead.line, also_in=sorted(other_tests))
        return lead

    def _lead(
        self, search: Search, shown: _Shown, limits: Limits, count_again: Callable[[int], list[CountsOfBoth]]
    ) -> Lead:
        compared, move = shown
        send = move.send
        causes = []
        if send.function and move.is_a_rise:
            causes.append(Cause(function=send.function, line=send.line or None))
        line = structs.replace(
            first_line(self.name, compared.test, move.totals.before, move.totals.after, limits, function=send.function),
            repeats=(move.repeats.before, move.repeats.after) if move.blocks else None,
            causes=causes,
            evidence=move.in_words(search),
        )
        if move.loop:
            suspects = targets_behind(search, compared, send.statement, move.loop)
        else:
            suspects = targets_under(search, compared, send.statement)
        return Lead(
            line=line,
            take=lambda count: self._samples_of(move, count_again(count), limits),
            is_timed=False,
            may_block=move.blocks,
            suspects=suspects,
        )

    def _samples_of(self, move: _Move, pairs: Sequence[CountsOfBoth], limits: Limits) -> list[Sample]:
        """Returns the totals of fresh pairs that show the same move. One that is only listed must repeat exactly."""
        its_loops = [move.loop] if move.loop else []
        samples = []
        for pair in pairs:
            for fresh_move in self.moves(pair.parent, pair.patch, its_loops, limits):
                if fresh_move.cause == move.cause:
                    samples.append(Sample(fresh_move.totals.before, fresh_move.totals.after))
        are_all_equal = len(set(samples)) == 1
        return samples if move.blocks or are_all_equal else []


def fresh_counts(compared: Compared, count: int, *, may_start_anew: bool = False) -> list[CountsOfBoth]:
    """Runs a test so often on both trees, and returns what it sends in those pairs that pass."""
    meter = FirstRun(compared.test, most_calls=0, most_peaks=0)
    pairs = compared.sessions.repeat(compared.test, meter, count, at_once=compared.may_run_at_once)
    if len(pairs) < count and may_start_anew:  # The test passes only once in a process.
        pairs = compared.sessions.in_new_processes(compared.test, meter, count, is_warm=False)
    return [CountsOfBoth(pair.parent.reading.counts, pair.patch.reading.counts) for pair in pairs]


def _loops_in(search: Search, compared: Compared) -> list[Sighting]:
    """Returns the loops of look-ups that the test has on the patch, by itself or in the user's run."""
    exact_counts = compared.patch.counts
    in_the_users_run = [loop for loop in compared.counted.sent.loops if loops.is_sure(search, loop, exact_counts)]
    return [loop for loop in (*exact_counts.loops, *in_the_users_run) if loops.follows_the_data(search, loop)]


def _largest_loop_of(send: Send, its_loops: Sequence[Sighting]) -> Sighting | None:
    matching = [loop for loop in its_loops if loop.is_of(send)]
    return max(matching, key=lambda loop: loop.times, default=None)


def _tests_of(lead: Lead) -> set[str]:
    return {lead.line.check, *lead.line.also_in}


def _repeats_on_the_patch(lead: Lead) -> int:
    return _CountPair(*lead.line.repeats).after if lead.line.repeats else 0


def targets_under(search: Search, compared: Compared, statement: str) -> list[str]:
    """Returns the targets that ran under this statement of the test, or else anywhere in the test."""
    targets = set()
    for usage in calls_of(statement, compared.patch).values():
        targets |= usage.changed
    return sorted(targets or compared.counted.changes.intersection(search.changed.targets))


def targets_behind(search: Search, compared: Compared, statement: str, loop: Sighting) -> list[str]:
    """Returns the targets that ran in the call which made this loop, or else anywhere in the test.

    The statement's other calls have no part in it. A generator or a lazy query, though, may come from any earlier one.
    """
    on_its_path = {place.function for place in loop.path}
    targets = set()
    for function, usage in calls_of(statement, compared.patch).items():
        if function in on_its_path:
            targets |= usage.changed
    return sorted(targets or compared.counted.changes.intersection(search.changed.targets))


def _is_a_new_loop(repeats: _CountPair, limit: Rise | None) -> bool:
    """Unlike other limits, this one's amount is the least number of repeats, and not the least rise."""
    if limit is None or repeats.added <= 0:
        return False
    return repeats.after >= max(limit.amount, limit.ratio * repeats.before)


def _rises(before: Counter[Send], after: Counter[Send], metric: str) -> dict[Send, _CountPair]:
    """Returns each line that sends more, with how often it did before and does after.

    A line may have moved, or send another form of the same thing. So counts are matched without their lines' numbers,
    and what is no longer sent is credited to what rose most.
    """
    old_counts = _without_line_numbers(before, metric)
    new_counts = _without_line_numbers(after, metric)
    no_longer_sent = dict((old_counts - new_counts).most_common())
    rises = {}
    for risen, _ in (new_counts - old_counts).most_common():
        credit = 0
        for replaced in _replaced_by(risen, no_longer_sent):
            credit += no_longer_sent.pop(replaced)
        its_lines = [send for send in after if send._replace(line=0) == risen]
        busiest_line = max(its_lines, key=lambda send: after[send])
        # Other lines of the function may go on sending what they did.
        sent_by_other_lines = new_counts[risen] - after[busiest_line]
        sent_before = max(0, old_counts[risen] - sent_by_other_lines) + credit
        rises[busiest_line] = _CountPair(sent_before, after[busiest_line])
    return rises


def _without_line_numbers(counts: Counter[Send], metric: str) -> Counter[Send]:
    merged: Counter[Send] = Counter()
    for send, count in counts.items():
        if send.metric == metric:
            merged[send._replace(line=0)] += count
    return merged


def _replaced_by(risen: Send, no_longer_sent: Mapping[Send, int]) -> list[Send]:
    """Returns what a send may have replaced under the same statement: all of its shape, or else the first other."""
    alike = [send for send in no_longer_sent if send.statement == risen.statement and send.is_a_read == risen.is_a_read]
    of_the_same_shape = [send for send in alike if send.shape == risen.shape]
    return of_the_same_shape or alike[:1]
