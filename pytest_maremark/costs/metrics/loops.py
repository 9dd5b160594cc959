"""Loops of look-ups: what makes one sure, how it is put in words, and whether one that no pair of runs shows is new.

A loop is a *sighting* (`../inside/sends/records.py`) of one kind of look-up, by the same lines, for several keys. The
user's run has seen them all. Where the same test can run on both trees, `sends.py` compares its counts. The others are
mostly in new tests, and `new_loops` judges them:

1. The patch must have a part in the loop. One of the lines that lead to it is new, or a changed line names the
   attribute that it loads, or the parent has another version of its test.
2. Nothing may show that the loop is old: a test that runs no changed code, or one of the parent's own tests.
3. It must be sure that one call repeats the look-up, and not the test.

Where the parent's tests cannot run, as on a database with the patch's schema, the first step's evidence decides.
"""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from pytest_maremark.costs import thresholds
from pytest_maremark.costs.ids import path_in
from pytest_maremark.costs.inside.sends.records import Counts, Sighting
from pytest_maremark.costs.leads import Search
from pytest_maremark.costs.sides import PARENT, PATCH
from pytest_maremark.record.text import clip


class Seen(NamedTuple):
    """A sighting with the test that has it."""

    test: str
    sighting: Sighting


def in_words(search: Search, loop: Sighting, times: int) -> list[str]:
    """Returns what is repeated, where the loop is, and how such a loop is usually avoided."""
    lines = [f"{times:,} times: {clip(loop.shape, thresholds.MOST_CHARACTERS_OF_A_SHAPE)}"]
    loop_line = search.loop_lines.around(loop.path)
    if loop_line:
        lines.append(f"in the loop at {path_in(loop_line.place.function)}:{loop_line.place.line}")
    if loop.attribute:
        lines.append(f"it loads {loop.attribute} for each row; the usual remedy is {loop.remedy}")
        search.public.add(lines[-1])  # It holds only names from the project's models.
    return lines


def follows_the_data(search: Search, loop: Sighting) -> bool:
    loop_line = search.loop_lines.around(loop.path)
    # A mapper loads an attribute for each row of a result, whichever loop is around the library that asks for it.
    return loop_line is None or loop_line.follows_the_data or bool(loop.attribute and loop_line.depth)


def is_sure(search: Search, loop: Sighting, exact_counts: Counts | None) -> bool:
    """The user's run may take a test's own loop for the project's. The source or an exact count must rule that out."""
    if search.loop_lines.around(loop.path):
        return True
    return exact_counts is not None and any(exact.label == loop.label for exact in exact_counts.loops)


def is_sent_in(counts: Counts, loop: Sighting) -> bool:
    return any(loop.is_of(send) for send in counts.total)


def new_loops(search: Search, metric: str, least_keys: float) -> Iterator[list[Seen]]:
    """Yields the sightings of each new loop that no compared test shows, with the largest first."""
    suspects = []
    for sightings in _sightings_by_label(search, metric).values():
        sightings.sort(key=lambda seen: -seen.sighting.times)
        if sightings[0].sighting.times >= least_keys and not _is_settled(search, sightings):
            suspects.append(sightings)
    suspects.sort(key=lambda sightings: not _points_at_the_patch(search, sightings))

    on_the_parent = ask_the_parent(search, suspects)
    new = [sightings for sightings in suspects if _is_new(search, sightings, on_the_parent)]

    unsure = [largest.test for largest, *_ in new if not is_sure(search, largest.sighting, None)]
    on_the_patch = search.alone.counts(PATCH, unsure[: thresholds.MOST_BLOCKING_LEADS])
    for sightings in new:
        test, loop = sightings[0]
        if is_sure(search, loop, on_the_patch.get(test)):
            yield sightings


def ask_the_parent(search: Search, suspects: Iterable[Sequence[Seen]]) -> dict[str, Counts]:
    """Runs those of the parent's own tests that would show each suspect to be old, the likeliest of each first."""
    rounds = zip_longest(*(_parents_tests_for(search, sightings) for sightings in suspects))
    tests = dict.fromkeys(test for one_of_each in rounds for test in one_of_each if test)
    return search.alone.counts(PARENT, list(tests)[: thresholds.MOST_TESTS_FOR_PLACES])


