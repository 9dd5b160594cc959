"""From two record files to a decision, with the contract and the tickets that bear on it."""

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
    parent: Record
    patch: Record
    decision: Decision


class Scorer:
    def __init__(self, contract: str | None = None, ticket: str | None = None, *, strict: bool = False) -> None:
        # Read now, so that a mistake shows before a long run and not after it.
        self.contract = read_contract(contract) if contract else None
        self._tickets = documents.read_tickets(ticket) if ticket else None
        self._strict = strict

    def of_records(self, parent: Record, patch: Record, *, one_shard: bool = False) -> Scored:
        decision = score(parent, patch, contract=self.contract, strict=self._strict, one_shard=one_shard)
        if self._tickets is not None:
            decision.ticket = review(decision, self._tickets, documents.today())
        return Scored(parent, patch, decision)

    def of_files(self, parent: Path | str, patch: Path | str, *, one_shard: bool = False) -> Scored:
        # Records are large and free of cycles; collections would only walk them again and again.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return self.of_records(read_record(parent), read_record(patch), one_shard=one_shard)
        finally:
            if collecting:
                gc.enable()
