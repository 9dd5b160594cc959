"""The metric `stall`: the project holds an event loop, so that all its other tasks have to wait.

There are two kinds of evidence:

    a blocking call    a coroutine sleeps, opens a file, or waits for a query, a request or a command. A test makes that
                       short or mocks it, so it blocks whatever its time, if it is new
    a long hold        one step of the loop takes long in the project's code (`../inside/holds.py`). That is timed

A test that has run on both trees is compared. For changed code that has none, a test runs on the patch alone, and what
it shows counts if one of the lines that lead to it is new (`../changed_text.py`).
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.comparing import Compared
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.inside.holds import Hold, Holds
from pytest_maremark.costs.inside.profile import Profile
from pytest_maremark.costs.inside.sends import queries
from pytest_maremark.costs.inside.sends.records import Place, Sighting
from pytest_maremark.costs.inside.steps import FILES
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line
from pytest_maremark.costs.sides import PATCH
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Weighing
from pytest_maremark.record.text import clip

from .loops import Seen, ask_the_parent

_UNSEEN_LOOP = "its event loop is uvloop's, whose steps cannot be timed"


class Stall(SearchedMetric):
    name = "stall"
    limits = thresholds.STALL

    def search_and_report(self, search: Search, limits: Limits) -> None:
        if not search.has_coroutines:
            search.account.note_done(search.changed.functions, self.name, "the project has no coroutine")
        alone = _profiles_of_the_patch_alone(search)
        for compared in search.compared:
            self._give_account(search, compared.functions_run, compared.patch)
        for test, profile in alone.items():
            self._give_account(search, search.counted[test].changes, profile)

        blocked_places = self._report_blocking_calls(search, alone, limits)
        leads = [self._lead(search, compared, limits) for compared in _with_longer_steps(search.compared)]
        if not blocked_places:
            search.follow_each(self, leads)
        longest_first = sorted(alone, key=lambda test: -alone[test].longest_step)
        for test in longest_first[: thresholds.MOST_TESTS_FOR_HOLDS]:
            if limits.lowest.lies_between(0, alone[test].longest_step) and not blocked_places:
                self._time_new_code(search, test, limits)

    def judge(self, line: Weighing) -> CostFinding | None:
        if line.basis:
            return judging.finding_of(line, costs_more=True, blocks=line.blocks_from is not None)
        return judging.judge_times(line)

    def _give_account(self, search: Search, functions: Iterable[str], profile: Profile) -> None:
        if profile.has_an_unseen_loop:
            search.account.note_gap(functions, _UNSEEN_LOOP, self.name)
        else:
            search.account.note_done(functions, self.name, "any event loop was watched")

    def _report_blocking_calls(self, search: Search, alone: dict[str, Profile], limits: Limits) -> set[Place]:
        """Reports each new one, and returns the places of those that block."""
        habits = _habits(search, alone)
        reported: set[Place] = set()
        blocked: set[Place] = set()
        for (test, call), has_moved_there in _new_blocking_calls(search, alone):
            if call.place in reported or len(reported) >= thresholds.MOST_BLOCKING_LEADS:
                continue
            reported.add(call.place)
            is_only_listed = call.metric in habits and not has_moved_there
            its_limits = limits.only_listing("other coroutines make such calls already") if is_only_listed else limits
            line = first_line(self.name, test, 0, call.times, its_limits, unit="blocking calls")
            shape = clip(call.shape, thresholds.MOST_CHARACTERS_OF_A_SHAPE)
            search.report_on_a_path(
                self, structs.replace(line, evidence=[f"the event loop waits for {shape}"]), call.path
            )
            if its_limits.blocks_from:
                blocked.add(call.place)
        return blocked

    def _lead(self, search: Search, compared: Compared, limits: Limits) -> Lead:
        holds: list[Hold] = []
        holds_on_the_parent: list[Hold] = []

        def take(count: int) -> list[Sample]:
            pairs = compared.sessions.repeat(compared.test, Holds(), count)
            holds.extend(pair.patch.reading for pair in pairs)
            holds_on_the_parent.extend(pair.parent.reading for pair in pairs)
            return [Sample(pair.parent.reading.microseconds, pair.patch.reading.microseconds) for pair in pairs]

        def name_the_line(line: Weighing) -> Weighing:
            path = _path_that_gained_most(holds, holds_on_the_parent)
            if not path:
                return line
            holder = Cause(function=path[0].function, line=path[0].line)
            others = [cause for cause in line.causes if cause.function != holder.function]
            return structs.replace(line, causes=[holder, *others], evidence=["this line holds the event loop"])

        line = first_line(
            self.name, compared.test, compared.parent.longest_step, compared.patch.longest_step, limits, unit="µs"
        )
        suspects = sorted(compared.functions_run & search.changed.targets.keys())
        return Lead(line, take, is_timed=True, may_block=True, suspects=suspects, complete=name_the_line)

    def _time_new_code(self, search: Search, test: str, limits: Limits) -> None:
        """The parent lacks the code, and so counts as not holding the loop at all."""
        holds = []
        for _ in range(thresholds.LEAST_PAIRS_OF_TIMES):
            hold = search.alone.run(PATCH, {test: Holds()}, is_warm=True).get(test)
            if hold is None or not limits.lowest.lies_between(0, hold.microseconds):
                return
            if not search.changed_text.has_a_new_line(_path_that_gained_most([hold])):
                return
            holds.append(hold)
        times = [hold.microseconds for hold in holds]
        is_past_the_setting = limits.blocks_from is not None and limits.blocks_from.lies_between(0, min(times))
        its_limits = limits if is_past_the_setting else limits.only_listing("it is below the limit for a stall")
        line = first_line(self.name, test, 0, 0, its_limits, unit="µs")
        line = structs.replace(line, patch=times, evidence=["this line holds the event loop"])
        search.report_on_a_path(self, line, _path_that_gained_most(holds))


def _path_that_gained_most(holds: Iterable[Hold], holds_on_the_parent: Iterable[Hold] = ()) -> tuple[Place, ...]:
    """Lines may have moved, so the parent's time is taken off by the function that holds the loop."""
    time_by_path = sum((hold.by_path for hold in holds), Counter())
    parent_time_by_function: Counter[str] = Counter()
    for hold in holds_on_the_parent:
        for path, time in hold.by_path.items():
            parent_time_by_function[path[0].function] += time
    return max(
        time_by_path, key=lambda path: time_by_path[path] - parent_time_by_function[path[0].function], default=()
    )


