"""The one place through which every run of the project's tests passes, in the controller.

`Runs.clearance` decides what kind of run it is, and `Runs.begin` issues its permit. Afterwards the run's log is kept,
since what a test did in earlier runs decides what it is given in later ones, and whether it is run again at all.

A run in a copy is *in step* if a tree's own tests run on that tree's code, and it may then have effects. Any other is
*confined* to its own folders, and a call that would leave them fails as a *refusal*. A *note* is one entry of a run's
log (see `notes.py`), and the *briefing* tells runs in copies which files are the user's (see `permits.py`).
"""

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
"""A test with one of these effects may use something that other jobs on the machine use too."""
_OUTSIDE_ANY_TEST = ""
"""A note has this for its test if none was running."""


class Run:
    """One run of the project's code, with its permit and what its log says so far."""

    def __init__(self, permit: Permit) -> None:
        self.permit = permit
        self._log = Log(permit.log)
        self._notes: list[Note] = []
        self._reading_lock = threading.Lock()

    @property
    def notes(self) -> list[Note]:
        """All notes so far, in their order. Several threads may ask at once."""
        with self._reading_lock:
            self._notes += self._log.read_new()
            return list(self._notes)

    @property
    def refusals(self) -> list[Note]:
        """All refusals so far, in their order."""
        if not self.permit.clearance.is_confined:
            return []
        return [note for note in self.notes if note.was_refused]


