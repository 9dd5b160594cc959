"""A decision as text: the verdict first, then what led to it, then the review note."""

import shlex
from collections import Counter
from typing import NamedTuple

from ..record.decision import (
    EXIT_CODES,
    BenchmarkFinding,
    ChangeSummary,
    Decision,
    Finding,
    PropertyFinding,
    SuiteFinding,
    TestFinding,
)
from ..record.text import clip, printable
from . import units
from .terminal import aligned

MAX_TERMINAL_ROWS = 60
MAX_TIMED_ROWS = 24
_ROUTINE = {
    "passed": ("test passes", "tests pass"),
    "both_pass": ("property passes on both sides", "properties pass on both sides"),
    "new_property": ("new property passes", "new properties pass"),
    "equivalent": ("benchmark is equivalent", "benchmarks are equivalent"),
    "not_slower": ("benchmark is not slower", "benchmarks are not slower"),
    "not_run": ("check is skipped", "checks are skipped"),
    "unaffected": ("check cannot be affected", "checks cannot be affected"),
}
_NEXT_STEP = {
    "spec_review": "What is tested, or its answer, changed. Once reviewed, `maremark sign` makes a ticket.",
    "propose_freeze": "Both sides fail alike. This is a request for review: fix it, or sign a ticket.",
}


class Row(NamedTuple):
    finding: Finding
    name: str
    text: str
    reproduce: str

    @property
    def blocks(self) -> bool:
        return self.finding.decision not in (None, "accept")


def headline(decision: Decision) -> str:
    checks = [finding for finding in decision.findings if finding.reason != "not_run"]
    text = decision.decision.replace("_", " ").upper()
    if checks:
        counted = units.count(len(checks), "check")
        outcome = {"reject": "failed", "incomplete": "could not be judged"}.get(decision.decision, "need a person")
        blocking = [one for one in decision.blocking if one.decision == decision.decision] or decision.blocking
        text += f"  {len(blocking)} of {counted} {outcome}" if blocking else f"  {counted}"
    timed = [one for one in decision.benchmarks if one.verdict not in (None, "unaffected")]
    if unjudged := sum(one.reason in ("inconclusive", "unpaired", "undecided") for one in timed):
        text += f"; speed not judged for {unjudged} of {len(timed)}"
    if decision.ticket and decision.ticket.granted:
        text += "; covered by a ticket"
    return text


def rows(decision: Decision, *, routine: bool = False) -> list[Row]:
    """The worst first."""
    order = [*EXIT_CODES, None]
    timed = [one for one in decision.benchmarks if one.reason in _ROUTINE and one.ratio]
    shown = set(map(id, sorted(timed, key=lambda one: -abs((one.ratio or 1) - 1))[:MAX_TIMED_ROWS]))
    chosen = [one for one in decision.findings if routine or not _is_routine(one) or id(one) in shown]
    chosen.sort(key=lambda one: (order.index(one.decision), -(getattr(one, "ratio", None) or 0)))
    names = units.short_names(finding.id for finding in chosen)
    return [
        Row(
            finding,
            f"{names[finding.id]} {getattr(finding, 'implementation', None) or ''}".strip(),
            describe(finding),
            shlex.join(finding.reproduce) if isinstance(finding, PropertyFinding | TestFinding) else "",
        )
        for finding in chosen
    ]


def _is_routine(finding: Finding) -> bool:
    """A property that passes may still have something to say, and a skipped benchmark leaves speed unjudged."""
    if finding.reason == "not_run":
        return isinstance(finding, TestFinding)
    return finding.reason in _ROUTINE and not (isinstance(finding, PropertyFinding) and finding.detail)


def describe(finding: Finding) -> str:
    if isinstance(finding, BenchmarkFinding):
        return "  ".join(filter(None, (*_times(finding), finding.detail)))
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


def _times(finding: BenchmarkFinding) -> list[str]:
    if finding.ratio is None:
        return []
    change = list(units.change(finding.ratio, finding.low, finding.high))
    if finding.reason == "inconclusive" and finding.high is not None:
        change = [f"at most {units.ceiling(finding.high)}", f"(estimated {change[0]})"]
    both = (
        [units.before_and_after(finding.parent_us, finding.patch_us)] if finding.parent_us and finding.patch_us else []
    )
    first = finding.patch_first_us or finding.parent_first_us
    return [*both, *change, f"first call {units.duration(first)}" if first else ""]


def changes(decision: Decision) -> list[ChangeSummary]:
    """What no check ran comes first."""
    return sorted(decision.changes, key=lambda one: (not one.is_unchecked, one.in_spec, bool(one.benchmarks)))


def unchecked_lines(decision: Decision) -> list[str]:
    """Briefly; the reports list all."""
    untimed = [one for one in decision.changes if one.is_code and not one.benchmarks and not one.is_unchecked]
    groups = {
        "No check runs": [one.id for one in decision.changes if one.is_unchecked],
        "No benchmark runs": [one.id for one in untimed] if decision.benchmarks else [],
    }
    return [
        f"{label}: {', '.join(names[:4])}" + (f", and {len(names) - 4:,} more" if names[4:] else "")
        for label, names in groups.items()
        if names
    ]


def routine_summary(decision: Decision) -> str:
    counts: Counter[str] = Counter(finding.reason for finding in decision.findings)
    return "; ".join(units.count(counts[reason], *words) for reason, words in _ROUTINE.items() if counts[reason])


def remarks(decision: Decision) -> list[str]:
    return [
        *unchecked_lines(decision),
        *decision.notes,
        *(decision.ticket.notes if decision.ticket else ()),
        next_step(decision),
    ]


def next_step(decision: Decision) -> str:
    return _NEXT_STEP.get(decision.decision, "") if decision.exit_code else ""


def review_note(decision: Decision) -> list[str]:
    return [
        f"contract: {decision.contract_hash}",
        f"decision: {decision.decision}",
        f"reasons: {', '.join(decision.reasons) or 'none'}",
        f"lines: parent {decision.line_counts['parent']}, patch {decision.line_counts['patch']}",
    ]


def verdict_lines(decision: Decision, *, verbose: bool = False) -> list[str]:
    lines = [headline(decision)]
    lines += [f"  {printable(line)}" for problem in decision.incomplete for line in problem.splitlines()]
    listed = rows(decision, routine=verbose)
    cells = []
    for row in listed if verbose else listed[:MAX_TERMINAL_ROWS]:
        cells.append([row.finding.reason, row.name, clip(row.text, 400)])
        if row.reproduce:
            cells.append(["", f"reproduce: {row.reproduce}"])
    lines += aligned(cells, indent="  ")
    if not verbose and len(listed) > MAX_TERMINAL_ROWS:
        lines.append(f"  and {len(listed) - MAX_TERMINAL_ROWS:,} more; -v lists them all")
    lines += [f"  {printable(line)}" for line in (routine_summary(decision), *remarks(decision)) if line]
    return [*lines, "", *review_note(decision)]
