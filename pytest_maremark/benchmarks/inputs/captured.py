"""The input that a timed function finds by itself, as `lambda: sort(items)` finds `items`.

A function holds state in its closure, its defaults, a partial, its object, and the globals of the test's module.
We take an image of each such value before the first call. A value that the call changes is then one of three things:

- input, which is put back before every call;
- a tally, such as a counter or a list of results. It goes on counting, since the test may compare it with a mock or
  a database that we cannot put back. It is known by changing again, in the same mild way, in a second call;
- a private cache, filled on the way to a result, which stays as it does in an argument.
"""

import contextlib
import dis
import enum
import functools
import itertools
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_maremark.benchmarks.implementations import Implementation, Stateful
from pytest_maremark.session.codes import codes_in

from .snapshots import CannotBePutBack, Change, Image, Variable

_MOST_COUNTERS = 8
"""A call that replaces more single values than this in one place is working on data."""
_SLOWDOWN_OF_A_PILE, _BATCHES_IN_A_ROW = 3, 3
"""A growing tally is input after all if calls come to take so many times as long, in so many batches in a row."""
_ADVICE = "make it inside the timed function, or pass a Workload with prepare= as an argument"


@dataclass(frozen=True)
class Sources:
    """Where the test's own code lies, and the project's."""

    test_file: str = ""
    packages: frozenset[str] = frozenset()
    """The project's top-level names, which count even where it is installed."""

    def is_test_code(self, file: str) -> bool:
        return (bool(file) and file == self.test_file) or file.endswith("conftest.py")

    def is_own_class(self, kind: type) -> bool:
        package = str(kind.__module__).partition(".")[0]
        if package in sys.stdlib_module_names or package == __name__.partition(".")[0]:
            return False
        file = _file_of(kind)
        is_installed = "-packages" in file or file.startswith(sysconfig.get_path("stdlib"))
        return package in self.packages or not is_installed


class Role(enum.Enum):
    UNCHANGED = enum.auto()
    UNDECIDED = enum.auto()
    INPUT = enum.auto()
    TALLY = enum.auto()


@dataclass
class _Value:
    name: str
    held: object
    image: Image
    role: Role = Role.UNCHANGED
    grows: bool = False
    is_read: bool = False
    holders: int = 0

    def put_back(self) -> None:
        try:
            self.image.put_back()
        except CannotBePutBack as error:
            raise CannotBePutBack(
                f"the timed function {error} (`{self.name}`), so only its first call would do the work; {_ADVICE}"
            ) from None


