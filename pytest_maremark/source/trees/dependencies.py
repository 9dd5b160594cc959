"""Which distributions the two trees pin differently, and what each side then needs."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.utils import NormalizedName, canonicalize_name

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.text import digest, without_logins
from pytest_maremark.source.trees.locks.pins import ANYWHERE, Declared, Pin, PinFile, Source
from pytest_maremark.source.trees.locks.reading import may_pin, only_pins, read_pins

from .checkouts import Checkout
from .environment import THE_SAME_ON_BOTH_SIDES, closure, installed, installed_version
from .installing import Installer
from .roles import is_auxiliary

Pair = tuple[Declared, Declared]
"""One file, in the parent and in the patch."""


@dataclass
class Bump:
    name: str
    pins: list[Pin | None]
    """Of the parent and the patch. None where the installed version serves, or where there is none to be had."""
    versions: list[str]
    is_dropped: bool = False
    """The patch's side must do without the installed version."""
    files: set[str] = field(default_factory=set)
    """What was laid into either tree for it."""
    is_private: bool = False
    """It is not, until a check imports it."""

    @property
    def id(self) -> str:
        return f"{self.name} {self.versions[0]} -> {self.versions[1]}"

    @property
    def differs_from_the_environment(self) -> bool:
        """On the patch's side, so that the user's own run did not have what the patch asks for."""
        return bool(self.pins[1]) or self.is_dropped


@dataclass
class Dependencies:
    installer: Installer
    bumps: list[Bump] = field(default_factory=list)
    pins: Sequence[Mapping[str, Pin]] = ({}, {})
    """All that each side pins."""
    given: Sequence[str] = ()
    """Those that `--maremark-with` names."""
    dropped: dict[str, str] = field(default_factory=dict)
    """What a fresh installation of the parent has and one of the patch has not, with the file that had it."""
    untested: dict[str, list[str]] = field(default_factory=dict)
    """By file, the entries that changed and that no side can be given."""
    unread: list[str] = field(default_factory=list)
    """Files of pins that changed, and that do not count."""


def compare_pins(
    parent: Checkout, patch: Checkout, named: Sequence[str] | None, given: Sequence[str], installer: Installer
) -> Dependencies:
    """`named` are the only files that speak. `given` are requirements for the patch's side."""
    trees, known, differing = (parent, patch), parent.entries | patch.entries, parent.differing(patch)
    files = [posixpath.normpath(posixpath.join(patch.project, path)) for path in named or ()]
    if missing := [path for path in files if path not in known]:
        raise MaremarkError(f"maremark_pins: neither tree has {missing[0]}")
    files = files or [path for path in sorted(known) if may_pin(path) and _is_near_the_top(path, patch.project)]
    found = Dependencies(installer, unread=[one for one in differing if only_pins(one) and one not in files])
    if not (given or _may_differ(files, differing)):
        return found
    declared = [(_read(parent, path), _read(patch, path)) for path in files]
    for old, new in declared:
        for text in new.wrong.keys() - old.wrong.keys():
            raise MaremarkError(without_logins(new.wrong[text]))
    forced = Declared(PinFile(patch.folder, patch.source.repository, posixpath.join(patch.project, "pyproject.toml")))
    for text in given:
        forced.add_requirement(text, "--maremark-with")
    for problem in (*forced.wrong.values(), *(f"--maremark-with: {one} is a folder" for one in forced.opaque.values())):
        raise MaremarkError(without_logins(problem))
    for pair in declared:
        _name_changed_addresses(pair, trees, installer)
        if entries := _not_understood(*pair):
            found.untested[pair[1].file.path] = entries
    pins = _spoken(declared)
    pins[1] |= forced.lists[""]
    for side, own in enumerate(pins):
        own |= {name: _with_its_source(name, pin, [pair[side] for pair in declared]) for name, pin in own.items()}
    found.pins, found.given = pins, list(forced.lists[""])
    dropped = _dropped(declared, pins[1], set(map(canonicalize_name, patch.pins().projects)))
    from_elsewhere = {canonicalize_name(name) for _, new in declared for name in new.opaque.values()}
    found.dropped = {name: path for name, path in dropped.items() if name not in {*found.given, *from_elsewhere}}
    found.bumps = list(_bumps(found, parent, patch))
    return found


def _read(tree: Checkout, path: str) -> Declared:
    return read_pins(PinFile(tree.folder, tree.source.repository, path))


def _may_differ(files: list[str], differing: list[str]) -> bool:
    """A requirements file may include any other file, and name an archive."""
    has_lists = any(only_pins(path) and not path.endswith((".lock", ".toml")) for path in files)
    others = [path for path in differing if not path.endswith((".py", ".md", ".rst"))]
    archives = (path for path in others if path.endswith((".whl", ".zip", ".tgz", ".gz", ".bz2", ".xz")))
    return not set(files).isdisjoint(differing) or (has_lists and bool(others)) or any(archives)


