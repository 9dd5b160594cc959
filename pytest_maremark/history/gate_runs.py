"""Runs the gate between two commits of a history, and reuses the runs that are stored.

Each run has a folder of its own, with both records. Folders are only ever added, so an interrupted history resumes,
and a later one pays only for what is new. A stored run answers a question about a check if it was made for the same
commits, depth, seed, settings and Python, and if the check's spec is still the same.

A *question* names two commits and a *depth*, which says how thorough the run must be. A *reading* is what a search
reads out of that run (see `readings.py`). A *glance* is the shallowest depth, at which timing stops early.
"""

import contextlib
import dataclasses
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from pytest_maremark import system
from pytest_maremark.errors import CannotRun
from pytest_maremark.gate.compare import compare
from pytest_maremark.gate.scoring import Scorer
from pytest_maremark.record import documents, events
from pytest_maremark.record.text import digest
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.settings import Invocation

from .commits import CommitRange
from .readings import NEWER, OLDER, Question, Reading

EVERY_CHECK = ""
"""In place of a check's id, this stands for the user's whole selection."""

_ASKED_FILE = "asked.json"
# The pairs of processes after which a glance stops timing. That is enough to steer a search, but not for a verdict.
_GLANCE_PAIRS = 3
# The hex digits of a SHA in the name of a run's folder, and in the line of progress.
_SHORT_SHA_LENGTH = 8
# The hex digits of a SHA where it is handed back to git, which must find one commit by it.
_REVISION_SHA_LENGTH = 12
# The random bytes in the name of a run's folder. They keep apart the runs that had one question and other checks.
_RANDOM_NAME_BYTES = 3
# These settings only say where the results go, so a run under other values of them can be reused.
_OUTPUT_SETTINGS = ("out", "report")


class _Asked(msgspec.Struct):
    """What a stored run was made for. Its file is written last, so only a finished run has one."""

    question: str
    """A digest of the question, and of all else that may affect its answer."""
    specs: dict[str, str]
    """The version of the spec of each check that ran, or of `EVERY_CHECK`."""


