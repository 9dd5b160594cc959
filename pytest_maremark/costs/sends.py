"""Comparing how many queries, requests or commands the project's code sends under a test.

Any rise is listed. What blocks is the mark of an N+1: within one call, one line sends one kind of thing
again and again.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from ..record.decision import CostFinding
from ..record.events import Cause, Rise, Weighing
from ..session.sends import Counts, Send
from ..weighing.runs import Instruments, Pair, Run
from . import judging
from .search import Asking, Limits, SearchedMetric, Survey, ask_in_groups, passed

_PAIRS = 3
_MOST_LINES = 8


class Counting(NamedTuple):
    functions: tuple[()] = ()
    counts_lines: bool = False

    @contextlib.contextmanager
    def reading(self, instruments: Instruments) -> Iterator[Counts]:
        with instruments.tally.counting() as counts:
            yield counts


class _Move(NamedTuple):
    """How one test's counts differ between the trees."""

    send: Send
    totals: tuple[int, int]
    repeats: tuple[int, int]
    blocks: bool

    @property
    def cause(self) -> tuple[str, str, bool, bool]:
        return self.send.function, self.send.shape if self.blocks else "", self.totals[1] > self.totals[0], self.blocks


class Sends(SearchedMetric):
    limits = Limits(Rise(1, 1), Rise(2, 3))
    """To block, a line must send it at least `amount` times in one call."""

    def __init__(self, name: str) -> None:
        self.name = name

    def search(self, survey: Survey) -> Asking[None]:
        limits = survey.limits_of(self.name, self.limits)
        by_cause: dict[object, dict[str, _Move]] = defaultdict(dict)
        for test, pair in survey.screened.items():
            for move in self._moves(pair.parent.reading.counts, pair.patch.reading.counts, limits):
                by_cause[move.cause][test] = move
        best = [max(moves.items(), key=lambda item: item[1].repeats[1]) for moves in by_cause.values()]
        best = sorted(best, key=lambda item: (not item[1].blocks, -item[1].repeats[1]))[:_MOST_LINES]
        blocking = {test for test, move in best if move.blocks}
        runs = {test: [Run(test, Counting(), is_needed=test in blocking)] * _PAIRS for test, _ in best}
        repeated = yield from ask_in_groups(runs)
        for test in blocking - repeated.keys():  # it passes only once in a process
            first = [Run(test, Counting(), is_warm=False, is_needed=True)]
            repeated[test] = passed([survey.processes.in_fresh_ones(first)[0] for _ in range(2)])
        for test, move in best:
            if line := self._line(survey, test, move, repeated.get(test, []), limits):
                survey.report(structs.replace(line, also_in=sorted(by_cause[move.cause].keys() - {test})))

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

    def _line(self, survey: Survey, test: str, move: _Move, pairs: list[Pair], limits: Limits) -> Weighing | None:
        again = [
            next(
                (
                    one
                    for one in self._moves(pair.parent.reading, pair.patch.reading, limits)
                    if one.cause == move.cause
                ),
                None,
            )
            for pair in pairs
        ]
        moves = [one for one in again if one]
        if len(moves) < max(2, len(again)) or not (move.blocks or len({one.totals for one in moves}) == 1):
            return None
        send, repeats = move.send, min((one.repeats for one in moves), key=lambda counts: counts[1])
        is_a_rise = move.totals[1] > move.totals[0]
        causes = [Cause(function=send.function, line=send.line or None)] if send.function and is_a_rise else []
        ran = [survey.changed.targets[name].change for name in survey.screened[test].patch.reading.lines]
        ran = list(dict.fromkeys(ran)) or survey.changed.others
        causes += [cause for cause in ran if cause.function != send.function or not is_a_rise] if len(ran) < 4 else []
        how_often = f"{repeats[1]:,} times" if move.blocks else "more often" if is_a_rise else "less often"
        return Weighing(
            check=test,
            metric=self.name,
            function=send.function,
            parent=[one.totals[0] for one in moves],
            patch=[one.totals[1] for one in moves],
            repeats=repeats if move.blocks else None,
            causes=causes,
            evidence=[f"{how_often}: {send.shape}"],
            **limits._asdict(),
        )

    def judge(self, line: Weighing) -> CostFinding | None:
        pairs = list(zip(line.parent, line.patch, strict=False))
        always_more = len(pairs) > 1 and all(after > before for before, after in pairs)
        if line.repeats and always_more and _blocks(line.repeats, Limits(line.listed_from, line.blocks_from)):
            return judging.finding_of(line, is_dearer=True, blocks=True)
        return judging.of_counts(line, may_block=False)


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
