"""A decision as text: the verdict first, then what led to it, then the review note."""

import itertools
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeGuard

from pytest_maremark.record.decision import (
    EXIT_CODES,
    BenchmarkFinding,
    ChangeSummary,
    CostFinding,
    Decision,
    Finding,
    PropertyFinding,
    SuiteFinding,
    TestFinding,
)
from pytest_maremark.record.events import Cause, SpecEdit
from pytest_maremark.record.text import clip, printable

from . import costs, units
from .columns import aligned

MAX_TERMINAL_ROWS = 60
MAX_TIMED_ROWS = 24
MAX_EDITS = 10
MAX_ACCOUNTS = 3
_ROUTINE = {
    "passed": ("test passes", "tests pass"),
    "both_pass": ("property passes on both sides", "properties pass on both sides"),
    "new_property": ("new property passes", "new properties pass"),
    "equivalent": ("benchmark is equivalent", "benchmarks are equivalent"),
    "not_slower": ("benchmark is not slower", "benchmarks are not slower"),
    "values_kept": ("tracked value holds", "tracked values hold"),
    "not_run": ("check is skipped", "checks are skipped"),
    "unaffected": ("check runs no changed code", "checks run no changed code"),
}
_NEWS = {"faster": ("benchmark became faster", "benchmarks became faster"), "costs_less": ("cost fell", "costs fell")}
REVIEW_NOTE_TITLE = "To paste into a review (the contract is a digest of what was compared):"
IF_DOWNLOADED = "If you have downloaded the run's folder, name the decision.json in it."
_WHY_A_PERSON = {
    "spec_review": "What is tested, or its answer, changed.",
    "propose_freeze": "Both sides fail alike. This is a request for review, unless you can fix it.",
    "reject": "The cost may be a price worth paying.",
}


class Row(NamedTuple):
    finding: Finding
    name: str
    text: str
    details: list[tuple[str, str]]
    """Each with its label."""
    reproduce: str

    @property
    def blocks(self) -> bool:
        return self.finding.decision not in (None, "accept")

    @property
    def accounts(self) -> list[tuple[str, str]]:
        """pytest's own, of the failure on each side, with their labels."""
        patch, parent = (getattr(self.finding, name, "") for name in ("account", "parent_account"))
        return [(label, text) for label, text in (("on the patch", patch), ("on the parent", parent)) if text]

    @property
    def label(self) -> str:
        label = self.finding.metric if _was_searched(self.finding) else self.finding.reason
        return f"{label} (covered)" if self.finding.covered else label


def _was_searched(finding: Finding) -> TypeGuard[CostFinding]:
    return isinstance(finding, CostFinding) and bool(finding.subject)


def _count_checks(findings: Iterable[Finding]) -> int:
    """One may have several findings, as for its first call or its result."""
    return len({(one.id, getattr(one, "implementation", None)) for one in findings})


def headline(decision: Decision) -> str:
    checks = _count_checks(
        finding for finding in decision.findings if finding.reason != "not_run" and not _was_searched(finding)
    )
    text, counted = decision.decision.replace("_", " ").upper(), units.count(checks, "check")
    if decision.ticket and decision.ticket.granted:
        text = f"MAY MERGE  {_count_checks(decision.blocking)} of {counted} covered by a ticket"
    elif decision.not_judged:
        counted = units.count(_count_checks(decision.findings) + len(decision.not_judged), "check")
        return f"{text}  a partial run: {len(decision.not_judged):,} of {counted} not judged"
    elif decision.decision == "reject" and all(map(_was_searched, decision.blocking)):
        risen = f"{units.count(len(decision.blocking), 'cost')} rose"
        text += f"  {risen}; {routine_summary(decision)}".removesuffix("; ")
    elif checks:
        deciding = [one for one in decision.blocking if one.decision == decision.decision]
        blocking = _count_checks(deciding)
        person = "needs a person" if blocking == 1 else "need a person"
        outcome = {"reject": "failed", "incomplete": "could not be judged"}.get(decision.decision, person)
        text += f"  {blocking} of {counted} {outcome}" if blocking else f"  {counted}"
    if decision.decision == "incomplete" and (failed := [one for one in decision.blocking if one.decision == "reject"]):
        text += f"; {_count_checks(failed)} failed"
    counts = Counter[str](finding.reason for finding in decision.findings)
    if not decision.exit_code:
        text += "".join(f"; {units.count(counts[reason], *words)}" for reason, words in _NEWS.items() if counts[reason])
    timed = [one for one in decision.benchmarks if one.verdict not in (None, "unaffected")]
    if unjudged := sum(one.reason in ("inconclusive", "unpaired", "undecided") for one in timed):
        text += f"; speed not judged for {unjudged} of {len(timed)}"
    return text