class GateRuns:
    """Answers the questions of searches."""

    def __init__(self, commit_range: CommitRange, request: Request) -> None:
        self._range = commit_range
        self._request = request
        self._folder = request.out / "pairs"
        self.spec_versions: dict[str, str] = {EVERY_CHECK: commit_range.sha(-1)}
        """For each check, a text that changes with its spec. The caller adds a check before it asks about it."""
        self._stored: dict[Path, _Asked] = {}
        for file in sorted(self._folder.glob(f"*/{_ASKED_FILE}")):
            # A killed process may have left the file half written.
            with contextlib.suppress(msgspec.MsgspecError):
                self._stored[file.parent] = msgspec.json.decode(file.read_bytes(), type=_Asked)

    def answer(self, question: Question, checks: Sequence[str]) -> Mapping[str, Reading]:
        """Returns a reading for each check. The gate runs at most once, for the checks that no stored run covers."""
        key = self._key_of(question)
        specs = {check: self._spec_version_of(check) for check in checks}
        readings = self._stored_readings(key, specs)
        missing = [check for check in checks if check not in readings]
        if not missing:
            return readings

        folder = self._new_folder(question)
        reading = self._run_gate(question, missing, folder)
        for check in missing:
            readings[check] = reading
        # A partial run is never reused, so that a build or a download that failed is tried again.
        if not reading.scored.patch.partial:
            asked = _Asked(question=key, specs={check: specs[check] for check in missing})
            self._stored[folder] = asked
            documents.write_text(folder / _ASKED_FILE, documents.as_json(asked))
        return readings

    def _key_of(self, question: Question) -> str:
        invocation = self._request.invocation
        shas = (self._range.sha(question.old), self._range.sha(question.new))
        settings = {name: text for name, text in invocation.settings.items() if name not in _OUTPUT_SETTINGS}
        return digest([shas, (question.depth, question.seed), settings, invocation.options, platform.python_version()])

    def _spec_version_of(self, check: str) -> str:
        if check == EVERY_CHECK:
            return digest([self.spec_versions[EVERY_CHECK], self._request.invocation.selection])
        return self.spec_versions[check]

    def _stored_readings(self, key: str, specs: Mapping[str, str]) -> dict[str, Reading]:
        """Returns a reading for each check in `specs` that a complete stored run has answered."""
        readings: dict[str, Reading] = {}
        for folder, asked in self._stored.items():
            if asked.question != key:
                continue
            unanswered = [check for check in specs if check not in readings]
            covered = [check for check in unanswered if asked.specs.get(check) == specs[check]]
            if not covered:
                continue
            scored = Scorer().of_files(folder / "parent.jsonl", folder / "patch.jsonl")
            if not scored.parent.partial and not scored.patch.partial:
                readings.update(dict.fromkeys(covered, Reading(scored)))
        return readings

    def _new_folder(self, question: Question) -> Path:
        old = self._short_sha(question.old)
        new = self._short_sha(question.new)
        random_part = os.urandom(_RANDOM_NAME_BYTES).hex()
        return self._folder / f"{old}-{new}-{question.depth}-{random_part}"

    def _short_sha(self, index: int) -> str:
        return self._range.sha(index)[:_SHORT_SHA_LENGTH]

    def _run_gate(self, question: Question, checks: list[str], folder: Path) -> Reading:
        only = None if checks == [EVERY_CHECK] else checks
        self._announce(question, only)
        invocation = self._request.invocation._replace(settings=self._settings_for(question, only))
        if only is not None:
            invocation = _narrowed_to_files_of(only, invocation)
        request = dataclasses.replace(
            self._request,
            invocation=invocation,
            out=folder,
            progress=_SilentProgress(),
            only=only,
            glance_pairs=_GLANCE_PAIRS if question.depth == "glance" else None,
        )
        with system.signals_as_interrupts():
            scored = compare(self._range.sha(question.old), self._range.sha(question.new), request, Scorer())
        reading = Reading(scored)
        fault = _fault_of_the_run(reading)
        if fault:
            raise CannotRun(f"{fault}\nWhat was measured is kept, and the same command goes on from there.")
        return reading

    def _announce(self, question: Question, only: list[str] | None) -> None:
        if only is None:
            subject = "every check"
        elif len(only) == 1:
            subject = only[0]
        else:
            subject = f"{len(only)} checks"
        action = "confirming" if question.depth == "explained" else "comparing"
        span = f"{self._short_sha(question.old)}..{self._short_sha(question.new)}"
        length = f"{question.new - question.old} of {self._range.last} commits"
        self._request.progress.stage(f"{action} {span}, {length}: {subject}")

    def _settings_for(self, question: Question, only: list[str] | None) -> dict[str, str]:
        """Returns the user's settings, with the work switched off that this question does not need."""
        oldest = self._range.sha(0)[:_REVISION_SHA_LENGTH]
        newest = self._range.sha(-1)[:_REVISION_SHA_LENGTH]
        settings = dict(self._request.invocation.settings)
        # Properties take their constants from the two ends in every run, so that a seed always draws the same inputs.
        settings["constants"] = f"{oldest},{newest}"
        settings["strict"] = "off"
        if question.depth != "explained":
            settings["explain"] = "off"
        if question.depth != "costs" and only is not None:
            settings["costs"] = "off"
        if question.depth != "behaviour" and only is not None:
            settings["differences"] = "off"
            settings["refactoring"] = "off"
        if question.seed is not None:
            settings["seeds"] = str(question.seed)
        return settings


def _narrowed_to_files_of(checks: list[str], invocation: Invocation) -> Invocation:
    """Returns the invocation with the files of these checks in place of the paths that the user gave."""
    file_of_each_check = [str(invocation.root / check.partition("::")[0]) for check in checks]
    files = list(dict.fromkeys(file_of_each_check))
    other_arguments = [argument for argument in invocation.arguments if argument not in invocation.paths]
    return invocation._replace(arguments=[*other_arguments, *files], paths=files)


def _fault_of_the_run(reading: Reading) -> str | None:
    """Returns what went wrong in a run, if neither commit is to blame. Passing over a commit would not mend that."""
    if reading.obstacle(OLDER) or reading.obstacle(NEWER):
        return None
    for record in reading.records:
        for summary in record.lines.all(events.Summary):
            if not summary.complete:
                return f"the history stopped: {summary.reason}"
        for audit in record.lines.all(events.Audit):
            if audit.foreign:
                return f"the project was imported from outside its own tree: {audit.foreign[0]}"
    return None


class _SilentProgress:
    """Hides the stages within a run of the gate, since a history shows one line for the whole run."""

    current_stage = ""

    def stage(self, text: str) -> None: ...

    def clear(self) -> None: ...

    def advance(self, done: int, total: int, share: float | None = None) -> None: ...
