"""The seam between the search and its metrics: what a metric is given, and how it hands in a lead."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import structs

from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Rise, Weighing
from pytest_maremark.record.public import PublicText
from pytest_maremark.settings import Limit

from . import thresholds
from .account import Account
from .blaming import CostUnder, blame
from .cap import Cap
from .changed_code import ChangedCode
from .comparing import Compared
from .confirming import Take, confirm_counts, confirm_times
from .importing import Importer
from .judging import added_in
from .kept import KeptCall
from .thresholds import Limits

_TOO_MANY_LEADS = "it has more leads than are followed"


class SearchedMetric(Protocol):
    name: str
    limits: Limits
    needs_kept_calls: bool = False

    def look(self, search: "Search", limits: Limits) -> None:
        """Hands its leads to `search`, and notes in the account what it has done."""

    def judge(self, line: Weighing) -> CostFinding | None:
        """Is a pure function of the line."""


@dataclass
class Lead:
    """A cost that one look has shown to differ."""

    line: Weighing
    """With its limits, with the values of that look, and with any cause that the look itself has shown."""
    take: Take
    is_timed: bool
    may_block: bool
    suspects: Sequence[str] = ()
    """The changed functions that ran, the likeliest first."""
    cost_under: CostUnder | None = None
    take_in_new_processes: Take | None = None
    complete: Callable[[Weighing], Weighing] = lambda line: line
    """Adds what only a confirmed lead is worth: its evidence, and a benchmark to paste."""

    @property
    def is_a_rise(self) -> bool:
        return added_in(self.line) > 0


@dataclass
class Search:
    changed: ChangedCode
    compared: list[Compared]
    account: Account
    cap: Cap
    settings: Sequence[Limit]
    importer: Importer
    public: PublicText
    """A text that a metric makes up must be added here, or no output shows it."""
    benchmark_for: Callable[[str, str, str], str]
    """Given a test, its statement and the function that this calls, returns the source of a benchmark."""
    function_at: Callable[[str, int], str]
    """Given a path and a line, returns the id of the patch's function there, or else the path."""
    compare_the_densest: Callable[[str], list[Compared]]
    """Given a changed function, compares more tests: those in which it counts most."""
    emit: Callable[[Weighing], None]
    has_own_metrics: bool = False
    kept_calls: list[KeptCall] = field(default_factory=list)
    blocked_for: set[str] = field(default_factory=set)
    """The changes that a blocking finding has named."""

    def follow_each(self, metric: SearchedMetric, leads: Iterable[Lead]) -> list[Weighing]:
        """Returns the lines that it has reported.

        `leads` come with the worst first. One whose suspects all have a finding is only added to that finding.
        """
        found: list[tuple[Lead, Weighing]] = []
        followed = {True: 0, False: 0}
        for lead in sorted(leads, key=lambda lead: not lead.may_block):
            if self._add_to_a_finding(metric, lead, found):
                continue
            followed[lead.may_block] += 1
            if lead.may_block and followed[True] > thresholds.MOST_BLOCKING_LEADS:
                self.account.take_back(lead.suspects, _TOO_MANY_LEADS, metric.name)
                continue
            is_worth_it = lead.may_block or (
                followed[False] <= thresholds.MOST_LISTED_LEADS and not self.cap.is_reached
            )
            if is_worth_it and (line := self.follow(metric, lead)):
                found.append((lead, line))
        for _, line in found:
            self.report(metric, line)
        return [line for _, line in found]

    def _add_to_a_finding(self, metric: SearchedMetric, lead: Lead, found: list[tuple[Lead, Weighing]]) -> bool:
        changes = {self.changed.targets[name].change.function for name in lead.suspects}
        for place, (earlier, line) in enumerate(found):
            finding = metric.judge(line)
            is_as_severe = finding is not None and (finding.blocks or not lead.may_block)
            causes = {cause.function for cause in line.causes}
            is_explained = changes <= causes if changes else lead.line.function == line.function
            has_its_place = causes.issuperset(cause.function for cause in lead.line.causes)
            if is_as_severe and is_explained and has_its_place and earlier.is_a_rise == lead.is_a_rise:
                others = {*line.also_in, lead.line.check} - {line.check}
                found[place] = earlier, structs.replace(line, also_in=sorted(others))
                return True
        return False

    def follow(self, metric: SearchedMetric, lead: Lead) -> Weighing | None:
        """Confirms it, and names its cause. Returns its line, if it makes a finding."""
        if lead.is_timed:
            limits = Limits(lead.line.listed_from, lead.line.blocks_from, lead.line.also_blocks_from)
            samples = confirm_times(lead.take, limits, lead.take_in_new_processes)
        else:
            samples = confirm_counts(lead.take)
        if not samples:
            return None
        parent, patch, elsewhere = map(list, zip(*samples, strict=True))
        line = structs.replace(lead.line, parent=parent, patch=patch, elsewhere=elsewhere if any(elsewhere) else [])
        if not metric.judge(line):
            return None
        places = {cause.function for cause in line.causes}
        changes = blame(self.changed, lead.suspects, added_in(line), lead.cost_under)
        causes = [*line.causes, *(change for change in changes if change.function not in places)]
        return lead.complete(structs.replace(line, causes=causes))

    def report(self, metric: SearchedMetric, line: Weighing) -> None:
        self.emit(line)
        finding = metric.judge(line)
        if finding and finding.blocks:
            self.blocked_for.update(cause.function for cause in line.causes)


def limits_of(name: str, defaults: Limits, settings: Sequence[Limit]) -> Limits:
    given = {key: Rise(ratio, amount) if ratio else None for key, ratio, amount in settings}
    return Limits(given.get(f"{name}.listed", defaults.listed_from), given.get(name, defaults.blocks_from))


def has_moved(limit: Rise | None, before: float, after: float) -> bool:
    """Whether it has risen or fallen by this much."""
    return limit is not None and limit.lies_between(*sorted((before, after)))


def first_line(metric: str, test: str, before: float, after: float, limits: Limits, **fields: str) -> Weighing:
    """Returns the line of a lead."""
    line = Weighing(check=test, metric=metric, parent=[before], patch=[after])
    return structs.replace(line, **limits._asdict(), **fields)
