"""The functions that the patch left alone, and that make more calls all the same.

A change to what an object holds shows in whatever copies or walks that object. The rise is too small to block with a
test's data, but it says where to enlarge.
"""

from collections.abc import Iterable
from typing import NamedTuple

from . import thresholds
from .changed_code import ChangedCode
from .comparing import Compared


class Risen(NamedTuple):
    compared: Compared
    function: str
    ratio: float
    """Each of its calls makes so many times the calls that it did on the parent."""


def risen_functions(changed: ChangedCode, tests: Iterable[Compared]) -> list[Risen]:
    """Returns the few that have risen most, each with the test that shows that best."""
    risen = []
    for compared in tests:
        if compared.parent.is_cut or compared.patch.is_cut:
            continue
        for function, after in compared.patch.functions.items():
            before = compared.parent.of(function)
            if function in changed.targets or not (before.calls and after.calls):
                continue
            calls_before = before.inner_calls / before.calls
            calls_after = after.inner_calls / after.calls
            if thresholds.MORE_CALLS_IN_AN_UNCHANGED_FUNCTION.lies_between(calls_before, calls_after):
                risen.append(Risen(compared, function, calls_after / max(1, calls_before)))
    best_by_function = {entry.function: entry for entry in sorted(risen, key=lambda entry: entry.ratio)}
    most_risen_first = sorted(best_by_function.values(), key=lambda entry: (-entry.ratio, entry.function))
    return most_risen_first[: thresholds.MOST_UNCHANGED_FUNCTIONS]