def rows(decision: Decision, *, routine: bool = False) -> list[Row]:
    """The worst first, and growth before a constant factor. Benchmarks with one cause stand together."""
    order = [*EXIT_CODES, None]
    timed = [one for one in decision.benchmarks if one.reason in _ROUTINE and one.ratio]
    shown = set(map(id, sorted(timed, key=lambda one: -abs((one.ratio or 1) - 1))[:MAX_TIMED_ROWS]))
    chosen = [one for one in decision.findings if routine or not _is_routine(one) or id(one) in shown]
    chosen.sort(
        key=lambda one: (
            order.index(one.decision),
            not getattr(one, "curve", None),
            -(getattr(one, "ratio", None) or 0),
        )
    )
    groups: dict[object, list[Finding]] = defaultdict(list)
    for finding in chosen:
        groups[cause_of(finding) or id(finding)].append(finding)
    names, as_factor = units.short_names(finding.id for finding in chosen), needs_factors(decision)
    return [
        Row(
            finding,
            costs.title_of(finding, names[finding.id])
            if _was_searched(finding)
            else f"{names[finding.id]} {getattr(finding, 'implementation', None) or ''}".strip(),
            costs.describe(finding, names[finding.id]) if _was_searched(finding) else describe(finding, as_factor),
            _details(finding),
            command if isinstance(command := getattr(finding, "reproduce", ""), str) else shlex.join(command),
        )
        for group in groups.values()
        for finding in group
    ]


def needs_factors(decision: Decision) -> bool:
    return units.needs_factors(one.ratio for one in decision.benchmarks)


def cause_of(finding: Finding) -> tuple[str, str] | None:
    return (
        (finding.reason, finding.causes[0].function)
        if isinstance(finding, BenchmarkFinding) and finding.causes
        else None
    )


def cause_text(cause: Cause) -> str:
    parts = [costs.place_of(cause)]
    if cause.share is not None:
        parts.append("nearly all of it" if cause.share > 0.92 else f"about {round(cause.share * 20) * 5}% of it")
    return f"{', '.join(parts)}; {cause.detail}".removesuffix("; ")


def _details(finding: Finding) -> list[tuple[str, str]]:
    found = costs.details_of(finding) if _was_searched(finding) else []
    if _was_searched(finding) and finding.causes:
        return [(label, text) for label, text in found if text]
    if isinstance(finding, BenchmarkFinding) and finding.explained:
        if finding.causes:
            return [("cause", cause_text(one)) for one in finding.causes]
        found = [("cause", "not found")]
    if isinstance(finding, PropertyFinding):
        found = [
            ("smallest input", finding.example),
            ("fails at", finding.assertion),
            ("run again", finding.repeats),
            ("to keep it", finding.paste),
        ]
    return [(label, text) for label, text in (*found, ("changes it reaches", _first_few(finding.suspects))) if text]


def _first_few(names: Sequence[str], count: int = 4) -> str:
    return ", ".join(names[:count]) + (f", and {len(names) - count:,} more" if names[count:] else "")


def _is_routine(finding: Finding) -> bool:
    """A property that passes may still have something to say, and a skipped benchmark leaves speed unjudged."""
    if finding.reason == "not_run":
        return isinstance(finding, TestFinding)
    return finding.reason in _ROUTINE and not (isinstance(finding, PropertyFinding) and finding.detail)