def _is_near_the_top(path: str, project: str) -> bool:
    """Further down lie samples, and other projects."""
    folders = path.removeprefix(f"{project}/").split("/")[:-1]
    is_above = f"{project}/".startswith(f"{posixpath.dirname(path)}/")
    return is_above or len(folders) <= 1 or not {"requirements", "constraints"}.isdisjoint(folders[:2])


def _not_understood(old: Declared, new: Declared) -> list[str]:
    changed = {(old.opaque | new.opaque)[text] for text in old.opaque.keys() ^ new.opaque.keys()}
    if old.folders - new.folders and new.folders - old.folders:  # one may have taken another's place
        changed |= new.folders - old.folders
    was_unreadable = old.wrong.keys() - new.wrong.keys() and (new.file.tree / new.file.path).exists()
    return sorted(changed | ({"what cannot be read in the parent's file"} if was_unreadable else set()))


def _name_changed_addresses(pair: Pair, trees: Sequence[Checkout], installer: Installer) -> None:
    for side, declared in enumerate(pair):
        for pin in declared.nameless:
            others = ((other, pin) if side else (pin, other) for other in pair[1 - side].nameless)
            if not any(_are_alike(old, new, *trees) for old, new in others):
                declared.add(installer.get(trees[side], "", pin).name, pin)


def _are_alike(old: Pin, new: Pin, parent: Checkout, patch: Checkout) -> bool:
    if old.specifier != new.specifier or old.url.partition("#")[2] != new.url.partition("#")[2]:
        return False
    if old.file and new.file and old.file.rpartition("/")[2] != new.file.rpartition("/")[2]:
        return False
    if old.hashes and new.hashes:
        return not old.hashes.isdisjoint(new.hashes)

    def origin(pin: Pin, tree: Checkout) -> str:
        replaces = pin.version and pin.source.role != "beside"
        return (pin.url or (str([one.url for one in pin.source.indexes[-1:]]) if replaces else "")).replace(
            tree.folder.as_uri(), ""
        )

    return origin(old, parent) == origin(new, patch)


def _spoken(files: Sequence[Pair]) -> list[dict[str, Pin]]:
    """For each distribution one list speaks: the one that the installed environment was most likely made from."""

    def is_installed(name: str, pins: Sequence[Pin | None]) -> bool:
        return any(pin and pin.version and pin._replace(url="").allows(installed_version(name)) for pin in pins)

    entries: dict[str, list[tuple[tuple[object, ...], list[Pin | None]]]] = {}
    for pair in files:
        labels = dict.fromkeys(label for side in pair for label in side.lists)
        own = [
            (label, name, [side.lists.get(label, {}).get(name) for side in pair])
            for label in labels
            for name in {name for side in pair for name in side.lists.get(label, ())}
        ]
        exact = {name for _, name, pins in own if any(pin and pin.version for pin in pins)}
        fit = len({name for _, name, pins in own if is_installed(name, pins)}) / (len(exact) + 1)
        for label, name, pins in own:
            is_changed = len({pin and (pin.specifier, pin.url, pin.hashes) for pin in pins}) > 1
            is_exact = any(pin and (pin.version or pin.url) for pin in pins)
            # Of two that both match, the one that the patch changed, or its bump would go untested.
            rank = (
                is_installed(name, pins),
                is_exact,
                is_installed(name, pins) and is_changed,
                fit,
                not label,
                is_changed,
            )
            entries.setdefault(name, []).append((rank, pins))
    spoken: list[dict[str, Pin]] = [{}, {}]
    for name, candidates in entries.items():
        # Where only one side has that list, the next speaks for the other.
        candidates.reverse()  # of equals, the first
        for _, pins in sorted(candidates, key=lambda candidate: candidate[0]):
            for own_pins, pin in zip(spoken, pins, strict=True):
                own_pins |= {name: pin} if pin else {}
    return spoken


def _with_its_source(name: str, pin: Pin, files: Sequence[Declared]) -> Pin:
    """A pin that says less may stand beside a file that says more, as a constraint or an export does."""
    named = [pins[name] for declared in files for pins in declared.lists.values() if name in pins]
    if pin.version and not (pin.hashes or pin.url or pin.file):
        pin = next((one for one in named if one.version == pin.version and (one.hashes or one.url or one.file)), pin)
    is_open = pin.source == ANYWHERE and not (pin.url or pin.file)
    return pin._replace(source=max((one.source for one in (pin, *named)), key=_strictness)) if is_open else pin


