"""Finds files of benchmarks that pytest did not collect, so that the user can be told why they did not run."""

import fnmatch
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

_MAY_HOLD_BENCHMARKS = re.compile(r"bench|perf|speed|test")
"""Only files with one of these words in their paths are read."""
_DEFINES_A_BENCHMARK = re.compile(rb"def \w+\([^)]*\b(bench|benchmark|codspeed_benchmark)\b|mark\.benchmark")
"""Matches a function that asks for a benchmark fixture, or the benchmark marker."""


def benchmark_files_left_out(
    root: Path, files: Iterable[str], collected: Container[str], patterns: Sequence[str]
) -> dict[str, list[str]]:
    """Returns those of `files` that define benchmarks and were not collected, by the reason why they were left out.

    `patterns` are the project's `python_files`.
    """
    misnamed = []
    misplaced = []
    for path in files:
        if not _is_worth_reading(path) or path in collected or not _defines_a_benchmark(root / path):
            continue
        file_name = path.rpartition("/")[2]
        if any(fnmatch.fnmatch(file_name, pattern) for pattern in patterns):
            misplaced.append(path)
        else:
            misnamed.append(path)
    return {
        "do not match python_files": misnamed,
        "lie outside the paths that were collected": misplaced,
    }


def _is_worth_reading(path: str) -> bool:
    if not path.endswith(".py") or path.endswith("conftest.py"):
        return False
    return bool(_MAY_HOLD_BENCHMARKS.search(path))


def _defines_a_benchmark(file: Path) -> bool:
    return file.is_file() and bool(_DEFINES_A_BENCHMARK.search(file.read_bytes()))
