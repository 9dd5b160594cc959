"""Scoring two record files, and everything that is written about the decision."""

import gc
import os
from dataclasses import dataclass
from pathlib import Path

from ..analysis.gate.scorer import score
from ..analysis.gate.tickets import review
from ..errors import MaremarkError
from ..record.contents import Record
from ..record.decision import Decision
from ..record.reader import read_record
from ..report.junit import junit
from ..report.verdict import verdict_lines
from ..trees import documents
from ..trees.contract import read_contract
from . import reports
from .console import say


@dataclass(kw_only=True)
class Scoring:
    """The options of `--maremark-freeze`, `--maremark-against` and `maremark freeze`."""

    contract: str | None = None
    ticket: str | None = None
    strict: bool = False
    decision: str | None = None
    junitxml: str | None = None
    report: str | None = None
    verbose: bool = False
    one_shard: bool = False

    def __post_init__(self) -> None:
        # Read now, so that a mistake shows before a long run and not after it.
        self._contract = read_contract(self.contract) if self.contract else None
        self._tickets = documents.read_tickets(self.ticket) if self.ticket else None
        for output in filter(None, (self.decision, self.junitxml, self.report)):
            documents.refuse_to_overwrite(output, but="decision" * (output == self.decision))
        if self.report:
            reports.format_of(self.report)

    def decide(self, parent: Record, patch: Record) -> Decision:
        decision = score(parent, patch, contract=self._contract, strict=self.strict, one_shard=self.one_shard)
        if self._tickets is not None:
            decision.ticket = review(decision, self._tickets, documents.today())
        return decision

    def run(self, parent_path: Path | str, patch_path: Path | str) -> int:
        # Records are large and free of cycles; collections would only walk them again and again.
        collecting = gc.isenabled()
        gc.disable()
        try:
            parent, patch = read_record(parent_path), read_record(patch_path)
            decision = self.decide(parent, patch)
        finally:
            if collecting:
                gc.enable()
        say(verdict_lines(decision, verbose=self.verbose))
        if self.junitxml:
            documents.write_text(self.junitxml, junit(decision))
        if self.report:
            reports.write_report(self.report, patch, parent, decision)
        if self.decision:
            _write_decision(decision, Path(self.decision))
        return decision.exit_code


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
