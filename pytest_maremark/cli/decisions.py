"""Everything that is written about a decision, and reading one back."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.gate.scorer import score
from pytest_maremark.gate.scoring import Scored
from pytest_maremark.record import documents
from pytest_maremark.record.decision import TICKET_FOLDER, Decision
from pytest_maremark.record.reader import read_record
from pytest_maremark.report.junit import added_to_junit, junit
from pytest_maremark.report.verdict import verdict_lines
from pytest_maremark.runner.console import say

from . import reports


@dataclass(kw_only=True)
class Outputs:
    decision: str | None = None
    junitxml: str | None = None
    report: str | None = None
    verbose: bool = False
    follows_pytest: bool = False
    """The user's own run has printed its failures, and has written its JUnit file."""
    mask: Callable[[str], str] = str
    """For the text of that file."""

    def __post_init__(self) -> None:
        self._began = time.time() - 1
        # Checked now, so that a mistake shows before a long run and not after it.
        for output in filter(None, (self.decision, self.junitxml, self.report)):
            documents.refuse_to_overwrite(output, but="decision" if output == self.decision else "")
        if self.report:
            reports.format_of(self.report)

    def write(self, scored: Scored) -> int:
        """Returns the exit code."""
        parent, patch, decision = scored
        say(verdict_lines(decision, verbose=self.verbose, saved_as=self.decision, follows_pytest=self.follows_pytest))
        if decision.exit_code and decision.signable and not decision.ticket and any(Path(TICKET_FOLDER).glob("*.yaml")):
            say([f"The tickets in {TICKET_FOLDER}/ count only with --maremark-ticket={TICKET_FOLDER}"])
        if self.junitxml:
            self._write_junit(decision, Path(os.path.expandvars(self.junitxml)).expanduser())
        if self.report:
            reports.write_report(self.report, patch, parent, decision, self.decision)
        if self.decision:
            _write_decision(decision, Path(self.decision))
        return decision.exit_code

    def _write_junit(self, decision: Decision, path: Path) -> None:
        if not (self.follows_pytest and path.is_file() and path.stat().st_mtime >= self._began):
            documents.write_text(path, junit(decision))
        elif text := added_to_junit(path.read_bytes(), decision, self.mask):
            documents.write_text(path, text)


def _write_decision(decision: Decision, path: Path) -> None:
    """Records are named relative to the decision, so that a downloaded folder of all three can be signed."""
    for reference in decision.records.values():
        reference.path = Path(os.path.relpath(reference.path, path.parent)).as_posix()
    documents.write_text(path, documents.as_json(decision))


def rescore(path: Path) -> Decision:
    """A stored decision, worked out again from the records that it names. Its own findings are not trusted."""
    stored = documents.read_decision(path)
    records = []
    for side in ("parent", "patch"):
        if side not in stored.records:
            raise MaremarkError(f"{path}: it does not name the {side}'s record")
        reference = stored.records[side]
        records.append(read_record(path.parent / reference.path))
        if records[-1].digest != reference.digest:
            raise MaremarkError(f"{path.parent / reference.path} is not the record that {path} was made from")
    return score(*records, contract=stored.contract) if stored.decision != "incomplete" else stored
