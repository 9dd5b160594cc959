"""Choosing the calls that ran changed code, and having both trees keep them for leaks and growth.

To keep a call, a session forks at its start, and the fork waits in a sandbox for trials. It takes these steps:

1. Of the compared tests, those that best cover the targets are picked.
2. Each of them runs on the patch, under a meter that lists its calls. The most promising calls become candidates.
3. The test runs on both trees, under a meter that forks at the chosen candidates. Each fork then calls the gate.

A call is also kept of each unchanged function under which a test makes more calls (`risen.py`).

A test that runs only once takes none of these steps, since it has kept the first call of each target in that run.

A *target* is a function that the patch changed or affects. An *entry point* is a function of the project that a test
calls itself. A `Spot` names a call by its function and its number. Only the outermost calls of the watched functions
are counted, so that number depends on whether the run watched the targets (`among_changed`) or the entry points.
A *trial* is an experiment on a kept call, such as repeating it, and a *meter* measures one run of a test.
"""

import contextlib
import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_maremark.costs.inside.connections import GateConnection
from pytest_maremark.costs.inside.keeping import Keeping, ListedCall, ListingCalls, Spot
from pytest_maremark.effects import sandbox

from . import thresholds
from .choosing import interleaved
from .comparing import Compared
from .ids import path_in
from .kept import KeptCall
from .leads import Search
from .risen import Risen, risen_targets, risen_unchanged_functions
from .sides import PATCH

_TOO_MANY = "the patch changes more functions than are called with other inputs"
_RAN_ONCE = "its tests have effects or take long, so each ran only once on each tree"
_NOT_KEPT = "its tests do not pass a second time, or while their calls are kept"


class _Candidate(NamedTuple):
    """A call that may be kept."""

    compared: Compared
    spot: Spot
    changed: frozenset[str]
    """The call ran these targets."""
    is_an_entry_point: bool
    watched: frozenset[str]
    """The spot's number was counted with spans on these functions."""
    promise: tuple[float, ...] = ()
    """A candidate with a greater one is preferred."""


def keep_calls(search: Search, metrics: Sequence[str]) -> list[KeptCall]:
    """Returns the kept calls, the most needed first. Notes for these metrics why a target is in none of them."""
    in_part = search.comparing.compared_in_part.values()
    profiled = [compared for compared in (*search.compared, *in_part) if compared.is_profiled]
    why_no_sandbox = sandbox.why_there_is_none()
    if why_no_sandbox:
        search.account.note_gap(_targets_run_by_any(search, profiled), why_no_sandbox, *metrics)
        return []

    kept = []
    for compared in profiled:
        kept += kept_in_the_first_run(compared)
    repeatable = [compared for compared in profiled if not compared.runs_once]
    compared_whole = [compared for compared in repeatable if compared not in in_part]
    leads = risen_unchanged_functions(search.changed, compared_whole)
    tests = _best_tests(search, repeatable, [lead.compared for lead in leads])
    candidates = _choose_candidates(search, tests, leads, risen_targets(search.changed, compared_whole))
    for group in _grouped_by_run(candidates):
        kept += _keep(search, group, metrics)
    _note_gaps(search, profiled, tests, kept, metrics)
    for call in kept:
        call.words_of_leads = _words_of(search, [lead for lead in leads if lead.compared is call.compared])
    return _in_the_order_of(candidates, kept)


@contextlib.contextmanager
def kept_in_place(call: KeptCall) -> Iterator[list[KeptCall]]:
    """Yields the same call as the sessions themselves keep it, or nothing if they may not or do not."""
    compared = call.compared
    if compared.has_effects or compared.sessions.take_turns:
        yield []
        return
    meter = call.meter._replace(in_place=True)
    with compared.sessions.in_the_middle_of(compared.test, meter):
        connections = _connections_to(compared, meter.spots[0])
        yield (
            [dataclasses.replace(call, connections=connections, in_place=True, hangs_in_a_fork=False)]
            if connections
            else []
        )
        for connection in connections:
            connection.close()


