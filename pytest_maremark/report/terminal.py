"""Results as a table for the terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pytest_maremark.measuring.statistics.causes import own_times
from pytest_maremark.measuring.statistics.comparisons import Comparison
from pytest_maremark.measuring.statistics.crossover import Crossover
from pytest_maremark.record.events import Confirmation
from pytest_maremark.record.policy import Parameters
from pytest_maremark.record.text import clip, printable

from . import units
from .columns import aligned
from .results import CaseResult, Results, Timing, TuningResult


def table(results: Results) -> list[str]:
    names = units.short_names([case.case for case in results.cases] + [one.case for one in results.crossovers])
    rows = list(rows_of(results.cases, names))
    rows += [[names[one.case], crossover_text(one)] for one in results.crossovers]
    return [
        *aligned(rows),
        *_profile_lines(results.cases, names),
        *(line for one in results.tunings for line in _tuning_lines(one)),
    ]


def _profile_lines(cases: Sequence[CaseResult], names: Mapping[str, str]) -> Iterator[str]:
    for case in cases:
        for timing in (one for one in case.timings if one.profile):
            times = Counter(own_times(timing.profile))
            yield printable(f"{names[case.case]} {timing.implementation} spends its time in")
            rows = [[f"{time / times.total():4.0%}", name] for name, time in times.most_common(5)]
            yield from aligned(rows, indent="  ")


def _tuning_lines(tuning: TuningResult) -> list[str]:
    rows = [[label, text] for label, text in tuning_facts(tuning)]
    for one in tuning.confirmations:
        change = units.change(one.ratio, one.low, one.high) if one.ratio else ()
        which = "" if one.candidate == tuning.choice else f"({one.candidate})"
        verdict = "" if change and change[0].endswith(one.verdict) else one.verdict.replace("_", " ")
        rows.append([confirmation_place(one), "  ".join(filter(None, (*change, verdict, which)))])
    return [
        printable(f"{units.readable(tuning.case.partition('::')[2])}  {tuning_headline(tuning)}"),
        *aligned(rows, indent="  "),
    ]


def parameters_text(parameters: Parameters) -> str:
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def tuning_headline(tuning: TuningResult) -> str:
    if tuning.policy.kind in ("piecewise", "lookup"):
        return f"confirmed: a {tuning.policy.kind} policy, since the winner depends on the scale"
    return f"{'confirmed' if tuning.confirmed else 'keep the default'}: {parameters_text(tuning.best)}"


def confirmation_place(one: Confirmation) -> str:
    return f"{'held out' if one.held_out else 'fresh data'}{'' if one.scale == 'null' else f' at {one.scale}'}"


def tuning_facts(tuning: TuningResult) -> Iterator[tuple[str, str]]:
    policy, statuses = tuning.policy, Counter(one.status for one in tuning.candidates)
    yield "policy", f"{policy.kind}: {policy.reason}"
    if policy.switch:
        yield f"below {policy.switch.threshold:g}", parameters_text(policy.switch.below)
        yield f"from {policy.switch.threshold:g}", parameters_text(policy.switch.at_or_above)
    yield from ((f"at {scale}", parameters_text(parameters)) for scale, parameters in policy.table.items())
    if policy.table:
        yield "elsewhere", parameters_text(policy.parameters)
    yield "default", parameters_text(policy.default)
    if tuning.choice != tuning.default and not tuning.confirmed:
        yield "unconfirmed choice", tuning.choice
    tried = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in statuses.items())
    spent = f"{units.count(tuning.measurements, 'measurement')} in {tuning.seconds:.1f} s"
    yield "candidates", f"{tried} ({'the whole space' if tuning.exhaustive else 'part of the space'}); {spent}"
    for one in tuning.pareto[-5:]:
        if one.cost is not None and one.score is not None:
            yield "frontier", f"{one.id}  score {one.score:.3g}, cost {units.quantity(one.cost, '').strip()}"


def rows_of(cases: Sequence[CaseResult], names: Mapping[str, str]) -> Iterator[list[str]]:
    as_factor = units.needs_factors(one.ratio for case in cases for one in case.comparisons)
    for case in cases:
        yield from _case_rows(case, names[case.case], as_factor)


def _case_rows(case: CaseResult, name: str, as_factor: bool) -> Iterator[list[str]]:
    comparisons = {one.implementation: one for one in case.comparisons}
    times = [one.shown_us for one in case.timings]
    for timing in case.timings:
        row = [name, label(timing)]
        name = ""
        if timing.shown_us is None:
            status = f"{timing.status.replace('_', ' ')}: " if case.description.timed else ""
            yield [*row, clip(f"{status}{timing.reason}".removesuffix(": "), 160)]
            continue
        row += [units.duration_among(timing.shown_us, times), *extras(case, timing)]
        if comparison := comparisons.get(timing.implementation):
            row += verdict_text(comparison, as_factor)
        yield [*row, timing.reason]


def label(timing: Timing) -> str:
    return f"{timing.implementation} {timing.version}" if timing.version else timing.implementation


def extras(case: CaseResult, timing: Timing) -> tuple[str, str]:
    """Throughput and peak memory, each empty if it was not recorded."""
    work = case.description.work
    rate = units.quantity(timing.per_second, f"{work[1]}/s") if work and timing.per_second is not None else ""
    return rate, "" if timing.peak_bytes is None else f"peak {units.quantity(timing.peak_bytes, 'B')}"


def verdict_text(comparison: Comparison, as_factor: bool) -> tuple[str, str]:
    verdict = comparison.verdict.replace("_", " ")
    if comparison.ratio is None:
        return "no verdict: the baseline is invalid" if verdict == "invalid" else verdict, ""
    change, bounds = units.change(comparison.ratio, comparison.low, comparison.high, as_factor)
    remarks = [bounds, comparison.needs, "in total time" if comparison.basis == "total" else ""]
    if comparison.over_limit:
        remarks.append(f"past its max_ratio of {comparison.max_ratio:g}")
    if not change.endswith(verdict):
        change = f"{change} {verdict}" if change.endswith(("%", "x")) else f"{change}? {verdict}"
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
