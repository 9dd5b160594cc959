"""What a patch changes in conda's files. Nothing is fetched for them: on PyPI, the same name may be a stranger's."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from ..record.small_files import read_bytes
from .locks import MAX_BYTES

_ENVIRONMENT = re.compile(r"(.*/)?[^/]*environment[^/]*\.ya?ml")
_LOCK = re.compile(r"(.*/)?(([^/]*\.)?conda-lock\.ya?ml|pixi\.lock)")
_NAME = re.compile(r"(?:\S*::)?([\w.-]*)")


def changed_packages(old: Path, new: Path, path: str) -> set[str]:
    """By name. A lock file has compiled libraries too, which any check may load, and so counts as a whole."""
    if _LOCK.fullmatch(path):
        return {path}
    entries = _entries(old / path) ^ _entries(new / path) if _ENVIRONMENT.fullmatch(path) else ()
    return {canonicalize_name(found[1]) for entry in entries if (found := _NAME.match(entry))}


def _entries(file: Path) -> set[str]:
    import yaml

    try:
        listed = list(yaml.safe_load(read_bytes(file, MAX_BYTES))["dependencies"]) if file.is_file() else []
    except (yaml.YAMLError, TypeError, KeyError):  # another kind of file
        return set()
    listed += [entry for one in listed if isinstance(one, dict) for entry in one.get("pip") or ()]
    return {" ".join(one.split()) for one in listed if isinstance(one, str)}
