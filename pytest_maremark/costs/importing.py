"""Importing one of the project's modules in a fresh, confined process of each tree."""

import ast
import contextlib
import functools
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.effects import program
from pytest_maremark.effects.notes import Note
from pytest_maremark.effects.permits import CONFINED
from pytest_maremark.effects.runs import Run
from pytest_maremark.runner.comparison.comparison import Comparison
from pytest_maremark.runner.workers.sessions import environment_in_a_copy, python_in_a_copy

from .inside import importing_alone

_POLL_S = 0.005
Lines = dict[tuple[str, int], tuple[float, list[str]]]
"""By path and line, the microseconds that it took and the modules that it loaded."""


class Imported(NamedTuple):
    microseconds: float
    modules: int
    lines: Lines


class Importer:
    def __init__(self, comparison: Comparison) -> None:
        self._sessions, self._trees = comparison.tests.sessions, comparison.trees
        closings = [closed for journal in comparison.tests.journals for closed in journal.closings]
        self.modules = {name: path for closed in closings for name, path in closed.own_modules.items()}
        """The project's that the tests import, each with its file."""
        self.ran_at_import = comparison.tests.met_outside_tests
        self.refusals: dict[str, Note] = {}
        self.source = functools.cache(self._read)

    def pair(self, module: str, *, by_line: bool = False, order: Sequence[Sequence[int]] = ((0, 1),)) -> list[Imported]:
        """Returns the parent's import and the patch's, or nothing if one fails. Each group in `order` runs at once."""
        answers: dict[int, Imported | None] = {}
        for sides in order:
            with contextlib.ExitStack() as stack:
                started = {side: self._start(stack, side, module, by_line) for side in sides}
                answers |= {side: self._wait_for(side, module, *started[side]) for side in sides}
        parent, patch = answers[0], answers[1]
        return [parent, patch] if parent and patch else []

    @functools.cached_property
    def _folders(self) -> list[Path]:
        return [self._sessions.new_folder() for _ in range(2)]

    def _start(
        self, stack: contextlib.ExitStack, side: int, module: str, by_line: bool
    ) -> tuple["subprocess.Popen[bytes]", Run]:
        tree, folder, path = (self._trees.parent, self._trees.patch)[side], self._folders[side], self.modules[module]
        root = (tree.folder / path).parents[module.count(".") + path.endswith("__init__.py")]
        assignment = self._trees.command_in(tree)
        (folder / "answer").unlink(missing_ok=True)
        # No conftest.py has pointed it to the tests' database, so what it does at import is not known to be safe.
        run = stack.enter_context(self._trees.launcher.runs.begin(CONFINED._replace(is_timed=True), folder))
        run.permit.save_in(folder)
        arguments = [module, str(root), str(tree.folder), "lines" if by_line else "time", str(folder / "answer")]
        command = [*python_in_a_copy(folder_on_path=False), "-c", program.START, str(folder), importing_alone.__file__]
        started = system.started(
            [*command, *arguments],
            cwd=assignment.folder,
            env=environment_in_a_copy(assignment, folder) | {"PYTHONDONTWRITEBYTECODE": ""},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return stack.enter_context(started), run

    def _wait_for(self, side: int, module: str, process: "subprocess.Popen[bytes]", run: Run) -> Imported | None:
        limit = system.seconds() + self._trees.settings.timeout
        while process.poll() is None and not run.refusals and system.seconds() < limit:
            time.sleep(_POLL_S)
        if refusals := run.refusals:
            self.refusals[module] = self._trees.launcher.runs.refused[f"import {module}"] = refusals[0]
        elif process.poll() == 0 and (answer := self._folders[side] / "answer").exists():
            return Imported(*ast.literal_eval(answer.read_text(encoding="ascii")))
        return None

    def _read(self, side: int, path: str) -> list[str]:
        file = (self._trees.parent, self._trees.patch)[side].folder / path
        return file.read_bytes().decode(errors="replace").split("\n") if file.is_file() else []
