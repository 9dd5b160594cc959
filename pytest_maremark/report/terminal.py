"""The results of a run without a decision, as a table for the terminal. The reports use the same words.

A *case* is one benchmark with one set of parameters, and its first implementation is the *baseline*. A *crossover* is
the size at which one implementation overtakes another. A *tuning* searches for the fastest parameters, and a
*confirmation* times its choice against the default on other data. `results.py` works all of these out.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_maremark.measuring.statistics.causes import own_times
from pytest_maremark.measuring.statistics.comparisons import Comparison
from pytest_maremark.measuring.statistics.crossover import Crossover
from pytest_maremark.record.events import Confirmation
from pytest_maremark.record.text import clip, printable

from . import tunings, units
from .columns import aligned
from .results import CaseResult, Results, Timing, TuningResult
from .wording import as_words, join_nonempty, readable, short_names

# A profile lists this many functions, those with the most time of their own. The page's flame graph has more.
_MAX_PROFILED_FUNCTIONS = 5
# The most characters of the reason why an implementation has no time, so that its row stays short.
_MAX_REASON_LENGTH = 160


class VerdictText(NamedTuple):
    """A comparison with the baseline, in words."""

    verdict: str
    remarks: str
    """The interval, and whatever else qualifies the verdict."""


def table(results: Results) -> list[str]:
    """Returns the lines for the times and the crossovers, then for any profiles, and then for each tuning."""
    names = names_of(results.cases, results.crossovers)
    rows = list(timing_cells(results.cases, names))
    for crossover in results.crossovers:
        rows.append([names[crossover.case], crossover_text(crossover)])
    lines = aligned(rows)
    for case in results.cases:
        lines += _profile_lines(case, names[case.case])
    for tuning in results.tunings:
        lines += _tuning_lines(tuning)
    return lines


def names_of(cases: Sequence[CaseResult], crossovers: Sequence[Crossover]) -> dict[str, str]:
    """Returns a short name for each case, and for the test of each crossover."""
    case_ids = [case.case for case in cases]
    crossover_ids = [crossover.case for crossover in crossovers]
    return short_names(case_ids + crossover_ids)


def timing_cells(cases: Sequence[CaseResult], names: Mapping[str, str]) -> Iterator[list[str]]:
    """Yields a row of at least three cells for each implementation. Only a case's first row has the case's name."""
    ratios = []
    for case in cases:
        ratios += [comparison.ratio for comparison in case.comparisons]
    as_factor = units.needs_factors(ratios)
    for case in cases:
        yield from _cells_of_case(case, names[case.case], as_factor)


def _cells_of_case(case: CaseResult, case_name: str, as_factor: bool) -> Iterator[list[str]]:
    comparisons = {comparison.implementation: comparison for comparison in case.comparisons}
    all_times = [timing.shown_us for timing in case.timings]
    for index, timing in enumerate(case.timings):
        cells = [case_name if index == 0 else "", implementation_label(timing)]
        if timing.shown_us is None:
            cells.append(_instead_of_a_time(case, timing))
        else:
            cells.append(units.duration_among(timing.shown_us, all_times))
            cells.append(throughput_text(case, timing))
            peak = peak_text(timing)
            cells.append(f"peak {peak}" if peak else "")
            if timing.implementation in comparisons:
                cells += verdict_text(comparisons[timing.implementation], as_factor)
            cells.append(timing.reason)
        yield cells


def _instead_of_a_time(case: CaseResult, timing: Timing) -> str:
    """Returns why an implementation has no time; or its other costs, if the case was not meant to be timed."""
    text = timing.reason
    if case.description.timed:
        text = f"{as_words(timing.status)}: {text}"
    return clip(text.removesuffix(": "), _MAX_REASON_LENGTH)


def implementation_label(timing: Timing) -> str:
    if timing.version:
        return f"{timing.implementation} {timing.version}"
    return timing.implementation


def throughput_text(case: CaseResult, timing: Timing) -> str:
    """Returns the work done in a second, or an empty text if the case does not say how much work a call does."""
    if not case.description.work or timing.per_second is None:
        return ""
    _, work_unit = case.description.work
    return units.quantity(timing.per_second, f"{work_unit}/s")


def peak_text(timing: Timing) -> str:
    """Returns the peak memory of a call, or an empty text if it was not recorded."""
    if timing.peak_bytes is None:
        return ""
    return units.quantity(timing.peak_bytes, "B")


def verdict_text(comparison: Comparison, as_factor: bool) -> VerdictText:
    """Words a comparison with the baseline. `as_factor` asks for a factor even where a percentage would do."""
    verdict = as_words(comparison.verdict)
    if comparison.ratio is None:
        if verdict == "invalid":
            return VerdictText("no verdict: the baseline is invalid", "")
        return VerdictText(verdict, "")

    change = units.change(comparison.ratio, comparison.low, comparison.high, as_factor)
    if change.estimate.endswith(verdict):
        text = change.estimate
    elif change.estimate.endswith(("%", "x")):
        text = f"{change.estimate} {verdict}"
    else:
        # The estimate says "slower" or "faster", and the verdict does not bear that out.
        text = f"{change.estimate}? {verdict}"

    remarks = [change.interval, comparison.needs]
    if comparison.basis == "total":
        remarks.append("in total time")
    if comparison.over_limit:
        remarks.append(f"past its max_ratio of {comparison.max_ratio:g}")
    return VerdictText(text, join_nonempty("  ", remarks))


def crossover_text(crossover: Crossover) -> str:
    """Says between which sizes one implementation overtakes the other, or why no such place can be named."""
    winner = crossover.winner
    loser = crossover.baseline if winner == crossover.implementation else crossover.implementation
    both = f"{crossover.implementation} and {crossover.baseline}"
    if crossover.kind == "found":
        return f"{winner} overtakes {loser} between {crossover.below} and {crossover.at_or_above}"
    if crossover.kind == "non_monotonic":
        return f"{both} change places more than once, so there is no rule"
    if crossover.kind == "inconclusive":
        return f"no crossover can be told between {both}"
    if winner:
        return f"no crossover: {loser} is never faster than {winner}"
    return f"no crossover: {both} are equivalent throughout"


def _profile_lines(case: CaseResult, case_name: str) -> Iterator[str]:
    for timing in case.timings:
        if not timing.profile:
            continue
        time_by_function = Counter(own_times(timing.profile))
        total_time = time_by_function.total()
        rows = []
        for function, time in time_by_function.most_common(_MAX_PROFILED_FUNCTIONS):
            rows.append([f"{time / total_time:4.0%}", function])
        yield printable(f"{case_name} {timing.implementation} spends its time in")
        yield from aligned(rows, indent="  ")


def _tuning_lines(tuning: TuningResult) -> list[str]:
    _, _, test_name = tuning.case.partition("::")
    title = printable(f"{readable(test_name)}  {tunings.headline(tuning)}")
    rows = list(tunings.facts(tuning))
    for confirmation in tuning.confirmations:
        rows.append((tunings.confirmation_data(confirmation), _confirmation_text(confirmation, tuning.choice)))
    return [title, *aligned(rows, indent="  ")]


def _confirmation_text(confirmation: Confirmation, choice: str) -> str:
    """Returns how a candidate did against the default. The candidate is named unless it is the tuning's `choice`."""
    phrases = []
    estimate_says_verdict = False
    if confirmation.ratio:
        change = units.change(confirmation.ratio, confirmation.low, confirmation.high)
        phrases += [change.estimate, change.interval]
        estimate_says_verdict = change.estimate.endswith(confirmation.verdict)
    if not estimate_says_verdict:
        phrases.append(as_words(confirmation.verdict))
    if confirmation.candidate != choice:
        phrases.append(f"({confirmation.candidate})")
    return join_nonempty("  ", phrases)
