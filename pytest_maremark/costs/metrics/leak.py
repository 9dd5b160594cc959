"""The metric `leak`: the memory, descriptors and threads that stay behind each time that some code runs again.

A kept call goes through up to four steps, whose work in the project's processes is in `../inside/leak_*.py`:

1. It is repeated briefly on both trees, which shows the file whose code leaves more behind on the patch.
2. It is repeated on the patch with full tracebacks, which names the line, and shows whether the project keeps the data.
3. What it leaves behind may go with its object, or be for its caller to clear. So the whole test must leave it too.
4. A cache with a bound fills up and then stays level, so the call is repeated for long enough to see that.

An entry point takes these steps a second time, with another text in each repeat, and so does a test that runs a new
cache. `leak_bounds.py` looks in the source for a bound that the repeats do not reach, and `leak_in_tests.py` has what
only whole tests with their fixtures show.

A *kept call* is a test's call that a sandboxed fork on each tree can make again (see `../kept.py`). Its *targets* are
the changed or affected functions that it runs, and it is an *entry point* if the test makes it directly. A *lead* is a
suspected leak that has yet to be confirmed (see `../leads.py`).
"""

import itertools
from typing import NamedTuple

from msgspec import structs

from pytest_maremark.costs import judging, thresholds
from pytest_maremark.costs.confirming import Sample
from pytest_maremark.costs.ids import path_in
from pytest_maremark.costs.inside.leak_blame import Blame, Blaming
from pytest_maremark.costs.inside.leak_trials import QUARTERS_WITH_A_RATE, LeftByEarlierRuns, Place, Rates, Repeating
from pytest_maremark.costs.kept import CANNOT_BE_REPEATED, KeptCall
from pytest_maremark.costs.leads import Lead, Search, SearchedMetric, first_line
from pytest_maremark.costs.sides import PATCH
from pytest_maremark.costs.thresholds import Limits
from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Rise, Weighing

from .leak_bounds import MAY_BE_GIVEN_BACK, may_be_given_back
from .leak_in_tests import RepeatedTest, leads_of_handles, tests_to_repeat


class _RatesOfBoth(NamedTuple):
    parent: Rates
    patch: Rates


class _LeakingFile(NamedTuple):
    """The bytes that stay for each call, of those that one file's code allocates."""

    file: str
    parent: list[float]
    patch: list[float]


class Leak(SearchedMetric):
    """Finds calls that leave more memory behind on the patch than on the parent."""

    name = "leak"
    limits = thresholds.LEAK
    needs_kept_calls = True

    def search_and_report(self, search: Search, limits: Limits) -> None:
        explained_targets: set[str] = set()
        for line in search.follow_each(self, leads_of_handles(search, self.name, limits)):
            explained_targets.update(cause.function for cause in line.causes)
        search.account.note_done(explained_targets, self.name, "its test was repeated")
        repeated_targets: set[str] = set()
        # An inner call is quicker than an entry point, so it comes first.
        for call in sorted(search.kept_calls, key=lambda call: (call.is_an_entry_point, call.is_large)):
            is_needlessly_long = call.is_large and call.changed <= repeated_targets
            if call.changed <= explained_targets or is_needlessly_long:
                continue
            if search.cap.is_reached:
                search.account.note_gap(call.changed, search.cap.reason, self.name)
                continue
            for varies in (False, True) if _gets_other_texts(search, call) else (False,):
                trial = Repeating(thresholds.FIRST_REPEATS, thresholds.FIRST_REPEATS_SECONDS, varies=varies)
                rates = None if call.hangs_in_a_fork else _repeat(call, trial)
                if rates is None:
                    search.account.note_gap(call.changed, CANNOT_BE_REPEATED, self.name)
                    continue
                search.account.note_done(call.changed, self.name, "its call was repeated")
                repeated_targets |= call.changed
                if self._follow(search, self._lead(search, call, rates, limits, varies=varies)):
                    explained_targets |= call.changed
                    break
        self._repeat_whole_tests(search, limits, repeated_targets, explained_targets)

    def judge(self, line: Weighing) -> CostFinding | None:
        return judging.judge_counts(line)

    def _follow(self, search: Search, lead: Lead | None) -> bool:
        """Reports the lead if it holds, and returns whether it does."""
        line = search.follow(self, lead) if lead else None
        if line:
            search.report(self, line)
        return line is not None

    def _repeat_whole_tests(self, search: Search, limits: Limits, repeated: set[str], explained: set[str]) -> None:
        """The repeats of one call share an event loop, so they do not show what stays for each loop."""
        under_a_loop: set[str] = set()
        for compared in search.compared:
            if compared.patch.longest_step:
                under_a_loop |= compared.functions_run
        open_targets = search.changed.targets.keys() - (repeated - under_a_loop) - explained
        for compared in tests_to_repeat(search, open_targets):
            if search.cap.is_reached:
                return
            test = RepeatedTest(search, compared, self.name, limits)
            if test.has_passed:
                search.account.note_done(compared.functions_run, self.name, "its test was repeated")
                self._follow(search, test.lead())

    def _lead(
        self, search: Search, call: KeptCall, rates: _RatesOfBoth, limits: Limits, *, varies: bool
    ) -> Lead | None:
        """Returns a lead if these first rates show a leak which is the project's, and which nothing clears away."""
        suspect = _worst_file(rates, limits.lowest)
        if suspect is None:
            return None
        blame = call.try_on_one_side(PATCH, Blaming(suspect.file, varies), thresholds.PATIENCE_FOR_BLAMING_SECONDS)
        if not isinstance(blame, Blame) or not blame.is_the_projects:
            return None
        # A test has the same input each time, so it cannot show a cache of inputs.
        if not varies and not _outlives_its_test(call, (suspect.file, blame.innermost_line)):
            return None
        if may_be_given_back(search.index, _places_that_may_keep(search, call, blame)):
            limits = limits.only_listing(MAY_BE_GIVEN_BACK)

        def take(count: int) -> list[Sample]:
            return _thorough_samples(call, suspect.file, limits.lowest, varies=varies)

        path, line_number = blame.allocated_at
        place = f"{path}:{line_number}"
        evidence = [f"what stays is allocated at {place}"]
        if blame.kept_by not in ("", place):
            evidence.append(f"it is kept by {blame.kept_by}")
        if varies:
            evidence.append("it grows with each distinct text that the call is given")
        if limits.blocks_from is None and self.limits.blocks_from:
            evidence.append("the code may give it back later, at a bound or after a time")
        line = first_line(self.name, call.test, 0, suspect.patch[0], limits, unit="B a call", function=call.function)
        cause = Cause(function=search.function_at(path, line_number), line=line_number)
        line = structs.replace(line, causes=[cause], evidence=evidence)
        return Lead(line, take, is_timed=False, may_block=limits.blocks_from is not None, suspects=sorted(call.changed))