def describe(finding: Finding, as_factor: bool) -> str:
    if isinstance(finding, BenchmarkFinding):
        return "  ".join(filter(None, (*_times(finding, as_factor), finding.detail)))
    if isinstance(finding, CostFinding):
        values = f"{units.cost(finding.parent, '')} -> {units.cost(finding.patch, finding.unit)}"
        return f"{finding.metric}: {values}  {finding.detail}".strip()
    if isinstance(finding, SuiteFinding):
        return finding.detail
    counts = ""
    if finding.parent.get("fail") or finding.patch.get("fail"):
        unit = "seeds" if isinstance(finding, PropertyFinding) else "runs"
        before, after = (
            f"{side['fail']} of {sum(side.values())}" if side["fail"] else "none"
            for side in (finding.parent, finding.patch)
        )
        counts = f"fails on {after} {unit}" if finding.patch["fail"] else f"fails on no {unit[:-1]}"
        counts += f", the parent on {before}" if any(finding.parent.values()) else ""
    text = ": ".join(filter(None, (counts, finding.detail)))
    if isinstance(finding, PropertyFinding) and finding.reason in ("shared_variant", "failure_rate_increased"):
        text += f"; on the patch alone: {', '.join(f'seed {s}' for s in finding.patch_only_seeds[:20]) or 'no seed'}"
    return text


def change_of(finding: BenchmarkFinding, as_factor: bool) -> tuple[str, str]:
    is_a_time = finding.reason != "more_memory"
    return units.change(finding.ratio or 1, finding.low, finding.high, as_factor, is_a_time=is_a_time)


def _times(finding: BenchmarkFinding, as_factor: bool) -> list[str]:
    if finding.ratio is None:
        return []
    change = list(change_of(finding, as_factor))
    if finding.reason == "inconclusive" and finding.high is not None:
        change = [f"at most {units.ceiling(finding.high)}", f"(estimated {change[0]})"]
    both = (
        [units.before_and_after(finding.parent_us, finding.patch_us)] if finding.parent_us and finding.patch_us else []
    )
    return [*both, *change, _first_calls(finding.parent_first_us, finding.patch_first_us)]


def _first_calls(parent_us: float | None, patch_us: float | None) -> str:
    """A side has one only if its first call is many times slower than its later ones."""
    if parent_us and patch_us:
        return f"first call {units.before_and_after(parent_us, patch_us)}"
    if parent_us:
        return f"the parent's first call {units.duration(parent_us)}"
    return f"the patch's first call {units.duration(patch_us)}" if patch_us else ""


def changes(decision: Decision) -> list[ChangeSummary]:
    """What no check ran comes first."""
    return sorted(decision.changes, key=lambda one: (not one.is_unchecked, one.in_spec, bool(one.benchmarks)))


def unchecked_lines(decision: Decision) -> list[str]:
    """Briefly; the reports list all."""
    untimed = [one for one in decision.changes if one.is_code and not one.benchmarks and not one.is_unchecked]
    bumps = [one for one in decision.changes if one.kind == "dependency"]
    groups = {
        "Each side ran on its own version": [one.id for one in bumps if one.reached_by],
        "No check reaches": [one.id for one in bumps if not one.reached_by],
        "Changed, but run by no check": [one.id for one in decision.changes if one.is_unchecked],
        "Changed, but run by no benchmark": [one.id for one in untimed] if decision.benchmarks else [],
    }
    for change in (one for one in decision.changes if one.is_code and one.weighed is False and not one.is_unchecked):
        for gap in costs.gaps_of(change):
            groups.setdefault(gap, []).append(change.id)
    lines = (f"{label}: {_first_few(names)}" for label, names in groups.items() if names)
    return list(filter(None, (costs.how_many_were_weighed(decision.changes), *lines)))


def routine_summary(decision: Decision) -> str:
    counts: Counter[str] = Counter(finding.reason for finding in decision.findings)
    return "; ".join(units.count(counts[reason], *words) for reason, words in _ROUTINE.items() if counts[reason])


def remarks(decision: Decision) -> list[str]:
    missing = list(units.short_names(decision.not_judged).values())
    return [
        *([f"Not judged: {_first_few(missing)}"] if missing else ()),
        *unchecked_lines(decision),
        *decision.notes,
        *(decision.ticket.notes if decision.ticket else ()),
    ]


def next_step(decision: Decision, saved_as: str | None) -> tuple[str, str]:
    """What a person can do, and the command for it."""
    if not (decision.exit_code and decision.signable):
        return "", ""
    why = _WHY_A_PERSON[decision.decision]
    if saved_as is None:
        return (
            f"{why} To let it through, save the decision with --maremark-decision, and give that to `maremark sign`.",
            "",
        )
    return f"{why} To let it through once it is reviewed:", shlex.join(
        ["maremark", "sign", saved_as, "--reason", "reviewed"]
    )


