"""The two ways in which failed tests are run again: alone, and in the order in which they failed."""

from collections.abc import Callable, Sequence

from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.comparison.patch_tests import PatchTests
from pytest_maremark.session.job import Repeat, module_of

from .repeats import Way


def plan_a_repeat(
    tests: PatchTests, failed: Sequence[str], way: Way, reorder: Callable[[list[str]], list[str]] = list
) -> Repeat:
    """Returns what one session has to run in order to repeat these failed tests.

    Alone, it runs just them, and collects just their modules. In order, it runs each after all that came before it in
    the process in which it first failed. `reorder` is applied to what such a process ran, before that is cut short.
    """
    if way == "alone":
        modules = sorted({module_of(test) for test in failed})
        return Repeat(sequences=[list(failed)], modules=modules)
    remaining = set(failed)
    sequences = []
    for journal in tests.journals:
        failed_here = remaining.intersection(journal.failed)
        remaining -= failed_here
        sequences += journal.sequences_up_to(failed_here, reorder)
    return Repeat(sequences=sequences)


def in_the_parents_order(comparison: Comparison, sequence: list[str]) -> list[str]:
    """Puts the tests of edited modules back into the parent's order, and leaves all others in their places.

    Where the patch has moved tests within a module, that move is one of its changes, so the parent goes without.
    """
    trees = comparison.trees
    edited_modules = {trees.id_of(path) for path in trees.parent.differing(trees.patch)}
    position_on_the_parent = {}
    for position, test in enumerate(comparison.parent.collected.plan.tests):
        if module_of(test) in edited_modules:
            position_on_the_parent[test] = position

    places = [place for place, test in enumerate(sequence) if test in position_on_the_parent]
    movable_tests = [sequence[place] for place in places]
    movable_tests.sort(key=lambda test: position_on_the_parent[test])
    reordered = list(sequence)
    for place, test in zip(places, movable_tests, strict=True):
        reordered[place] = test
    return reordered
