"""The findings as the page lists them, and the lines at the page's top that lead to them.

A *row* (`findings.py`) words one finding. An *entry* is a row with its place on the page. One check may have several
findings, so a link names the entry, and never just the check.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from pytest_maremark.record.decision import (
    BenchmarkFinding,
    ChangeSummary,
    Decision,
    DifferenceFinding,
    Finding,
)
from pytest_maremark.record.events import Cause, ChangedStatement
from pytest_maremark.record.reasons import REASONS
from pytest_maremark.record.text import clip

from . import costs, overview, units
from .findings import ROUTINE_REASONS, Row, is_searched_cost
from .wording import as_words, readable

MOST_AT_THE_TOP = 6
"""The top lists this many of any one thing, so that it fits on the first screen."""

# A finding's text is cut to this many characters at the top. Its entry has all of it.
_MAX_TEXT_AT_THE_TOP = 200
# Findings with these reasons are listed at the top even if they do not block.
_NEWS = ("faster", "costs_less", "costs_more", "behaviour_differs")


class Entry(NamedTuple):
    row: Row
    anchor: str
    """The id of its element."""

    @property
    def brief_text(self) -> str:
        return clip(self.row.text, _MAX_TEXT_AT_THE_TOP)

    @property
    def caption(self) -> str:
        """What the finding means. One reason stands for every cost that rose, whether or not it blocks."""
        if self.row.finding.reason != "costs_more":
            return REASONS[self.row.finding.reason].meaning
        extent = "enough to block" if self.row.blocks else "but that is only listed"
        return f"The same call costs more on the patch, {extent}."

    @property
    def needs_attention(self) -> bool:
        """A change of behaviour that no test shows does not block, but only a reviewer can tell whether it is meant."""
        finding = self.row.finding
        return self.row.blocks or (isinstance(finding, DifferenceFinding) and not finding.tested)

    @property
    def filter_words(self) -> str:
        """The words by which the filter finds the entry, beside those that it shows."""
        text = f"{readable(self.row.finding.id)} {self.row.finding.reason} {ruling_in_words(self.row)}"
        return f"{text} {as_words(text)}"


class Link(NamedTuple):
    text: str
    anchor: str


def entries_of(rows: list[Row]) -> list[Entry]:
    return [Entry(row, f"finding-{number}") for number, row in enumerate(rows, start=1)]


def ruling_in_words(row: Row) -> str:
    """Returns the headline's words for what a row adds to the decision, since a reader will search for those."""
    if row.finding.decision == "reject":
        return "failed rejected blocks"
    return "blocks" if row.blocks else ""


def at_the_top(entries: list[Entry]) -> list[Entry]:
    """Returns the first of the entries that block, and then of those that are news.

    Each label has its first entry there before any has a second, so that many failed tests cannot hide a cost.
    """
    notable = [entry for entry in entries if entry.row.blocks or entry.row.finding.reason in _NEWS]
    rank_of_anchor = {}
    count_by_label: dict[str, int] = defaultdict(int)
    for entry in notable:
        rank_of_anchor[entry.anchor] = (not entry.row.blocks, count_by_label[entry.row.label])
        count_by_label[entry.row.label] += 1
    chosen = sorted(rank_of_anchor, key=rank_of_anchor.__getitem__)[:MOST_AT_THE_TOP]
    return [entry for entry in notable if entry.anchor in chosen]


def rest_of_the_top(rows: list[Row], shown: list[Entry]) -> str:
    """Counts the rows that the top has no room for. The text is empty if it has them all."""
    shown_blocking = sum(entry.row.blocks for entry in shown)
    blocking = sum(row.blocks for row in rows) - shown_blocking
    news = sum(not row.blocks and row.finding.reason in _NEWS for row in rows) - (len(shown) - shown_blocking)
    phrases = []
    if blocking:
        phrases.append(units.count(blocking, "more finding that blocks", "more findings that block"))
    if news:
        phrases.append(units.count(news, "more finding that does not block", "more findings that do not block"))
    return ", ".join(f"and {phrase}" for phrase in phrases)


def routine_links(decision: Decision, detailed: Container[str]) -> Iterator[Link]:
    """Yields each count of routine findings, such as "47 tests pass", with the section that lists those.

    `detailed` has the benchmarks and properties that their own sections show.
    """
    for reason in ROUTINE_REASONS:
        phrase = overview.routine_phrase(decision, reason)
        if phrase:
            first = next((finding for finding in decision.findings if finding.reason == reason), None)
            yield Link(phrase, _section_of(first, detailed))


def _section_of(routine: Finding | None, detailed: Container[str]) -> str:
    if routine is None:  # All the tests that pass are new, and are listed since they fail on the parent.
        return "findings"
    if routine.id not in detailed:
        return "other-checks"
    return "benchmarks" if isinstance(routine, BenchmarkFinding) else "properties"


def sender_of(statement: ChangedStatement) -> str:
    """Returns the place that sends a statement, which is not always in the project's code."""
    return costs.place_of(Cause(function=statement.function, line=statement.line or None)) or "A request"


def entry_about(change: ChangeSummary, entries_of_a_check: list[Entry]) -> Entry | None:
    """Returns the first of a check's entries that may be about this change."""
    for entry in entries_of_a_check:
        named_changes = _changes_named_by(entry.row.finding)
        if not named_changes or change.id in named_changes:
            return entry
    return None


def _changes_named_by(finding: Finding) -> list[str]:
    if isinstance(finding, DifferenceFinding):
        return [finding.function]
    if is_searched_cost(finding):
        return [cause.function for cause in finding.causes]
    return []
