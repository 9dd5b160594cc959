"""Finds the distributions that the two trees pin differently, and what each side then needs.

`compare_pins` reads each file of dependency pins in both trees. `pin_choice.py` reduces those to one pin for each
distribution on each side, and `dropping.py` finds what the patch no longer installs. A difference becomes a `Bump`
unless the installed version serves both sides. No bump is installed here: that waits until a check imports it.

A *pin* (`locks/pins.py`) is what one entry of a lock or a requirements file asks for: a version, a range or an address.
An entry is *opaque* if it is valid but cannot be installed for a tree. The *import pins* of a tree are another thing:
they say where the project's own modules lie (`imports.py`).
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.text import digest, without_logins
from pytest_maremark.source.trees.locks.pins import MAIN_LIST, Declared, Pin, PinFile
from pytest_maremark.source.trees.locks.reading import may_pin, only_pins, read_pins

from .checkouts import Checkout
from .dropping import dropped_distributions, needed_by_the_rest
from .environment import installed, installed_version
from .installing import Installer
from .pin_choice import FileVersions, choose_pins, with_sources

_ARCHIVE_SUFFIXES = (".whl", ".zip", ".tgz", ".gz", ".bz2", ".xz")

# The group is the name of the distribution, as `shop` is in `wheels/shop-1.0-py3-none-any.whl`.
_PATH_OF_AN_ARCHIVE = re.compile(r"(?:.*/)?([^/]+?)-\d[^/]*\.(whl|zip|tar\.\w+)")

# A message tells two addresses apart by this many hexadecimal digits of their digests.
_ADDRESS_DIGEST_DIGITS = 7


@dataclass
class Bump:
    """A distribution of which at least one side needs something other than the installed version."""

    name: str
    pins: list[Pin | None]
    """What the parent and the patch must fetch. It is None where the installed version serves, or there is none."""
    versions: list[str]
    """What to call the parent's and the patch's version in a message."""
    is_dropped: bool = False
    """Whether the patch's side must do without the installed version."""
    files: set[str] = field(default_factory=set)
    """The paths that were written into either tree to install or to hide it."""
    is_private: bool = False
    """Whether the trees have their own versions yet. They get them once a check imports the distribution."""

    @property
    def id(self) -> str:
        """The id of this change, such as `numpy 1.26.4 -> 2.0.0`."""
        parent_version, patch_version = self.versions
        return f"{self.name} {parent_version} -> {patch_version}"

    @property
    def differs_from_the_environment(self) -> bool:
        """Whether the patch asks for something that is not installed, so that the user's run did not have it."""
        _parent_pin, patch_pin = self.pins
        return patch_pin is not None or self.is_dropped


@dataclass
class Dependencies:
    """How the dependencies of the two sides differ."""

    installer: Installer
    bumps: list[Bump] = field(default_factory=list)
    pins: Sequence[Mapping[str, Pin]] = ({}, {})
    """All that the parent pins, and all that the patch pins, by distribution."""
    given: Sequence[str] = ()
    """The distributions that `--maremark-with` names."""
    dropped: dict[str, str] = field(default_factory=dict)
    """What a fresh installation of the parent has and one of the patch has not, each with the file that had it."""
    untested: dict[str, list[str]] = field(default_factory=dict)
    """For each file, the entries that changed and that no side can be given."""
    unread: list[str] = field(default_factory=list)
    """The files of pins that changed, and that are not among those which count."""


