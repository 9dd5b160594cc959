"""A decision as text: the verdict first, then what led to it, then the review note."""

import shlex
from collections import Counter
from typing import NamedTuple

from ..record.decision import EXIT_CODES, BenchmarkFinding, Decision, Finding, PropertyFinding
from ..record.text import clip, printable
from . import units
from .terminal import aligned

MAX_TERMINAL_ROWS = 60
_ROUTINE = {
    "both_pass": ("property passes on both sides", "properties pass on both sides"),
    "new_property": ("new property passes", "new properties pass"),
    "equivalent": ("benchmark is equivalent", "benchmarks are equivalent"),
    "not_slower": ("benchmark is not slower", "benchmarks are not slower"),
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
        text += f"  {f'{len(decision.blocking)} of ' if decision.blocking else ''}{units.count(len(checks), 'check')}"
    timed = [one for one in decision.benchmarks if one.verdict]
    if unjudged := sum(one.reason in ("inconclusive", "unpaired", "undecided") for one in timed):
        text += f"; speed not judged for {unjudged} of {len(timed)}"
    if decision.ticket and decision.ticket.granted:
        text += "; covered by a ticket"
    return text


def rows(decision: Decision, *, routine: bool = False) -> list[Row]:
    """The worst first."""
    order = [*EXIT_CODES, None]
    chosen = [finding for finding in decision.findings if routine or finding.reason not in _ROUTINE]
    chosen.sort(key=lambda one: (order.index(one.decision), -(getattr(one, "ratio", None) or 0)))
    names = units.short_names(finding.id for finding in chosen)
    return [
        Row(
            finding,
            f"{names[finding.id]} {getattr(finding, 'implementation', None) or ''}".strip(),
            describe(finding),
            shlex.join(finding.reproduce) if isinstance(finding, PropertyFinding) else "",
        )
        for finding in chosen
    ]


def describe(finding: Finding) -> str:
    if isinstance(finding, BenchmarkFinding):
        change: tuple[str, ...] = (
            () if finding.ratio is None else units.change(finding.ratio, finding.low, finding.high)
        )
        if finding.reason == "inconclusive" and finding.high is not None:
            change = (f"at most {units.ceiling(finding.high)}", f"(estimated {change[0]})")
        return "  ".join(filter(None, (*change, finding.detail)))
    if not isinstance(finding, PropertyFinding):
        return finding.detail
    parts = []
    if finding.parent["fail"] or finding.patch["fail"]:
        before, after = (f"{side['fail']} of {sum(side.values())}" for side in (finding.parent, finding.patch))
        parts.append(f"parent {before} seeds, patch {after}" if any(finding.parent.values()) else f"{after} seeds")
    parts.append(finding.detail)
    text = ": ".join(filter(None, parts))
    if finding.reason in ("shared_variant", "failure_rate_increased"):
        text += f"; on the patch alone: {', '.join(f'seed {s}' for s in finding.patch_only_seeds[:20]) or 'no seed'}"
    return text


def routine_summary(decision: Decision) -> str:
    counts: Counter[str] = Counter(finding.reason for finding in decision.findings)
    return "; ".join(units.count(counts[reason], *words) for reason, words in _ROUTINE.items() if counts[reason])


def remarks(decision: Decision) -> list[str]:
    return [*decision.notes, *(decision.ticket.notes if decision.ticket else ()), next_step(decision)]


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