class CapturedState:
    """Of all implementations of one benchmark, which may share it."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._values: dict[object, _Value] = {}
        self.last_called: CapturedBy | None = None

    def watch(self, function: Callable[..., Any], arguments: Sequence[Any]) -> "CapturedBy":
        """Before its first call. A function among the arguments holds state too."""
        values = []
        for key, name, held in _held_by(function, arguments, self.sources):
            if key not in self._values:
                self._values[key] = _Value(name, held, Image(held, self.sources.is_own_class))
            self._values[key].holders += 1
            self._values[key].is_read |= not (type(held) is Variable and held.is_only_added_to)
            values.append(self._values[key])
        return CapturedBy(self, function, arguments, values)

    def note_call(self, held: "CapturedBy", *, has_a_result: bool) -> None:
        """All values are looked at, since two names may stand for one list."""
        self.last_called = held
        for value in self._values.values():
            if value.role in (Role.UNCHANGED, Role.UNDECIDED) and (change := value.image.change()):
                if _is_rework(change):
                    value.role = Role.INPUT
                elif not _is_a_cache(value.image, has_a_result):
                    value.role = Role.INPUT if change.extends_data and value.is_read else Role.UNDECIDED

    def release(self, values: list[_Value]) -> None:
        for value in values:
            value.holders -= 1
        self._values = {key: value for key, value in self._values.items() if value.holders}

    def image_of(self, value: _Value) -> Image:
        return Image(value.held, self.sources.is_own_class)

    @property
    def was_changed(self) -> bool:
        return any(value.role is not Role.UNCHANGED for value in self._values.values())


def _is_rework(change: Change) -> bool:
    return change.loses_data or change.overwritten > _MOST_COUNTERS


def _is_a_cache(image: Image, has_a_result: bool) -> bool:
    """What an object keeps beside a connection is in step with the other end, so it is left alone too."""
    return image.holds_a_connection or (has_a_result and not image.change(public_only=True))


class CapturedBy:
    """One implementation's part of the state."""

    def __init__(
        self, state: CapturedState, function: Callable[..., Any], arguments: Sequence[Any], values: list[_Value]
    ) -> None:
        self._state, self._function, self._arguments, self._values = state, function, arguments, values
        self._is_settled = False
        self._quickest_ns, self._slow_batches = float("inf"), 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned process has other objects, and takes its own images."""
        return _watch_anew, (self._state.sources, self._function, self._arguments)

    def forget(self) -> None:
        """A tuning run tries many candidates, and must not keep the buffers of them all."""
        self._state.release(self._values)

    def _with(self, role: Role) -> list[_Value]:
        return [value for value in self._values if value.role is role]

    @property
    def has_input(self) -> bool:
        return bool(self._with(Role.INPUT))

    def put_back(self) -> None:
        for value in self._with(Role.INPUT):
            value.put_back()

    def put_back_for(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        """Only the input that a later run of the test holds too, such as a global or a fixture of wider scope."""
        later = _held_by(function, arguments, self._state.sources)
        places = {id(_value_of(held)) for _, _, held in later}
        for value in self._with(Role.INPUT):
            if id(_value_of(value.held)) in places:
                value.put_back()

    def note_call(self, *, has_a_result: bool) -> None:
        if not self._is_settled:
            self._state.note_call(self, has_a_result=has_a_result)

    def settle(self, call: Callable[[], bool], *, has_a_result: bool, was_called_here: bool) -> None:
        """Tell tallies from input, before the first timed call. `call` makes an untimed one, and says if it worked."""
        if self._is_settled or not self._values:
            return
        self._is_settled = True
        if not was_called_here or (self._with(Role.UNDECIDED) and self._state.last_called is not self):
            self.put_back()
            call()
            self._state.note_call(self, has_a_result=has_a_result)
        undecided = self._with(Role.UNDECIDED)
        if not undecided:
            return
        # Nothing is put back for this call. What only counts the work on an input then stands still, and is input too.
        images = [self._state.image_of(value) for value in undecided]
        has_worked = call()
        if not has_worked and self.has_input:  # it refuses a used input, and did not get to its tallies
            self.put_back()
            has_worked = call()
        for value, image in zip(undecided, images, strict=True):
            change = image.change()
            value.grows = change.added > 0
            value.role = Role.TALLY if has_worked and change and not _is_rework(change) else Role.INPUT

    def note_batch(self, call_ns: float) -> None:
        piles = [value for value in self._with(Role.TALLY) if value.grows]
        self._quickest_ns = min(self._quickest_ns, max(call_ns, 1))
        self._slow_batches = self._slow_batches + 1 if call_ns > _SLOWDOWN_OF_A_PILE * self._quickest_ns else 0
        if self._slow_batches >= _BATCHES_IN_A_ROW:
            for value in piles:
                value.role = Role.INPUT


def _watch_anew(sources: Sources, function: Callable[..., Any], arguments: Sequence[Any]) -> CapturedBy:
    return CapturedState(sources).watch(function, arguments)


def _value_of(held: object) -> Any:
    return held.read() if type(held) is Variable else held


def _is_function(value: object) -> bool:
    kinds = (types.FunctionType, types.MethodType, types.BuiltinMethodType, functools.partial, Implementation, Stateful)
    return issubclass(type(value), kinds)


def _held_by(timed: object, arguments: Sequence[Any], sources: Sources) -> Iterator[tuple[object, str, object]]:
    """Yields a key, a name and the value or variable, also for the functions that these hold in turn."""
    functions, seen = [timed, *filter(_is_function, arguments)], set()
    for function in functions:  # it grows
        if id(function) in seen:
            continue
        seen.add(id(function))
        for key, name, held in _held_directly_by(function, sources):
            value = _value_of(held)
            if _is_function(value):
                functions.append(value)
                continue
            yield key, name, held
            for member_name, member in _members_of_a_test_class(value, sources):
                if _is_function(member):
                    functions.append(member)
                else:
                    yield id(member), member_name, member


def _members_of_a_test_class(value: object, sources: Sources) -> Iterator[tuple[str, object]]:
    """The data and the methods of a class that the test's module defines, or of its object."""
    for kind in (value if type(value) is type else type(value)).__mro__:
        if sources.is_test_code(_file_of(kind)):
            for name, member in vars(kind).items():
                if name == "__call__" or not name.startswith(("__", "test", "pytestmark")):
                    yield name, member


