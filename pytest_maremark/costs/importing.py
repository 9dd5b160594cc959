"""Importing one of the project's modules in a fresh, confined process of each tree.

That process runs `inside/importing_alone.py`, which writes what the import cost to a file.

A *confined* process can have no effects outside its own folders. A call that would have one fails, and is logged as a
*refusal* (see `effects/`). A *side* is `PARENT` or `PATCH`.
"""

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
from pytest_maremark.source.trees.checkouts import Checkout

from . import thresholds
from .inside import importing_alone
from .sides import BOTH_SIDES, PARENT, PATCH

_ANSWER_FILE = "answer"

Order = Sequence[Sequence[int]]
"""The sides in each group of an order run at once, and the groups run one after another."""
AT_ONCE: Order = (BOTH_SIDES,)
PARENT_FIRST: Order = ((PARENT,), (PATCH,))
PATCH_FIRST: Order = ((PATCH,), (PARENT,))

Place = tuple[str, int]
"""A place is a path and the number of a line."""


class LineCost(NamedTuple):
    """What one top-level line of a module cost while it was imported."""

    microseconds: float
    loaded_modules: list[str]


class Imported(NamedTuple):
    """What one import cost."""

    microseconds: float
    module_count: int
    lines: dict[Place, LineCost]
    """It has the top-level lines of the project's modules, if the import was traced by line."""


class ImportPair(NamedTuple):
    parent: Imported
    patch: Imported


class _Started(NamedTuple):
    process: "subprocess.Popen[bytes]"
    run: Run


class Importer:
    """Times the import of the project's modules on both trees, and reads their sources."""

    def __init__(self, comparison: Comparison) -> None:
        self._sessions = comparison.tests.sessions
        self._trees = comparison.trees
        self.modules: dict[str, str] = {}
        """The tests import these modules of the project. Each comes with the path of its file."""
        for journal in comparison.tests.journals:
            for closing in journal.closings:
                self.modules.update(closing.own_modules)
        self.ran_at_import = comparison.tests.changes_reached_outside_tests
        self.refusals: dict[str, Note] = {}
        """The import of each of these modules needs something that a confined process is refused."""
        self.source_lines = functools.cache(self._read_lines)

    def pair(self, module: str, *, by_line: bool = False, order: Order = AT_ONCE) -> ImportPair | None:
        """Imports a module on both trees. Returns None if either import fails."""
        answers: dict[int, Imported | None] = {}
        for sides in order:
            with contextlib.ExitStack() as stack:
                started = {side: self._start(stack, side, module, by_line=by_line) for side in sides}
                for side in sides:
                    answers[side] = self._wait_for(side, module, started[side])
        parent = answers[PARENT]
        patch = answers[PATCH]
        return ImportPair(parent, patch) if parent and patch else None

    @functools.cached_property
    def _folders(self) -> list[Path]:
        """A temporary folder for each side's processes."""
        return [self._sessions.new_folder() for _ in BOTH_SIDES]

    def _tree_of(self, side: int) -> Checkout:
        return self._trees.parent if side == PARENT else self._trees.patch

    def _start(self, stack: contextlib.ExitStack, side: int, module: str, *, by_line: bool) -> _Started:
        tree = self._tree_of(side)
        folder = self._folders[side]
        root = _import_root(module, tree.folder, self.modules[module])
        assignment = self._trees.command_in(tree)
        answer_file = folder / _ANSWER_FILE
        answer_file.unlink(missing_ok=True)
        # No conftest.py has pointed it to the tests' database, so what it does at import is not known to be safe.
        run = stack.enter_context(self._trees.launcher.runs.begin(CONFINED._replace(is_timed=True), folder))
        run.permit.save_in(folder)
        command = [*python_in_a_copy(folder_on_path=False), "-c", program.START, str(folder), importing_alone.__file__]
        purpose = "lines" if by_line else "time"
        arguments = [module, str(root), str(tree.folder), purpose, str(answer_file)]
        process = system.started(
            [*command, *arguments],
            cwd=assignment.folder,
            env=environment_in_a_copy(assignment, folder) | {"PYTHONDONTWRITEBYTECODE": ""},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return _Started(stack.enter_context(process), run)

    def _wait_for(self, side: int, module: str, started: _Started) -> Imported | None:
        """Returns the process's answer, or None if it fails, is late or is refused something."""
        process, run = started
        deadline = system.seconds() + self._trees.settings.timeout
        while process.poll() is None and not run.refusals and system.seconds() < deadline:
            time.sleep(thresholds.SECONDS_BETWEEN_POLLS_OF_AN_IMPORT)
        refusals = run.refusals
        if refusals:
            self.refusals[module] = refusals[0]
            self._trees.launcher.runs.refused[f"import {module}"] = refusals[0]
            return None
        answer_file = self._folders[side] / _ANSWER_FILE
        if process.poll() != 0 or not answer_file.exists():
            return None
        microseconds, module_count, lines = ast.literal_eval(answer_file.read_text(encoding="ascii"))
        return Imported(microseconds, module_count, {place: LineCost(*cost) for place, cost in lines.items()})

    def _read_lines(self, side: int, path: str) -> list[str]:
        """Returns the lines of a file on this side, or none if the side lacks it."""
        file = self._tree_of(side).folder / path
        if not file.is_file():
            return []
        return file.read_bytes().decode(errors="replace").split("\n")


def _import_root(module: str, tree_folder: Path, path: str) -> Path:
    """Returns the folder that must be on `sys.path` for the file at this path to be imported as this module."""
    packages_around_the_file = module.count(".")
    if path.endswith("__init__.py"):
        packages_around_the_file += 1
    return (tree_folder / path).parents[packages_around_the_file]
