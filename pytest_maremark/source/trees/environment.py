"""What is installed in the user's environment, as `importlib.metadata` tells it.

Distributions go by their canonical names here, such as `pytest-xdist`.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

THE_SAME_ON_BOTH_SIDES = {"pytest", "pluggy", "pytest-xdist", "execnet", "hypothesis", "pytest-maremark"}
"""The distributions that run the checks. Both sides use the installed versions, whatever they pin."""


@functools.cache
def installed() -> dict[str, metadata.Distribution]:
    """Returns the installed distributions by name. Of two with one name, the first on `sys.path` counts."""
    distributions: dict[str, metadata.Distribution] = {}
    for distribution in reversed(list(metadata.distributions())):
        name = distribution.name
        if name:
            distributions[canonicalize_name(name)] = distribution
    return distributions


def installed_version(name: str) -> str | None:
    """Returns the version of a distribution, or None if it is not installed."""
    if name not in installed():
        return None
    return installed()[name].version


def needs_of(distribution: metadata.Distribution, extras: Iterable[str] | None = ()) -> list[Requirement]:
    """Returns what a distribution requires on this machine with these extras. With None, all that it lists counts."""
    requirements = [Requirement(text) for text in distribution.requires or ()]
    if extras is None:
        return requirements
    chosen_extras = ["", *extras]  # The empty name stands for the distribution without an extra.
    return [requirement for requirement in requirements if _is_required(requirement, chosen_extras)]


def _is_required(requirement: Requirement, extras: list[str]) -> bool:
    if not requirement.marker:
        return True
    return any(requirement.marker.evaluate({"extra": extra}) for extra in extras)


def with_all_they_need(names: Iterable[str], *, with_extras: bool = False) -> set[str]:
    """Returns these distributions and all that they require, directly or not.

    `with_extras` adds every optional requirement. What pytest and this plugin require is then left out.
    """
    wanted = dict.fromkeys(names)
    if with_extras:
        return closure(wanted, lambda name: name not in THE_SAME_ON_BOTH_SIDES, every_extra=True)
    return closure(wanted, lambda name: True)


def closure(
    wanted: Mapping[str, frozenset[str] | None], is_followed: Callable[[str], bool], *, every_extra: bool = False
) -> set[str]:
    """Returns the wanted distributions and all that they require, directly or not.

    `wanted` maps each distribution to its extras. The requirements of a distribution count only if it is installed and
    `is_followed` accepts its name. With `every_extra`, all that it lists count.
    """
    pending = [(name, extras or frozenset()) for name, extras in wanted.items()]
    reached = set(pending)
    while pending:
        name, extras = pending.pop()
        if name not in installed() or not is_followed(name):
            continue
        for requirement in needs_of(installed()[name], None if every_extra else extras):
            name_and_extras = (canonicalize_name(requirement.name), frozenset(requirement.extras))
            if name_and_extras not in reached:
                reached.add(name_and_extras)
                pending.append(name_and_extras)
    return {name for name, _extras in reached}


def modules_of(distribution: metadata.Distribution) -> set[str]:
    """Returns a distribution's outermost modules and packages, such as `yaml`, or `google.protobuf` in a namespace."""
    modules = _modules_among_files(distribution)
    names = set()
    for parts in modules:
        is_inside_a_package = any(parts[:depth] in modules for depth in range(1, len(parts)))
        if parts and not is_inside_a_package and all(part.isidentifier() for part in parts):
            names.add(".".join(parts))

    # An editable installation, or one of the system's own, does not list its modules among its files.
    declared_names = set((distribution.read_text("top_level.txt") or "").split())
    top_level_names = {name.partition(".")[0] for name in names}
    return names | (declared_names - top_level_names)


def _modules_among_files(distribution: metadata.Distribution) -> set[tuple[str, ...]]:
    """Returns every module and package that a distribution lists a file for, each as the parts of its dotted name."""
    modules = set()
    for file in distribution.files or ():
        name = inspect.getmodulename(file.name)
        if not name or "__pycache__" in file.parts:
            continue
        folders = file.parts[:-1]
        modules.add(folders if name == "__init__" else (*folders, name))
    return modules


@functools.cache
def owners() -> dict[str, set[str]]:
    """Maps each top-level module to the installed distributions that have it, or whose own name it is."""
    owners_by_module: dict[str, set[str]] = {}
    for name, distribution in installed().items():
        for module in modules_of(distribution) | {name.replace("-", "_")}:
            top_level_name = module.partition(".")[0]
            owners_by_module.setdefault(top_level_name, set()).add(name)
    return owners_by_module
