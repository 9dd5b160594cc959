"""Counting the queries, requests and commands that the project's code sends under one test.

A hook on a library calls `note` for each send. The running `Tally` finds where it comes from (`senders.py`), and adds
it to the *group* of those that have the same shape, and came by the same lines within the same call. A group with
several keys is a loop of look-ups (`keys.py`).
"""

import ast
import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

from pytest_maremark.session.codes import NOT_PYTHON, read_file, syntax_of
from pytest_maremark.session.faults import Barrier
from pytest_maremark.session.places import Caller, Places
from pytest_maremark.session.unmocked import REAL_BUILTINS

from .keys import Key, form_of
from .lazy_loads import LazyLoad, lazy_load_in
from .records import Counts, Place, Send, Sighting
from .senders import Senders, guess_at_the_call, identity_of

__builtins__ = REAL_BUILTINS

MALFORMED_ARGUMENTS = (AttributeError, IndexError, KeyError, TypeError, ValueError)
"""What reading a call's arguments raises when they are mocks, or such that the library will refuse them."""
_MOST_SENDS_IN_THE_USERS_RUN = 2000
"""Only so many sends of a test are examined. That tells that it repeats itself, and keeps a busy test quick."""
_QUERIES = "queries"
_NEAREST_FRAMES = 12
"""A mapper that calls its driver is this near: about seven of the frames are ours, and a few may be another tool's."""

_get_frame = sys._getframe  # it is bound here, since a test may replace it in `sys`
barrier = Barrier()
"""It stands around all counting. Nothing makes up for a missed send, since that only leaves the count one lower."""


class Sent(NamedTuple):
    """How a hook describes one send. The two functions are called only for a send of the project's."""

    metric: str
    shape: Callable[[Iterable[str]], str]
    """Returns what is sent, without its values. It is given the string literals of the modules that led here."""
    key: Callable[[], Key] | None
    """Returns the key of what is looked up. It is None for a send that changes something."""
    is_awaited: bool = False
    """The library lets an event loop go on meanwhile."""
    counted_by: tuple[str, ...] = ()
    """The starts of the names of modules whose own hooks have noted the send, if it came through them."""


@dataclass
class Group:
    """The sends of one kind that came by the same lines within one call."""

    send: Send
    call: Hashable
    path: tuple[Place, ...]
    load: LazyLoad | None
    count: int = 0
    rows: int = 0
    latest_key: Key = ()
    changes_of_the_key: int = 0

    @property
    def look_ups(self) -> int:
        """How many of its sends are look-ups of a loop, which takes several keys.

        A request is often retried, so it counts only with another key than the one before. A query seldom is, while
        the rows of a test often share their few customers.
        """
        if not self.changes_of_the_key:
            return 0
        return self.count if self.send.metric == _QUERIES else self.changes_of_the_key + 1


class Tally:
    """Counts the sends of one test at a time."""

    running: "Tally | None" = None
    """The tally that is counting, to which the hooks report."""

    def __init__(self, places: Places, *, is_exact: bool) -> None:
        """An exact tally is for weighing. Any other is for the user's run, and cuts corners to stay cheap.

        An exact one counts every send, finds the test's statement, and tells every call from the next.
        """
        self.is_exact = is_exact
        self.is_paused = False
        """No send is counted while this is set, as it is while a fixture is set up."""
        self.latest: Group | None = None
        """The group of the latest send, if that was the project's. Rows that are fetched later belong to it."""
        self.out_of_sight: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        """Returns a context in which no meter sees our work."""
        self.has_seen_sqlite = False
        self.before_sqlite: Callable[[Any, str], None] | None = None
        """It is called with SQLite's connection and each statement that this is about to execute."""
        self.senders = Senders(places)
        self._places = places
        self._groups: dict[Hashable, Group] = {}
        self._blocking: Counter[Sighting] = Counter()
        self._examined_sends = 0

    @contextlib.contextmanager
    def counting(self) -> Iterator[Counts]:
        """Makes this the running tally. The counts that it yields are filled in when the context ends."""
        counts = Counts()
        Tally.running = self
        try:
            yield counts
        finally:
            Tally.running = None
            # These are copies, since another thread may still be adding.
            _add_up(list(self._groups.values()), counts)
            counts.blocking = [sighting._replace(times=times) for sighting, times in list(self._blocking.items())]
            counts.uses_sqlite = self.has_seen_sqlite
            self.has_seen_sqlite = False
            self._groups.clear()
            self._blocking.clear()
            self._examined_sends = 0
            self.latest = None

    def add(self, sent: Sent) -> Group | None:
        """Counts one send and returns its group, if it is the project's."""
        if sent.counted_by and _is_called_closely_by(sent.counted_by):
            return None
        self.latest = None
        has_seen_enough = not self.is_exact and self._examined_sends >= _MOST_SENDS_IN_THE_USERS_RUN
        if self.is_paused or has_seen_enough:
            return None
        self._examined_sends += 1
        callers = self._places.callers()
        if sent.counted_by and _has_a_frame_of(sent.counted_by, callers):
            return None
        origin = self.senders.origin_of(callers)
        if origin is None:
            return None

        shape = _shape_or_unknown(sent, origin.files)
        if not sent.is_awaited:
            self.add_if_blocking(sent.metric, shape)
        statement = self.senders.statement_that_made(origin.call, callers) if self.is_exact else ""
        sender = origin.path[0]
        send = Send(sent.metric, shape, sent.key is not None, sender.function, sender.line, statement)
        call = identity_of(origin.call) if self.is_exact else guess_at_the_call(origin.call, callers)
        load = _lazy_load_or_none(origin.library_frames) if sent.key else None
        key = sent.key() if sent.key else ()
        if load:
            key = load.row
        identity = (send, call, self._way_of(origin.path), load and load.attribute, form_of(key))
        group = self._groups.setdefault(identity, Group(send, call, origin.path, load, latest_key=key))
        group.count += 1
        self.latest = group
        if key != group.latest_key:
            group.latest_key = key
            group.changes_of_the_key += 1
        return group

    def _way_of(self, path: tuple[Place, ...]) -> frozenset[Place]:
        """As a set, a path is the same at each depth of a recursion."""
        if self._places.is_the_thread_of_the_tests():
            return frozenset(path)
        # A caller goes on meanwhile, as from `pool.map` to the `list` around it.
        return frozenset(Place(place.function, place.line) for place in path)

    def add_if_blocking(self, metric: str, shape: str) -> None:
        """Notes what the calling thread is about to wait for, if the project makes an event loop wait with it."""
        path = () if self.is_paused else self.senders.path_that_holds_a_loop(_get_frame())
        if path:
            self._blocking[Sighting(metric, shape, path, times=0)] += 1


