"""The findings of a decision as rows: which are listed, in what order, and in what words.

The terminal, the comment, the page, the JUnit file and GitHub's annotations all show these same rows.

A *finding* (`record/decision.py`) judges one check or cost. It has a *reason*, such as `slower`, and a *ruling*, such
as `reject`, in its field `decision`. Its *causes* are the changes that are blamed for it, and its *suspects* are
changes that its check merely runs or reaches. It is *covered* if a ticket, a person's signed approval, accepts it.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple, TypeGuard

from pytest_maremark import system
from pytest_maremark.record.decision import (
    EXIT_CODES,
    BenchmarkFinding,
    CostFinding,
    Decision,
    DifferenceFinding,
    Finding,
    PropertyFinding,
    SuiteFinding,
    TestFinding,
)
from pytest_maremark.record.events import Cause

from . import costs, differences, units
from .wording import first_few, join_nonempty, short_names

ROUTINE_REASONS = {
    "passed": ("test passes", "tests pass"),
    "both_pass": ("property passes on both sides", "properties pass on both sides"),
    "new_property": ("new property passes", "new properties pass"),
    "equivalent": ("benchmark is equivalent", "benchmarks are equivalent"),
    "not_slower": ("benchmark is not slower", "benchmarks are not slower"),
    "values_kept": ("tracked value holds", "tracked values hold"),
    "not_run": ("check is skipped", "checks are skipped"),
    "unaffected": ("check runs no changed code", "checks run no changed code"),
}
"""The reasons whose findings are counted instead of listed, each with its words in the singular and the plural."""

_TO_PIN_IT = "to pin it"
_TO_KEEP_IT = "to keep it"

# This many routine benchmarks are listed all the same, so that a reader sees the times that moved most.
_MAX_ROUTINE_TIMES = 24
# The most seeds that a row names, so that it stays about one line long.
_MAX_NAMED_SEEDS = 20
# A cause's share of a change of time is rounded to this many percent, since it is only an estimate.
_SHARE_STEP_PERCENT = 5
# A cause with more than this share is said to be nearly all of the change.
_NEARLY_ALL = 0.92

_RULINGS_WORST_FIRST = [*EXIT_CODES, None]


class Detail(NamedTuple):
    """A text that is shown below a finding."""

    label: str
    """This is empty if the text speaks for itself."""
    text: str

    @property
    def is_to_be_pasted(self) -> bool:
        """Such source runs only as it is, so it is never cut short, and its lines are never joined."""
        return self.label in (_TO_PIN_IT, _TO_KEEP_IT)


class Row(NamedTuple):
    """One finding, in words."""

    finding: Finding
    name: str
    text: str
    details: list[Detail]
    reproduce: str
    """The shell command that shows the finding again, or an empty text."""

    @property
    def blocks(self) -> bool:
        """Whether the finding's ruling stands in the way of `accept`, even if a ticket covers it."""
        return self.finding.decision not in (None, "accept")

    @property
    def label(self) -> str:
        """The word in the first column."""
        label: str = self.finding.reason
        if is_searched_cost(self.finding):
            label = self.finding.metric
        elif isinstance(self.finding, DifferenceFinding):
            label = "behaviour"
        return f"{label} (covered)" if self.finding.covered else label

    @property
    def detail_lines(self) -> list[str]:
        """The details as plain text, each after its label."""
        return [join_nonempty(": ", (detail.label, detail.text)) for detail in self.details]

    @property
    def accounts(self) -> list[Detail]:
        """pytest's own account of the failure, for each side that has one."""
        accounts = [
            Detail("on the patch", getattr(self.finding, "account", "")),
            Detail("on the parent", getattr(self.finding, "parent_account", "")),
        ]
        return [account for account in accounts if account.text]


def is_searched_cost(finding: Finding) -> TypeGuard[CostFinding]:
    """Whether a finding comes from the search of costs. Any other cost is one that a benchmark measured."""
    return isinstance(finding, CostFinding) and bool(finding.subject)


def implementation_of(finding: Finding) -> str | None:
    """Returns the implementation that a finding is about, if its check has several."""
    if isinstance(finding, BenchmarkFinding | CostFinding):
        return finding.implementation
    return None


