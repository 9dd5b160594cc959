"""Recognises what runs leave in a checkout: the caches of tools, and this plugin's own records and reports.

Such files belong to nobody's patch, and no tree needs a copy of them.
"""

import re
from pathlib import Path

CACHES = {
    "__pycache__",
    ".hypothesis",
    ".pytest_cache",
    ".benchmarks",
    ".codspeed",
    ".maremark",
    ".coverage",
}

_OUTPUT_SUFFIXES = (".jsonl", ".json", ".yaml", ".yml", ".html", ".md", ".xml", ".svg")

# Each of our formats names its version at the top of the file, so no more than this is read.
_HEAD_BYTES = 400
_OUR_FORMAT_VERSION = re.compile(rb"mmk[as]_\d|^contract_version:", re.MULTILINE)

# We write tuning policies too, but the project's code loads them, so they count as part of the project.
_POLICY = re.compile(rb'"kind":\s*"(global|piecewise|lookup|fallback)"')


def is_output(path: Path) -> bool:
    """Returns whether this plugin wrote the file. An empty `.jsonl` file counts as a record that has no line yet."""
    if path.suffix not in _OUTPUT_SUFFIXES:
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    if not head:
        return path.suffix == ".jsonl"
    return bool(_OUR_FORMAT_VERSION.search(head)) and not _POLICY.search(head)
