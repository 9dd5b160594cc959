"""Tells whose code is running, and whose code led to it: the project's, a test's or a library's.

A file's role follows from the lists in the `Job`. The callers of running code are harder to find, since a greenlet,
a task or a thread has a stack of its own, which does not show who is waiting for it. `Places._frames` therefore joins
several stacks into one. Where Python does not record who waits, it takes the likeliest stack: first one that runs a
test, then one that serves a request, and then one that runs the project's code.

This runs inside the user's tests, so it calls nothing that a test may have replaced with a mock.
"""

import ast
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator
from itertools import dropwhile
from os import sep
from posixpath import normpath
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

from .codes import namespace_of
from .job import Job
from .statements import Statements
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


Role = Literal["code", "spec", "library"]
"""A file belongs to the project's code, to its tests, or to neither."""

_MOST_TASKS = 50
"""Only this many tasks of an event loop are searched for the one that waits, which bounds the cost of a search."""
_TASK_NAME_WIDTH = 40
"""Tasks' names are padded to this many characters, so that the older "Task-9" sorts before "Task-10"."""

_frame = sys._getframe
_frames_by_thread = sys._current_frames


class Caller(NamedTuple):
    """A frame, with the role of its file and that file's path in the tree."""

    frame: FrameType
    role: Role
    path: str


def function_id(path: str, code: CodeType) -> str:
    """Returns the id that a change to this code would have. A nested function belongs to the one around it."""
    outermost_function, _, _ = code.co_qualname.partition(".<locals>")
    return f"{path}::{outermost_function}"


