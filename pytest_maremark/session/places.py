"""Whose code is running: the project's, a test's or a library's.

This runs inside the user's tests, so it calls nothing that a test may have replaced with a mock.
"""

import ast
import contextlib
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator
from os import sep
from posixpath import normpath
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

from .codes import NOT_PYTHON, namespace_of, read_file, syntax_of
from .job import Job
from .unmocked import REAL_BUILTINS

__builtins__ = REAL_BUILTINS


Role = Literal["code", "spec", "library"]
_INSTRUCTION_BYTES = 2
_frame, _frames_by_thread = sys._getframe, sys._current_frames


class Caller(NamedTuple):
    frame: FrameType
    role: Role
    path: str


def function_id(path: str, code: CodeType) -> str:
    """Returns the id that a change to this code would have. A nested function belongs to the one around it."""
    return f"{path}::{code.co_qualname.partition('.<locals>')[0]}"


class Places:
    def __init__(self, job: Job) -> None:
        self.tree = job.tree
        self._job, self._tree = job, job.tree.replace(sep, "/") + "/"
        self._known: dict[str, tuple[Role, str]] = {}
        self._statements: dict[str, dict[int, list[ast.stmt]]] = {}
        self._texts: dict[tuple[str, CodeType, int], str] = {}
        """By the file, the code and the offset in it."""
        self._tests_thread = get_ident()

    def of(self, file: str) -> tuple[Role, str]:
        """Returns the file's role, and its path in the tree."""
        if file not in self._known:
            self._known[file] = self._find(normpath(file.replace(sep, "/")))
        return self._known[file]

    def _find(self, file: str) -> tuple[Role, str]:
        path = file.removeprefix(self._tree)
        installed = file.rpartition("-packages/")[2]
        for name, place in self._job.packages.items():
            if installed.startswith(top := name.replace(".", "/") + (".py" if place.endswith(".py") else "/")):
                path = f"{place}/{installed[len(top) :]}".removesuffix("/") if installed != file else path
        if path in self._job.spec_files or file.startswith("<doctest "):
            return "spec", path
        return ("code", path) if path in self._job.code_files else ("library", "")

    def callers(self) -> list[Caller]:
        """Returns the frames that led here, the innermost first, as far as the test's own."""
        found = [Caller(frame, *self.of(frame.f_code.co_filename)) for frame in self._frames()]
        return found[: max((end for end, caller in enumerate(found, 1) if caller.role == "spec"), default=len(found))]

    def _frames(self) -> Iterator[FrameType]:
        """A greenlet, a task or a thread has a stack of its own, so the stack of whoever waits for it follows."""
        tops: list[FrameType | None] = [_frame(1)]
        current_greenlet = namespace_of(sys.modules.get("greenlet._greenlet")).get("getcurrent")
        greenlet = current_greenlet() if current_greenlet else None
        while greenlet is not None and (greenlet := greenlet.parent) is not None:
            tops.append(greenlet.gr_frame)
        roles: set[Role] = set()
        has_looked = False
        for frame in (frame for top in tops for frame in self._stack_from(top)):
            if frame.f_code.co_name == "run_until_future" and not has_looked:  # asgiref, at work for another thread
                has_looked = True
                yield from self._in_another_thread(self._is_the_projects)
            roles.add(self.of(frame.f_code.co_filename)[0])
            yield frame
        is_the_tests_thread = get_ident() == self._tests_thread
        if not (has_looked or ("spec" in roles and is_the_tests_thread)):
            # The other threads of a pool are in the project's code too, and are no callers.
            yield from self._in_another_thread(*[self._is_the_projects] * ("code" not in roles))
        if not is_the_tests_thread:
            yield from self._stack_from(_frames_by_thread().get(self._tests_thread))

    def _in_another_thread(self, *also: Callable[[FrameType], bool]) -> list[FrameType]:
        tops = (top for thread, top in _frames_by_thread().items() if thread not in (get_ident(), self._tests_thread))
        stacks, wanted = [list(self._stack_from(top)) for top in tops], (self._is_a_tests, serves_a_request, *also)
        return next((stack for fits in wanted for stack in stacks if any(map(fits, stack))), [])

    def _is_a_tests(self, frame: FrameType) -> bool:
        return self.of(frame.f_code.co_filename)[0] == "spec" and frame.f_code.co_name.startswith("test")

    def _is_the_projects(self, frame: FrameType) -> bool:
        return self.of(frame.f_code.co_filename)[0] == "code"

    def _stack_from(self, frame: FrameType | None) -> Iterator[FrameType]:
        while frame is not None:
            if frame.f_code.co_name == "_run_once" and frame.f_code.co_qualname == "BaseEventLoop._run_once":
                yield from self._waiting_in(frame)
            yield frame
            frame = frame.f_back

    def _waiting_in(self, loops_frame: FrameType) -> list[FrameType]:
        """Returns the frames of the task that most likely waits for the others, unless it is the one that runs."""
        # The loop's own globals have `asyncio.tasks`, whatever a test has put into `sys.modules`.
        all_tasks = loops_frame.f_globals["tasks"].all_tasks(loops_frame.f_locals["self"])
        tasks = sorted(all_tasks, key=lambda task: task.get_name().rjust(40))[:50]
        chains = [(task.get_coro(), list(_awaiting(task.get_coro()))) for task in tasks]
        for fits in (self._is_a_tests, serves_a_request, self._is_the_projects):
            for coroutine, frames in chains:
                if any(map(fits, frames)):
                    return [] if getattr(coroutine, "cr_running", False) else frames[::-1]
        return []

    def other_threads_run_the_project(self) -> bool:
        tops = (top for thread, top in _frames_by_thread().items() if thread != get_ident())
        return any(self._is_the_projects(frame) for top in tops for frame in self._stack_from(top))

    def statement_at(self, frame: FrameType) -> str:
        """Returns the test's statement that is running. Unlike its line, that is the same in a rewritten module."""
        place = frame.f_code.co_filename, frame.f_code, frame.f_lasti
        if place not in self._texts:
            statement = self._innermost_statement(frame)
            self._texts[place] = ast.unparse(statement).partition("\n")[0] if statement else ""
        return self._texts[place]

    def _innermost_statement(self, frame: FrameType) -> ast.stmt | None:
        """One line may hold several, which an overlay writes on lines of their own."""
        file, line = frame.f_code.co_filename, frame.f_lineno
        if file not in self._statements:
            self._statements[file] = _statements_by_line(read_file(file))
        statements = self._statements[file].get(line, [])
        column = list(frame.f_code.co_positions())[frame.f_lasti // _INSTRUCTION_BYTES][2] or 0
        begun = [statement for statement in statements if (statement.lineno, statement.col_offset) <= (line, column)]
        return (begun or statements)[-1] if statements else None

    def statement_of_the_test(self) -> str:
        tests = (frame for frame in self._frames() if self.of(frame.f_code.co_filename)[0] == "spec")
        return self.statement_at(frame) if (frame := next(tests, None)) else ""


def serves_a_request(frame: FrameType) -> bool:
    """Whether it is the handler of Django, or of any WSGI or ASGI application."""
    code = frame.f_code
    if code.co_name not in ("get_response", "get_response_async", "__call__"):
        return False
    is_djangos = code.co_qualname.startswith("BaseHandler.")
    return is_djangos or code.co_varnames[1:3] in (("environ", "start_response"), ("scope", "receive"))


def _awaiting(coroutine: Any) -> Iterator[FrameType]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await


def _statements_by_line(source: bytes) -> dict[int, list[ast.stmt]]:
    found: dict[int, list[ast.stmt]] = {}
    with contextlib.suppress(*NOT_PYTHON):
        for node in ast.walk(syntax_of(source)):  # the outer ones come first
            if isinstance(node, ast.stmt):
                for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                    found.setdefault(line, []).append(node)
    return found
