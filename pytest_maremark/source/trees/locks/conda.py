"""Names what a patch changes in conda's files.

Nothing is fetched for them, since the same name on PyPI may be a stranger's package.
"""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from pytest_maremark.record.small_files import read_bytes

from .pins import MAX_BYTES

_ENVIRONMENT_FILE = re.compile(r"(.*/)?[^/]*environment[^/]*\.ya?ml")
_LOCK_FILE = re.compile(r"(.*/)?(([^/]*\.)?conda-lock\.ya?ml|pixi\.lock)")

# The group is the package's name, as `numpy` is in `conda-forge::numpy>=2`.
_PACKAGE_NAME = re.compile(r"(?:\S*::)?([\w.-]*)")


def changed_packages(old: Path, new: Path, path: str) -> set[str]:
    """Returns the packages whose entries differ between two trees in the changed file `path`, if it is one of conda's.

    A lock file has compiled libraries too, which any check may load. So it counts as a whole, and the result holds its
    path in place of any name. The same goes for a file that cannot be read.
    """
    if _LOCK_FILE.fullmatch(path):
        return {path}
    if not _ENVIRONMENT_FILE.fullmatch(path):
        return set()

    old_entries = _entries_in(old / path)
    new_entries = _entries_in(new / path)
    if old_entries is None or new_entries is None:
        return {path}

    names: set[str] = set()
    for entry in old_entries ^ new_entries:
        match = _PACKAGE_NAME.match(entry)
        if match:
            names.add(canonicalize_name(match[1]))
    return names


def _entries_in(file: Path) -> set[str] | None:
    """Returns the dependencies of an environment file, those for pip included, with their spaces normalised.

    Returns None if the file lists dependencies in a way that cannot be read, as a template does.
    """
    import yaml

    content = read_bytes(file, MAX_BYTES) if file.is_file() else b""
    try:
        dependencies = list(yaml.safe_load(content)["dependencies"])
    except (yaml.YAMLError, TypeError, KeyError):
        has_dependencies = re.search(rb"(?m)^dependencies:", content)
        return None if has_dependencies else set()

    entries: list[object] = []
    for dependency in dependencies:
        if isinstance(dependency, dict):
            entries.extend(dependency.get("pip") or ())
        else:
            entries.append(dependency)
    return {" ".join(entry.split()) for entry in entries if isinstance(entry, str)}