def _sightings_by_label(search: Search, metric: str) -> dict[str, list[Seen]]:
    sightings = defaultdict(list)
    for counted in search.counted.values():
        for loop in counted.sent.loops:
            if loop.metric == metric and follows_the_data(search, loop):
                sightings[loop.label].append(Seen(counted.test, loop))
    return sightings


def _is_settled(search: Search, sightings: Sequence[Seen]) -> bool:
    """Whether the loop needs no further run: a pair has judged it, or the user's run shows that it is old."""
    for test, loop in sightings:
        counted = search.counted[test]
        is_untouched = (
            counted.is_unedited and not counted.changes and not _points_at_the_patch(search, [Seen(test, loop)])
        )
        compared = search.comparing.compared.get(test)
        if is_untouched or (compared and is_sent_in(compared.patch.counts, loop)):
            return True
    if _points_at_the_patch(search, sightings):
        return False
    return not any(_is_edited(search, test) and search.counted[test].changes for test, _ in sightings)


def _is_edited(search: Search, test: str) -> bool:
    """Whether the parent has a test of this name which could not be compared, such as another version of it."""
    return test in search.comparing.parents_tests and test in search.comparing.unfit


def _points_at_the_patch(search: Search, sightings: Iterable[Seen]) -> bool:
    """Whether the patch itself shows its part in the loop."""
    text = search.changed_text
    for test, loop in sightings:
        if loop.attribute:
            _, _, name = loop.attribute.rpartition(".")
            is_named = name in text.names and bool(search.counted[test].changes)
            if is_named or text.has_a_new_line(loop.path):
                return True
            continue
        # A look-up that is written out loops in the same way for every caller, so a new caller does not make it new.
        loop_line = search.loop_lines.around(loop.path)
        if text.has_a_new_line(loop.path[: loop_line.depth + 1] if loop_line else loop.path):
            return True
        if loop_line and text.has_a_new_line([loop_line.place]):
            return True
    return False


def _parents_tests_for(search: Search, sightings: Sequence[Seen]) -> list[str]:
    """Returns the parent's versions of the loop's tests, or else some that the patch removes or renames."""
    tests = list(dict.fromkeys(seen.test for seen in sightings))
    own_versions = [test for test in tests if test in search.comparing.parents_tests]
    if own_versions:
        return own_versions[: thresholds.PARENTS_TESTS_FOR_A_LOOP]
    removed = sorted(search.comparing.removed_tests)
    return difflib.get_close_matches(tests[0], removed, thresholds.REMOVED_TESTS_FOR_A_LOOP, cutoff=0)


def _is_new(search: Search, sightings: Sequence[Seen], on_the_parent: Mapping[str, Counts]) -> bool:
    loop = sightings[0].sighting
    for test in on_the_parent.keys() & _parents_tests_for(search, sightings):
        # Another test's loop is this one only if it has the same sender, or the patch may have renamed that.
        may_have_moved = test in search.counted or loop.place.function in search.changed.functions
        for old in on_the_parent[test].loops:
            if old.shape == loop.shape and (may_have_moved or old.place.function == loop.place.function):
                return False
    for compared in search.compared:
        if any(_has_become(old, loop, compared.patch.counts) for old in compared.parent.counts.loops):
            return False
    if _points_at_the_patch(search, sightings):
        return True
    # The parent's version of the test had rows to go through, and did without this look-up.
    own_versions = [on_the_parent[test] for test, _ in sightings if test in on_the_parent]
    sends_it = any(send.shape == loop.shape for counts in own_versions for send in counts.total)
    return not sends_it and any(max(counts.rows.values(), default=0) > 1 for counts in own_versions)


def _has_become(old: Sighting, loop: Sighting, patch_counts: Counts) -> bool:
    """Whether a loop of the parent's is this one: it is in the same function, or has left the place where it was."""
    if old.shape != loop.shape:
        return False
    is_still_there = any(send.function == old.place.function for send in patch_counts.total)
    return old.place.function == loop.place.function or not is_still_there
