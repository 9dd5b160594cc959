"""The versioned document that every report format is made from."""

from msgspec import Struct

from ..analysis.comparisons import Comparison
from ..analysis.crossover import Crossover
from ..record.contents import Record
from ..record.decision import Decision
from ..record.protocol import DOCUMENT_VERSION
from .results import CaseResult, results_of


class Document(Struct, kw_only=True):
    schema_version: str = DOCUMENT_VERSION
    partial: bool
    cases: list[CaseResult]
    comparisons: list[Comparison]
    crossovers: list[Crossover]
    decision: Decision | None


def build_document(record: Record, parent: Record | None = None, decision: Decision | None = None) -> Document:
    results = results_of(record)
    return Document(
        partial=record.partial,
        cases=results.cases,
        comparisons=[comparison for case in results.cases for comparison in case.comparisons],
        crossovers=results.crossovers,
        decision=decision,
    )
