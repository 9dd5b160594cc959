"""The one place through which every run of the project's tests passes. It decides what kind of run each is."""

import contextlib
import filecmp
import itertools
import json
import os
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pytest_maremark import system

from .boundary import is_inside
from .notes import Effect, Log, Note
from .permits import CONFINED, Briefing, Clearance, Permit

_WRITES: tuple[Effect, ...] = ("output", "store")
_MAY_NEED_A_LOCK: tuple[Effect, ...] = ("machine", "server", "port", "lock", "process")


class Run:
    def __init__(self, permit: Permit) -> None:
        self.permit = permit
        self._log = Log(permit.log)
        self._notes: list[Note] = []
        self._reading = threading.Lock()

    @property
    def notes(self) -> list[Note]:
        with self._reading:
            self._notes += self._log.read_new()
            return list(self._notes)

    @property
    def refusals(self) -> list[Note]:
        """All so far, in their order."""
        return [note for note in self.notes if note.was_refused] if self.permit.clearance.is_confined else []


class Runs:
    def __init__(self, scratch: Path, checkout: Path, changed_paths: Iterable[str] = ()) -> None:
        self.refused: dict[str, Note] = {}
        """The checks of which a confined run did not count, each with what it was refused."""
        self._scratch, self._checkout = scratch, checkout
        self._folder = Path(tempfile.mkdtemp(prefix="effects-", dir=scratch))
        self._temporary = tempfile.gettempdir()
        self._numbers = itertools.count()
        self._runs: list[Run] = []
        self._observed: set[str] = set()
        self._has_the_users_run = False
        changed = [str(checkout / path) for path in changed_paths]
        self._briefing = Briefing(str(checkout), changed, [], str(self._folder))
        self._write_briefing()

    def clearance(self, checks: Collection[str] | None, *, is_in_step: bool) -> Clearance:
        """For a run in a copy. None stands for any of its tests."""
        if not is_in_step:
            return CONFINED
        # A folder of its own keeps each tree from the other's caches. That is safe only if no lock is wanted there.
        is_known = self._has_the_users_run if checks is None else self._observed.issuperset(checks)
        return Clearance("in step", shares_the_temporary_folder=not is_known or self.uses_shared_things(checks))

    @contextlib.contextmanager
    def begin(self, clearance: Clearance, private_folder: Path, gate_ports: tuple[int, ...] = ()) -> Iterator[Run]:
        """The run's process must pass the permit to `enter`, and be over before this block is."""
        log = self._folder / f"{next(self._numbers)}.log"
        log.touch()
        is_in_the_checkout = clearance.kind == "the user's own"
        permit = Permit(
            clearance=clearance,
            log=str(log),
            own_folders=[str(self._scratch), *([str(self._checkout)] if is_in_the_checkout else [])],
            real_temporary_folder=self._temporary,
            private_folder=str(private_folder),
            gate_ports=gate_ports,
            briefing="" if is_in_the_checkout else str(self._folder / "briefing"),
        )
        with contextlib.ExitStack() as stack:
            if clearance.is_confined and system.LINUX:
                from . import supervisor

                if supervisor.is_available():
                    permit = permit._replace(supervisor=stack.enter_context(supervisor.supervising(permit)))
            run = Run(permit)
            if not clearance.is_timed:
                self._runs.append(run)
            yield run

    @contextlib.contextmanager
    def the_users_run(self, job_folder: Path) -> Iterator[None]:
        with self.begin(Clearance("the user's own", shares_the_temporary_folder=True), job_folder) as run:
            run.permit.save_in(job_folder)
            yield
        self._has_the_users_run = True
        outputs = sorted({note.target for note in run.notes if note.effect == "output" and os.path.isfile(note.target)})
        self._briefing = self._briefing._replace(outputs=outputs)
        self._write_briefing()

    def _write_briefing(self) -> None:
        (self._folder / "briefing").write_text(json.dumps(self._briefing), encoding="ascii")

    def put_back_the_users_outputs(self) -> None:
        """Only a file that one of our runs was about to change has been saved."""
        for path in self._targets_of("saved"):
            saved = self._briefing.place_for_saving(path)
            if not (os.path.isfile(path) and filecmp.cmp(saved, path, shallow=False)):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                shutil.copyfile(saved, path)

    def have_observed(self, checks: Iterable[str]) -> None:
        """These have run, so what is not noted of them is not done."""
        self._observed.update(checks)

    def notes_by_test(self) -> dict[str, list[Note]]:
        """What was done in all runs that could have effects. The key "" has what was done outside any test."""
        notes = defaultdict(list)
        for run in (run for run in self._runs if not run.permit.clearance.is_confined):
            for note in run.notes:
                notes[note.test].append(note)
        return notes

    def uses_shared_things(self, checks: Collection[str] | None) -> bool:
        """Whether one of these, or the session around them, uses what another job on the machine may use too."""
        notes = self.notes_by_test()
        tests = list(notes) if checks is None else ["", *checks]
        return any(self._is_shared(note) for test in tests for note in notes.get(test, ()))

    def _is_shared(self, note: Note) -> bool:
        return note.effect in _MAY_NEED_A_LOCK or (note.effect == "store" and self._is_a_write_outside(note))

    def _is_a_write_outside(self, note: Note) -> bool:
        temporary_folders = [self._temporary, os.path.realpath(self._temporary)]
        return note.effect in _WRITES and not is_inside(note.target, temporary_folders)

    def why_not_to_repeat(self, notes: Iterable[Note]) -> str:
        """Returns nothing for a test that kept to this machine's servers, and to the temporary folder."""
        for note in notes:
            if note.effect == "once":
                return "its tests are marked maremark_once"
            if note.effect == "machine":
                return "its tests reach another machine"
            if self._is_a_write_outside(note) or (note.was_refused and note.effect == "output"):
                return "its tests write outside the checkout"
        return ""

    def read_from_the_checkout(self) -> list[str]:
        """Returns the changed files that a run in a copy has read there, and so in the patch's version."""
        return sorted(Path(path).relative_to(self._checkout).as_posix() for path in self._targets_of("checkout"))

    def _targets_of(self, effect: Effect) -> set[str]:
        """In the runs that could have effects, and the confined ones that were observed."""
        return {note.target for run in self._runs for note in run.notes if note.effect == effect}
