"""Files of benchmarks that pytest did not collect."""

import fnmatch
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

_MAY_HOLD_BENCHMARKS = re.compile(r"bench|perf|speed|test")
_USES_A_FIXTURE = re.compile(rb"def \w+\([^)]*\b(bench|benchmark|codspeed_benchmark)\b|mark\.benchmark")


def benchmark_files_left_out(
    root: Path, files: Iterable[str], collected: Container[str], patterns: Sequence[str]
) -> dict[str, list[str]]:
    """By the reason why they were left out. `patterns` are the project's `python_files`."""
    found = [
        path
        for path in files
        if path.endswith(".py") and _MAY_HOLD_BENCHMARKS.search(path) and not path.endswith("conftest.py")
        if path not in collected and (root / path).is_file() and _USES_A_FIXTURE.search((root / path).read_bytes())
    ]
    named = [path for path in found if any(fnmatch.fnmatch(path.rpartition("/")[2], one) for one in patterns)]
    return {
        "do not match python_files": [path for path in found if path not in named],
        "lie outside the paths that were collected": named,
    }
