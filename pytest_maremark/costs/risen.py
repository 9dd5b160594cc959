"""The functions in which one call makes more calls on the patch than on the parent.

Such a rise is too small to block with a test's data, but it says where to enlarge. It need not be in a *target*, which
is a function that the patch changed or affects: a change to what an object holds shows in whatever copies or walks it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from pytest_maremark.record.events import Rise

from . import thresholds
from .changed_code import ChangedCode
from .comparing import Compared


class Risen(NamedTuple):
    compared: Compared
    function: str
    ratio: float
    """Each of its calls makes so many times the calls that it did on the parent."""


def risen_targets(changed: ChangedCode, tests: Iterable[Compared]) -> list[Risen]:
    """Returns the few targets that have risen most, each with the test that shows that best."""
    risen = []
    for compared in tests:
        risen += _risen_in(compared, changed.on_both_trees & compared.functions_run, thresholds.MORE_CALLS)
    return _most_risen_first(risen)[: thresholds.MOST_BUSIER_TARGETS]


def risen_unchanged_functions(changed: ChangedCode, tests: Iterable[Compared]) -> list[Risen]:
    """Returns the few other functions that have risen most, each with the test that shows that best."""
    risen = []
    for compared in tests:
        if compared.parent.is_cut or compared.patch.is_cut:
            continue
        unchanged = compared.patch.functions.keys() - changed.targets.keys()
        called_on_both = [
            name for name in unchanged if compared.parent.of(name).calls and compared.patch.of(name).calls
        ]
        risen += _risen_in(compared, called_on_both, thresholds.MORE_CALLS_IN_AN_UNCHANGED_FUNCTION)
    return _most_risen_first(risen)[: thresholds.MOST_UNCHANGED_FUNCTIONS]


def _risen_in(compared: Compared, functions: Iterable[str], least_rise: Rise) -> list[Risen]:
    risen = []
    for function in functions:
        before = compared.parent.of(function).calls_within_one
        after = compared.patch.of(function).calls_within_one
        if least_rise.lies_between(before, after):
            risen.append(Risen(compared, function, after / max(1, before)))
    return risen


def _most_risen_first(risen: Iterable[Risen]) -> list[Risen]:
    """Keeps each function once, where it has risen most."""
    best_by_function: dict[str, Risen] = {}
    for entry in sorted(risen, key=lambda entry: (-entry.ratio, entry.function)):
        best_by_function.setdefault(entry.function, entry)
    return list(best_by_function.values())
