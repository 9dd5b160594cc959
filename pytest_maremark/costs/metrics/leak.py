"""The metric `leak`: the bytes that stay behind each time that one of a test's calls is made again.

A cache with a bound fills up and then stays level, so a suspect is repeated for long enough to see that.
What a changed function leaves behind may be for its caller to clear away, so the whole test must leave it too.
"""

import itertools
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.inside.leak_trials import Blame, Blaming, LeftByEarlierRuns, Repeating
from pytest_maremark.costs.kept import KeptCall
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Rise, Weighing

_PATIENCE = 20
"""A trial is given up after this many times the seconds that it means to take."""


class Leak(SearchedMetric):
    name, needs_kept_calls = "leak", True
    limits = thresholds.LEAK

    def look(self, search: Search, limits: Limits) -> None:
        least, explained = limits.listed_from or limits.blocks_from or Rise(), set[str]()
        first_look = Repeating(thresholds.FIRST_REPEATS, thresholds.FIRST_REPEATS_SECONDS)
        for call in sorted(search.kept_calls, key=lambda call: call.is_an_entry_point):  # an inner one is quicker
            if call.changed <= explained:
                continue
            if search.cap.is_reached:
                search.account.note_gap(call.changed, search.cap.reason, self.name)
                continue
            if (rates := _rates(call, first_look)) is None:
                search.account.note_gap(call.changed, "its calls cannot be repeated in the sandbox", self.name)
                continue
            search.account.note_done(call.changed, self.name, "its call was repeated")
            suspect = _worst(*rates, least)
            lead = suspect and self._lead(search, call, suspect, limits, least)
            if lead and (line := search.follow(self, lead)):
                search.report(self, line)
                explained |= call.changed

    def _lead(self, search: Search, call: KeptCall, suspect: "_Stays", limits: Limits, least: Rise) -> Lead | None:
        ((blame,),) = call.try_on([1], [Blaming(suspect.file)], _PATIENCE)
        if not isinstance(blame, Blame) or not blame.is_the_projects:
            return None
        is_plain = call.is_an_entry_point and suspect.is_new
        if not is_plain and not _outlives_its_test(call, (suspect.file, blame.innermost_line)):
            return None

        def take(count: int) -> list[Sample]:
            """One long trial gives a pair for each of its last three quarters."""
            look = Repeating(thresholds.THOROUGH_REPEATS, thresholds.THOROUGH_REPEATS_SECONDS, is_thorough=True)
            rates = _rates(call, look)
            stays = rates and _worst(*rates, least, suspect.file)
            return list(map(Sample, stays.parent, stays.patch)) if stays else []

        path, number = blame.allocated_at
        evidence = [f"what stays is allocated at {path}:{number}"]
        if blame.kept_by not in ("", f"{path}:{number}"):
            evidence.append(f"it is kept by {blame.kept_by}")
        line = first_line(self.name, call.test, 0, suspect.patch[0], limits, unit="B a call", function=call.function)
        cause = Cause(function=search.function_at(path, number), line=number)
        line = structs.replace(line, causes=[cause], evidence=evidence)
        return Lead(line, take, is_timed=False, may_block=True, suspects=sorted(call.changed))

    def judge(self, line: Weighing) -> CostFinding | None:
        return judging.of_counts(line)


class _Stays(NamedTuple):
    """The bytes for each call, of those that one file's code allocates."""

    file: str
    parent: list[float]
    patch: list[float]
    is_new: bool = True
    """The project's other files do not keep about as much on the parent, as for a list that the call is to fill."""


_Rates = dict[str, list[float]]


def _rates(call: KeptCall, trial: Repeating) -> tuple[_Rates, _Rates] | None:
    before, after = (
        own[0] for own in call.try_on([0, 1], [trial], thresholds.STEP_SECONDS + _PATIENCE * trial.seconds)
    )
    return (before, after) if isinstance(before, dict) and isinstance(after, dict) else None


def _worst(before: _Rates, after: _Rates, limit: Rise, only: str = "") -> _Stays | None:
    """Files are compared one by one, since a test's client may keep much on both trees. What only moved is no leak."""
    each = (_Stays(file, before.get(file, [0.0] * 3), own) for file, own in after.items() if only in ("", file))
    risen = [stays for stays in each if all(map(limit.lies_between, stays.parent, stays.patch))]
    if not (worst := max(risen, key=lambda stays: min(stays.patch), default=None)):
        return None
    in_all = sum(map(sum, after.values())) - sum(map(sum, before.values()))
    if in_all < (sum(worst.patch) - sum(worst.parent)) / 2:
        return None
    own = (
        sum(min(rates) for file, rates in side.items() if file == worst.file or file[0] != "/")
        for side in (before, after)
    )
    return worst._replace(is_new=limit.lies_between(*own))


def _outlives_its_test(call: KeptCall, place: tuple[str, int]) -> bool:
    sessions, meter = call.compared.sessions, LeftByEarlierRuns(place)
    results = [sessions.on_one_tree(1, call.test, meter) for _ in range(thresholds.RUNS_OF_A_LEAKING_TEST)]
    sessions.end()  # that meter leaves tracemalloc running
    levels = [result.reading for result in results if result]
    return len(levels) == len(results) and all(later > earlier for earlier, later in itertools.pairwise(levels))
