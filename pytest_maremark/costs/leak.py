"""The metric `leak`: the bytes that stay behind each time that one of a test's calls is made again.

A cache with a bound fills up and then stays level, so a suspect is repeated for long enough to see that.
What a changed function leaves behind may be for its caller to clear away, so the whole test must leave it too.
"""

import itertools
from typing import NamedTuple

from ..record.decision import CostFinding
from ..record.events import Cause, Rise, Weighing
from ..weighing.runs import Run
from . import judging
from .causes import suspected
from .leak_trials import Blame, Blaming, LeftByEarlierRuns, Repeating
from .search import KeptCall, Limits, SearchedMetric, Survey, passed

_SHARE_OF_THE_BUDGET = 0.1
_RUNS_OF_A_TEST = 5
_FIRST_LOOK = Repeating(most_calls=512, seconds=0.03)
_THOROUGH_LOOK = Repeating(most_calls=40_000, seconds=4, is_thorough=True)


class Leak(SearchedMetric):
    name, needs_calls = "leak", True
    limits = Limits(None, Rise(4, 6))
    """One more item in a list is 8 bytes."""

    def follow_up(self, survey: Survey) -> None:
        limits = survey.limits_of(self.name, self.limits)
        if not (least := limits.listed_from or limits.blocks_from):
            return
        stop_at = max(0, survey.seconds_left() - _SHARE_OF_THE_BUDGET * survey.seconds)
        calls = sorted(survey.calls, key=lambda call: call.is_an_entry_point)  # an inner one is quicker
        firsts = sorted({call.function or call.test: call for call in reversed(calls)}.values(), key=calls.index)
        tried, explained = set[str](), set[str]()
        for call in dict.fromkeys([*firsts, *calls]):
            # Each changed function gets one try, however little time is left.
            if (survey.seconds_left() < stop_at and call.changed <= tried) or call.changed <= explained:
                continue
            tried |= call.changed
            suspect = _worst(call, _FIRST_LOOK, least)
            if suspect and self._follow(survey, call, suspect, limits, least):
                explained |= call.changed

    def _follow(self, survey: Survey, call: KeptCall, suspect: "_Stays", limits: Limits, least: Rise) -> bool:
        file = suspect.file
        ((blame,),) = call.try_on([1], [Blaming(file)], 20)
        if not isinstance(blame, Blame) or not blame.is_the_projects:
            return False
        is_plain = call.is_an_entry_point and suspect.is_new
        if not is_plain and not _outlives_its_test(survey, call.test, (file, blame.innermost_line)):
            return False
        if not (stays := _worst(call, _THOROUGH_LOOK, least, file)):
            return False
        path, line = blame.allocated_at
        function = survey.processes.function_at(path, line)
        changes = [cause for cause in suspected(survey.changed, call.changed) if cause.function != function]
        evidence = [f"what stays is allocated at {path}:{line}"]
        evidence += [f"it is kept by {blame.kept_by}"] if blame.kept_by not in ("", f"{path}:{line}") else []
        survey.report(
            Weighing(
                check=call.test,
                metric=self.name,
                unit="B a call",
                function=call.function,
                parent=stays.parent,
                patch=stays.patch,
                causes=[Cause(function=function, line=line), *changes],
                evidence=evidence,
                **limits._asdict(),
            )
        )
        return True

    def judge(self, line: Weighing) -> CostFinding | None:
        return judging.of_counts(line)


class _Stays(NamedTuple):
    """The bytes for each call, of those that one file's code allocates."""

    file: str
    parent: list[float]
    patch: list[float]
    is_new: bool = True
    """The project's other files do not keep about as much on the parent, as for a list that the call is to fill."""


def _worst(call: KeptCall, trial: Repeating, limit: Rise, only: str = "") -> _Stays | None:
    """Files are compared one by one, since a test's client may keep much on both trees. What only moved is no leak."""
    before, after = (own[0] for own in call.try_on([0, 1], [trial], 2 + 20 * trial.seconds))
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return None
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


def _outlives_its_test(survey: Survey, test: str, place: tuple[str, int]) -> bool:
    run = Run(test, LeftByEarlierRuns(place), is_needed=True, only_on_the_patch=True)
    levels = [pair.patch.reading for pair in passed(survey.processes.in_fresh_ones([run] * _RUNS_OF_A_TEST))]
    return len(levels) == _RUNS_OF_A_TEST and all(later > earlier for earlier, later in itertools.pairwise(levels))