def compare_pins(
    parent: Checkout, patch: Checkout, named: Sequence[str] | None, given: Sequence[str], installer: Installer
) -> Dependencies:
    """Compares the dependency pins of the two trees.

    `named` are the only files to read, if `maremark_pins` names any. `given` are the requirements of `--maremark-with`,
    which override the patch's own pins.
    """
    changed_paths = parent.differing(patch)
    paths = _paths_to_read(parent, patch, named)
    unread = [path for path in changed_paths if only_pins(path) and path not in paths]
    if not given and not _pins_may_differ(paths, changed_paths):
        return Dependencies(installer, unread=unread)

    files = [FileVersions(_read(parent, path), _read(patch, path)) for path in paths]
    _refuse_new_mistakes(files)
    given_pins = _read_given_requirements(given, patch)

    untested = {}
    for file in files:
        _name_changed_addresses(file, parent, patch, installer)
        entries = _untestable_changes(file)
        if entries:
            untested[file.patch.file.path] = entries

    parent_pins, patch_pins = choose_pins(files)
    parent_pins = with_sources(parent_pins, [file.parent for file in files])
    patch_pins = with_sources(patch_pins | given_pins, [file.patch for file in files])

    projects = {canonicalize_name(name) for name in patch.import_pins().projects}
    dropped = dropped_distributions(files, patch_pins, projects)
    # The patch still has what the command line gives it, and what it takes from a source that we cannot fetch from.
    still_wanted = set(given_pins)
    for file in files:
        still_wanted.update(canonicalize_name(name) for name in file.patch.opaque.values())

    dependencies = Dependencies(
        installer,
        pins=[parent_pins, patch_pins],
        given=list(given_pins),
        dropped={name: path for name, path in dropped.items() if name not in still_wanted},
        untested=untested,
        unread=unread,
    )
    dependencies.bumps = list(_bumps(dependencies, parent, patch))
    return dependencies


# Reading the files


def _paths_to_read(parent: Checkout, patch: Checkout, named: Sequence[str] | None) -> list[str]:
    """Returns the files whose pins count: the named ones, or else those near the top of the project."""
    known_paths = parent.entries.keys() | patch.entries.keys()
    if not named:
        return [path for path in sorted(known_paths) if may_pin(path) and _is_near_the_top(path, patch.project)]

    paths = [posixpath.normpath(posixpath.join(patch.project, path)) for path in named]
    for path in paths:
        if path not in known_paths:
            raise MaremarkError(f"maremark_pins: neither tree has {path}")
    return paths


def _is_near_the_top(path: str, project: str) -> bool:
    """Returns whether a file lies where a project keeps its own pins. Further down lie samples, and other projects."""
    is_in_or_above_the_project = f"{project}/".startswith(f"{posixpath.dirname(path)}/")
    folders = path.removeprefix(f"{project}/").split("/")[:-1]
    is_at_most_one_folder_down = len(folders) <= 1
    is_in_a_folder_of_requirements = any(folder in ("requirements", "constraints") for folder in folders[:2])
    return is_in_or_above_the_project or is_at_most_one_folder_down or is_in_a_folder_of_requirements


def _pins_may_differ(paths: list[str], changed_paths: list[str]) -> bool:
    """Returns whether the patch could change what these files pin. If it cannot, they need not be read."""
    if not set(paths).isdisjoint(changed_paths):
        return True
    # A pin may name an archive in the repository, whose content can change under the same name.
    if any(path.endswith(_ARCHIVE_SUFFIXES) for path in changed_paths):
        return True
    # A requirements file may include any other file.
    has_requirements_files = any(only_pins(path) and not path.endswith((".lock", ".toml")) for path in paths)
    may_change_an_included_file = any(not path.endswith((".py", ".md", ".rst")) for path in changed_paths)
    return has_requirements_files and may_change_an_included_file


def _read(tree: Checkout, path: str) -> Declared:
    return read_pins(PinFile(tree.folder, tree.source.repository, path))


def _refuse_new_mistakes(files: Sequence[FileVersions]) -> None:
    """Raises if the patch puts something into a file that its format does not allow. The parent's mistakes pass."""
    for file in files:
        for text in file.patch.wrong.keys() - file.parent.wrong.keys():
            raise MaremarkError(without_logins(file.patch.wrong[text]))