def _gets_other_texts(search: Search, call: KeptCall) -> bool:
    """What the tests pass to an entry point is what users pass, and a text is then likely to differ each time.

    A whole test carries its texts to code that no single call does, but takes long, so it needs a new cache as a sign.
    """
    if call.function:
        return call.is_an_entry_point
    return any(search.changed.targets[name].has_a_new_cache for name in call.changed)


def _places_that_may_keep(search: Search, call: KeptCall, blame: Blame) -> list[Place]:
    """Returns the line whose container has grown, or else the changed lines that the call may have run."""
    if blame.kept_at:
        return [blame.kept_at]
    places = [blame.allocated_at]
    for name in sorted(call.changed):
        patch_lines = search.changed.targets[name].lines[PATCH]
        places += [(path_in(name), line) for line in sorted(patch_lines or ())]
    return places


def _repeat(call: KeptCall, trial: Repeating) -> _RatesOfBoth | None:
    """Returns None if either tree cannot repeat the call."""
    seconds = thresholds.STEP_SECONDS + thresholds.PATIENCE_FOR_REPEATS * trial.seconds
    parent, patch = call.try_on_both_sides(trial, seconds)
    if isinstance(parent, dict) and isinstance(patch, dict):
        return _RatesOfBoth(parent, patch)
    return None


def _thorough_samples(call: KeptCall, file: str, limit: Rise, *, varies: bool) -> list[Sample]:
    """Makes one long trial, which gives a pair for each of its last three quarters, or none if the leak has stopped."""
    trial = Repeating(thresholds.THOROUGH_REPEATS, thresholds.THOROUGH_REPEATS_SECONDS, is_thorough=True, varies=varies)
    rates = _repeat(call, trial)
    if rates is None:
        return []
    leak = _worst_file(rates, limit, only_file=file)
    if leak is None:
        return []
    return [Sample(before, after) for before, after in zip(leak.parent, leak.patch, strict=False)]


def _worst_file(rates: _RatesOfBoth, limit: Rise, only_file: str = "") -> _LeakingFile | None:
    """Returns the file that leaks most, of those that are past the limit in every quarter.

    Files are compared one by one, since a test's client may keep much on both trees.
    """
    leaks = []
    for file, patch_rates in rates.patch.items():
        if only_file and file != only_file:
            continue
        parent_rates = rates.parent.get(file, [0.0] * QUARTERS_WITH_A_RATE)
        if all(limit.lies_between(before, after) for before, after in zip(parent_rates, patch_rates, strict=False)):
            leaks.append(_LeakingFile(file, parent_rates, patch_rates))
    if not leaks:
        return None
    worst = max(leaks, key=lambda leak: min(leak.patch))
    added_in_this_file = sum(worst.patch) - sum(worst.parent)
    added_in_all_files = _total_of(rates.patch) - _total_of(rates.parent)
    has_only_moved = added_in_all_files < added_in_this_file * thresholds.SHARE_LEFT_BY_A_MOVE
    return None if has_only_moved else worst


def _total_of(rates: Rates) -> float:
    return sum(sum(quarters) for quarters in rates.values())


def _outlives_its_test(call: KeptCall, place: tuple[str, int]) -> bool:
    """Runs the whole test several times on the patch, and returns whether more from this line stays after each run."""
    sessions = call.compared.sessions
    meter = LeftByEarlierRuns(place)
    results = [sessions.on_one_tree(PATCH, call.test, meter) for _ in range(thresholds.RUNS_OF_A_LEAKING_TEST)]
    sessions.end()  # That meter leaves tracemalloc running.
    levels = [result.reading for result in results if result]
    has_always_passed = len(levels) == len(results)
    return has_always_passed and all(later > earlier for earlier, later in itertools.pairwise(levels))
