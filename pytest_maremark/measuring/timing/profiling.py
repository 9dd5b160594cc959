"""Who calls whom in a benchmark, how often and for how long, by cProfile. No verdict uses these times.

The profiler sees the runner's own machinery too. So only what is reached from a timed region is kept, and that region
appears under the name `BENCHMARK_ITSELF`.

A *runner* times batches of calls of one implementation, and its *timed region* is the code between its two readings of
the clock (see `timer.py`).
"""

import cProfile
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from types import CodeType

from pytest_maremark import system
from pytest_maremark.record.events import BENCHMARK_ITSELF, Calls
from pytest_maremark.record.text import clip
from pytest_maremark.session.codes import module_files

from .loop import Runner

_MOST_ENTRIES = 300
"""A profile keeps this many of its costliest entries, to bound the size of the record."""
_LONGEST_NAME = 300
"""A function's name is cut to this many characters, for the same reason."""
_DECIMALS = 3
"""Counts and microseconds are rounded to this many places."""

_TIMED_REGIONS = {"timed", "_round", "awaited"}
"""The names of our functions that call a benchmark: one in `timer.py`, and two in `benchmarks/compat/reruns.py`."""
_CALLS_OF_TIMED_REGIONS = re.compile(
    r"time\.(perf_counter|thread_time|process_time).*|isinstance|contextlib\..*|inspect\..*"
)
"""Matches what those functions call for their own purposes."""
_BUILT_IN_METHOD = re.compile(r"<method '(\w+)' of '([\w.]+)' objects>")
_BUILT_IN_FUNCTION = re.compile(r"<built-in (?:method|function) (?:builtins\.)?([\w.]+).*>")
_OUR_CODE = ""
"""The name of all our other functions, which a profile does not show."""


@dataclass
class _Tally:
    """The calls of one function by another, for one call of the benchmark."""

    count: float = 0.0
    total_us: float = 0.0


_CallGraph = dict[str, dict[str, _Tally]]
"""The tallies by caller, and within that by callee."""


def profile(runner: Runner, seconds: float, tree: str) -> list[Calls]:
    """Profiles a runner for about so long, and returns what one call of it does, the costliest entry first."""
    profiler = cProfile.Profile()
    start = system.seconds()
    runs = 0
    while runs == 0 or system.seconds() - start < seconds:
        batch_size = max(1, runs // 2)  # The batches grow, but so slowly that the last does not overrun by much.
        profiler.runcall(runner.run, batch_size)
        runs += batch_size

    graph = _call_graph(profiler, runs, _Namer(tree))
    entries = _entries_below_the_benchmark(graph)
    entries.sort(key=lambda calls: -calls.total_us)
    return entries[:_MOST_ENTRIES]


def _call_graph(profiler: cProfile.Profile, runs: int, namer: "_Namer") -> _CallGraph:
    graph: _CallGraph = defaultdict(lambda: defaultdict(_Tally))
    for entry in profiler.getstats():
        caller = namer.name(entry.code)
        for subentry in entry.calls or ():
            callee = namer.name(subentry.code)
            if callee in (caller, _OUR_CODE):
                continue
            if caller == BENCHMARK_ITSELF and _CALLS_OF_TIMED_REGIONS.fullmatch(callee):
                continue
            tally = graph[caller][callee]
            tally.count += subentry.callcount / runs
            tally.total_us += subentry.totaltime * 1e6 / runs
    return graph


def _entries_below_the_benchmark(graph: _CallGraph) -> list[Calls]:
    """Returns the calls that are reached from the timed region, breadth first."""
    entries = []
    reached = [BENCHMARK_ITSELF]
    for caller in reached:  # The list grows as it is walked.
        for callee, tally in graph[caller].items():
            entries.append(Calls(caller, callee, round(tally.count, _DECIMALS), round(tally.total_us, _DECIMALS)))
            if callee not in reached:
                reached.append(callee)
    return entries


class _Namer:
    """Names the functions of a profile, so that the names are the same in both trees."""

    def __init__(self, tree: str) -> None:
        self._tree_prefix = tree + os.sep
        self._module_by_file = {file: module for module, file in module_files().items()}

    def name(self, code: CodeType | str) -> str:
        """Returns `path::name` for a function of the project, as a change is named, and `module.name` for others.

        cProfile gives a built-in function as a text, and any other as its code.
        """
        if isinstance(code, str):
            name = _BUILT_IN_METHOD.sub(r"\2.\1", code)
            return _BUILT_IN_FUNCTION.sub(r"\1", name)

        file = code.co_filename
        if file == "<maremark timer>" or file.startswith(system.PACKAGE_FOLDER):
            return BENCHMARK_ITSELF if code.co_name in _TIMED_REGIONS else _OUR_CODE

        name = code.co_qualname.replace("<locals>.", "")
        if file.startswith(self._tree_prefix):
            path = file.removeprefix(self._tree_prefix).replace(os.sep, "/")
            if "site-packages" not in path:
                return clip(f"{path}::{name}", _LONGEST_NAME)
        module = self._module_by_file.get(file) or os.path.basename(file)
        return clip(f"{module}.{name}", _LONGEST_NAME)
