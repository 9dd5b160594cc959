"""Who calls whom in a benchmark, how often and for how long, by cProfile. No verdict uses these times."""

import cProfile
import os
import re
from collections import defaultdict
from types import CodeType

from pytest_maremark import system
from pytest_maremark.record.events import BENCHMARK_ITSELF, Calls
from pytest_maremark.record.text import clip
from pytest_maremark.session.codes import module_files

from .loop import Runner

MAX_CALLS = 300
_TIMED_REGIONS = {"timed", "_round", "awaited"}
_CLOCKS = re.compile(r"time\.(perf_counter|thread_time|process_time).*|isinstance|contextlib\..*|inspect\..*")


def profile(runner: Runner, seconds: float, tree: str) -> list[Calls]:
    """For one call of the benchmark; the costliest first."""
    profiler, began, runs = cProfile.Profile(), system.seconds(), 0
    while not runs or system.seconds() - began < seconds:
        size = max(1, runs // 2)
        profiler.runcall(runner.run, size)
        runs += size
    namer = _Namer(tree)
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0.0, 0.0]))
    for entry in profiler.getstats():
        caller = namer.name(entry.code)
        for inner in entry.calls or ():
            callee = namer.name(inner.code)
            if callee != caller and not (caller == BENCHMARK_ITSELF and (not callee or _CLOCKS.fullmatch(callee))):
                found[caller][callee][0] += inner.callcount / runs
                found[caller][callee][1] += inner.totaltime * 1e6 / runs
    inside = [BENCHMARK_ITSELF]
    for caller in inside:
        inside += [callee for callee in found[caller] if callee and callee not in inside]
    calls = [
        Calls(caller, callee, round(count, 3), round(total_us, 3))
        for caller in inside
        for callee, (count, total_us) in found[caller].items()
        if callee
    ]
    return sorted(calls, key=lambda one: -one.total_us)[:MAX_CALLS]


class _Namer:
    def __init__(self, tree: str) -> None:
        self._tree = tree + os.sep
        self._modules = {file: name for name, file in module_files().items()}

    def name(self, code: CodeType | str) -> str:
        """The project's functions are named as changes are. Ours have no name."""
        if isinstance(code, str):
            method = re.sub(r"<method '(\w+)' of '([\w.]+)' objects>", r"\2.\1", code)
            return re.sub(r"<built-in (?:method|function) (?:builtins\.)?([\w.]+).*>", r"\1", method)
        file, name = code.co_filename, code.co_qualname.replace("<locals>.", "")
        if file == "<maremark timer>" or file.startswith(system.PACKAGE_FOLDER):
            return BENCHMARK_ITSELF if code.co_name in _TIMED_REGIONS else ""
        if file.startswith(self._tree) and "site-packages" not in file[len(self._tree) :]:
            return clip(f"{file[len(self._tree) :].replace(os.sep, '/')}::{name}", 300)
        return clip(f"{self._modules.get(file) or os.path.basename(file)}.{name}", 300)