def _strictness(source: Source) -> tuple[int, int]:
    return ("beside", "instead", "only").index(source.role), len(source.indexes)


def _dropped(files: Sequence[Pair], pinned: Mapping[str, Pin], projects: set[NormalizedName]) -> dict[str, str]:
    """What pytest and this plugin bring along does not count, since the project's users need not have them."""
    wanted: list[dict[str, frozenset[str]]] = [{}, {}]
    named_in: dict[str, str] = {}
    for pair in files:
        folder = posixpath.dirname(pair[0].file.path)
        for extras, declared in (
            zip(wanted, pair, strict=True) if folder.startswith("test") or not is_auxiliary(folder) else ()
        ):
            for name, pin in (entry for pins in declared.lists.values() for entry in pins.items()):
                if not pin.is_constraint:
                    extras[name], named_in[name] = pin.extras | extras.get(name, frozenset()), declared.file.path

    def has_known_needs(name: str) -> bool:
        """The installed metadata of the project itself, or of another version, may be the parent's."""
        is_the_patchs = name not in pinned or pinned[name]._replace(url="").allows(installed_version(name))
        return is_the_patchs and name not in THE_SAME_ON_BOTH_SIDES and name not in projects

    lost = {
        name: extras
        for name, extras in wanted[0].items()
        if not extras <= wanted[1].get(name, set()) or name not in wanted[1]
    }
    kept = closure(wanted[1], has_known_needs) | THE_SAME_ON_BOTH_SIDES if lost else set()
    dropped = {need: named_in[name] for name in lost for need in closure({name: lost[name]}, has_known_needs) - kept}
    return {name: named_in.get(name, path) for name, path in dropped.items() if name not in projects}


def _bumps(found: Dependencies, parent: Checkout, patch: Checkout) -> Iterator[Bump]:
    own = [set(map(canonicalize_name, (*tree.pins().packages, *tree.pins().projects))) for tree in (parent, patch)]
    archives = {_name_of_an_archive(path) for path in parent.differing(patch) if path in parent.entries}
    needed_by_others = _needed_by_others(found, own[1]) if found.dropped else set()
    for name in sorted({*found.pins[0], *found.pins[1], *found.dropped} - (own[0] & own[1])):
        old, new = found.pins[0].get(name), None if name in found.dropped else found.pins[1].get(name)
        is_rebuilt = name in archives and patch.folder.as_uri() in repr(new)
        if old and new and _are_alike(old, new, parent, patch) and name not in found.given and not is_rebuilt:
            continue
        needed = [
            None if pin is None or _is_served(name, pin, other) else pin for pin, other in ((old, new), (new, old))
        ]
        if name in own[0] | own[1]:  # it moved into the repository, or out of it
            needed = [None, new] if name in own[0] else [old, None]
        elif new and name in found.given:
            needed = [
                old if old and not old.allows(installed_version(name)) else None,
                needed[1] if new.version else new,
            ]
        is_dropped = (
            name in found.dropped and name in installed() and name not in own[1] and name not in needed_by_others
        )
        if needed[0] or needed[1] or is_dropped:
            versions = [_label(pin) if pin else installed_version(name) or "none" for pin in needed]
            if versions[0] == versions[1]:
                versions[1] += " from another source"
            yield Bump(name, needed, [versions[0], "none" if is_dropped else versions[1]], is_dropped)


def _name_of_an_archive(path: str) -> str | None:
    found = re.fullmatch(r"(?:.*/)?([^/]+?)-\d[^/]*\.(whl|zip|tar\.\w+)", path)
    return canonicalize_name(found[1]) if found else None


def _needed_by_others(found: Dependencies, own: set[NormalizedName]) -> set[str]:
    """By what the patch's side keeps as it is installed, such as this plugin. Those cannot be taken away."""
    replaced = {name for name, pin in found.pins[1].items() if not pin.allows(installed_version(name))}
    gone = found.dropped.keys() | replaced | own
    return closure(dict.fromkeys(installed().keys() - gone), lambda name: name in found.dropped or name not in gone)


def _is_served(name: str, pin: Pin, other: Pin | None) -> bool:
    """By what is installed. A version tells too little where the other side has the same from another source."""
    if not pin.allows(installed_version(name)):
        return False
    if other and other.url:
        return not (pin.version or installed()[name].read_text("direct_url.json"))
    # `==2.0` also allows 2.0+cpu.
    return not (other and pin.version and other.version in (pin.version, installed_version(name)))


def _label(pin: Pin) -> str:
    """An address may hold a credential, and stays out of the record."""
    mark = digest(sorted(pin.hashes) or pin.url)[:7]
    return f"{pin.version or 'source'} ({mark})" if pin.url else pin.version or pin.specifier or "latest"