class Places:
    """Answers questions about the files and the stacks of one session. It must be made in the thread of the tests."""

    def __init__(self, job: Job) -> None:
        self.tree = job.tree
        self._job = job
        self._tree_prefix = job.tree.replace(sep, "/") + "/"
        self._roles_and_paths: dict[str, tuple[Role, str]] = {}
        self._statements = Statements()
        self._statement_texts: dict[tuple[str, CodeType, int], str] = {}
        """The key is a file, a code object of it, and an offset in that code."""
        self._thread_of_the_tests = get_ident()

    def of(self, file: str) -> tuple[Role, str]:
        """Returns the file's role, and its path in the tree. The path is empty for a library."""
        if file not in self._roles_and_paths:
            self._roles_and_paths[file] = self._classify(normpath(file.replace(sep, "/")))
        return self._roles_and_paths[file]

    def _classify(self, file: str) -> tuple[Role, str]:
        path = file.removeprefix(self._tree_prefix)
        _, is_installed, installed_path = file.rpartition("-packages/")
        if is_installed:
            # An installed copy of one of the project's packages stands for the original in the tree.
            for name, path_in_the_tree in self._job.packages.items():
                ending = ".py" if path_in_the_tree.endswith(".py") else "/"
                prefix = name.replace(".", "/") + ending
                if installed_path.startswith(prefix):
                    path = f"{path_in_the_tree}/{installed_path.removeprefix(prefix)}".removesuffix("/")
        if path in self._job.spec_files or file.startswith("<doctest "):
            return "spec", path
        if path in self._job.code_files:
            return "code", path
        return "library", ""

    def callers(self) -> list[Caller]:
        """Returns the frames that led here, from the innermost to the outermost one of the spec.

        If no frame belongs to the spec, it returns them all. Our own innermost frames are left out. They hold the list,
        and that cycle would keep the variables of every caller alive until the next collection.
        """
        callers = []
        end = None
        for frame in dropwhile(_is_our_own, self._frames()):
            role, path = self.of(frame.f_code.co_filename)
            callers.append(Caller(frame, role, path))
            if role == "spec":
                end = len(callers)
        return callers[:end]

    def statement_of_the_test(self) -> str:
        """Returns the innermost statement of the spec that led here, or an empty string if there is none."""
        for frame in self._frames():
            role, _ = self.of(frame.f_code.co_filename)
            if role == "spec":
                return self.statement_at(frame)
        return ""

    def statement_at(self, frame: FrameType) -> str:
        """Returns the first line of the statement that the frame is running, as `ast.unparse` writes it.

        Unlike the number of its line, that text is the same in a rewritten module.
        """
        key = (frame.f_code.co_filename, frame.f_code, frame.f_lasti)
        if key not in self._statement_texts:
            statement = self._statements.innermost_at(frame)
            text = ast.unparse(statement) if statement else ""
            first_line, _, _ = text.partition("\n")
            self._statement_texts[key] = first_line
        return self._statement_texts[key]

    def is_the_thread_of_the_tests(self) -> bool:
        return get_ident() == self._thread_of_the_tests

    def other_threads_run_the_project(self) -> bool:
        """Returns whether the project's code is on the stack of any thread but this one."""
        innermost_frames = [frame for thread, frame in _frames_by_thread().items() if thread != get_ident()]
        for innermost in innermost_frames:
            for frame in self._stack_from(innermost):
                if self._runs_the_project(frame):
                    return True
        return False

    def _frames(self) -> Iterator[FrameType]:
        """Yields the frames that led to the caller, from the innermost, across greenlets, tasks and threads."""
        innermost_frames = [_frame(1), *_frames_of_waiting_greenlets()]
        roles_seen: set[Role] = set()
        has_searched_threads = False
        for innermost in innermost_frames:
            for frame in self._stack_from(innermost):
                # In this function, asgiref does work that another thread has handed to it.
                if frame.f_code.co_name == "run_until_future" and not has_searched_threads:
                    has_searched_threads = True
                    yield from self._stack_of_the_waiting_thread(may_be_any_project_code=True)
                role, _ = self.of(frame.f_code.co_filename)
                roles_seen.add(role)
                yield frame

        is_the_thread_of_the_tests = self.is_the_thread_of_the_tests()
        has_found_the_test = is_the_thread_of_the_tests and "spec" in roles_seen
        if not (has_searched_threads or has_found_the_test):
            # If this thread runs the project's code in a pool, so do the pool's other threads, and they are no callers.
            yield from self._stack_of_the_waiting_thread(may_be_any_project_code="code" not in roles_seen)
        if not is_the_thread_of_the_tests:
            yield from self._stack_from(_frames_by_thread().get(self._thread_of_the_tests))

    def _stack_from(self, frame: FrameType | None) -> Iterator[FrameType]:
        """Yields the frame and its callers. Before the frame of an event loop come those of the task that waits."""
        while frame is not None:
            if frame.f_code.co_name == "_run_once" and frame.f_code.co_qualname == "BaseEventLoop._run_once":
                yield from self._stack_of_the_waiting_task(frame)
            yield frame
            frame = frame.f_back

    def _stack_of_the_waiting_thread(self, *, may_be_any_project_code: bool) -> list[FrameType]:
        """Returns the frames of the thread that most likely waits for this one. The thread of the tests is left out."""
        left_out = (get_ident(), self._thread_of_the_tests)
        innermost_frames = [frame for thread, frame in _frames_by_thread().items() if thread not in left_out]
        stacks = [list(self._stack_from(innermost)) for innermost in innermost_frames]
        signs_of_waiting: list[Callable[[FrameType], bool]] = [self._runs_a_test, serves_a_request]
        if may_be_any_project_code:
            signs_of_waiting.append(self._runs_the_project)
        for shows_the_sign in signs_of_waiting:
            for stack in stacks:
                if any(map(shows_the_sign, stack)):
                    return stack
        return []

    def _stack_of_the_waiting_task(self, frame_of_the_loop: FrameType) -> list[FrameType]:
        """Returns the frames of the task that most likely waits for the loop's other tasks, from the innermost.

        The list is empty if that task is the one that runs, since its frames are on the real stack.
        """
        # The loop's own globals have the real `asyncio.tasks`, whatever a test has put into `sys.modules`.
        asyncio_tasks = frame_of_the_loop.f_globals["tasks"]
        loop = frame_of_the_loop.f_locals["self"]
        oldest_first = sorted(asyncio_tasks.all_tasks(loop), key=lambda task: task.get_name().rjust(_TASK_NAME_WIDTH))
        coroutines = [task.get_coro() for task in oldest_first[:_MOST_TASKS]]
        coroutines_with_frames = [(coroutine, list(_awaiting_frames(coroutine))) for coroutine in coroutines]
        for shows_the_sign in (self._runs_a_test, serves_a_request, self._runs_the_project):
            for coroutine, frames in coroutines_with_frames:
                if any(map(shows_the_sign, frames)):
                    is_running = getattr(coroutine, "cr_running", False)
                    return [] if is_running else frames[::-1]
        return []

    def _runs_a_test(self, frame: FrameType) -> bool:
        role, _ = self.of(frame.f_code.co_filename)
        return role == "spec" and frame.f_code.co_name.startswith("test")

    def _runs_the_project(self, frame: FrameType) -> bool:
        role, _ = self.of(frame.f_code.co_filename)
        return role == "code"


def _is_our_own(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("pytest_maremark.")


def serves_a_request(frame: FrameType) -> bool:
    """Returns whether the frame is that of Django's handler of requests, or of any WSGI or ASGI application."""
    code = frame.f_code
    if code.co_name not in ("get_response", "get_response_async", "__call__"):
        return False
    if code.co_qualname.startswith("BaseHandler."):
        return True
    parameters_after_self = code.co_varnames[1:3]
    return parameters_after_self in (("environ", "start_response"), ("scope", "receive"))


def _frames_of_waiting_greenlets() -> list[FrameType | None]:
    """Returns the innermost frame of each ancestor of the running greenlet, if the project has loaded greenlets."""
    get_current = namespace_of(sys.modules.get("greenlet._greenlet")).get("getcurrent")
    current = get_current() if get_current else None
    if current is None:
        return []
    frames = []
    ancestor = current.parent
    while ancestor is not None:
        frames.append(ancestor.gr_frame)
        ancestor = ancestor.parent
    return frames


def _awaiting_frames(coroutine: Any) -> Iterator[FrameType]:
    """Yields the frame of a coroutine, then that of the coroutine which it awaits, and so on inwards."""
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await
