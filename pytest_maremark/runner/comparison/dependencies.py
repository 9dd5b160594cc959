"""The stage that gives each side its own version of a dependency, once a check is seen to import it."""

import importlib.util
import re
import sys
from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_maremark.record import events
from pytest_maremark.source.spec.layout import Layout
from pytest_maremark.source.trees.checkouts import Checkout
from pytest_maremark.source.trees.dependencies import Bump
from pytest_maremark.source.trees.environment import (
    THE_SAME_ON_BOTH_SIDES,
    installed,
    installed_version,
    modules_of,
    needs_of,
    owners,
    with_all_they_need,
)
from pytest_maremark.source.trees.imports import SITE, startup_helpers
from pytest_maremark.source.trees.locks import conda
from pytest_maremark.source.trees.locks.pins import Pin
from pytest_maremark.source.trees.private_packages import hide, lay
from pytest_maremark.source.trees.roles import is_auxiliary, is_document

from .trees import Side, Trees

_IMPORT = re.compile(rb"(?m)(?:^|[;:])[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))")
_FOR_ITS_DEVELOPERS = re.compile(r'extra == "(dev|doc|test|lint|check|cov|typ|bench)')


def missing_dependencies(trees: Trees) -> Iterator[Bump]:
    """Those that are not installed at all, and that a tree's code imports."""
    absent = [bump for bump in waiting_bumps(trees) if bump.name not in installed()]
    missing = (
        [set(filter(_is_missing, _imports_of(tree, trees.layout))) for tree in (trees.parent, trees.patch)]
        if absent
        else []
    )
    for bump in absent:
        plain = bump.name.replace("-", "")
        by_name = any(name.lower().replace("_", "") in plain for name in missing[0] | missing[1])
        # An import's name need not be its distribution's, as with PIL.
        comes_or_goes_with_one = any(
            bump.pins[side] and not bump.pins[1 - side] and missing[side] - missing[1 - side] for side in (0, 1)
        )
        if by_name or comes_or_goes_with_one or bump.name in trees.dependencies.given:
            yield bump


def imported_dependencies(trees: Trees, seen: set[str]) -> list[Bump]:
    """Those that have been imported so far in the installed version, which voids all that has run in the copies.

    `seen` are the modules that sessions and workers have imported, or tried to.
    """
    if not (waiting := waiting_bumps(trees)):
        return []
    logged = trees.import_log.read_text(encoding="utf-8").split() if trees.import_log.exists() else []
    modules = {name.partition(".")[0] for name in (*logged, *seen)}
    imported, ours = _distributions_of(modules), with_all_they_need(["pytest-maremark"])
    if any(bump.name in imported & ours for bump in waiting):  # pytest and we import these, whatever the checks do
        texts = (text for tree in (trees.parent, trees.patch) for _, text in sources_of(tree, trees.layout))
        named = _distributions_of({word.decode() for text in texts for word in set(re.findall(rb"\w+", text))})
        imported &= with_all_they_need(named | (imported - ours), with_extras=True)
    asked_for: set[str] = {canonicalize_name(name) for name in modules}
    asked_for |= _optional_parts_of(imported - ours) & {bump.name for bump in waiting if not all(bump.pins)}
    return [bump for bump in waiting if bump.name in (imported if bump.name in installed() else asked_for)]


def _optional_parts_of(names: set[str]) -> set[str]:
    """What these use once it is there, under a name that only its own files would tell."""
    needs = (one for name in names for one in needs_of(installed()[name], None))
    return {canonicalize_name(one.name) for one in needs if not _FOR_ITS_DEVELOPERS.search(str(one.marker))}


def note_what_stays(trees: Trees, patch: Side) -> None:
    for bump in trees.dependencies.bumps:
        if bump.name in THE_SAME_ON_BOTH_SIDES:
            version = installed_version(bump.name)
            patch.emit(events.Note(text=f"{bump.id} was not tested: both sides run on {bump.name} {version}"))
    for path, entries in trees.dependencies.untested.items():
        patch.emit(events.UntestedPins(path=path, packages=entries, is_condas=False))
    if unread := trees.dependencies.unread:
        patch.emit(
            events.Note(text=f"the pins in {', '.join(unread[:5])} were not tested; maremark_pins can name them")
        )
    for path in trees.parent.differing(trees.patch):
        changed = conda.changed_packages(trees.parent.folder, trees.patch.folder, path)
        if changed and not is_document(path) and (used := changed - _unused(trees, patch)):
            patch.emit(events.UntestedPins(path=path, packages=sorted(used - {path})))


def _unused(trees: Trees, patch: Side) -> set[str]:
    """Installed distributions, such as a linter, that neither the code nor the spec imports."""
    loaded = _distributions_of({name.partition(".")[0] for name in patch.collected.imported})
    used = _distributions_of(_imports_of(trees.patch, trees.layout)) | (
        loaded - with_all_they_need(["pytest-maremark"])
    )
    return (installed().keys() - with_all_they_need(used - THE_SAME_ON_BOTH_SIDES)) | THE_SAME_ON_BOTH_SIDES