class Runs:
    """Begins the runs of one comparison, and answers questions about what they did."""

    def __init__(self, scratch: Path, checkout: Path, changed_paths: Iterable[str] = ()) -> None:
        """`scratch` is the gate's temporary folder. `changed_paths` differ between the trees, and are relative."""
        self.refused: dict[str, Note] = {}
        """The checks of which a confined run did not count, each with what it was refused. The callers fill it."""
        self._scratch = scratch
        self._checkout = checkout
        self._folder = Path(tempfile.mkdtemp(prefix="effects-", dir=scratch))
        """This holds the logs, the briefing and the saved files."""
        self._real_temporary_folder = tempfile.gettempdir()
        self._log_numbers = itertools.count()
        self._observed_runs: list[Run] = []
        """These are all runs but the timed ones, which have no observer."""
        self._observed_checks: set[str] = set()
        self._has_the_users_run = False
        self._briefing_file = self._folder / "briefing"
        self._briefing = Briefing(
            checkout=str(checkout),
            changed_in_the_checkout=[str(checkout / path) for path in changed_paths],
            outputs=[],
            folder_for_saving=str(self._folder),
        )
        self._write_briefing()

    def clearance(self, checks: Collection[str] | None, *, is_in_step: bool) -> Clearance:
        """Decides what a run of these checks in a copy may do. None means that it may run any of the tree's tests."""
        if not is_in_step:
            return CONFINED
        # A temporary folder of its own keeps each tree from the other's caches. That is safe only if the checks are
        # known to want no lock in the real one.
        are_effects_known = self._has_the_users_run if checks is None else self._observed_checks.issuperset(checks)
        may_need_a_lock = not are_effects_known or self.uses_shared_things(checks)
        return Clearance("in step", shares_the_temporary_folder=may_need_a_lock)

    @contextlib.contextmanager
    def begin(self, clearance: Clearance, private_folder: Path, gate_ports: tuple[int, ...] = ()) -> Iterator[Run]:
        """Yields a new run, and supervises it if it is confined and the system allows that.

        The run's process must pass the permit to `entering.enter`, and must end before the `with` block does.
        """
        permit = self._new_permit(clearance, private_folder, gate_ports)
        with contextlib.ExitStack() as stack:
            if clearance.is_confined and system.LINUX:
                from . import supervisor

                if supervisor.is_available():
                    socket_name = stack.enter_context(supervisor.supervising(permit))
                    permit = permit._replace(supervisor=socket_name)
            run = Run(permit)
            if not clearance.is_timed:
                self._observed_runs.append(run)
            yield run

    def _new_permit(self, clearance: Clearance, private_folder: Path, gate_ports: tuple[int, ...]) -> Permit:
        """Returns a permit with an empty log of its own, and with no supervisor yet."""
        log = self._folder / f"{next(self._log_numbers)}.log"
        log.touch()
        if clearance.kind == "the user's own":
            own_folders = [str(self._scratch), str(self._checkout)]
            briefing = ""
        else:
            own_folders = [str(self._scratch)]
            briefing = str(self._briefing_file)
        return Permit(
            clearance=clearance,
            log=str(log),
            own_folders=own_folders,
            real_temporary_folder=self._real_temporary_folder,
            private_folder=str(private_folder),
            gate_ports=gate_ports,
            briefing=briefing,
        )

    @contextlib.contextmanager
    def the_users_run(self, job_folder: Path) -> Iterator[None]:
        """Saves the permit for the user's run, which the `with` block makes. Later runs are told of its outputs."""
        clearance = Clearance("the user's own", shares_the_temporary_folder=True)
        with self.begin(clearance, job_folder) as run:
            run.permit.save_in(job_folder)
            yield
        self._has_the_users_run = True
        written = {note.target for note in run.notes if note.effect == "output"}
        outputs = sorted(path for path in written if os.path.isfile(path))
        self._briefing = self._briefing._replace(outputs=outputs)
        self._write_briefing()

    def _write_briefing(self) -> None:
        self._briefing_file.write_text(json.dumps(self._briefing), encoding="ascii")

    def put_back_the_users_outputs(self) -> None:
        """Restores each file of the user's that a run in a copy has changed or removed.

        A file was saved only when one of our runs was about to change it, so no other file is touched.
        """
        for path in self._targets_of("saved"):
            saved_path = self._briefing.place_for_saving(path)
            is_unchanged = os.path.isfile(path) and filecmp.cmp(saved_path, path, shallow=False)
            if not is_unchanged:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                shutil.copyfile(saved_path, path)

    def have_observed(self, checks: Iterable[str]) -> None:
        """Records that these checks have run under an observer, so they have no effects but those that are noted."""
        self._observed_checks.update(checks)

    def notes_by_test(self) -> dict[str, list[Note]]:
        """Returns what each test did in the runs that were not confined. The key "" has what was done outside any."""
        notes = defaultdict(list)
        for run in self._observed_runs:
            if run.permit.clearance.is_confined:
                continue
            for note in run.notes:
                notes[note.test].append(note)
        return notes

    def tests_marked_once(self) -> set[str]:
        """Returns the tests that have run, and that their authors forbid to run again."""
        tests = set()
        for test, notes in self.notes_by_test().items():
            if any(note.effect == "once" for note in notes):
                tests.add(test)
        return tests

    def uses_shared_things(self, checks: Collection[str] | None) -> bool:
        """Returns whether a check, or the session around it, uses what another job on the machine may use too.

        None stands for all checks.
        """
        notes = self.notes_by_test()
        tests = list(notes) if checks is None else [_OUTSIDE_ANY_TEST, *checks]
        for test in tests:
            for note in notes.get(test, ()):
                if self._is_shared(note):
                    return True
        return False

    def _is_shared(self, note: Note) -> bool:
        if note.effect in _MAY_NEED_A_LOCK:
            return True
        return note.effect == "store" and self._is_a_write_outside(note)

    def _is_a_write_outside(self, note: Note) -> bool:
        """Returns whether the note tells of a write outside both the run's own folders and the temporary one."""
        temporary_folders = [self._real_temporary_folder, os.path.realpath(self._real_temporary_folder)]
        return note.effect in _WRITES and not is_inside(note.target, temporary_folders)

    def why_not_to_repeat(self, notes: Iterable[Note]) -> str:
        """Returns the reason why a test with these notes must not run again.

        The string is empty for a test that kept to this machine's servers, and to the temporary folder.
        """
        for note in notes:
            if note.effect == "once":
                return "its tests are marked maremark_once"
            if note.effect == "machine":
                return "its tests reach another machine"
            tried_to_overwrite = note.was_refused and note.effect == "output"
            if self._is_a_write_outside(note) or tried_to_overwrite:
                return "its tests write outside the checkout"
        return ""

    def read_from_the_checkout(self) -> list[str]:
        """Returns the changed files that a run in a copy has read from the checkout, and so in the patch's version."""
        paths = self._targets_of("checkout")
        return sorted(Path(path).relative_to(self._checkout).as_posix() for path in paths)

    def _targets_of(self, effect: Effect) -> set[str]:
        """Returns the targets of an effect in all observed runs, whether they were confined or not."""
        targets = set()
        for run in self._observed_runs:
            for note in run.notes:
                if note.effect == effect:
                    targets.add(note.target)
        return targets
