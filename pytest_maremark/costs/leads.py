"""The seam between the search and its metrics: what a metric is given, and how it hands in a lead.

A metric makes a `Lead` of each first reading that differs between the trees, with the means to take more readings.
`Search.follow` confirms the lead and names its cause, and `Search.report` writes its line to the record.

A *reading* is a cost as one run on each tree shows it. A *line* is a `Weighing`, the record's entry for one measured
cost. The *account* tells the user what was measured for each changed function (see `account.py`). A cost that *blocks*
rejects the patch, and one that is *listed* is only reported.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import structs

from pytest_maremark.record.decision import CostFinding
from pytest_maremark.record.events import Cause, Rise, Weighing
from pytest_maremark.record.public import PublicText
from pytest_maremark.settings import Limit
from pytest_maremark.source.reach.index import Index

from . import thresholds
from .account import Account
from .alone import Alone
from .blaming import CostUnder, blame
from .cap import Cap
from .changed_code import ChangedCode
from .changed_text import ChangedText
from .choosing import Counted
from .comparing import Compared, Comparing
from .confirming import Sample, Take, confirm_counts, confirm_times
from .importing import Importer
from .inside.sends.records import Place
from .judging import added_in
from .kept import KeptCall
from .loop_lines import LoopLines
from .thresholds import Limits

_TOO_MANY_LEADS = "it has more leads than are followed"


class SearchedMetric(Protocol):
    """One kind of cost, such as time or queries, with its own way to find leads and to judge their lines."""

    name: str
    limits: Limits
    """These are the defaults, which the settings may move."""
    needs_kept_calls: bool = False
    """A metric that makes a test's calls again finds them in `Search.kept_calls`."""

    def search_and_report(self, search: "Search", limits: Limits) -> None:
        """Finds leads, has `search` follow and report them, and notes in the account what was done."""

    def judge(self, line: Weighing) -> CostFinding | None:
        """Returns the finding that a line makes, if any. It must be a pure function of the line."""


@dataclass
class Lead:
    """A cost that a first reading has shown to differ between the trees."""

    line: Weighing
    """It holds the limits, the values of the first reading, and any cause that this reading has already shown."""
    take: Take
    is_timed: bool
    """Times are noisy, so they are confirmed in another way than counts."""
    may_block: bool
    suspects: Sequence[str] = ()
    """These changed functions ran. The likeliest cause comes first."""
    cost_under: CostUnder | None = None
    take_in_new_processes: Take | None = None
    """If it is given, a time blocks only if fresh processes bear it out."""
    complete: Callable[[Weighing], Weighing] = lambda line: line
    """It adds to the line what only a confirmed lead is worth: its evidence, and a benchmark to paste."""

    @property
    def is_a_rise(self) -> bool:
        return added_in(self.line) > 0


@dataclass
class _Confirmed:
    lead: Lead
    line: Weighing


