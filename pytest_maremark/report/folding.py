"""Keeping a verdict short: where many rows say the same, one sentence counts them.

A *row* (`findings.py`) words one finding. The page always has every row.
"""

from collections import defaultdict
from typing import NamedTuple

from pytest_maremark.record.decision import DifferenceFinding, Finding, PropertyFinding, TestFinding

from . import units
from .findings import Row

_MOST_ALIKE_THAT_BLOCK = 10
"""One fault can fail hundreds of tests, and these few are enough to find it by."""
_MOST_ALIKE_THAT_ARE_LISTED = 3
"""Rows that only inform should not push the others out of sight."""

_GOOD_NEWS = {
    "fails_on_parent": (
        "new or edited test shows the change, since it fails on the parent",
        "new or edited tests show the change, since they fail on the parent",
    ),
}
"""Findings with these reasons ask nothing of the reader, so they are only counted."""


class Folded(NamedTuple):
    rows: list[Row]
    """These stay, in their order."""
    sentences: list[str]
    """Each counts some of the rows that were left out."""


def fold(rows: list[Row], *, where_the_rest_is: str) -> Folded:
    """Keeps the first few of the rows that are alike, which are the worst."""
    alike: dict[tuple[str, bool], list[Row]] = defaultdict(list)
    kept = []
    for row in rows:
        if _may_be_folded(row.finding):
            rows_so_far = alike[row.label, row.blocks]
            rows_so_far.append(row)
            if len(rows_so_far) > _most_like(row):
                continue
        kept.append(row)

    sentences = []
    for first, *others in alike.values():
        left_out = 1 + len(others) - _most_like(first)
        if first.finding.reason in _GOOD_NEWS:
            sentences.append(units.count(left_out, *_GOOD_NEWS[first.finding.reason]))
        elif left_out > 0:
            sentences.append(f"and {_count_of_more(left_out, first)}; {where_the_rest_is}")
    return Folded(kept, sentences)


def _may_be_folded(finding: Finding) -> bool:
    """Each benchmark and each cost has figures of its own, so none stands for another."""
    return isinstance(finding, TestFinding | PropertyFinding | DifferenceFinding)


def _most_like(row: Row) -> int:
    if row.finding.reason in _GOOD_NEWS:
        return 0
    return _MOST_ALIKE_THAT_BLOCK if row.blocks else _MOST_ALIKE_THAT_ARE_LISTED


def _count_of_more(number: int, like: Row) -> str:
    if isinstance(like.finding, DifferenceFinding):
        return units.count(number, "more change of behaviour", "more changes of behaviour")
    return f"{number:,} more with {like.label}"