def waiting_bumps(trees: Trees) -> list[Bump]:
    return [one for one in trees.dependencies.bumps if not one.is_private and one.name not in THE_SAME_ON_BOTH_SIDES]


def sources_of(tree: Checkout, layout: Layout) -> Iterator[tuple[str, bytes]]:
    """Of the code and the spec, without scripts and documents."""
    for path in tree.entries:
        is_run = layout.is_spec(path) or not is_auxiliary(path.rpartition("/")[0])
        if path.endswith(".py") and is_run and (tree.folder / path).is_file():
            yield path, (tree.folder / path).read_bytes()


def _imports_of(tree: Checkout, layout: Layout) -> set[str]:
    statements = (found for _, text in sources_of(tree, layout) for found in _IMPORT.findall(text))
    names = {name for source, listed in statements for name in re.findall(rb"(?:^|,) *(\w+)", source or listed)}
    return {name.decode() for name in names} - tree.pins().packages.keys()


def _is_missing(module: str) -> bool:
    return module not in sys.stdlib_module_names and module not in sys.modules and not importlib.util.find_spec(module)


def _distributions_of(modules: set[str]) -> set[str]:
    return {name for module in modules - startup_helpers(sys.path) for name in owners().get(module, ())}


def install_dependencies(trees: Trees, bumps: list[Bump]) -> None:
    """With those that they need, or share a package with.

    What is dropped is hidden last, since another may need it after all, or bring its modules.
    """
    waiting, pending = {bump.name: bump for bump in waiting_bumps(trees)}, list(bumps)
    if any(bump.is_dropped for bump in bumps):
        pending += (bump for bump in waiting.values() if bump.pins[1] and bump.name not in trees.dependencies.pins[0])
    for bump in (bump for bump in pending if not bump.is_private):
        trees.request.progress.stage(f"installing {bump.id}")
        bump.is_private = True
        for side in (0,) if bump.is_dropped else (0, 1):
            pending += (waiting[name] for name in _lay(trees, bump, side) if name in waiting)
    for bump in (bump for bump in pending if bump.is_dropped and not _is_laid_after_all(trees, bump.name)):
        bump.files |= _hide(bump.name, trees.patch)


def _hide(name: str, tree: Checkout) -> set[str]:
    """The modules of the installed version that nothing else has."""
    modules = modules_of(installed()[name]) if name in installed() else set()
    return hide(
        modules.difference(
            tree.pins().packages, *(modules_of(installed()[other]) for other in _neighbours(modules) - {name})
        ),
        tree.folder,
    )


def _neighbours(modules: set[str]) -> set[str]:
    """The installed distributions with files in the same top-level packages."""
    return {name for module in modules for name in owners().get(module.partition(".")[0], ())}


def _is_laid_after_all(trees: Trees, name: str) -> bool:
    return any(metadata.distributions(name=name, path=[str(trees.patch.folder / SITE)]))


def _is_the_project(trees: Trees, name: str) -> bool:
    """Its installed metadata may be the parent's."""
    return any(canonicalize_name(one) == name for one in trees.patch.pins().projects)


def _lay(trees: Trees, bump: Bump, side: int) -> set[str]:
    """Returns the other bumps that must come with it.

    The installed version is copied too, since where a module lies moves its time.
    """
    tree, dependencies = (trees.parent, trees.patch)[side], trees.dependencies
    others = {other.name for other in dependencies.bumps if other is not bump and not (side and other.is_dropped)}
    pending, seen = [(bump.name, bump.pins[side])], {bump.name, *THE_SAME_ON_BOTH_SIDES}
    for name, pin in pending:
        wants_the_latest = name in dependencies.given and pin is not None and not pin.version
        got = dependencies.installer.get(tree, name, pin, afresh=wants_the_latest) if pin else installed().get(name)
        if got is None:
            continue
        bump.files |= lay(got, tree.folder, replaces=name == bump.name or pin is not None)
        if name == bump.name and pin and not (pin.url or pin.version):
            bump.versions[side] = got.version
        bump.files |= _hide(name, tree) if pin else set()
        needs: dict[str, Requirement] = (
            {canonicalize_name(need.name): need for need in needs_of(got, pin.extras)} if pin else {}
        )
        neighbours = _neighbours(modules_of(got)).difference(dependencies.dropped if side else ())
        for other in sorted({*needs, *neighbours} - seen):
            seen.add(other)
            if other in others or _is_the_project(trees, other):
                continue
            if pin and other in needs and not (wanted := _pin_for(needs[other], pin)).allows(installed_version(other)):
                pending.append((other, _as_its_side_has_it(wanted, dependencies.pins[side].get(other))))
            elif other in neighbours or (side and other in dependencies.dropped):
                pending.append((other, None))
    return seen & others


def _pin_for(need: Requirement, needed_by: Pin) -> Pin:
    return Pin(str(need.specifier), need.url or "", source=needed_by.source, extras=frozenset(need.extras))


def _as_its_side_has_it(wanted: Pin, own: Pin | None) -> Pin:
    """A lock may override what a distribution asks for, so its own entry always wins."""
    if own and (own.url or own.hashes or wanted.allows(own.version)):
        return own
    return wanted._replace(source=own.source) if own else wanted