def _read_given_requirements(requirements: Sequence[str], patch: Checkout) -> dict[str, Pin]:
    """Returns the pins of `--maremark-with`. They are read as if they stood in the patch's `pyproject.toml`."""
    pyproject = PinFile(patch.folder, patch.source.repository, posixpath.join(patch.project, "pyproject.toml"))
    declared = Declared(pyproject)
    for requirement in requirements:
        declared.add_requirement(requirement, "--maremark-with")

    problems = list(declared.wrong.values())
    problems += [f"--maremark-with: {name} is a folder" for name in declared.opaque.values()]
    if problems:
        raise MaremarkError(without_logins(problems[0]))
    return declared.lists[MAIN_LIST]


def _untestable_changes(file: FileVersions) -> list[str]:
    """Returns what to call each entry that the patch changes in a file, and that no side can be given."""
    old, new = file
    opaque = old.opaque | new.opaque
    changes = {opaque[text] for text in old.opaque.keys() ^ new.opaque.keys()}

    # Where one folder goes and another comes, the new one may have taken the old one's place.
    if old.folders - new.folders:
        changes |= new.folders - old.folders

    repaired_mistakes = old.wrong.keys() - new.wrong.keys()
    if repaired_mistakes and (new.file.tree / new.file.path).exists():
        changes.add("what cannot be read in the parent's file")
    return sorted(changes)


def _name_changed_addresses(file: FileVersions, parent: Checkout, patch: Checkout, installer: Installer) -> None:
    """Fetches each bare address that only one side has, to learn its distribution's name, and pins it under that."""
    for old in file.parent.nameless:
        if not any(_are_alike(old, new, parent, patch) for new in file.patch.nameless):
            file.parent.add(installer.get(parent, "", old).name, old)
    for new in file.patch.nameless:
        if not any(_are_alike(old, new, parent, patch) for old in file.parent.nameless):
            file.patch.add(installer.get(patch, "", new).name, new)


# Comparing two pins


def _are_alike(old: Pin, new: Pin, parent: Checkout, patch: Checkout) -> bool:
    """Returns whether the parent's pin and the patch's pin would install the same thing."""
    if old.specifier != new.specifier:
        return False
    # The fragment of an address may choose a folder in a repository or an archive.
    if old.url.partition("#")[2] != new.url.partition("#")[2]:
        return False
    if old.file and new.file and posixpath.basename(old.file) != posixpath.basename(new.file):
        return False
    if old.hashes and new.hashes:
        return not old.hashes.isdisjoint(new.hashes)
    return _origin_of(old, parent) == _origin_of(new, patch)


def _origin_of(pin: Pin, tree: Checkout) -> str:
    """Returns a text for where a pin comes from, which is empty if any index will do. The tree's path is taken out."""
    if pin.url:
        origin = pin.url
    elif pin.version and pin.source.role != "beside":
        # The main index is the last one. The list is empty under a bare `--no-index`.
        origin = str([index.url for index in pin.source.indexes[-1:]])
    else:
        origin = ""
    return origin.replace(tree.folder.as_uri(), "")


# Finding the bumps


def _bumps(dependencies: Dependencies, parent: Checkout, patch: Checkout) -> Iterator[Bump]:
    """Yields a bump for each distribution that differs between the sides, unless the installed version serves both."""
    parent_pins, patch_pins = dependencies.pins
    dropped = dependencies.dropped
    part_of_parent = _names_of_the_project(parent)
    part_of_patch = _names_of_the_project(patch)
    changed_archives = _distributions_of_changed_archives(parent, patch)
    still_needed = needed_by_the_rest(dropped, patch_pins, part_of_patch) if dropped else set()

    names = {*parent_pins, *patch_pins, *dropped} - (part_of_parent & part_of_patch)
    for name in sorted(names):
        old = parent_pins.get(name)
        new = None if name in dropped else patch_pins.get(name)
        is_given = name in dependencies.given
        # The patch changes an archive of this name, and some address in the pin leads into the patch's tree.
        is_rebuilt = name in changed_archives and patch.folder.as_uri() in repr(new)
        is_unchanged = old is not None and new is not None and _are_alike(old, new, parent, patch)
        if is_unchanged and not is_given and not is_rebuilt:
            continue

        if name in part_of_parent:  # The distribution moved out of the repository.
            to_fetch = [None, new]
        elif name in part_of_patch:  # The distribution moved into the repository.
            to_fetch = [old, None]
        elif new and is_given:
            to_fetch = _pins_to_fetch_when_given(name, old, new)
        else:
            to_fetch = [_unless_installed(name, old, new), _unless_installed(name, new, old)]

        is_of_use_to_the_patch = name in part_of_patch or name in still_needed
        must_be_hidden = name in dropped and name in installed() and not is_of_use_to_the_patch
        if any(to_fetch) or must_be_hidden:
            yield _make_bump(name, to_fetch, is_dropped=must_be_hidden)


