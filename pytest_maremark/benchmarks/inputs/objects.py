"""Arguments that are ordinary objects, such as a dataclass or a data frame, and that a call may change.

The usual copy of an argument has its own containers and arrays, but shares all other objects with the original.
`ObjectGuard` finds the arguments for which that is not enough.

An *outline* is a small summary of a value's public data (see `measuring/values/outlines.py`). An argument *needs a
guard* unless the test's `Workload` clones it, or asks that several calls share it.
"""

import contextlib
import copy
from typing import Any, NamedTuple

from pytest_maremark.measuring.values.differences import first_difference
from pytest_maremark.measuring.values.outlines import Outliner
from pytest_maremark.measuring.values.plain_data import deep_state, shared_objects
from pytest_maremark.measuring.values.public_data import Reader
from pytest_maremark.record.events import Outline

from .arguments import Inputs

_MAX_OUTLINED_VALUES = 50_000
"""An outline reads at most this many values of one object, which bounds the time that it takes."""

_NO_TREE = "\0"
"""A reader masks the path of its tree. These outlines stay in one process, so it gets a text that is no path."""


class _SavedArgument(NamedTuple):
    """An argument as it was before the first call."""

    pristine: Any
    outline: Outline
    """This summarises its public data."""
    digest: bytes
    """This covers its private attributes too."""


class ObjectGuard:
    """Keeps a deep copy of each such argument from before the first call, which alone shows whether it is needed."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._saved: dict[int, _SavedArgument] = {}
        for position, argument in enumerate(inputs.arguments):
            if argument.needs_guard and _holds_ordinary_objects(argument.data):
                with contextlib.suppress(Exception):  # A lock, a connection or a file cannot be copied.
                    digest = deep_state(argument.data)
                    pristine = copy.deepcopy(argument.data)
                    self._saved[position] = _SavedArgument(pristine, outline_of(argument.data), digest)

    def pristine_copies_of_changed(self, *, works_in_place: bool) -> dict[int, Any]:
        """Returns, by position, the saved copy of each argument that has changed.

        A private cache that is filled on the way to a result is no change. So private attributes count only for a
        function that works in place.
        """
        current_data = self._inputs.data
        copies = {}
        for position, saved in self._saved.items():
            data = current_data[position]
            was_worked_on = works_in_place and deep_state(data) != saved.digest
            if was_worked_on or differs_from_outline(data, saved.outline):
                copies[position] = saved.pristine
        return copies


def _holds_ordinary_objects(data: object) -> bool:
    """Says whether the usual copy would share anything with the original, apart from functions and other callables."""
    return not all(callable(shared) for shared in shared_objects(data))


def outline_of(value: object) -> Outline:
    """Returns a summary of the value's public data as it is at this moment."""
    outliner = Outliner(Reader(_NO_TREE), _MAX_OUTLINED_VALUES)
    return outliner.add("", value, "value").outline


def differs_from_outline(value: object, earlier_outline: Outline) -> bool:
    return bool(first_difference([earlier_outline], [outline_of(value)]))