@contextlib.contextmanager
def kept_whole(compared: Compared) -> Iterator[KeptCall | None]:
    """Yields a test that both trees keep at the start of its body, or None if they cannot. Its forks then end."""
    candidate = _whole_test(compared, targets=frozenset())
    meter = Keeping(candidate.watched, [candidate.spot])
    pairs = []
    if not sandbox.why_there_is_none():
        pairs = compared.sessions.repeat(compared.test, meter, 1, at_once=compared.may_run_at_once)
    is_kept = any(pair.parent.reading.get(candidate.spot) and pair.patch.reading.get(candidate.spot) for pair in pairs)
    test = _connect_to(candidate) if is_kept else None
    yield test
    for connection in test.connections if test else ():
        connection.close()


def _whole_test(compared: Compared, targets: frozenset[str]) -> _Candidate:
    body = Spot(compared.test, "", 0, among_changed=False)
    return _Candidate(compared, body, targets, is_an_entry_point=True, watched=compared.entry_points)


def _words_of(search: Search, leads: Iterable[Risen]) -> frozenset[str]:
    words = set()
    for lead in leads:
        for unit in search.index.units(path_in(lead.function)):
            if unit.id == lead.function:
                words |= unit.words
    return frozenset(words)


def _targets_run_by(search: Search, compared: Compared) -> list[str]:
    return sorted(compared.functions_run & search.changed.targets.keys())


def _targets_run_by_any(search: Search, tests: Iterable[Compared]) -> set[str]:
    targets = set()
    for compared in tests:
        targets.update(_targets_run_by(search, compared))
    return targets


def _best_tests(search: Search, tests: Sequence[Compared], with_leads: Sequence[Compared]) -> list[Compared]:
    """Returns the tests with leads, each target's best test, then each one's second best, and so on.

    Targets with more calls come first.
    """
    tests_by_target: dict[str, list[Compared]] = defaultdict(list)
    for compared in tests:
        for target in _targets_run_by(search, compared):
            tests_by_target[target].append(compared)

    targets = sorted(tests_by_target, key=lambda target: not _has_more_calls(target, tests_by_target[target]))
    rankings = [_ranked_for(target, tests_by_target[target]) for target in targets]
    first_choices = {ranking[0] for ranking in rankings}
    # A test too large to profile is worth its time only where a function has no better one.
    worthwhile = [test for test in interleaved(rankings) if test in first_choices or not test.patch.is_cut]
    wanted = max(thresholds.LEAST_TESTS_TO_KEEP_CALLS_OF, len(targets))
    return list(dict.fromkeys([*with_leads, *worthwhile]))[: min(wanted, thresholds.MOST_KEPT_CALLS)]


def _has_more_calls(target: str, tests: Iterable[Compared]) -> bool:
    """Returns whether one of the tests shows more calls under this target on the patch."""
    for compared in tests:
        before = compared.parent.of(target).inner_calls
        after = compared.patch.of(target).inner_calls
        if thresholds.MORE_CALLS.lies_between(before, after):
            return True
    return False


def _ranked_for(target: str, tests: Iterable[Compared]) -> list[Compared]:
    """Puts the tests first that come to one of the target's changed lines. Large tests come after small ones.

    Of the small ones, that comes first in which a call of the target has gained the most calls, since it runs the new
    work. A test of an error often comes to a changed line too, but ends before that work.
    """

    def rank(compared: Compared) -> tuple[bool, bool, int, float]:
        comes_to_a_changed_line = any(hit.startswith(f"{target}:") for hit in compared.counted.hits)
        is_large = compared.patch.profiled_calls > thresholds.CALLS_OF_A_LARGE_TEST
        size = compared.patch.profiled_calls if is_large else 0
        gain = compared.patch.of(target).calls_within_one - compared.parent.of(target).calls_within_one
        return not comes_to_a_changed_line, is_large, size, -max(gain, 0)

    return sorted(tests, key=rank)


def _choose_candidates(
    search: Search, tests: Sequence[Compared], leads: Sequence[Risen], busier_targets: Sequence[Risen]
) -> list[_Candidate]:
    """Returns the calls to keep: the best single calls of these tests and of the leads, and a few whole tests."""
    single_calls = []
    for compared in tests:
        single_calls += _candidates_in(search, compared)
    candidates = _best_candidates(single_calls)
    kept_functions = {candidate.spot.function for candidate in candidates}
    for lead in leads:
        if lead.function not in kept_functions:
            candidates += _longest_call_of(search, lead.function, lead.compared)
    # The outermost calls hide a target within them, and its input lies too deep in their arguments to be enlarged.
    for target in busier_targets:
        if target.function not in kept_functions:
            candidates = _longest_call_of(search, target.function, target.compared) + candidates
    # A test that calls the project only once builds no state.
    whole_tests = [compared for compared in tests if compared.test not in search.comparing.compared_in_part]
    for compared in sorted(whole_tests, key=lambda test: len(test.shared_statements) < 2)[: thresholds.KEPT_TESTS]:
        candidates.append(_whole_test(compared, frozenset(_targets_run_by(search, compared))))
    return candidates


