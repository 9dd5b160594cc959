"""Why a run has nothing to time."""

import fnmatch
import re
from collections.abc import Sequence

import pytest

from ..record.text import clip
from ..report.units import count
from .context import Context
from .kinds import is_benchmark

_MAY_HOLD_BENCHMARKS = re.compile(r"bench|perf|speed|test")
_USES_A_FIXTURE = re.compile(rb"def \w+\([^)]*\b(bench|benchmark|codspeed_benchmark)\b|mark\.benchmark")


class Tally:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.collected: list[pytest.Item] = []
        self.not_run: list[str] = []

    def what_is_not_run(self) -> str:
        names = ", ".join(dict.fromkeys(self.not_run))
        return names and clip(f"asv's mem_ and track_ benchmarks are not run: {names}", 20_000)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.append(item)

    def why_nothing_is_timed(self, selected: Sequence[pytest.Item]) -> str:
        config, kept = self.context.config, set(selected)
        if any(map(is_benchmark, selected)):
            return ""
        dropped = [item for item in self.collected if item not in kept]
        benchmarks = sum(map(is_benchmark, self.collected))
        counted = count(len(self.collected), "item was", "items were")
        parts = [f"{counted} collected, {benchmarks or 'none'} of them benchmarks"]
        filters = (("-k", "keyword"), ("-m", "markexpr"), ("--deselect", "deselect"))
        given = [f"{flag} {value}" for flag, name in filters if (value := config.getoption(name))]
        if dropped and (given or benchmarks):
            parts.append(f"{len(dropped):,} were deselected by {', '.join(given) or 'a hook or a plugin'}")
        return "; ".join([f"nothing was timed: {parts[0]}", *parts[1:], *self._files_left_out()])

    def _files_left_out(self) -> list[str]:
        root, seen = self.context.root, {item.path.resolve() for item in self.collected}
        files = [
            path
            for path in self.context.layout.files
            if path.endswith(".py") and _MAY_HOLD_BENCHMARKS.search(path) and not path.endswith("conftest.py")
            if root / path not in seen and _USES_A_FIXTURE.search((root / path).read_bytes())
        ]
        patterns = self.context.config.getini("python_files")
        named = [path for path in files if any(fnmatch.fnmatch(path.rpartition("/")[2], one) for one in patterns)]
        causes = {
            "do not match python_files": [path for path in files if path not in named],
            "lie outside the paths that were collected": named,
        }
        return [
            f"these use a benchmark fixture but {cause}, so name them: {', '.join(paths[:5])}"
            for cause, paths in causes.items()
            if paths
        ]


TALLY = pytest.StashKey[Tally]()
