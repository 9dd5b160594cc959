"""Choosing the calls that ran changed code, and having both trees keep them for leaks and growth."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.costs.inside.keeping import Keeping, Looking, Seen, Spot
from pytest_maremark.effects import seccomp

from . import thresholds
from .choosing import in_turns
from .comparing import Compared
from .kept import KeptCall
from .leads import Search

_SECONDS_TO_CALL_IN = 10
_TOO_MANY = "the patch changes more functions than are called with other inputs"
_RAN_ONCE = "its tests have effects or take long, so each ran only once on each tree"
_NOT_KEPT = "its tests do not pass a second time, or while their calls are kept"


class _Candidate(NamedTuple):
    compared: Compared
    spot: Spot
    changed: frozenset[str]
    is_an_entry_point: bool
    promise: tuple[float, ...] = ()


def keep_calls(search: Search, metrics: Sequence[str]) -> list[KeptCall]:
    """Notes for these metrics why a changed function that was compared is in no kept call."""
    profiled = [compared for compared in search.compared if compared.is_profiled]
    called = {name for compared in profiled for name in _targets_run_by(search, compared)}
    if why := seccomp.why_there_is_none():
        search.account.note_gap(called, why, *metrics)
        return []
    kept = [call for compared in profiled for call in _kept_in_the_first_run(search, compared)]
    tests = _best_tests(search, [compared for compared in profiled if not compared.runs_once])
    candidates = _best_candidates(search, [one for compared in tests for one in _candidates_in(search, compared)])
    for compared in tests[: thresholds.KEPT_TESTS]:
        changed = frozenset(_targets_run_by(search, compared))
        candidates.append(_Candidate(compared, Spot(compared.test, "", 0, False), changed, True))
    groups: dict[tuple[Compared, bool], list[_Candidate]] = defaultdict(list)
    for candidate in candidates:
        groups[candidate.compared, candidate.spot.among_changed].append(candidate)
    for (compared, among_changed), group in groups.items():
        kept += _keep(search, compared, group, among_changed, metrics)
    left = called.difference(*(call.changed for call in kept))  # of the others, each metric gives its own account
    if search.cap.is_reached:
        search.account.note_gap(left, search.cap.reason, *metrics)
    tried = {name for compared in tests for name in _targets_run_by(search, compared)}
    search.account.note_gap(left & tried, _NOT_KEPT, *metrics)
    ran_once = {name for one in profiled if one.runs_once for name in _targets_run_by(search, one)}
    search.account.note_gap(left & ran_once, _RAN_ONCE, *metrics)
    search.account.note_gap(left, _TOO_MANY, *metrics)
    order = {candidate.spot[:2]: place for place, candidate in reversed(list(enumerate(candidates)))}
    return sorted(kept, key=lambda call: order.get((call.test, call.function), -1))


def _targets_run_by(search: Search, compared: Compared) -> list[str]:
    seen = compared.patch.functions.keys() | (compared.counted.changes if compared.patch.is_cut else set())
    return sorted(seen & search.changed.targets.keys())


def _best_tests(search: Search, candidates: list[Compared]) -> list[Compared]:
    """Returns for each target the quick tests that come to its changed lines. Those whose calls rose come first."""
    by_target: dict[str, list[Compared]] = defaultdict(list)
    for compared in candidates:
        for name in _targets_run_by(search, compared):
            by_target[name].append(compared)

    def rank(name: str, compared: Compared) -> tuple[bool, bool, int]:
        comes_to_a_changed_line = any(hit.startswith(f"{name}:") for hit in compared.counted.hits)
        is_large = compared.patch.profiled_calls > thresholds.CALLS_OF_A_LARGE_TEST
        return not comes_to_a_changed_line, is_large, compared.patch.profiled_calls if is_large else 0

    def has_more_calls(name: str) -> bool:
        counts = ((one.parent.of(name).inner_calls, one.patch.of(name).inner_calls) for one in by_target[name])
        return any(thresholds.MORE_CALLS.lies_between(*pair) for pair in counts)

    names = sorted(by_target, key=lambda name: not has_more_calls(name))
    ranked = [sorted(by_target[name], key=lambda compared: rank(name, compared)) for name in names]
    count = min(max(thresholds.LEAST_TESTS_TO_KEEP_CALLS_OF, len(names)), thresholds.MOST_KEPT_CALLS)
    firsts = {tests[0] for tests in ranked}
    # A test too large to profile is worth its time only where a function has no other.
    return [compared for compared in in_turns(ranked) if compared in firsts or not compared.patch.is_cut][:count]


def _candidates_in(search: Search, compared: Compared) -> list[_Candidate]:
    """Returns the most promising call of each changed function, and of each entry point."""
    candidates: dict[tuple[str, int], _Candidate] = {}
    for among_changed in (True, False):
        functions = _functions_for(search, compared, among_changed)
        is_the_same_look = not among_changed and functions <= search.changed.on_both_trees
        if is_the_same_look:
            return [one._replace(is_an_entry_point=one.spot.function in functions) for one in candidates.values()]
        if search.cap.is_reached or not functions:
            continue
        result = compared.sessions.on_one_tree(1, compared.test, Looking(functions, thresholds.MOST_CALLS_SEEN))
        best = {seen.function: seen for seen in sorted(result.reading if result else (), key=_promise)}
        for seen in best.values():
            spot = Spot(compared.test, seen.function, seen.number, among_changed)
            new = _Candidate(compared, spot, seen.changed, not among_changed, _promise(seen))
            # What the test calls itself on one tree may be inside a decorator on the other.
            twin = candidates.get((seen.function, seen.number))
            candidates[seen.function, seen.number] = twin._replace(is_an_entry_point=True) if twin else new
    return list(candidates.values())


def _functions_for(search: Search, compared: Compared, among_changed: bool) -> frozenset[str]:
    if among_changed:
        return search.changed.on_both_trees.intersection(_targets_run_by(search, compared))
    return compared.entry_points


def _promise(seen: Seen) -> tuple[float, ...]:
    slowness = int(seen.microseconds / thresholds.QUICK_CALL).bit_length()
    return seen.lines > 0, -slowness, min(seen.size, thresholds.TELLING_SIZE), seen.lines


def _best_candidates(search: Search, candidates: list[_Candidate]) -> list[_Candidate]:
    """Each changed function is in one call before any function has a second."""
    by_function: dict[str, list[_Candidate]] = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: candidate.promise, reverse=True):
        by_function[candidate.spot.function].append(candidate)
    ranked = in_turns(own[: thresholds.KEPT_CALLS_OF_A_FUNCTION] for own in by_function.values())
    needed, covered = [], set[str]()
    for candidate in ranked:
        if not candidate.changed <= covered:
            needed.append(candidate)
            covered |= candidate.changed
    count = min(max(thresholds.LEAST_KEPT_CALLS, len(needed)), thresholds.MOST_KEPT_CALLS)
    return list(dict.fromkeys([*needed, *ranked]))[:count]


def _keep(
    search: Search, compared: Compared, group: list[_Candidate], among_changed: bool, metrics: Sequence[str]
) -> list[KeptCall]:
    if search.cap.is_reached:
        return []
    meter = Keeping(_functions_for(search, compared, among_changed), [candidate.spot for candidate in group])
    kept = []
    for pair in compared.sessions.repeat(compared.test, meter, 1, at_once=not compared.counted.starts_a_process):
        for candidate in group:
            held = [side.reading.get(candidate.spot) for side in pair]
            if False in held:
                search.account.note_gap(candidate.changed, "no sandboxed fork of its tests could be made", *metrics)
            elif None in held:
                search.account.note_gap(candidate.changed, "its tests make other calls on the parent", *metrics)
            else:
                kept += _connected(candidate)
    return kept


def _kept_in_the_first_run(search: Search, compared: Compared) -> list[KeptCall]:
    kept = []
    for spot, is_held in compared.patch.kept_calls.items():
        if is_held and compared.parent.kept_calls.get(spot):
            is_an_entry_point = spot.function in compared.entry_points
            kept += _connected(_Candidate(compared, spot, frozenset([spot.function]), is_an_entry_point))
    return kept


def _connected(candidate: _Candidate) -> list[KeptCall]:
    """Returns the call, unless one of its two processes has not called in."""
    sessions, limit = candidate.compared.sessions, system.seconds() + _SECONDS_TO_CALL_IN
    labels = [(str(tree.folder), candidate.spot) for tree in sessions.trees]
    parent, patch = (sessions.caller(label, lambda: system.seconds() < limit) for label in labels)
    if not (parent and patch):
        return []
    function = candidate.spot.function
    return [KeptCall(candidate.compared, function, candidate.is_an_entry_point, candidate.changed, [parent, patch])]