def _names_of_the_project(tree: Checkout) -> set[str]:
    """Returns the names of a tree's own packages and distributions, spelled as those of distributions are."""
    import_pins = tree.import_pins()
    return {canonicalize_name(name) for name in (*import_pins.packages, *import_pins.projects)}


def _distributions_of_changed_archives(parent: Checkout, patch: Checkout) -> set[str]:
    """Returns the distributions of which the parent has an archive that the patch changes or removes."""
    names: set[str] = set()
    for path in parent.differing(patch):
        if path in parent.entries:
            match = _PATH_OF_AN_ARCHIVE.fullmatch(path)
            if match:
                names.add(canonicalize_name(match[1]))
    return names


def _pins_to_fetch_when_given(name: str, old: Pin | None, new: Pin) -> list[Pin | None]:
    """Returns what the parent and the patch must fetch, where `new` comes from `--maremark-with`."""
    for_the_parent = None
    if old and not old.allows(installed_version(name)):
        for_the_parent = old
    # A range on the command line asks for the latest version, even if it allows the installed one.
    for_the_patch = _unless_installed(name, new, old) if new.version else new
    return [for_the_parent, for_the_patch]


def _unless_installed(name: str, pin: Pin | None, other_sides_pin: Pin | None) -> Pin | None:
    """Returns the pin if its side must fetch it, and None if there is no pin or the installed version serves."""
    if pin is None or _is_served_by_the_environment(name, pin, other_sides_pin):
        return None
    return pin


def _is_served_by_the_environment(name: str, pin: Pin, other_sides_pin: Pin | None) -> bool:
    """Returns whether the installed distribution is what a pin asks for.

    Its version tells too little where the other side may have the same version from another source.
    """
    version = installed_version(name)
    if not pin.allows(version):
        return False
    if other_sides_pin is None:
        return True
    if other_sides_pin.url:
        # Only a range is served, and only by a release from an index, which has no `direct_url.json`.
        return not pin.version and not installed()[name].read_text("direct_url.json")
    if not pin.version:
        return True
    # `==2.0` also allows 2.0+cpu, which may be exactly what the other side pins.
    return other_sides_pin.version not in (pin.version, version)


def _make_bump(name: str, to_fetch: list[Pin | None], *, is_dropped: bool) -> Bump:
    parent_version, patch_version = (_version_label(name, pin) for pin in to_fetch)
    if is_dropped:
        patch_version = "none"
    elif patch_version == parent_version:
        patch_version += " from another source"
    return Bump(name, to_fetch, [parent_version, patch_version], is_dropped)


def _version_label(name: str, pin: Pin | None) -> str:
    """Returns what to call the version that a side gets. Without a pin, that is the installed one."""
    if pin is None:
        return installed_version(name) or "none"
    if not pin.url:
        return pin.version or pin.specifier or "latest"
    # An address may hold a credential, so the record gets only a digest.
    mark = digest(sorted(pin.hashes) or pin.url)[:_ADDRESS_DIGEST_DIGITS]
    return f"{pin.version or 'source'} ({mark})"
