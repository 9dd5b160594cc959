"""Prints a decision and writes its files, and reads a stored decision back.

A *decision* is the gate's verdict with its findings, worked out from the parent's record and the patch's. A *ticket* is
a person's signature that lets blocking findings through (`gate/tickets.py`).
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pytest_maremark import system
from pytest_maremark.errors import MaremarkError
from pytest_maremark.gate.scorer import score
from pytest_maremark.gate.scoring import Scored
from pytest_maremark.record import documents
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import TICKET_FOLDER, Decision
from pytest_maremark.record.reader import read_record
from pytest_maremark.report.junit import added_to_junit, junit
from pytest_maremark.report.verdict import verdict_lines
from pytest_maremark.runner.console import say

from . import reports

# A file counts as written by this run if it is at most this many seconds older, as a file's time may be rounded down.
_FILE_TIME_SLACK_SECONDS = 1


@dataclass(kw_only=True)
class Outputs:
    """Where a decision goes. The first three fields are the paths of files, each None if it is not wanted."""

    decision: str | None = None
    junitxml: str | None = None
    report: str | None = None
    verbose: bool = False
    follows_pytest: bool = False
    """Whether the user's run has printed its failures, and has written its JUnit file."""
    mask: Callable[[str], str] = str
    """Hides secrets in the texts of the JUnit file that pytest wrote."""

    def __post_init__(self) -> None:
        self._began = time.time() - _FILE_TIME_SLACK_SECONDS
        # The paths are checked here, so that a mistake shows before a long run and not after it.
        for output in (self.decision, self.junitxml, self.report):
            if output:
                replaceable_kind = "decision" if output == self.decision else ""
                documents.refuse_to_overwrite(output, but=replaceable_kind)
        if self.report:
            reports.format_of(self.report)

    def write(self, scored: Scored) -> int:
        """Prints the verdict, writes the files that are wanted, and returns the exit code."""
        decision = scored.decision
        say(verdict_lines(decision, verbose=self.verbose, saved_as=self.decision, follows_pytest=self.follows_pytest))
        _mention_unread_tickets(decision)
        if self.junitxml:
            # pytest expands the path of its JUnit file in the same way.
            junit_path = Path(os.path.expandvars(self.junitxml)).expanduser()
            self._write_junit(decision, junit_path)
        if self.report:
            reports.write_report(self.report, scored.patch, scored.parent, decision, saved_as=self.decision)
        if self.decision:
            _write_decision(decision, Path(self.decision))
        return decision.exit_code

    def _write_junit(self, decision: Decision, path: Path) -> None:
        """Adds to the file that the user's run has just written, or else writes a whole one."""
        pytest_wrote_it = self.follows_pytest and path.is_file() and path.stat().st_mtime >= self._began
        if not pytest_wrote_it:
            documents.write_text(path, junit(decision))
            return
        amended = added_to_junit(path.read_bytes(), decision, self.mask)
        if amended:
            documents.write_text(path, amended)


def _mention_unread_tickets(decision: Decision) -> None:
    """Names the option that reads tickets, if a ticket could help, and the project has some, but none was given."""
    a_ticket_could_help = decision.exit_code and decision.signable and not decision.ticket
    if a_ticket_could_help and any(Path(TICKET_FOLDER).glob("*.yaml")):
        say([f"The tickets in {TICKET_FOLDER}/ count only with --maremark-ticket={TICKET_FOLDER}"])


def _write_decision(decision: Decision, path: Path) -> None:
    # The records are named relative to the decision, so that a downloaded folder of all three can be signed.
    for reference in decision.records.values():
        reference.path = system.relative_path(reference.path, path.parent)
    documents.write_text(path, documents.as_json(decision))


def rescore(path: Path) -> Decision:
    """Works a stored decision out again from the records that it names, since its own findings are not trusted.

    An incomplete decision is returned as it is stored, once its records have been checked.
    """
    stored = documents.read_decision(path)
    parent = _read_named_record(stored, "parent", path)
    patch = _read_named_record(stored, "patch", path)
    if stored.decision == "incomplete":
        return stored
    return score(parent, patch, contract=stored.contract)


def _read_named_record(stored: Decision, side: str, decision_path: Path) -> Record:
    """Reads the record that a decision names for one side, and checks that it is still the same."""
    if side not in stored.records:
        raise MaremarkError(f"{decision_path}: it does not name the {side}'s record")
    reference = stored.records[side]
    record_path = decision_path.parent / reference.path
    record = read_record(record_path)
    if record.digest != reference.digest:
        raise MaremarkError(f"{record_path} is not the record that {decision_path} was made from")
    return record