def _profiles_of_the_patch_alone(search: Search) -> dict[str, Profile]:
    """Returns a profile for each changed line that no compared test runs, if the project has any coroutines."""
    if not search.has_coroutines:
        return {}
    return search.alone.profiles(PATCH, search.alone.tests_for_unserved_lines())


def _with_longer_steps(tests: Iterable[Compared]) -> list[Compared]:
    """A step of the test's own may be the longest on both trees, so the sum of all long steps is a sign too."""

    def rise(compared: Compared) -> float:
        before, after = compared.parent, compared.patch
        rises = [0.0]
        if thresholds.LONGER_STEP.lies_between(before.longest_step, after.longest_step):
            rises.append(after.longest_step - before.longest_step)
        if thresholds.MORE_LONG_STEPS.lies_between(before.long_steps, after.long_steps):
            rises.append(after.long_steps - before.long_steps)
        return max(rises)

    risen = [compared for compared in tests if rise(compared)]
    return sorted(risen, key=rise, reverse=True)[: thresholds.MOST_TESTS_FOR_HOLDS]


def _new_blocking_calls(search: Search, alone: dict[str, Profile]) -> Iterator[tuple[Seen, bool]]:
    """Yields each with whether the parent sends the same, but away from the loop."""
    old_labels = set()
    for compared in search.compared:
        before = _times_by_shape(compared.parent.counts.blocking)
        after = _times_by_shape(compared.patch.counts.blocking)
        sent_before = {send.shape for send in compared.parent.counts.total}
        for call in compared.patch.counts.blocking:
            has_risen = after[call.shape] > before[call.shape]
            if has_risen and (not before[call.shape] or search.changed_text.has_a_new_line(call.path)):
                yield Seen(compared.test, call), call.shape in sent_before and not before[call.shape]
            else:
                old_labels.add(call.label)

    sightings = [Seen(test, call) for test, profile in alone.items() for call in profile.counts.blocking]
    for counted in search.counted.values():
        if counted.test not in search.comparing.compared:
            sightings += [Seen(counted.test, call) for call in counted.sent.blocking]
    # A new endpoint may call an old helper that has always held the loop.
    old_labels.update(call.label for _, call in sightings if not search.changed_text.has_a_new_line(call.path))
    suspects = [seen for seen in sightings if seen.sighting.label not in old_labels]
    rewritten = _shapes_on_removed_lines(search, suspects)
    for seen in suspects:
        if seen.sighting.times > rewritten[seen.sighting.shape]:
            yield seen, False


def _shapes_on_removed_lines(search: Search, suspects: Iterable[Seen]) -> Counter[str]:
    """Returns how often one of the parent's tests blocks on a line that is gone. A suspect may be its new wording."""
    most_times: Counter[str] = Counter()
    for counts in ask_the_parent(search, [[seen] for seen in suspects]).values():
        most_times |= _times_by_shape(call for call in counts.blocking if search.changed_text.is_removed(call.place))
    return most_times


def _times_by_shape(calls: Iterable[Sighting]) -> Counter[str]:
    times: Counter[str] = Counter()
    for call in calls:
        times[call.shape] += call.times
    return times


def _habits(search: Search, alone: dict[str, Profile]) -> set[str]:
    """Many applications use a blocking driver or open files in every coroutine. One more such call is then no news."""
    old_calls = []
    for compared in search.compared:
        old_calls += compared.parent.counts.blocking
    for counted in search.counted.values():
        if not counted.changes & search.changed.functions:
            old_calls += counted.sent.blocking
    for profile in alone.values():
        old_calls += [call for call in profile.counts.blocking if not search.changed_text.has_a_new_line(call.path)]
    return {call.metric for call in old_calls} & {queries.NAME, FILES}
