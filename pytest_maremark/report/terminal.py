"""Results as a table for the terminal."""

from collections.abc import Iterator, Sequence

from ..analysis.comparisons import Comparison
from ..analysis.crossover import Crossover
from ..record.text import clip, printable
from . import units
from .results import CaseResult, Results, Timing

MAX_ALIGNED = 60


def aligned(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """A row's last cell may run on, and so does not widen its column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    for row in cells:
        while row and not row[-1]:
            row.pop()
    widths = [
        max(
            (len(row[column]) for row in cells if column < len(row) - 1 and len(row[column]) <= MAX_ALIGNED),
            default=0,
        )
        for column in range(max(map(len, cells), default=0))
    ]
    return [
        (
            indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False) if width or cell)
        ).rstrip()
        for row in cells
    ]


def table(results: Results) -> list[str]:
    names = units.short_names([case.case for case in results.cases] + [one.case for one in results.crossovers])
    rows = [row for case in results.cases for row in _case_rows(case, names[case.case])]
    rows += [[names[one.case], crossover_text(one)] for one in results.crossovers]
    return aligned(rows)


def _case_rows(case: CaseResult, name: str) -> Iterator[list[str]]:
    comparisons = {one.implementation: one for one in case.comparisons}
    medians = [one.time_us.median for one in case.timings if one.time_us] or [0.0]
    # A column has one unit, unless that takes more than five digits.
    like = min(max(medians), 100 * min(medians))
    for timing in case.timings:
        row = [name, label(timing)]
        name = ""
        if timing.time_us is None:
            yield [*row, clip(f"{timing.status.replace('_', ' ')}: {timing.reason}".removesuffix(": "), 160)]
            continue
        fits = timing.time_us.median < 1e5 * units.time_unit(like)[1]
        row += [units.duration(timing.time_us.median, like if fits else None), *extras(case, timing)]
        if comparison := comparisons.get(timing.implementation):
            row += verdict_text(comparison)
        yield [*row, timing.reason]


def label(timing: Timing) -> str:
    return f"{timing.implementation} {timing.version}" if timing.version else timing.implementation


def extras(case: CaseResult, timing: Timing) -> tuple[str, str]:
    """Throughput and peak memory, each empty if it was not recorded."""
    work = case.description.work
    rate = units.quantity(timing.per_second, f"{work[1]}/s") if work and timing.per_second is not None else ""
    return rate, "" if timing.peak_bytes is None else f"peak {units.quantity(timing.peak_bytes, 'B')}"


def verdict_text(comparison: Comparison) -> tuple[str, str]:
    verdict = comparison.verdict.replace("_", " ")
    if comparison.ratio is None:
        return "no verdict: the baseline is invalid" if verdict == "invalid" else verdict, ""
    change, bounds = units.change(comparison.ratio, comparison.low, comparison.high)
    remarks = [bounds, comparison.needs, "in total time" * (comparison.basis == "total")]
    if comparison.over_limit:
        remarks.append(f"past its max_ratio of {comparison.max_ratio:g}")
    if not change.endswith(verdict):
        change = f"{change} {verdict}" if change.endswith("%") else f"{change}? {verdict}"
    return change, "  ".join(filter(None, remarks))


def crossover_text(one: Crossover) -> str:
    loser = one.baseline if one.winner == one.implementation else one.implementation
    if one.kind == "found":
        return f"{one.winner} overtakes {loser} between {one.below} and {one.at_or_above}"
    if one.kind == "none" and one.winner:
        return f"no crossover: {loser} is never faster than {one.winner}"
    both = f"{one.implementation} and {one.baseline}"
    return {
        "none": f"no crossover: {both} are equivalent throughout",
        "non_monotonic": f"{both} change places more than once, so there is no rule",
        "inconclusive": f"no crossover can be told between {both}",
    }[one.kind]
