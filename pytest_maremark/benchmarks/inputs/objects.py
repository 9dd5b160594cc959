"""Arguments that are ordinary objects, such as a dataclass or a data frame, and that a call may change."""

import contextlib
import copy
from typing import Any

from pytest_maremark.measuring.values.differences import first_difference
from pytest_maremark.measuring.values.outlines import Outliner
from pytest_maremark.measuring.values.plain_data import deep_state, shared_objects
from pytest_maremark.measuring.values.public_data import Reader
from pytest_maremark.record.events import Outline

from .arguments import Inputs

_OUTLINED_VALUES = 50_000


class ObjectGuard:
    """Keeps a copy of each from before the first call, since only that call shows whether one is needed."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._before: dict[int, tuple[Any, Outline, bytes]] = {}
        for index, argument in enumerate(inputs.arguments):
            if argument.needs_guard and not all(map(callable, shared_objects(argument.data))):
                with contextlib.suppress(Exception):  # a lock, a connection or a file cannot be copied
                    state = deep_state(argument.data)
                    self._before[index] = copy.deepcopy(argument.data), outline_of(argument.data), state

    def changed(self, *, works_in_place: bool) -> dict[int, Any]:
        """By position, the copies of those that changed. A cache filled on the way to a result is no change."""
        data = self._inputs.data
        return {
            index: pristine
            for index, (pristine, outline, state) in self._before.items()
            if (works_in_place and deep_state(data[index]) != state)
            or first_difference([outline], [outline_of(data[index])])
        }


def outline_of(value: object) -> Outline:
    return Outliner(Reader("\0"), _OUTLINED_VALUES).add("", value, "value").outline
