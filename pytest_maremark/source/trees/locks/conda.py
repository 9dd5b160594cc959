"""What a patch changes in conda's files. Nothing is fetched for them: on PyPI, the same name may be a stranger's."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from pytest_maremark.record.small_files import read_bytes

from .pins import MAX_BYTES

_ENVIRONMENT = re.compile(r"(.*/)?[^/]*environment[^/]*\.ya?ml")
_LOCK = re.compile(r"(.*/)?(([^/]*\.)?conda-lock\.ya?ml|pixi\.lock)")
_NAME = re.compile(r"(?:\S*::)?([\w.-]*)")


def changed_packages(old: Path, new: Path, path: str) -> set[str]:
    """By name. A lock file has compiled libraries too, which any check may load, and so counts as a whole."""
    if _LOCK.fullmatch(path):
        return {path}
    if not _ENVIRONMENT.fullmatch(path):
        return set()
    before, after = _entries(old / path), _entries(new / path)
    if before is None or after is None:
        return {path}
    return {canonicalize_name(found[1]) for entry in before ^ after if (found := _NAME.match(entry))}


def _entries(file: Path) -> set[str] | None:
    """None if it lists dependencies in a way that cannot be read, as a template does."""
    import yaml

    content = read_bytes(file, MAX_BYTES) if file.is_file() else b""
    try:
        listed = list(yaml.safe_load(content)["dependencies"])
    except (yaml.YAMLError, TypeError, KeyError):
        return None if re.search(rb"(?m)^dependencies:", content) else set()
    listed += [entry for one in listed if isinstance(one, dict) for entry in one.get("pip") or ()]
    return {" ".join(one.split()) for one in listed if isinstance(one, str)}
