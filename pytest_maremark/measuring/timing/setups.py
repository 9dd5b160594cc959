"""A setup that is to come before each call, as asv's does, and the evidence on which a costly one is left out."""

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

_COSTLY_FROM_S, _QUICK_S = 0.001, 0.05
_DWARFS_THE_CALL = 10
"""After a setup that takes this many times as long, a call is mostly the filling of the processor's caches."""
_WARM_CALL_NS = 1000
"""A call that takes about this long can be many times slower from cold caches alone."""
_COLD_CACHES_NS = 200_000
"""By about this much, any call is slower after other work than after itself."""
_OUTLINED_VALUES, _MOST_REFERENCES = 100_000, 50_000_000
_CODE, _FLAT = (type, ModuleType, FunctionType), (str, bytes, bytearray, array.array, dict)


@dataclass
class Setup:
    redo: Callable[[], object]
    """Does nothing the first time, since the first call has had its setup."""
    call: "functools.partial[Any]"
    is_asked_for: bool = False
    """The benchmark says that each call needs it."""
    is_left_out: bool = False

    def __call__(self) -> None:
        if not self.is_left_out:
            self.redo()

    def can_be_left_out(self, runner: Runner) -> bool:
        """Whether it is costly, and a call after a call is seen to do what a call after the setup does."""
        if self.is_asked_for or not system.CAN_FORK:
            return False
        began = system.seconds()
        batch = runner.run(1)
        call_s = batch.elapsed_ns / 1e9
        setup_s = system.seconds() - began - call_s
        if setup_s < min(max(_COSTLY_FROM_S, call_s / 2), _DWARFS_THE_CALL * call_s):
            return False
        batches = [batch, *(runner.run(1) for _ in range(2 if setup_s < _QUICK_S else 0))]
        least_ns = min(batch.elapsed_ns - batch.preempted_ns for batch in batches)
        self.redo()
        # In a fork, since a call that lacks its setup may raise or hang.
        job = functools.partial(self._time_without_it, runner)
        with contextlib.closing(Child(job, 3 + 50 * call_s)) as child, contextlib.suppress(WorkerFailed):
            return bool(child.ask(None) >= max(1, least_ns / 10 - _WARM_CALL_NS, 0.7 * least_ns - _COLD_CACHES_NS))
        return False

    def _time_without_it(self, runner: Runner, _: None) -> int:
        """Returns 0 if a call changes the data, touches a file, or runs other lines the second time."""
        self.is_left_out, before, system_calls = True, self._outline(), system.reads_and_writes()
        held = self._count_held()
        first, second = ((lines_run_by(self.call), self._count_held()) for _ in range(2))
        # A call may fill a cache, but not use anything up. Asking is two reads itself.
        if first != second or first[1] < held or system.reads_and_writes() - system_calls > 2:
            return 0
        if first_difference([before], [self._outline()]):
            return 0
        return min(runner.run(1).elapsed_ns for _ in range(2))

    def _count_held(self) -> int:
        """Counts the references and bytes in all that the setup may have made, under any name and in its module too."""
        level: list[Any] = [self.call.args, getattr(self.call.func, "__self__", None)]
        level += [value for name, value in getattr(self.call.func, "__globals__", {}).items() if name[:2] != "__"]
        seen, count = set[int](), 0
        while level and count < _MOST_REFERENCES:
            new = {id(thing): thing for thing in level if id(thing) not in seen and not isinstance(thing, _CODE)}
            seen.update(new)
            level = gc.get_referents(*new.values())
            count += len(level) + sum(len(thing) for thing in new.values() if type(thing) in _FLAT)
        return count

    def _outline(self) -> Outline:
        """Of the arguments, and of all that the setup left on the instance, also under private names."""
        made = getattr(getattr(self.call.func, "__self__", None), "__dict__", {})
        return Outliner(Reader("\0"), _OUTLINED_VALUES).add("", [self.call.args, made], "value").outline
