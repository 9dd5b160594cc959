"""The distributions that two trees pin differently."""

import functools
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..errors import MaremarkError
from ..record.text import digest
from .checkouts import Checkout
from .locks import Declared, Pin, may_pin, read_pins

THE_SAME_ON_BOTH_SIDES = {"pytest", "pluggy", "pytest-xdist", "execnet", "hypothesis", "pytest-maremark"}


@dataclass
class Bump:
    name: str
    pins: list[Pin | None]
    """Of the parent and the patch. None where the installed version serves, or where there is none to be had."""
    versions: list[str]
    files: set[str] = field(default_factory=set)
    """What was laid into either tree for it."""
    is_laid: bool = False
    """It is not, until a check imports it."""

    @property
    def id(self) -> str:
        return f"{self.name} {self.versions[0]} -> {self.versions[1]}"


@dataclass
class Dependencies:
    bumps: list[Bump] = field(default_factory=list)
    pins: Sequence[Mapping[str, Pin]] = ({}, {})
    """All that each side pins."""
    index: list[tuple[str, str]] = field(default_factory=list)
    given: Sequence[str] = ()
    """Those that `--maremark-with` names."""


@functools.cache
def installed() -> dict[str, metadata.Distribution]:
    found = reversed(list(metadata.distributions()))
    return {canonicalize_name(name): one for one in found if (name := one.name)}


def installed_version(name: str) -> str | None:
    return installed()[name].version if name in installed() else None


def needs_of(distribution: metadata.Distribution, *, with_extras: bool = False) -> list[Requirement]:
    needs = map(Requirement, distribution.requires or ())
    return [one for one in needs if with_extras or not one.marker or one.marker.evaluate({"extra": ""})]


def with_all_they_need(names: Iterable[str], *, with_extras: bool = False) -> set[str]:
    found = list(names)
    for name in found:
        if name in installed() and not (with_extras and name in THE_SAME_ON_BOTH_SIDES):
            needs = {canonicalize_name(one.name) for one in needs_of(installed()[name], with_extras=with_extras)}
            found += needs.difference(found)
    return set(found)


def compare_pins(parent: Checkout, patch: Checkout, named: Sequence[str] | None, given: Sequence[str]) -> Dependencies:
    """`named` are the only files that speak. `given` are requirements for the patch's side."""
    known = parent.entries | patch.entries
    files = [posixpath.normpath(posixpath.join(patch.project, path)) for path in named or ()]
    if missing := [path for path in files if path not in known]:
        raise MaremarkError(f"maremark_pins: neither tree has {missing[0]}")
    files = files or [path for path in sorted(known) if may_pin(path) and _is_near_the_top(path, patch.project)]
    if not given and all(one.endswith((".py", ".md", ".rst")) and not may_pin(one) for one in parent.differing(patch)):
        return Dependencies()
    declared = {path: (read_pins(parent.folder, path), read_pins(patch.folder, path)) for path in files}
    for old, new in declared.values():
        for text in new.unread.keys() - old.unread.keys():
            raise MaremarkError(new.unread[text])
    pins = _spoken(list(declared.values()))
    forced = Declared()
    for text in given:
        forced.add_requirement(text, "--maremark-with")
    for problem in forced.unread.values():
        raise MaremarkError(problem)
    pins[1] |= forced.pins
    own = {canonicalize_name(name) for name in patch.pins().packages}
    bumps = []
    for name in sorted((pins[0].keys() | pins[1].keys()) - own):
        wanted, version = [side.get(name) for side in pins], installed_version(name)
        if _texts(wanted[0], parent) == _texts(wanted[1], patch) and name not in forced.pins:
            continue
        needed = [None if pin is None or pin.allows(version) else pin for pin in wanted]
        if name in forced.pins and not forced.pins[name].version:  # it asks for the latest that fits
            needed[1] = forced.pins[name]
        if needed[0] != needed[1]:
            bumps.append(Bump(name, needed, [_label(pin) if pin else version or "none" for pin in needed]))
    return Dependencies(
        bumps, pins, [option for _, new in declared.values() for option in new.index], list(forced.pins)
    )


def _texts(pin: Pin | None, tree: Checkout) -> tuple[str, str] | None:
    return pin and (pin.specifier, pin.url.replace(tree.folder.as_uri(), ""))


def _label(pin: Pin) -> str:
    """An address may hold a credential, and stays out of the record."""
    return f"{pin.version or 'source'} ({digest(pin.url)[:7]})" if pin.url else pin.version or pin.specifier or "latest"


def _is_near_the_top(path: str, project: str) -> bool:
    """Further down lie samples, and other projects."""
    folders = path.removeprefix(f"{project}/").split("/")[:-1]
    return len(folders) <= 1 + (folders[-1:] in (["requirements"], ["constraints"]))


def _spoken(files: Sequence[tuple[Declared, Declared]]) -> list[dict[str, Pin]]:
    """For each distribution one file speaks: the one that the installed environment was most likely made from."""

    def is_installed(name: str, file: tuple[Declared, Declared]) -> bool:
        return any(pin.version and pin.allows(installed_version(name)) for side in file if (pin := side.pins.get(name)))

    def fit(file: tuple[Declared, Declared]) -> float:
        exact = {name for side in file for name, pin in side.pins.items() if pin.version}
        return sum(is_installed(name, file) for name in exact) / (len(exact) + 1)

    fits, spoken = list(map(fit, files)), [dict[str, Pin](), {}]
    for name in {name for file in files for side in file for name in side.pins}:
        ranks = {
            index: (
                is_installed(name, file),
                any(pin.version or pin.url for pin in pins if pin),
                # Of two that both match, the one that the patch changed, or its bump would go untested.
                is_installed(name, file) and pins[0] != pins[1],
                fits[index],
                pins[0] != pins[1],
            )
            for index, file in enumerate(files)
            if any(pins := [side.pins.get(name) for side in file])
        }
        # Where the patch adds or removes that file, the next speaks for the other side.
        for index in sorted(ranks, key=ranks.__getitem__):
            for own, side in zip(spoken, files[index], strict=True):
                own |= {name: side.pins[name]} if name in side.pins else {}
    return spoken
