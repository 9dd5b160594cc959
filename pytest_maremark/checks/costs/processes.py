"""The processes that metrics may use beside the scales: fresh imports, and the calls that were kept."""

import ast
import functools
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import system
from ...comparison.sessions import Sessions
from ...costs.keeping import Found, Spot
from ...effects import program
from ...effects.permits import CONFINED
from ...weighing import importing_alone
from ...weighing.kept_calls import DIED, Trial
from ...weighing.lines import Line
from ...weighing.runs import Pair, Run
from ...workers.sessions import environment_in_a_copy, python_in_a_copy
from .scales import Scales

_CALLING_S = 5
_POLL_S = 0.01


@dataclass(eq=False)
class Kept:
    test: str
    function: str
    is_an_entry_point: bool
    changed: frozenset[str]
    lines: list[Line]

    def try_on(self, sides: Sequence[int], trials: Sequence[Trial], seconds: float) -> list[list[Any]]:
        """Both sides work at once, which is safe since neither can have an effect."""
        try:
            for side in sides:
                self.lines[side].send((trials, seconds))
            return [self.lines[side].recv() for side in sides]
        except (EOFError, OSError):
            for line in self.lines:
                line.close()
            return [[DIED] for _ in sides]


class Processes:
    def __init__(self, sessions: Sessions, scales: Scales, modules: dict[str, str]) -> None:
        self._sessions, self._scales, self._modules = sessions, scales, modules
        self.source = functools.cache(self._read)
        self.imported: set[str] = set()

    def in_fresh_ones(self, runs: list[Run]) -> list[Pair | None]:
        return self._scales.in_fresh_sessions(runs)

    @functools.cached_property
    def _folder(self) -> Path:
        return self._sessions.new_folder()

    def import_alone(self, side: int, module: str, purpose: str) -> Any:
        tree, trees, answer = self._scales.trees[side], self._sessions.trees, self._folder / "answer"
        depth = module.count(".") + self._modules[module].endswith("__init__.py")
        root = (tree.folder / self._modules[module]).parents[depth]
        assignment, words = trees.command_in(tree), [module, str(root), str(tree.folder), purpose, str(answer)]
        answer.unlink(missing_ok=True)
        options = {"cwd": assignment.folder, "env": environment_in_a_copy(assignment, self._folder)}
        # No conftest.py has pointed it to the tests' database, so what it does at import is not known to be safe.
        with trees.launcher.runs.begin(CONFINED._replace(is_timed=True), self._folder) as run:
            run.permit.save_in(self._folder)
            words = ["-c", program.START, str(self._folder), importing_alone.__file__, *words]
            command = [*python_in_a_copy(folder_on_path=False), *words]
            with system.started(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
                limit = system.seconds() + trees.settings.timeout
                while process.poll() is None and not run.refusals and system.seconds() < limit:
                    time.sleep(_POLL_S)
        if run.refusals:
            trees.launcher.runs.refused[f"import {module}"] = run.refusals[0]
            return None
        if not answer.exists():
            return None
        self.imported |= {module} if side else set()
        return ast.literal_eval(answer.read_text(encoding="ascii"))

    def _read(self, side: int, path: str) -> list[str]:
        file = self._scales.trees[side].folder / path
        return file.read_bytes().decode(errors="replace").split("\n") if file.is_file() else []

    def function_at(self, path: str, line: int) -> str:
        units = self._sessions.trees.index.units(path)
        return next((unit.id for unit in units if unit.kind == "function" and line in unit.lines), path)

    def kept(self, spot: Spot, found: Found) -> Kept | None:
        limit = system.seconds() + _CALLING_S
        labels = ((str(tree.folder), spot) for tree in self._scales.trees)
        lines = [line for label in labels if (line := self._scales.caller(label, lambda: system.seconds() < limit))]
        return (
            Kept(spot.test, spot.function, found.is_an_entry_point, found.changed, lines) if len(lines) == 2 else None
        )
