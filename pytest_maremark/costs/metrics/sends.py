"""Comparing how many queries, requests or commands the project's code sends under a test.

Any rise is listed. What blocks is the mark of an N+1: within one call, one line sends one kind of thing
again and again.
"""

from collections import Counter
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.inside.first_run import FirstRun
from pytest_maremark.costs.inside.tally import Counts, Send
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Weighing


class _Move(NamedTuple):
    """How one test's counts differ between the trees."""

    send: Send
    totals: tuple[int, int]
    repeats: tuple[int, int]
    blocks: bool

    @property
    def is_a_rise(self) -> bool:
        return self.totals[1] > self.totals[0]

    @property
    def cause(self) -> tuple[str, str, bool, bool]:
        return self.send.function, self.send.shape if self.blocks else "", self.is_a_rise, self.blocks


class Sends(SearchedMetric):
    limits = thresholds.SENDS

    def __init__(self, name: str) -> None:
        self.name = name

    def look(self, search: Search, limits: Limits) -> None:
        by_cause: dict[object, list[tuple[Compared, _Move]]] = {}
        for compared in search.compared:
            called = compared.patch.functions.keys() | (compared.counted.changes if compared.patch.is_cut else set())
            search.account.note_done(called, self.name, "they were counted")
            for move in self._moves(compared.parent.counts, compared.patch.counts, limits):
                # A test with effects is not run again for what can only be listed.
                if move.blocks or not compared.has_effects:
                    by_cause.setdefault(move.cause, []).append((compared, move))
        leads = []
        for shown in by_cause.values():
            compared, move = max(shown, key=lambda pair: pair[1].repeats[1])
            leads.append(self._lead(search, compared, move, limits, [other.test for other, _ in shown]))
        search.follow_each(self, sorted(leads, key=lambda lead: -(lead.line.repeats or (0, 0))[1]))

    def _moves(self, before: Counts, after: Counts, limits: Limits) -> list[_Move]:
        """Returns each line that blocks; or else the one whose count moved most, if the total did."""

        def total(counts: Counts, *, only_reads: bool) -> int:
            sends = (send for send in counts.total if send.metric == self.name and (send.may_block or not only_reads))
            return sum(map(counts.total.__getitem__, sends))

        reads, totals = ((total(before, only_reads=only), total(after, only_reads=only)) for only in (True, False))
        rises = _rises(before.in_one_call, after.in_one_call, self.name) if reads[1] > reads[0] else {}
        if repeated := [send for send in rises if send.may_block and _blocks(rises[send], limits)]:
            return [_Move(send, reads, rises[send], blocks=True) for send in repeated]
        if totals[0] == totals[1]:
            return []
        more, fewer = (after, before) if totals[1] > totals[0] else (before, after)
        rises = _rises(fewer.total, more.total, self.name)
        send = max(rises, key=lambda send: rises[send][1] - rises[send][0])
        return [_Move(send, totals, (0, 0), blocks=False)]

    def _lead(self, search: Search, compared: Compared, move: _Move, limits: Limits, tests: list[str]) -> Lead:
        send, sessions, meter = move.send, compared.sessions, FirstRun(compared.test, 0, 0)

        def take(count: int) -> list[Sample]:
            pairs = sessions.repeat(compared.test, meter, count, at_once=not compared.counted.starts_a_process)
            if len(pairs) < count and move.blocks:  # it passes only once in a process
                pairs = sessions.in_new_processes(compared.test, meter, count, is_warm=False)
            again = [self._moves(pair.parent.reading.counts, pair.patch.reading.counts, limits) for pair in pairs]
            totals = [other.totals for moves in again for other in moves if other.cause == move.cause]
            return [Sample(*pair) for pair in totals] if move.blocks or len(set(totals)) == 1 else []

        how_often = f"{move.repeats[1]:,} times" if move.blocks else "more often" if move.is_a_rise else "less often"
        line = structs.replace(
            first_line(self.name, compared.test, *move.totals, limits, function=send.function),
            repeats=move.repeats if move.blocks else None,
            causes=[Cause(function=send.function, line=send.line or None)] if send.function and move.is_a_rise else [],
            evidence=[f"{how_often}: {send.shape}"],
            also_in=sorted(set(tests) - {compared.test}),
        )
        suspects = _changed_under(search, compared, send.statement)
        return Lead(line, take, is_timed=False, may_block=move.blocks, suspects=suspects)

    def judge(self, line: Weighing) -> CostFinding | None:
        pairs = list(zip(line.parent, line.patch, strict=False))
        always_more = len(pairs) > 1 and all(after > before for before, after in pairs)
        if line.repeats and always_more and _blocks(line.repeats, Limits(line.listed_from, line.blocks_from)):
            return judging.finding_of(line, is_dearer=True, blocks=True)
        return judging.of_counts(line, may_block=False)


def _changed_under(search: Search, compared: Compared, statement: str) -> list[str]:
    """Returns the changed functions that ran under this statement of the test, or else anywhere in it."""
    under = {name for (at, _), usage in compared.patch.entries.items() if at == statement for name in usage.changed}
    return sorted(under or compared.counted.changes.intersection(search.changed.targets))


def _blocks(repeats: tuple[int, int], limits: Limits) -> bool:
    (before, after), limit = repeats, limits.blocks_from
    return limit is not None and after > before and after >= max(limit.amount, limit.ratio * before)


def _rises(before: Counter[Send], after: Counter[Send], metric: str) -> dict[Send, tuple[int, int]]:
    """Returns for each line how often it sends now, and how often it did before.

    A line may have moved, or send another form of the same thing, so what only the parent sent is credited
    to what rose most.
    """

    def without_lines(counts: Counter[Send]) -> Counter[Send]:
        found: Counter[Send] = Counter()
        for send, count in counts.items():
            found[send._replace(line=0)] += count if send.metric == metric else 0
        return +found

    old, new = without_lines(before), without_lines(after)
    gone = (old - new).most_common()
    rises = {}
    for key, _ in (new - old).most_common():
        alike = [entry for entry in gone if (entry[0].statement, entry[0].may_block) == (key.statement, key.may_block)]
        credits = [entry for entry in alike if entry[0].shape == key.shape] or alike[:1]
        gone = [entry for entry in gone if entry not in credits]
        send = max((send for send in after if send._replace(line=0) == key), key=after.__getitem__)
        # Other lines of the function may go on sending what they did.
        rises[send] = max(0, old[key] - (new[key] - after[send])) + sum(count for _, count in credits), after[send]
    return rises
