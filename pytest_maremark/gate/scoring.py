"""The way from two record files to a decision. This file does the reading, so that `scorer.py` can stay pure.

A *contract* binds two runs to their commits and seeds (`record/decision.py`). A *ticket* is a person's signature that
lets blocking findings through (`tickets.py`). A *shard* is one CI job's share of the checks.
"""

import gc
from pathlib import Path
from typing import NamedTuple

from pytest_maremark.record import documents
from pytest_maremark.record.contents import Record
from pytest_maremark.record.decision import Decision
from pytest_maremark.record.reader import read_record
from pytest_maremark.source.spec.contract import read_contract

from .scorer import score
from .tickets import review


class Scored(NamedTuple):
    """A decision, with the two records that it was made from."""

    parent: Record
    patch: Record
    decision: Decision


class Scorer:
    """Scores pairs of records under one contract, one set of tickets and one level of strictness."""

    def __init__(self, contract: str | None = None, ticket: str | None = None, *, strict: bool = False) -> None:
        """`contract` is the path of a file, and `ticket` that of a file or a folder.

        Both are read at once, so that a mistake in them shows before a long run and not after it.
        """
        self.contract = read_contract(contract) if contract else None
        self._tickets = documents.read_tickets(ticket) if ticket else None
        self._strict = strict

    def of_records(self, parent: Record, patch: Record, *, one_shard: bool = False) -> Scored:
        """Decides, and says whether the tickets cover the decision if any were asked for."""
        decision = score(parent, patch, contract=self.contract, strict=self._strict, one_shard=one_shard)
        if self._tickets is not None:
            decision.ticket = review(decision, self._tickets, documents.today())
        return Scored(parent, patch, decision)

    def of_files(self, parent: Path | str, patch: Path | str, *, one_shard: bool = False) -> Scored:
        """Reads two records, and scores them."""
        # Records are large and free of cycles, so the garbage collector would only walk them again and again.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return self.of_records(read_record(parent), read_record(patch), one_shard=one_shard)
        finally:
            if was_collecting:
                gc.enable()