def _file_of(kind: type) -> str:
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


def _held_directly_by(function: Any, sources: Sources) -> Iterator[tuple[object, str, object]]:
    named: list[tuple[str, object]] = []
    if isinstance(function, functools.partial):
        named += [("an argument of a partial", value) for value in (function.func, *function.args)]
        named += function.keywords.items()
    elif isinstance(function, Implementation | Stateful):
        named += vars(function).items()
    elif isinstance(function, types.MethodType):
        named += [("self", function.__self__), ("", function.__func__)]
    elif isinstance(function, types.BuiltinMethodType | types.MethodWrapperType):
        named.append(("self", function.__self__))
    elif not isinstance(function, types.FunctionType):
        named.append(("self", function))
    elif sources.is_test_code(function.__code__.co_filename):
        named += [("a default argument", value) for value in function.__defaults__ or ()]
        named += (function.__kwdefaults__ or {}).items()
        yield from _variables_of_closure(function)
        yield from _globals_of(function)
    elif hasattr(function, "__wrapped__"):  # a decorator's own state, such as a cache, is not the test's input
        named.append(("", function.__wrapped__))
    elif "<locals>" in function.__qualname__:  # made for this test, as by `make_sorter(items)`
        named += [("a default argument", value) for value in function.__defaults__ or ()]
        yield from _variables_of_closure(function)
    for name, value in named:
        yield id(value), name, value


def _only_adds_to(code: types.CodeType, name: str) -> bool:
    """Whether each use of the variable is like `name.append(...)`."""
    for inner in codes_in(code):
        for load, following in itertools.pairwise(dis.get_instructions(inner)):
            is_a_use = load.opname in ("LOAD_DEREF", "LOAD_GLOBAL") and load.argval == name
            if is_a_use and following.argval not in ("append", "extend", "add"):
                return False
    return True


def _variables_of_closure(function: types.FunctionType) -> Iterator[tuple[object, str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield id(cell), name, Variable(cell, name, is_only_added_to=_only_adds_to(function.__code__, name))


def _globals_of(function: types.FunctionType) -> Iterator[tuple[object, str, object]]:
    """Those that its code names, and the data that it names in a module or a class, as in `lib.SAMPLE`."""
    names = {name for code in codes_in(function.__code__) for name in code.co_names}
    namespace = function.__globals__
    for name in sorted(names & namespace.keys()):
        yield (
            (id(namespace), name),
            name,
            Variable(namespace, name, is_only_added_to=_only_adds_to(function.__code__, name)),
        )
        owner = namespace[name]
        if issubclass(type(owner), types.ModuleType | type) and name not in sys.stdlib_module_names:
            with contextlib.suppress(TypeError):  # a module of cffi's has no `__dict__`
                for inner in sorted(names & vars(owner).keys()):
                    value = vars(owner)[inner]
                    if not _is_function(value):
                        yield id(value), f"{name}.{inner}", value
