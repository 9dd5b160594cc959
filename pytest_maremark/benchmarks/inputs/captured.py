"""The input that a timed function finds by itself, as `lambda: sort(items)` finds `items`.

We take a snapshot of each value that the function captures, before its first call. A value that the call changes is
then one of three things:

- It is input, which is put back before every call.
- It is a tally, such as a counter or a list of results. It goes on counting, since the test may compare it with a mock
  or a database that we cannot put back. It is known by changing again, in the same mild way, in a second call.
- It is a private cache, filled on the way to a result. It stays filled, as it does in an argument.

So a value gets its role in up to three steps. `note_call` finds what is plainly input after an untimed call. `settle`
makes the second call, before timing begins. `note_batch` turns a tally into input if its growth slows the calls.
"""

import enum
import sys
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .discovery import Capture, captures_of, file_of_class
from .parts import CannotBePutBack, Change
from .snapshots import Snapshot

_MAX_COUNTERS = 8
"""A call that replaces more single values than this in one captured value is working on data, and is not counting."""

_SLOWDOWN_OF_GROWING_INPUT = 3
"""A growing tally is input after all if calls come to take this many times as long as in the quickest batch."""

_SLOW_BATCHES_IN_A_ROW = 3
"""That slowdown must show in this many batches in a row, so that one disturbed batch does not count."""

_ADVICE = "make it inside the timed function, or pass a Workload with prepare= as an argument"


@dataclass(frozen=True)
class Sources:
    """Tells the test's code and the project's classes from those of libraries."""

    test_file: str = ""
    packages: frozenset[str] = frozenset()
    """These are the project's top-level names. They count as the project's even where it is installed."""

    def is_test_code(self, file: str) -> bool:
        is_the_test_file = bool(file) and file == self.test_file
        return is_the_test_file or file.endswith("conftest.py")

    def is_project_class(self, cls: type) -> bool:
        """Says whether the project or its tests define the class, and not Python, this plugin or a library."""
        package = _top_level_name(str(cls.__module__))
        if package in sys.stdlib_module_names or package == _top_level_name(__name__):
            return False
        file = file_of_class(cls)
        is_installed = "-packages" in file or file.startswith(sysconfig.get_path("stdlib"))
        return package in self.packages or not is_installed


def _top_level_name(module_name: str) -> str:
    return module_name.partition(".")[0]


class Role(enum.Enum):
    """What the calls so far have shown a captured value to be."""

    UNCHANGED = enum.auto()
    """No call has changed it, or only as a cache."""
    UNDECIDED = enum.auto()
    """A call has changed it mildly, and a second call must tell whether it is input or a tally."""
    INPUT = enum.auto()
    TALLY = enum.auto()


@dataclass
class _WatchedValue:
    """A captured value, with its state from before the first call."""

    capture: Capture
    snapshot: Snapshot
    role: Role = Role.UNCHANGED
    grows: bool = False
    """The second call added items to it."""
    is_read: bool = False
    """Some function that captures it may do more than add to it."""
    capture_count: int = 0
    """It is watched for as long as this is above zero."""

    def update_role(self, *, has_a_result: bool) -> None:
        """Draws what conclusion it can from the value's state after an untimed call."""
        if self.role in (Role.INPUT, Role.TALLY):
            return
        change = self.snapshot.change()
        if not change:
            return
        if _is_work_on_data(change):
            self.role = Role.INPUT
        elif self._is_a_cache(has_a_result):
            return
        elif change.extends_data and self.is_read:
            self.role = Role.INPUT  # Each call would have more to read than the one before.
        else:
            self.role = Role.UNDECIDED

    def _is_a_cache(self, has_a_result: bool) -> bool:
        """Says whether a mild change is to be left alone."""
        if self.snapshot.holds_a_connection:
            return True  # What an object keeps beside a connection must agree with the other end.
        return has_a_result and not self.snapshot.public_change()

    def put_back(self) -> None:
        try:
            self.snapshot.put_back()
        except CannotBePutBack as error:
            name = self.capture.name
            raise CannotBePutBack(
                f"the timed function {error} (`{name}`), so only its first call would do the work; {_ADVICE}"
            ) from None


def _is_work_on_data(change: Change) -> bool:
    """Says whether a change is more than a tally or a cache would show."""
    return change.loses_data or change.overwritten > _MAX_COUNTERS


