"""Where, along a numeric parameter, one implementation overtakes the baseline."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from pytest_maremark.record.events import Case

from .comparisons import Comparison

Kind = Literal["found", "none", "non_monotonic", "inconclusive"]


class Crossover(Struct, kw_only=True):
    case: str
    """The test, with the parameters that are held equal."""
    scale: str
    baseline: str
    implementation: str
    kind: Kind
    below: float | None = None
    at_or_above: float | None = None
    winner: str | None = None
    """Which is faster from `at_or_above` on; for `none`, wherever one of them is."""


def series_name(case: Case) -> str:
    held = ", ".join(f"{name}={text}" for name, text in case.parameters.items() if name != case.scale)
    return f"{case.function}[{held}]" if held else case.function


def whole(number: float) -> float:
    return int(number) if number == int(number) else number


def locate(verdicts: Sequence[tuple[float, str]]) -> tuple[Kind, float | None, float | None, str | None]:
    """From verdicts by scale: the kind, the bracket, and the verdict that holds at the top."""
    decided = [(scale, verdict) for scale, verdict in sorted(verdicts) if verdict in ("faster", "slower")]
    flips = [(left, right) for left, right in itertools.pairwise(decided) if left[1] != right[1]]
    if len(flips) > 1:
        return "non_monotonic", None, None, None
    if flips:
        (below, _), (at_or_above, verdict) = flips[0]
        return "found", below, at_or_above, verdict
    top = decided[0][1] if decided else None
    # "None" is a claim too: at every scale, the opposite verdict must have been ruled out.
    ruled_out = {"faster", "equivalent", "not_slower"} if top == "faster" else {"slower", "equivalent"}
    if all(verdict in ruled_out for _, verdict in verdicts):
        return "none", None, None, top
    return "inconclusive", None, None, None


def crossovers(cases: Iterable[tuple[Case, list[Comparison]]]) -> list[Crossover]:
    lines: dict[tuple[str, str, str, str], list[tuple[float, str]]] = defaultdict(list)
    for case, comparisons in cases:
        if case.scale is not None and case.scale_value is not None:
            for one in comparisons:
                key = (series_name(case), case.scale, one.baseline, one.implementation)
                lines[key].append((whole(case.scale_value), one.verdict))
    found = []
    for (series, scale, baseline, name), verdicts in lines.items():
        if len({value for value, _ in verdicts}) < 2:
            continue
        # An implementation that is wrong at one scale earns no rule at the others.
        wrong = any(verdict == "invalid" for _, verdict in verdicts)
        kind, below, at_or_above, top = locate([(0, "invalid")] if wrong else verdicts)
        found.append(
            Crossover(
                case=series,
                scale=scale,
                baseline=baseline,
                implementation=name,
                kind=kind,
                below=below,
                at_or_above=at_or_above,
                winner={"faster": name, "slower": baseline}.get(top or ""),
            )
        )
    return found
