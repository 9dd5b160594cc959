"""Two profiles as the frames of one flame graph.

A profile holds no stacks, only the time that each function spent when called by each other one. So the graph is an
estimate: wherever a function appears, its time there is shared among its callees as its whole time is.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from pytest_maremark.record.events import BENCHMARK_ITSELF, Calls

# The most frames above one another, so that the graph's height is bounded.
_MAX_DEPTH = 14
# A frame with no more than this share of the benchmark's time is left out, since it would be too narrow to read.
_LEAST_SHARE = 0.01
# A function's time counts as at least this many microseconds, so that nothing is divided by zero.
_TINIEST_TIME_US = 1e-9
# Times keep this many decimals of a microsecond, which is one nanosecond.
_DECIMALS = 3


class Frame(Struct, kw_only=True):
    """One box of the graph: a function under one chain of callers, with its time there on each side."""

    name: str
    parent_us: float
    patch_us: float
    children: list["Frame"]
    """The widest comes first."""

    @property
    def weight(self) -> float:
        """The time that gives the frame its width. It is the larger one, so that what went away has a width too."""
        return max(self.parent_us, self.patch_us)


class _CallGraph:
    """One side's profile, arranged by caller."""

    def __init__(self, profile: Sequence[Calls]) -> None:
        self._callee_times: dict[str, dict[str, float]] = defaultdict(dict)
        self._total_times: dict[str, float] = defaultdict(float)
        for calls in profile:
            self._callee_times[calls.caller][calls.callee] = calls.total_us
            self._total_times[calls.callee] += calls.total_us
        # Nothing calls the benchmark, so its time is that of its callees.
        self.benchmark_us = sum(self._callee_times[BENCHMARK_ITSELF].values())
        self._total_times[BENCHMARK_ITSELF] = self.benchmark_us

    def callees(self, function: str) -> set[str]:
        return set(self._callee_times[function])

    def time_in_callee(self, function: str, callee: str, frame_us: float) -> float:
        """Returns the callee's part of a frame in which `function` takes `frame_us`."""
        callee_times = self._callee_times[function]
        # The callees may add up to more than their caller, and must still fit into its frame.
        function_us = max(self._total_times[function], sum(callee_times.values()), _TINIEST_TIME_US)
        return frame_us * callee_times.get(callee, 0) / function_us


def flame(parent_profile: Sequence[Calls], patch_profile: Sequence[Calls]) -> Frame:
    """Returns the frame of the benchmark itself. For the graph of a single profile, the parent's is empty."""
    parent = _CallGraph(parent_profile)
    patch = _CallGraph(patch_profile)
    least_us = _LEAST_SHARE * max(parent.benchmark_us, patch.benchmark_us)

    def frame_of(stack: tuple[str, ...], parent_us: float, patch_us: float) -> Frame:
        function = stack[-1]
        children = []
        if len(stack) < _MAX_DEPTH:
            callees = parent.callees(function) | patch.callees(function)
            # A recursive call gets no frame, since its time is part of the outer call's.
            for callee in sorted(callees - set(stack)):
                callee_parent_us = parent.time_in_callee(function, callee, parent_us)
                callee_patch_us = patch.time_in_callee(function, callee, patch_us)
                if max(callee_parent_us, callee_patch_us) > least_us:
                    children.append(frame_of((*stack, callee), callee_parent_us, callee_patch_us))
        children.sort(key=lambda child: -child.weight)
        return Frame(
            name=function, parent_us=round(parent_us, _DECIMALS), patch_us=round(patch_us, _DECIMALS), children=children
        )

    return frame_of((BENCHMARK_ITSELF,), parent.benchmark_us, patch.benchmark_us)