class CapturedState:
    """The captured values of all implementations of one benchmark, which may share some of them."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.last_called: CapturedBy | None = None
        self._values_by_key: dict[object, _WatchedValue] = {}

    def watch(self, function: Callable[..., Any], arguments: Sequence[Any]) -> "CapturedBy":
        """Saves what the function captures, and what any function among its arguments does.

        This must come before the function's first call.
        """
        values = []
        for capture in captures_of(function, arguments, self.sources.is_test_code):
            if capture.key not in self._values_by_key:
                self._values_by_key[capture.key] = _WatchedValue(capture, self.take_snapshot(capture))
            value = self._values_by_key[capture.key]
            value.capture_count += 1
            if capture.may_be_read:
                value.is_read = True
            values.append(value)
        return CapturedBy(self, function, arguments, values)

    def take_snapshot(self, capture: Capture) -> Snapshot:
        return Snapshot(capture.target, self.sources.is_project_class)

    def note_call(self, called: "CapturedBy", *, has_a_result: bool) -> None:
        """Updates the roles of all values, and not only the called function's, since two names may be one list."""
        self.last_called = called
        for value in self._values_by_key.values():
            value.update_role(has_a_result=has_a_result)

    def release(self, values: list[_WatchedValue]) -> None:
        """Stops watching those of the values that no other implementation captures."""
        for value in values:
            value.capture_count -= 1
        self._values_by_key = {key: value for key, value in self._values_by_key.items() if value.capture_count}

    @property
    def was_changed(self) -> bool:
        return any(value.role is not Role.UNCHANGED for value in self._values_by_key.values())


class CapturedBy:
    """The values of a `CapturedState` that one implementation captures."""

    def __init__(
        self, state: CapturedState, function: Callable[..., Any], arguments: Sequence[Any], values: list[_WatchedValue]
    ) -> None:
        self._state = state
        self._function = function
        self._arguments = arguments
        self._values = values
        self._is_settled = False
        self._quickest_call_ns = float("inf")
        self._slow_batches_in_a_row = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles no snapshots, since a spawned process has other objects and must take its own."""
        return _watch_anew, (self._state.sources, self._function, self._arguments)

    def forget(self) -> None:
        """Drops the snapshots. A tuning tries many candidates, and must not keep the buffers of them all."""
        self._state.release(self._values)

    def _values_with_role(self, role: Role) -> list[_WatchedValue]:
        return [value for value in self._values if value.role is role]

    @property
    def has_input(self) -> bool:
        """Says whether anything must be put back between two calls."""
        return bool(self._values_with_role(Role.INPUT))

    def put_back(self) -> None:
        """Gives all captured input the state that it had before the first call."""
        for value in self._values_with_role(Role.INPUT):
            value.put_back()

    def put_back_for(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        """Puts back only the input that `function`, from a later run of the test, captures too.

        Such input is a global, for example, or a fixture of wider scope.
        """
        later_captures = captures_of(function, arguments, self._state.sources.is_test_code)
        later_ids = {id(capture.current_value()) for capture in later_captures}
        for value in self._values_with_role(Role.INPUT):
            if id(value.capture.current_value()) in later_ids:
                value.put_back()

    def note_call(self, *, has_a_result: bool) -> None:
        """Updates the roles by what an untimed call has changed, unless they are already settled."""
        if not self._is_settled:
            self._state.note_call(self, has_a_result=has_a_result)

    def settle(self, call: Callable[[], bool], *, has_a_result: bool, was_called_here: bool) -> None:
        """Tells tallies from input, before the first timed call.

        `call` makes an untimed call, and returns whether it succeeded. `was_called_here` is false if the function's
        first call was made in another process, so that its changes were not seen.
        """
        if self._is_settled or not self._values:
            return
        self._is_settled = True
        # The second call must directly follow a call of the same function, in this process.
        has_undecided = bool(self._values_with_role(Role.UNDECIDED))
        was_called_last = self._state.last_called is self
        if not was_called_here or (has_undecided and not was_called_last):
            self.put_back()
            call()
            self._state.note_call(self, has_a_result=has_a_result)
        undecided = self._values_with_role(Role.UNDECIDED)
        if undecided:
            self._decide_by_second_call(undecided, call)

    def _decide_by_second_call(self, undecided: list[_WatchedValue], call: Callable[[], bool]) -> None:
        """Takes each value that changes mildly once more for a tally, and the others for input."""
        snapshots = [self._state.take_snapshot(value.capture) for value in undecided]
        # Nothing is put back for this call. What only counts the work on an input then stands still, and is input too.
        has_succeeded = call()
        if not has_succeeded and self.has_input:
            # The function refuses an input that has been used, and did not get as far as its tallies.
            self.put_back()
            has_succeeded = call()
        for value, snapshot in zip(undecided, snapshots, strict=True):
            change = snapshot.change()
            value.grows = change.added > 0
            has_changed_mildly = bool(change) and not _is_work_on_data(change)
            value.role = Role.TALLY if has_succeeded and has_changed_mildly else Role.INPUT

    def note_batch(self, call_ns: float) -> None:
        """Takes the time of one call in a timed batch. If the calls keep being slow, growing tallies become input."""
        self._quickest_call_ns = min(self._quickest_call_ns, max(call_ns, 1))
        if call_ns > _SLOWDOWN_OF_GROWING_INPUT * self._quickest_call_ns:
            self._slow_batches_in_a_row += 1
        else:
            self._slow_batches_in_a_row = 0
        if self._slow_batches_in_a_row >= _SLOW_BATCHES_IN_A_ROW:
            for value in self._values_with_role(Role.TALLY):
                if value.grows:
                    value.role = Role.INPUT


def _watch_anew(sources: Sources, function: Callable[..., Any], arguments: Sequence[Any]) -> CapturedBy:
    return CapturedState(sources).watch(function, arguments)
