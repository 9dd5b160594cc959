"""The stage that gives each side its own version of a dependency, once a check is seen to import it."""

import functools
import importlib.util
import re
import sys
from collections.abc import Iterator
from importlib import metadata

from packaging.utils import canonicalize_name

from ..errors import TreeFailed
from ..record import events
from ..spec.layout import Layout, SpecRules
from ..trees import conda, dependencies
from ..trees.checkouts import Checkout
from ..trees.dependencies import THE_SAME_ON_BOTH_SIDES, Bump, installed, installed_version, with_all_they_need
from ..trees.identity import PROSE
from ..trees.imports import is_auxiliary, startup_helpers
from ..trees.installing import Installer, NotToBeHad, lay
from ..trees.locks import Pin
from .trees import Side, Trees

_IMPORT = re.compile(rb"(?m)(?:^|[;:])[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))")
_FOR_ITS_DEVELOPERS = re.compile(r'extra == "(dev|doc|test|lint|check|cov|typ|bench)')


def missing_dependencies(trees: Trees) -> Iterator[Bump]:
    """Those that are not installed at all, and that a tree's code imports."""
    absent = [bump for bump in waiting_bumps(trees) if bump.name not in installed()]
    missing = [set(filter(_is_missing, _imports_of(tree))) for tree in (trees.parent, trees.patch)] if absent else []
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
        texts = (text for tree in (trees.parent, trees.patch) for text in _sources(tree))
        named = _distributions_of({word.decode() for text in texts for word in set(re.findall(rb"\w+", text))})
        imported &= with_all_they_need(named | (imported - ours), with_extras=True)
    asked_for: set[str] = {canonicalize_name(name) for name in modules}
    asked_for |= _optional_parts_of(imported - ours) & {bump.name for bump in waiting if not all(bump.pins)}
    return [bump for bump in waiting if bump.name in (imported if bump.name in installed() else asked_for)]


def _optional_parts_of(names: set[str]) -> set[str]:
    """What these use once it is there, under a name that only its own files would tell."""
    needs = (one for name in names for one in dependencies.needs_of(installed()[name], with_extras=True))
    return {canonicalize_name(one.name) for one in needs if not _FOR_ITS_DEVELOPERS.search(str(one.marker))}


def note_what_stays(trees: Trees, patch: Side) -> None:
    for bump in trees.dependencies.bumps:
        if bump.name in THE_SAME_ON_BOTH_SIDES:
            version = installed_version(bump.name)
            patch.emit(events.Note(text=f"{bump.id} was not tested: both sides run on {bump.name} {version}"))
    for path in trees.parent.differing(trees.patch):
        changed = conda.changed_packages(trees.parent.folder, trees.patch.folder, path)
        if changed and not PROSE.fullmatch(path) and (used := changed - _unused(trees, patch)):
            patch.emit(events.UntestedPins(path=path, packages=sorted(used - {path})))


def _unused(trees: Trees, patch: Side) -> set[str]:
    """Installed distributions, such as a linter, that neither the code nor the spec imports."""
    loaded = _distributions_of({name.partition(".")[0] for name in patch.collected.imported})
    used = _distributions_of(_imports_of(trees.patch)) | (loaded - with_all_they_need(["pytest-maremark"]))
    return (installed().keys() - with_all_they_need(used - THE_SAME_ON_BOTH_SIDES)) | THE_SAME_ON_BOTH_SIDES


def waiting_bumps(trees: Trees) -> list[Bump]:
    return [one for one in trees.dependencies.bumps if not one.is_laid and one.name not in THE_SAME_ON_BOTH_SIDES]


def _sources(tree: Checkout) -> Iterator[bytes]:
    """Of the code and the spec, without scripts and documents."""
    layout = Layout(list(tree.entries), SpecRules())
    for path in tree.entries:
        is_run = layout.is_spec(path) or not is_auxiliary(path.rpartition("/")[0])
        if path.endswith(".py") and is_run and (tree.folder / path).is_file():
            yield (tree.folder / path).read_bytes()


def _imports_of(tree: Checkout) -> set[str]:
    statements = (found for text in _sources(tree) for found in _IMPORT.findall(text))
    names = {name for source, listed in statements for name in re.findall(rb"(?:^|,) *(\w+)", source or listed)}
    return {name.decode() for name in names} - tree.pins().packages.keys()


def _is_missing(module: str) -> bool:
    return module not in sys.stdlib_module_names and module not in sys.modules and not importlib.util.find_spec(module)


@functools.cache
def _by_module() -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name, distribution in installed().items():
        listed = [line.partition(",")[0] for line in (distribution.read_text("RECORD") or "").splitlines()]
        tops = {re.split(r"[/.]", path)[0] for path in listed} | set(
            (distribution.read_text("top_level.txt") or "").split()
        )
        for top in tops | {name.replace("-", "_")}:
            found.setdefault(top, set()).add(name)
    return found


def _distributions_of(modules: set[str]) -> set[str]:
    return {name for module in modules - startup_helpers(sys.path) for name in _by_module().get(module, ())}


def lay_dependency(trees: Trees, bump: Bump) -> None:
    """The installed version is copied too, since where a module lies moves its time."""
    trees.request.progress.stage(f"installing {bump.id}")
    for side, tree in enumerate((trees.parent, trees.patch)):
        pending, seen = [(bump.name, bump.pins[side])], {bump.name, *THE_SAME_ON_BOTH_SIDES}
        for name, pin in pending:
            if not (distribution := _get(trees, tree, name, pin) if pin else installed().get(name)):
                continue
            own_modules = [module for module, owners in _by_module().items() if owners == {name}]
            bump.files |= lay(distribution, tree.folder, replaced=own_modules if pin else ())
            if name == bump.name and not (pin and pin.url):
                bump.versions[side] = distribution.version
            if pin:
                for need in dependencies.needs_of(distribution):
                    other, wanted = canonicalize_name(need.name), Pin(str(need.specifier), need.url or "")
                    if other not in seen and not wanted.allows(installed_version(other)):
                        own = trees.dependencies.pins[side].get(other)
                        pending.append((other, own if own and (own.url or wanted.allows(own.version)) else wanted))
                        seen.add(other)
    bump.is_laid = True


def _get(trees: Trees, tree: Checkout, name: str, pin: Pin) -> metadata.Distribution:
    installer = Installer(tree.source.repository / tree.project, trees.dependencies.index, trees.launcher.folder)
    is_asked_for = name in trees.dependencies.given and not pin.version
    may_move = is_asked_for or (bool(pin.url) and not (pin.version or re.search(r"@[0-9a-f]{40}$", pin.url)))
    try:
        return installer.get(name, pin, afresh=may_move)
    except NotToBeHad as error:
        print(error, file=sys.stderr)
        wanted = f"{name} from its address" if pin.url else pin.requirement(name)
        raise TreeFailed(f"the {tree.side} needs {wanted}, which uv could not install", tree.side) from None