def _longest_call_of(search: Search, function: str, compared: Compared) -> list[_Candidate]:
    """If that call runs no changed code, the changes that ran anywhere in its test are its suspects."""
    watched = frozenset([function])
    meter = ListingCalls(watched, thresholds.MOST_CALLS_SEEN, lists_all=True)
    result = None if search.cap.is_reached else compared.sessions.on_one_tree(PATCH, compared.test, meter)
    if not result or not result.reading:
        return []
    longest = max(result.reading, key=lambda seen: seen.microseconds)
    spot = Spot(compared.test, longest.function, longest.number, among_changed=False)
    suspects = longest.changed or frozenset(_targets_run_by(search, compared))
    return [_Candidate(compared, spot, suspects, function in compared.entry_points, watched)]


def _candidates_in(search: Search, compared: Compared) -> list[_Candidate]:
    """Returns the test's most promising call of each target, and of each entry point."""
    calls_of_targets = _most_promising_calls(search, compared, among_changed=True)
    entry_points = compared.entry_points
    if entry_points <= search.changed.on_both_trees:  # A run that lists the entry points would show nothing new.
        return [call._replace(is_an_entry_point=call.spot.function in entry_points) for call in calls_of_targets]

    candidates = {(call.spot.function, call.spot.number): call for call in calls_of_targets}
    for call in _most_promising_calls(search, compared, among_changed=False):
        key = call.spot.function, call.spot.number
        if key in candidates:
            # The call stays numbered among the targets, since what the test calls itself on one tree may be inside
            # a decorator on the other.
            candidates[key] = candidates[key]._replace(is_an_entry_point=True)
        else:
            candidates[key] = call
    return list(candidates.values())


def _most_promising_calls(search: Search, compared: Compared, *, among_changed: bool) -> list[_Candidate]:
    """Runs the test on the patch, and returns one call of each target, or else of each entry point."""
    functions = _functions_to_watch(search, compared, among_changed=among_changed)
    if search.cap.is_reached or not functions:
        return []
    result = compared.sessions.on_one_tree(PATCH, compared.test, ListingCalls(functions, thresholds.MOST_CALLS_SEEN))
    if not result:
        return []
    # The most promising call of a function comes last, and so replaces the others.
    best_calls = {seen.function: seen for seen in sorted(result.reading, key=_promise_of)}
    candidates = []
    for seen in best_calls.values():
        spot = Spot(compared.test, seen.function, seen.number, among_changed)
        is_an_entry_point = not among_changed
        candidates.append(_Candidate(compared, spot, seen.changed, is_an_entry_point, functions, _promise_of(seen)))
    return candidates


def _functions_to_watch(search: Search, compared: Compared, *, among_changed: bool) -> frozenset[str]:
    if among_changed:
        return search.changed.on_both_trees.intersection(_targets_run_by(search, compared))
    return compared.entry_points


def _promise_of(seen: ListedCall) -> tuple[float, ...]:
    """A good call comes to a changed line, and returns. Then it is quick, has large arguments, and runs many lines."""
    slowness = int(seen.microseconds / thresholds.QUICK_CALL).bit_length()
    size = min(seen.size, thresholds.LARGE_ENOUGH_ARGUMENTS)
    return seen.lines > 0, not seen.has_raised, -slowness, size, seen.lines


def _best_candidates(candidates: Iterable[_Candidate]) -> list[_Candidate]:
    """Returns the candidates to keep. Each target is in one call before any function has a second."""
    calls_by_function: dict[str, list[_Candidate]] = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: candidate.promise, reverse=True):
        calls_by_function[candidate.spot.function].append(candidate)
    ranked = interleaved(calls[: thresholds.KEPT_CALLS_OF_A_FUNCTION] for calls in calls_by_function.values())

    needed = []
    spare = []
    covered_targets: set[str] = set()
    for candidate in ranked:
        if candidate.changed <= covered_targets:
            spare.append(candidate)
        else:
            needed.append(candidate)
            covered_targets |= candidate.changed
    wanted = max(thresholds.LEAST_KEPT_CALLS, len(needed))
    return (needed + spare)[: min(wanted, thresholds.MOST_KEPT_CALLS)]


