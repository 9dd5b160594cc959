"""A profile as the frames of a flame graph. A function's time is shared among its callers as they called it."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from pytest_maremark.record.events import BENCHMARK_ITSELF, Calls

MAX_DEPTH = 14
LEAST_SHARE = 0.01


class Frame(Struct, kw_only=True):
    name: str
    parent_us: float
    patch_us: float
    children: list["Frame"]

    @property
    def weight(self) -> float:
        """So that what went away has a width too."""
        return max(self.parent_us, self.patch_us)


def flame(before: Sequence[Calls], after: Sequence[Calls]) -> Frame:
    callees: list[dict[str, dict[str, float]]] = [defaultdict(dict), defaultdict(dict)]
    totals: list[dict[str, float]] = [defaultdict(float), defaultdict(float)]
    for side, profile in enumerate((before, after)):
        for one in profile:
            callees[side][one.caller][one.callee] = one.total_us
            totals[side][one.callee] += one.total_us
        totals[side][BENCHMARK_ITSELF] = sum(callees[side][BENCHMARK_ITSELF].values())
    whole = [one[BENCHMARK_ITSELF] for one in totals]

    def frame(path: tuple[str, ...], times: list[float]) -> Frame:
        name, children = path[-1], []
        if len(path) < MAX_DEPTH:
            for callee in sorted({*callees[0][name], *callees[1][name]} - set(path)):
                shares = [
                    time
                    * callees[side][name].get(callee, 0)
                    / max(totals[side][name], sum(callees[side][name].values()), 1e-9)
                    for side, time in enumerate(times)
                ]
                if max(shares) > LEAST_SHARE * max(whole):
                    children.append(frame((*path, callee), shares))
        children.sort(key=lambda one: -one.weight)
        return Frame(name=name, parent_us=round(times[0], 3), patch_us=round(times[1], 3), children=children)

    return frame((BENCHMARK_ITSELF,), whole)
