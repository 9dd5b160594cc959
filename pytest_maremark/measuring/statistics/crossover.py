"""Where, along a numeric parameter, one implementation overtakes the baseline.

That parameter is the *scale*. The benchmarks of one test that differ only in their scale form a *series*.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from pytest_maremark.record.events import Case

from .comparisons import Comparison

Kind = Literal["found", "none", "non_monotonic", "inconclusive"]


class Crossover(Struct, kw_only=True):
    """What the verdicts along one series say of one implementation and the baseline."""

    case: str
    """The name of the series: the test, with the parameters that are held equal."""
    scale: str
    baseline: str
    implementation: str
    kind: Kind
    below: float | None = None
    at_or_above: float | None = None
    winner: str | None = None
    """The one that is faster from `at_or_above` on. For the kind `none`, it is faster wherever either is."""


class Location(NamedTuple):
    """Between which two scales the verdict flips, if it does."""

    kind: Kind
    below: float | None = None
    at_or_above: float | None = None
    top_verdict: str | None = None
    """The verdict that holds above the flip, or throughout if there is no flip."""


class _Curve(NamedTuple):
    """Names the verdicts of one implementation against its baseline, along one series."""

    series: str
    scale: str
    baseline: str
    implementation: str


def series_name(case: Case) -> str:
    """Returns the name of the test, with all its parameters but the scale."""
    fixed_parameters = ", ".join(f"{name}={text}" for name, text in case.parameters.items() if name != case.scale)
    return f"{case.function}[{fixed_parameters}]" if fixed_parameters else case.function


def locate(verdicts: Sequence[tuple[float, str]]) -> Location:
    """Finds where `faster` turns into `slower` or back, given scales with their verdicts."""
    decided = [(scale, verdict) for scale, verdict in sorted(verdicts) if verdict in ("faster", "slower")]
    flips = []
    for (lower_scale, lower_verdict), (upper_scale, upper_verdict) in itertools.pairwise(decided):
        if lower_verdict != upper_verdict:
            flips.append(Location("found", lower_scale, upper_scale, upper_verdict))
    if len(flips) > 1:
        return Location("non_monotonic")
    if flips:
        return flips[0]

    only_verdict = None
    if decided:
        _, only_verdict = decided[0]
    # That there is no crossover is a claim too: at every scale, the opposite verdict must have been ruled out.
    consistent = {"faster", "equivalent", "not_slower"} if only_verdict == "faster" else {"slower", "equivalent"}
    if all(verdict in consistent for _, verdict in verdicts):
        return Location("none", top_verdict=only_verdict)
    return Location("inconclusive")


def crossovers(cases: Iterable[tuple[Case, list[Comparison]]]) -> list[Crossover]:
    """Returns a result for each implementation of each series that was judged at two scales or more."""
    curves: dict[_Curve, list[tuple[float, str]]] = defaultdict(list)
    for case, comparisons in cases:
        if case.scale is None or case.scale_value is None:
            continue
        for comparison in comparisons:
            curve = _Curve(series_name(case), case.scale, comparison.baseline, comparison.implementation)
            curves[curve].append((_as_int_if_whole(case.scale_value), comparison.verdict))

    results = []
    for curve, verdicts in curves.items():
        scales = {scale for scale, _ in verdicts}
        if len(scales) >= 2:
            results.append(_crossover_of(curve, verdicts))
    return results


def _crossover_of(curve: _Curve, verdicts: Sequence[tuple[float, str]]) -> Crossover:
    # An implementation that is wrong at one scale earns no rule at the others.
    is_wrong = any(verdict == "invalid" for _, verdict in verdicts)
    location = Location("inconclusive") if is_wrong else locate(verdicts)

    winner = None
    if location.top_verdict == "faster":
        winner = curve.implementation
    elif location.top_verdict == "slower":
        winner = curve.baseline
    return Crossover(
        case=curve.series,
        scale=curve.scale,
        baseline=curve.baseline,
        implementation=curve.implementation,
        kind=location.kind,
        below=location.below,
        at_or_above=location.at_or_above,
        winner=winner,
    )


def _as_int_if_whole(number: float) -> float:
    """Returns a scale such as 64.0 as 64, which is how it should be shown."""
    return int(number) if number == int(number) else number
