"""A setup that is to come before each call, as asv's does, and the evidence on which a costly one is left out.

Such a setup can take far longer than the call, and many calls do not need it. To find out, a fork makes several calls
with no setup between them. The setup is left out only if those calls run the same lines, leave the data as it was, use
nothing up, touch no file, and are not suspiciously quick.

A *runner* times batches of the call. The *captured state* is the data that the call can reach, through its arguments,
its instance or its module.
"""

import array
import contextlib
import functools
import gc
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from pytest_maremark import system
from pytest_maremark.measuring.values.differences import first_difference
from pytest_maremark.measuring.values.outlines import Outliner
from pytest_maremark.measuring.values.public_data import Reader
from pytest_maremark.record.events import Outline

from .loop import Runner
from .outcomes import WorkerFailed
from .subprocesses import Child
from .yardsticks import lines_run_by

_COSTLY_FROM_S = 0.001
"""A setup is worth leaving out if it takes this long, and also `_COSTLY_SHARE` of the call's time."""
_COSTLY_SHARE = 0.5
_DWARFS_THE_CALL = 10
"""After a setup that takes this many times as long, a call is mostly the filling of the processor's caches."""
_QUICK_SETUP_S = 0.05
"""A setup that takes less than this is cheap enough for the call after it to be timed more than once."""
_READINGS_WITH_A_QUICK_SETUP = 3
"""The call is then timed this often, and its least time counts."""
_READINGS_WITHOUT_SETUP = 2
"""In the fork, the call is timed this often, and its least time counts."""

_MOST_SPEED_UP = 10
"""Warm caches alone may make a short call this many times as fast. A call that gains more is skipping work."""
_WARM_CALL_NS = 1000
"""That bound is eased by this much, since a call of about this time can be many times slower from cold caches alone."""
_LEAST_SHARE_OF_TIME = 0.7
"""A long call, to which the caches matter little, must still take this share of its time."""
_COLD_CACHES_NS = 200_000
"""That bound is eased by this much, since any call is about so much slower after other work than after itself."""

_LEAST_TIMEOUT_S = 3
"""The fork gets this long, and the time of `_TIMEOUT_IN_CALLS` calls, before it counts as hung."""
_TIMEOUT_IN_CALLS = 50
"""This allows for the few calls that the fork makes, two of which are slowed by counting their lines."""
_READS_OF_ASKING = 2
"""`system.reads_and_writes` makes this many reads itself."""
_OUTLINED_VALUES = 100_000
"""The outline of the data ends after this many values, to bound its cost."""
_MOST_REFERENCES = 50_000_000
"""The count of the captured state ends once it is this large, to bound its cost."""
_NO_TREE = "\0"
"""No path holds this text, so a `Reader` with it as its tree finds nothing to replace."""

_CODE_TYPES = (type, ModuleType, FunctionType)
"""The count of the captured state does not enter these, since they lead to the whole interpreter."""
_TYPES_WITH_UNSEEN_ITEMS = (str, bytes, bytearray, array.array, dict)
"""The garbage collector does not list all that these hold, so their lengths are counted too."""


