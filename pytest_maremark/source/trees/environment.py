"""What is installed, as `importlib.metadata` tells it."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

THE_SAME_ON_BOTH_SIDES = {"pytest", "pluggy", "pytest-xdist", "execnet", "hypothesis", "pytest-maremark"}


@functools.cache
def installed() -> dict[str, metadata.Distribution]:
    found = reversed(list(metadata.distributions()))
    return {canonicalize_name(name): one for one in found if (name := one.name)}


def installed_version(name: str) -> str | None:
    return installed()[name].version if name in installed() else None


def needs_of(distribution: metadata.Distribution, extras: Iterable[str] | None = ()) -> list[Requirement]:
    """With None for `extras`, all that it lists."""
    needs, chosen = map(Requirement, distribution.requires or ()), ["", *(extras or ())]
    return [
        one
        for one in needs
        if extras is None or not one.marker or any(one.marker.evaluate({"extra": extra}) for extra in chosen)
    ]


def with_all_they_need(names: Iterable[str], *, with_extras: bool = False) -> set[str]:
    if with_extras:
        return closure(dict.fromkeys(names), lambda name: name not in THE_SAME_ON_BOTH_SIDES, every_extra=True)
    return closure(dict.fromkeys(names), lambda name: True)


def closure(
    wanted: Mapping[str, frozenset[str] | None], is_followed: Callable[[str], bool], *, every_extra: bool = False
) -> set[str]:
    """`wanted` has the extras of each distribution."""
    found = [(name, extras or frozenset()) for name, extras in wanted.items()]
    for name, extras in found:
        if name in installed() and is_followed(name):
            needs = needs_of(installed()[name], None if every_extra else extras)
            found += {(canonicalize_name(one.name), frozenset(one.extras)) for one in needs}.difference(found)
    return {name for name, _ in found}


def modules_of(distribution: metadata.Distribution) -> set[str]:
    """Its outermost modules and packages, such as `yaml`, or `google.protobuf` in a namespace."""
    found = set()
    for file in distribution.files or ():
        if (name := inspect.getmodulename(file.name)) and "__pycache__" not in file.parts:
            parts = file.parts[:-1] if name == "__init__" else (*file.parts[:-1], name)
            found.add(parts)
    outermost = (one for one in found if not any(one[:depth] in found for depth in range(1, len(one))))
    names = {".".join(one) for one in outermost if one and all(map(str.isidentifier, one))}
    # An editable or a system's own installation does not list its modules.
    listed = set((distribution.read_text("top_level.txt") or "").split())
    return names | listed - {name.partition(".")[0] for name in names}


@functools.cache
def owners() -> dict[str, set[str]]:
    """By top-level module, the installed distributions that have it."""
    found: dict[str, set[str]] = {}
    for name, distribution in installed().items():
        for module in modules_of(distribution) | {name.replace("-", "_")}:
            found.setdefault(module.partition(".")[0], set()).add(name)
    return found