def rows_of(decision: Decision, *, routine: bool = False) -> list[Row]:
    """Returns the rows to show, the worst first. If `routine` is true, every finding has one."""
    findings = decision.findings if routine else _notable_findings(decision)
    findings = sorted(findings, key=_severity)

    # Benchmarks with one cause stand together, at the place of the worst of them.
    groups: dict[Hashable, list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[group_of(finding)].append(finding)

    names = short_names(finding.id for finding in findings)
    as_factor = needs_factors(decision)
    rows = []
    for group in groups.values():
        for finding in group:
            rows.append(_row(finding, names[finding.id], as_factor))
    return rows


def _notable_findings(decision: Decision) -> list[Finding]:
    """Returns the findings that are not routine, and those of the routine benchmarks whose time moved most."""
    routine_times = [finding for finding in decision.benchmarks if finding.reason in ROUTINE_REASONS and finding.ratio]
    routine_times.sort(key=lambda finding: -abs((finding.ratio or 1) - 1))
    # A finding cannot be hashed, so its identity stands for it.
    moved_most = {id(finding) for finding in routine_times[:_MAX_ROUTINE_TIMES]}
    return [finding for finding in decision.findings if not _is_routine(finding) or id(finding) in moved_most]


def _is_routine(finding: Finding) -> bool:
    if finding.reason == "not_run":
        # Only an ordinary test is skipped as a matter of routine. A skipped benchmark leaves speed unjudged.
        return isinstance(finding, TestFinding)
    if isinstance(finding, PropertyFinding) and finding.detail:
        # A property that passes may still have something to say.
        return False
    return finding.reason in ROUTINE_REASONS


def _severity(finding: Finding) -> tuple[int, bool, float]:
    """Returns a key that sorts by ruling, then growth and untested differences first, and then the largest ratio."""
    shows_growth = isinstance(finding, CostFinding) and bool(finding.curve)
    ratio = getattr(finding, "ratio", None) or 0
    is_news = isinstance(finding, DifferenceFinding) and not finding.tested
    ruling = "accept" if is_news and not finding.decision else finding.decision
    return _RULINGS_WORST_FIRST.index(ruling), not (shows_growth or is_news), -ratio


def group_of(finding: Finding) -> Hashable:
    """Returns a key that benchmarks with the same reason and main cause share. Any other finding has its own."""
    if isinstance(finding, BenchmarkFinding) and finding.causes:
        return finding.reason, finding.causes[0].function
    return id(finding)


def needs_factors(decision: Decision) -> bool:
    """Whether the decision's changes of time are all written as factors, and not as percentages."""
    return units.needs_factors(finding.ratio for finding in decision.benchmarks)


def _row(finding: Finding, check_name: str, as_factor: bool) -> Row:
    if is_searched_cost(finding):
        name = costs.title_of(finding, check_name)
        text = costs.describe(finding, check_name)
    elif isinstance(finding, DifferenceFinding):
        name = differences.title_of(finding)
        text = differences.describe(finding)
    else:
        name = f"{check_name} {implementation_of(finding) or ''}".strip()
        text = _describe(finding, as_factor)
    details = [detail for detail in _possible_details(finding) if detail.text]
    return Row(finding, name, text, details, _reproducing_command(finding))


def _reproducing_command(finding: Finding) -> str:
    if isinstance(finding, SuiteFinding):
        return ""
    if isinstance(finding.reproduce, str):
        return system.requoted(finding.reproduce)
    return system.command_line(finding.reproduce)


def _describe(finding: Finding, as_factor: bool) -> str:
    if isinstance(finding, BenchmarkFinding):
        return join_nonempty("  ", [*_time_phrases(finding, as_factor), finding.detail])
    if isinstance(finding, CostFinding):
        return f"{finding.metric}: {costs.plain_values(finding)}  {finding.detail}".strip()
    if isinstance(finding, SuiteFinding | DifferenceFinding):
        return finding.detail

    text = join_nonempty(": ", (_failure_counts(finding), finding.detail))
    if isinstance(finding, PropertyFinding) and finding.reason in ("shared_variant", "failure_rate_increased"):
        seeds = ", ".join(f"seed {seed}" for seed in finding.patch_only_seeds[:_MAX_NAMED_SEEDS])
        text += f"; on the patch alone: {seeds or 'no seed'}"
    return text


def _failure_counts(finding: PropertyFinding | TestFinding) -> str:
    """Returns how often each side failed, as in "fails on 2 of 8 seeds, the parent on none", if either did."""
    if not finding.parent.get("fail") and not finding.patch.get("fail"):
        return ""
    noun = "seed" if isinstance(finding, PropertyFinding) else "run"
    on_parent = _failures_out_of_all(finding.parent)
    on_patch = _failures_out_of_all(finding.patch)
    text = f"fails on {on_patch} {noun}s" if finding.patch["fail"] else f"fails on no {noun}"
    ran_on_parent = any(finding.parent.values())
    if ran_on_parent:
        text += f", the parent on {on_parent}"
    return text


def _failures_out_of_all(count_by_outcome: dict[str, int]) -> str:
    failures = count_by_outcome["fail"]
    if not failures:
        return "none"
    return f"{failures} of {sum(count_by_outcome.values())}"


def change_of(finding: BenchmarkFinding, as_factor: bool) -> units.Change:
    """Words the ratio of a benchmark's time, or of its peak memory, with its interval."""
    is_a_time = finding.reason != "more_memory"
    return units.change(finding.ratio or 1, finding.low, finding.high, as_factor, is_a_time=is_a_time)


def _time_phrases(finding: BenchmarkFinding, as_factor: bool) -> list[str]:
    """Returns the two times, the change and the first calls, as far as they are known. A phrase may be empty."""
    if finding.ratio is None:
        return []
    phrases = []
    if finding.parent_us and finding.patch_us:
        phrases.append(units.before_and_after(finding.parent_us, finding.patch_us))
    change = change_of(finding, as_factor)
    if finding.reason == "inconclusive" and finding.high is not None:
        phrases += [f"at most {units.ceiling(finding.high)}", f"(estimated {change.estimate})"]
    else:
        phrases += [change.estimate, change.interval]
    phrases.append(_first_calls(finding.parent_first_us, finding.patch_first_us))
    return phrases


def _first_calls(parent_us: float | None, patch_us: float | None) -> str:
    """Words the times of the first calls. A side has one only if it is many times slower than its later calls."""
    if parent_us and patch_us:
        return f"first call {units.before_and_after(parent_us, patch_us)}"
    if parent_us:
        return f"the parent's first call {units.duration(parent_us)}"
    if patch_us:
        return f"the patch's first call {units.duration(patch_us)}"
    return ""


def _possible_details(finding: Finding) -> list[Detail]:
    """Returns the details of a finding, with those whose text is empty. Its suspects are left out if it has a cause."""
    suspects = Detail("changes it reaches", first_few(finding.suspects))
    if is_searched_cost(finding):
        details = _cost_details(finding)
        return details if finding.causes else [*details, suspects]
    if isinstance(finding, BenchmarkFinding) and finding.explained:
        if finding.causes:
            return [Detail("cause", cause_text(cause)) for cause in finding.causes]
        return [Detail("cause", "not found"), suspects]
    if isinstance(finding, DifferenceFinding):
        return _difference_details(finding)
    if isinstance(finding, TestFinding) and finding.reason == "old_test_fails":
        label = "it lets through" if finding.is_weakened else suspects.label
        return [Detail("the edit", finding.diff if finding.is_weakened else ""), suspects._replace(label=label)]
    if isinstance(finding, PropertyFinding):
        return [
            Detail("smallest input", finding.example),
            Detail("fails at", finding.assertion),
            Detail("run again", finding.repeats),
            Detail(_TO_KEEP_IT, finding.paste),
            suspects,
        ]
    return [suspects]


def _difference_details(finding: DifferenceFinding) -> list[Detail]:
    """A change that a test shows is meant, so nobody wants to pin the old answer. A pin has all of the call."""
    if finding.pin and (finding.blocks or not finding.tested):
        return [Detail(_TO_PIN_IT, finding.pin)]
    definitions, _, _ = finding.call.rpartition("\n")
    return [Detail("after", definitions)]


def _cost_details(finding: CostFinding) -> list[Detail]:
    details = [Detail("", evidence) for evidence in finding.evidence]
    # The main cause is the row's name.
    other_causes = ", ".join(costs.place_of(cause) for cause in finding.causes[1:])
    details.append(Detail("through the change to", other_causes))
    if finding.blocks:
        details.append(Detail(_TO_KEEP_IT, finding.benchmark))
    return details


def cause_text(cause: Cause) -> str:
    """Returns where a cause is, how much of the change of time it makes up, and what it does."""
    text = costs.place_of(cause)
    if cause.share is not None:
        text += f", {_share_text(cause.share)}"
    return f"{text}; {cause.detail}".removesuffix("; ")


def _share_text(share: float) -> str:
    if share > _NEARLY_ALL:
        return "nearly all of it"
    steps = round(share * (100 / _SHARE_STEP_PERCENT))
    return f"about {steps * _SHARE_STEP_PERCENT}% of it"