def _add_up(groups: list[Group], counts: Counts) -> None:
    count_by_call: Counter[tuple[Send, Hashable]] = Counter()
    for group in groups:
        send = group.send
        counts.total[send] += group.count
        counts.rows[send] += group.rows
        count_by_call[send, group.call] += group.count
        counts.in_one_call[send] = max(counts.in_one_call[send], count_by_call[send, group.call])
        if group.look_ups:
            loop = Sighting(send.metric, send.shape, group.path, group.look_ups)
            if group.load:
                loop = loop._replace(attribute=group.load.attribute, remedy=group.load.remedy)
            counts.loops.append(loop)


def note(sent: Sent) -> Group | None:
    """Reports one send to the running tally, if there is one. Returns the group to which its rows are to be added."""
    tally = Tally.running
    if tally:
        with barrier, tally.out_of_sight():
            try:
                return tally.add(sent)
            except MALFORMED_ARGUMENTS:
                return None
    return None


def _is_called_closely_by(module_prefixes: tuple[str, ...]) -> bool:
    """Whether one of the nearest frames is in one of these modules.

    This quick test spares most of a mapper's queries a second walk of every stack.
    """
    frame: FrameType | None = _get_frame()
    for _ in range(_NEAREST_FRAMES):
        if frame is None:
            break
        if str(frame.f_globals.get("__name__")).startswith(module_prefixes):
            return True
        frame = frame.f_back
    return False


def _has_a_frame_of(module_prefixes: tuple[str, ...], callers: list[Caller]) -> bool:
    """Whether any of the callers is in one of these modules."""
    for caller in callers:
        module_name = str(caller.frame.f_globals.get("__name__"))
        if module_name.startswith(module_prefixes):
            return True
    return False


def _shape_or_unknown(sent: Sent, files: Iterable[str]) -> str:
    try:
        return sent.shape(_strings_of(files))
    except MALFORMED_ARGUMENTS:  # such as an empty command, or an address that does not parse
        return "?"


def _lazy_load_or_none(frames: list[FrameType]) -> LazyLoad | None:
    try:
        return lazy_load_in(frames)
    except MALFORMED_ARGUMENTS:  # another library has a function of the same name, or another version other variables
        return None


def _strings_of(files: Iterable[str]) -> Iterator[str]:
    """Yields the string literals of these files. It is lazy, since the shape of a query needs none."""
    for file in files:
        yield from _strings_in(file)


@functools.cache
def _strings_in(file: str) -> list[str]:
    """Returns a file's string literals, without its docstrings. A file that is not Python has none."""
    with contextlib.suppress(*NOT_PYTHON):
        nodes = list(ast.walk(syntax_of(read_file(file))))
        docstring_ids = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        constants = [node for node in nodes if isinstance(node, ast.Constant)]
        values = [constant.value for constant in constants if id(constant) not in docstring_ids]
        return [value for value in values if isinstance(value, str)]
    return []