@dataclass
class Search:
    """All that a metric may use, and the steps that every lead goes through."""

    changed: ChangedCode
    changed_text: ChangedText
    index: Index
    """It reads the patch's sources."""
    code_paths: Collection[str]
    loop_lines: LoopLines
    comparing: Comparing
    """It can run further tests on both trees, and `alone` can on one."""
    alone: Alone
    counted: Mapping[str, Counted]
    """What the user's run has counted of each test that passed."""
    compared: list[Compared]
    account: Account
    cap: Cap
    settings: Sequence[Limit]
    importer: Importer
    public: PublicText
    """A text that a metric makes up must be added here, or no output shows it."""
    benchmark_for: Callable[[Compared, str, str], str]
    """Given a test, its statement and the function that this calls, it returns the source of a benchmark."""
    function_at: Callable[[str, int], str]
    """Given a path and a line, it returns the id of the patch's function there, or else the path."""
    emit: Callable[[Weighing], None]
    has_project_metrics: bool = False
    """The project defines metrics through `pytest_maremark_metrics`."""
    has_coroutines: bool = False
    kept_calls: list[KeptCall] = field(default_factory=list)
    blocked_for: set[str] = field(default_factory=set)
    """A blocking finding has named each of these changes as its cause."""

    def follow_each(self, metric: SearchedMetric, leads: Iterable[Lead]) -> list[Weighing]:
        """Follows leads within the bounds on their number, reports those that hold, and returns their lines.

        `leads` must come with the worst first. A lead that an earlier finding explains only adds its test to that.
        """
        confirmed: list[_Confirmed] = []
        blocking_leads = 0
        listed_leads = 0
        for lead in sorted(leads, key=lambda lead: not lead.may_block):
            if self._add_to_a_finding(metric, lead, confirmed):
                continue
            if lead.may_block:
                blocking_leads += 1
                if blocking_leads > thresholds.MOST_BLOCKING_LEADS:
                    self.account.take_back(lead.suspects, _TOO_MANY_LEADS, metric.name)
                    continue
            else:
                listed_leads += 1
                if listed_leads > thresholds.MOST_LISTED_LEADS or self.cap.is_reached:
                    continue
            line = self.follow(metric, lead)
            if line:
                confirmed.append(_Confirmed(lead, line))

        lines = [entry.line for entry in confirmed]
        for line in lines:
            self.report(metric, line)
        return lines

    def follow(self, metric: SearchedMetric, lead: Lead) -> Weighing | None:
        """Confirms a lead and names its cause. Returns its line, or None if it makes no finding."""
        samples = _confirm(lead)
        if not samples:
            return None
        line = _with_samples(lead.line, samples)
        if not metric.judge(line):
            return None
        return self.with_its_causes(lead, line)

    def with_its_causes(self, lead: Lead, line: Weighing) -> Weighing:
        already_named = {cause.function for cause in line.causes}
        suspects = list(lead.suspects)
        if not lead.cost_under:
            # Without a measure, a change is blamed for being the only one. It is not, if the named place changed too.
            suspects += sorted(already_named.intersection(self.changed.targets))
        blamed = blame(self.changed, suspects, added_in(line), lead.cost_under)
        further_causes = [cause for cause in blamed if cause.function not in already_named]
        return lead.complete(structs.replace(line, causes=[*line.causes, *further_causes]))

    def report(self, metric: SearchedMetric, line: Weighing) -> None:
        """Writes a line to the record. If it blocks, its causes are added to `blocked_for`."""
        self.emit(line)
        finding = metric.judge(line)
        if finding and finding.blocks:
            self.blocked_for.update(cause.function for cause in line.causes)

    def report_on_a_path(self, metric: SearchedMetric, line: Weighing, path: Sequence[Place]) -> None:
        """Reports what the patch alone shows. Its causes are the first line of the path, and the changes on it."""
        sender, *callers = path
        causes = {sender.function: Cause(function=sender.function, line=sender.line or None)}
        for function, number, _ in callers:
            if function in self.changed.functions:
                causes.setdefault(function, Cause(function=function, line=number))
        self.report(metric, structs.replace(line, basis="new", function=sender.function, causes=list(causes.values())))

    def _add_to_a_finding(self, metric: SearchedMetric, lead: Lead, confirmed: list[_Confirmed]) -> bool:
        """Adds the lead's test to the first finding that explains the lead. Returns whether there is one."""
        suspected_changes = self.changed.changes_behind(lead.suspects)
        for earlier in confirmed:
            if _explains(metric, earlier, lead, suspected_changes):
                other_tests = {*earlier.line.also_in, lead.line.check} - {earlier.line.check}
                earlier.line = structs.replace(earlier.line, also_in=sorted(other_tests))
                return True
        return False


def _explains(metric: SearchedMetric, earlier: _Confirmed, lead: Lead, suspected_changes: set[str]) -> bool:
    """Returns whether following this lead could only repeat an earlier finding."""
    finding = metric.judge(earlier.line)
    if finding is None:
        return False
    if lead.may_block and not finding.blocks:
        return False
    if earlier.lead.is_a_rise != lead.is_a_rise:
        return False
    named_causes = {cause.function for cause in earlier.line.causes}
    if any(cause.function not in named_causes for cause in lead.line.causes):
        return False
    if suspected_changes:
        return suspected_changes <= named_causes
    return lead.line.function == earlier.line.function


def _confirm(lead: Lead) -> list[Sample]:
    if not lead.is_timed:
        return confirm_counts(lead.take)
    limits = Limits(lead.line.listed_from, lead.line.blocks_from, lead.line.also_blocks_from)
    return confirm_times(lead.take, limits, lead.take_in_new_processes)


def _with_samples(line: Weighing, samples: Sequence[Sample]) -> Weighing:
    elsewhere = [sample.elsewhere for sample in samples]
    return structs.replace(
        line,
        parent=[sample.parent for sample in samples],
        patch=[sample.patch for sample in samples],
        elsewhere=elsewhere if any(elsewhere) else [],
    )


def limits_of(metric: str, defaults: Limits, settings: Sequence[Limit]) -> Limits:
    """Returns a metric's limits as the settings have moved them. A setting without a ratio turns its limit off."""
    given: dict[str, Rise | None] = {}
    for key, ratio, amount in settings:
        given[key] = Rise(ratio, amount) if ratio else None
    listed_from = given.get(f"{metric}.listed", defaults.listed_from)
    blocks_from = given.get(metric, defaults.blocks_from)
    return Limits(listed_from, blocks_from)


def has_moved(limit: Rise | None, before: float, after: float) -> bool:
    """Returns whether a cost has risen or fallen by as much as this limit."""
    if limit is None:
        return False
    lower, higher = sorted((before, after))
    return limit.lies_between(lower, higher)


def first_line(metric: str, test: str, before: float, after: float, limits: Limits, **fields: str) -> Weighing:
    """Returns the line of a lead, which holds its first reading until confirmed samples replace that."""
    line = Weighing(check=test, metric=metric, parent=[before], patch=[after])
    return structs.replace(line, **limits._asdict(), **fields)