def edit_title(edit: SpecEdit) -> str:
    names = _first_few(list(units.short_names(edit.properties).values()), 6)
    return f"{edit.part}{f' (line {edit.line})' if edit.line else ''} changed, which bears on {names}"


def review_note(decision: Decision) -> list[str]:
    """Its last line counts the results in the records. A property has one for each seed, on each tree."""
    counts, is_allowed = decision.line_counts, decision.ticket and decision.ticket.granted
    kinds = ((decision.tests, "test"), (decision.benchmarks, "benchmark"))
    results = " and ".join(units.count(len({one.id for one in own}), noun) for own, noun in kinds if own)
    return [
        f"contract: {decision.contract_hash}",
        f"decision: {decision.decision}{', which a ticket allows, so it may merge' if is_allowed else ''}",
        f"reasons: {', '.join(decision.reasons) or 'none'}",
        f"lines: parent {counts['parent']}, patch {counts['patch']}"
        if any(counts.values())
        else f"lines: the results of {results or 'no check'}",
    ]


def _account_lines(listed: list[Row], *, verbose: bool, follows_pytest: bool) -> Iterator[str]:
    """What pytest has printed already is repeated only beside the parent's. A property shows its smallest input."""

    def is_news(row: Row) -> bool:
        if isinstance(row.finding, TestFinding):
            return not (follows_pytest and row.finding.was_printed) or bool(row.finding.parent_account)
        return isinstance(row.finding, SuiteFinding) and not follows_pytest

    shown = [row for row in listed if row.blocks and row.accounts and is_news(row)]
    for row in shown if verbose else shown[:MAX_ACCOUNTS]:
        for label, text in row.accounts:
            yield f"  {printable(row.name)}, {label}:"
            yield from (f"    | {printable(line)}".rstrip() for line in text.expandtabs().split("\n"))


def verdict_lines(
    decision: Decision, *, verbose: bool = False, saved_as: str | None = None, follows_pytest: bool = False
) -> list[str]:
    lines = [headline(decision)]
    lines += [f"  {printable(line)}" for problem in decision.incomplete for line in problem.splitlines()]
    # Under -v, pytest itself has named each test that passed.
    listed = [row for row in rows(decision, routine=verbose) if row.finding.reason != "passed"]
    lines += aligned(list(_cells(listed if verbose else listed[:MAX_TERMINAL_ROWS], verbose)), indent="  ")
    if not verbose and len(listed) > MAX_TERMINAL_ROWS:
        lines.append(f"  and {len(listed) - MAX_TERMINAL_ROWS:,} more; -v lists them all")
    lines += _account_lines(listed, verbose=verbose, follows_pytest=follows_pytest)
    for edit in decision.spec_edits if verbose else decision.spec_edits[:MAX_EDITS]:
        lines += [
            f"  {printable(edit_title(edit))}",
            *(f"    | {printable(one.expandtabs())}" for one in edit.diff.split("\n")),
        ]
    if not verbose and len(decision.spec_edits) > MAX_EDITS:
        lines.append(f"  and {len(decision.spec_edits) - MAX_EDITS:,} more edits; -v lists them all")
    advice, command = next_step(decision, saved_as)
    closing = (
        "" if routine_summary(decision) in lines[0] else routine_summary(decision),
        *remarks(decision),
        advice,
        command and f"  {command}",
    )
    lines += [f"  {printable(line)}" for line in closing if line]
    return [*lines, "", REVIEW_NOTE_TITLE, *review_note(decision)]


def _cells(listed: list[Row], verbose: bool) -> Iterator[list[str]]:
    """A shared cause is said once, below its benchmarks, as the worst of them has it."""
    for _, group in itertools.groupby(listed, key=lambda row: cause_of(row.finding) or id(row)):
        first, *others = group
        for row in (first, *others):
            yield [row.label, row.name, clip(row.text, 400)]
        for label, text in first.details:
            start, *rest = text.split("\n")
            yield [
                "",
                f"{label}{f' of these {len(others) + 1}' if others else ''}: {clip(start, 400)}".removeprefix(": "),
            ]
            yield from (["", " " * (len(label) + 2) + clip(line, 400)] for line in rest[:20])
        commands = [
            row.reproduce
            for row in (first, *others)
            if row.reproduce and (row.blocks or verbose or row.finding.reason == "flaky")
        ]
        yield from (["", f"reproduce: {command}"] for command in commands)