@dataclass
class Setup:
    """A benchmark's setup. Calling this object runs it again, unless it is left out."""

    redo: Callable[[], object]
    """Runs the setup again. It does nothing the first time, since the first call has had its setup."""
    call: "functools.partial[Any]"
    """The timed call, with its arguments."""
    is_asked_for: bool = False
    """Whether the benchmark says that each call needs the setup."""
    is_left_out: bool = False

    def __call__(self) -> None:
        if not self.is_left_out:
            self.redo()

    def can_be_left_out(self, runner: Runner) -> bool:
        """Whether the setup is costly, and a call after a call is seen to do what a call after the setup does."""
        if self.is_asked_for or not system.CAN_FORK:
            return False
        began = system.seconds()
        batches = [runner.run(1)]
        call_s = batches[0].elapsed_ns / 1e9
        setup_s = system.seconds() - began - call_s
        if not _is_costly(setup_s, call_s):
            return False

        if setup_s < _QUICK_SETUP_S:
            while len(batches) < _READINGS_WITH_A_QUICK_SETUP:
                batches.append(runner.run(1))
        with_setup_ns = min(batch.elapsed_ns - batch.preempted_ns for batch in batches)

        self.redo()
        # The trial runs in a fork, since a call that lacks its setup may raise or hang.
        job = functools.partial(self._time_without_setup, runner)
        timeout_s = _LEAST_TIMEOUT_S + _TIMEOUT_IN_CALLS * call_s
        with contextlib.closing(Child(job, timeout_s)) as child:
            try:
                without_setup_ns: int = child.ask(None)
            except WorkerFailed:
                return False
        return without_setup_ns >= _least_plausible_ns(with_setup_ns)

    def _time_without_setup(self, runner: Runner, _request: None) -> int:
        """Runs in the fork, and returns the nanoseconds of a call that follows another with no setup between.

        It returns 0 if a call changes the data, touches a file, or runs other lines the second time.
        """
        self.is_left_out = True
        outline_before = self._outline()
        system_calls_before = system.reads_and_writes()
        size_before = self._size_of_captured_state()

        first_lines = lines_run_by(self.call)
        size_after_first = self._size_of_captured_state()
        second_lines = lines_run_by(self.call)
        size_after_second = self._size_of_captured_state()

        if first_lines != second_lines or size_after_first != size_after_second:
            return 0
        if size_after_first < size_before:  # A call may fill a cache, but it may not use anything up.
            return 0
        if system.reads_and_writes() - system_calls_before > _READS_OF_ASKING:
            return 0
        if first_difference([outline_before], [self._outline()]):
            return 0
        return min(runner.run(1).elapsed_ns for _ in range(_READINGS_WITHOUT_SETUP))

    def _size_of_captured_state(self) -> int:
        """Counts the references and bytes in all that the setup may have made, under any name and in its module too."""
        function = self.call.func
        level: list[Any] = [self.call.args, getattr(function, "__self__", None)]
        for name, value in getattr(function, "__globals__", {}).items():
            if not name.startswith("__"):
                level.append(value)

        seen: set[int] = set()
        size = 0
        while level and size < _MOST_REFERENCES:
            unseen = {}
            for value in level:
                if id(value) not in seen and not isinstance(value, _CODE_TYPES):
                    unseen[id(value)] = value
            seen.update(unseen)
            level = gc.get_referents(*unseen.values())
            size += len(level)
            size += sum(len(value) for value in unseen.values() if type(value) in _TYPES_WITH_UNSEEN_ITEMS)
        return size

    def _outline(self) -> Outline:
        """Returns an outline of the arguments, and of all that the setup left on the instance, private or not.

        An outline is a small summary of data. Comparing two of them shows whether the calls between changed any.
        """
        instance = getattr(self.call.func, "__self__", None)
        attributes = getattr(instance, "__dict__", {})
        outliner = Outliner(Reader(_NO_TREE), _OUTLINED_VALUES)
        return outliner.add(name="", value=[self.call.args, attributes], column="value").outline


def _is_costly(setup_s: float, call_s: float) -> bool:
    """Whether a setup wastes much time, or distorts the time of the call after it."""
    wastes_time = setup_s >= max(_COSTLY_FROM_S, _COSTLY_SHARE * call_s)
    dwarfs_the_call = setup_s >= _DWARFS_THE_CALL * call_s
    return wastes_time or dwarfs_the_call


def _least_plausible_ns(with_setup_ns: int) -> float:
    """Returns the least time in which a call without its setup can be believed to do the same work. It is above 0."""
    for_a_short_call = with_setup_ns / _MOST_SPEED_UP - _WARM_CALL_NS
    for_a_long_call = _LEAST_SHARE_OF_TIME * with_setup_ns - _COLD_CACHES_NS
    return max(1, for_a_short_call, for_a_long_call)