def _grouped_by_run(candidates: Iterable[_Candidate]) -> list[list[_Candidate]]:
    """One run can keep all the calls of a test that are numbered in the same way."""
    groups: dict[tuple[Compared, frozenset[str]], list[_Candidate]] = defaultdict(list)
    for candidate in candidates:
        groups[candidate.compared, candidate.watched].append(candidate)
    return list(groups.values())


def _keep(search: Search, group: Sequence[_Candidate], metrics: Sequence[str]) -> list[KeptCall]:
    """Runs the group's test on both trees, and returns the calls that both have kept."""
    if search.cap.is_reached:
        return []
    compared = group[0].compared
    meter = Keeping(group[0].watched, [candidate.spot for candidate in group])
    pairs = compared.sessions.repeat(compared.test, meter, 1, at_once=compared.may_run_at_once)
    if not pairs:
        return []
    (pair,) = pairs
    kept = []
    for candidate in group:
        # A side has True if it has kept the call, False if its fork failed, and nothing if the call was never made.
        outcomes = [pair.parent.reading.get(candidate.spot), pair.patch.reading.get(candidate.spot)]
        if False in outcomes:
            search.account.note_gap(candidate.changed, "no sandboxed fork of its tests could be made", *metrics)
        elif outcomes.count(None) == 1:
            search.account.note_gap(candidate.changed, "its tests make other calls on the parent", *metrics)
        elif all(outcomes) and (call := _connect_to(candidate)):
            kept.append(call)
    return kept


@functools.cache
def kept_in_the_first_run(compared: Compared) -> list[KeptCall]:
    """The search of differences asks for these too, and a process calls the gate only once."""
    kept = []
    for spot, is_kept_on_the_patch in compared.patch.kept_calls.items():
        if is_kept_on_the_patch and compared.parent.kept_calls.get(spot):
            is_an_entry_point = spot.function in compared.entry_points
            function = frozenset([spot.function])
            call = _connect_to(_Candidate(compared, spot, function, is_an_entry_point, watched=function))
            if call:
                kept.append(call)
    return kept


def _connect_to(candidate: _Candidate) -> KeptCall | None:
    connections = _connections_to(candidate.compared, candidate.spot)
    if not connections:
        return None
    return KeptCall(
        compared=candidate.compared,
        function=candidate.spot.function,
        is_an_entry_point=candidate.is_an_entry_point,
        changed=candidate.changed,
        connections=connections,
        meter=Keeping(candidate.watched, [candidate.spot]),
    )


def _connections_to(compared: Compared, spot: Spot) -> list[GateConnection]:
    return compared.sessions.connections_from(spot, thresholds.SECONDS_FOR_FORKS_TO_CONNECT)


def _note_gaps(
    search: Search,
    profiled: Sequence[Compared],
    tried: Sequence[Compared],
    kept: Sequence[KeptCall],
    metrics: Sequence[str],
) -> None:
    """Notes why a target is in no kept call. For those that are in one, each metric gives its account itself."""
    left_out = _targets_run_by_any(search, profiled)
    for call in kept:
        left_out -= call.changed
    # The account keeps the first reason for a gap, so the order of these matters.
    if search.cap.is_reached:
        search.account.note_gap(left_out, search.cap.reason, *metrics)
    search.account.note_gap(left_out & _targets_run_by_any(search, tried), _NOT_KEPT, *metrics)
    ran_once = [compared for compared in profiled if compared.runs_once]
    search.account.note_gap(left_out & _targets_run_by_any(search, ran_once), _RAN_ONCE, *metrics)
    search.account.note_gap(left_out, _TOO_MANY, *metrics)


def _in_the_order_of(candidates: Sequence[_Candidate], kept: Iterable[KeptCall]) -> list[KeptCall]:
    """Sorts the calls as their candidates were. Those of a first run had no candidate, and come before all others."""
    positions: dict[tuple[str, str], int] = {}
    for position, candidate in enumerate(candidates):
        positions.setdefault((candidate.compared.test, candidate.spot.function), position)
    return sorted(kept, key=lambda call: positions.get((call.test, call.function), -1))
