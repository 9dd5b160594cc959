"""Giving each tree what no commit holds: its own build, and the checkout's ignored files."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_maremark import system
from pytest_maremark.errors import CannotRun, NeedsABuild, TreeFailed

from . import copies, git
from .checkouts import Checkout
from .compiling import bears_on_compiled_code
from .generated import Origins
from .ignored import Sources, ignored_files, supply
from .roles import is_native_product
from .scratch import require_room, tail


def complete(parent: Checkout, patch: Checkout, command: Sequence[str], is_spec: Callable[[str], bool]) -> bool:
    """Returns whether the patch changes what a build or a cache holds, so that the checkout's may be out of date."""
    repository, trees = patch.source.repository, [parent.folder, patch.folder]
    working = patch.source.working
    sources = Sources(repository, list(working))
    ignored = ignored_files(repository, working, sources)
    packages = list(patch.pins().packages.values())
    before = Sources(parent.folder, list(parent.entries))
    changed = [path for path in parent.differing(patch) if not is_spec(path)]
    origins = Origins(before, sources, changed, packages)
    if parent.tree.native != patch.tree.native:
        if command:
            ignored = [path for path in ignored if not is_native_product(path)]
        else:
            compiled = [path for path in ignored if is_native_product(path) and origins.is_used(path)]
            _refuse_to_share(compiled, parent, patch, before, sources)
    caches = {path for path in ignored if origins.is_stale_cache(path)}
    ignored = [path for path in ignored if path not in caches]
    # A build may need ignored data. It must not find an earlier build's products, and take them for its own.
    inside = tuple(f"{place}/" for place in packages)
    data = [path for path in ignored if command and not _may_be_built(path, inside)]
    supply(repository, data, trees)
    for checkout in (parent, patch):
        copies.redirect_links(repository, checkout.folder)
        if command:
            _build(checkout, command)
            checkout.forget_its_pins()
    shared = supply(repository, sorted(set(ignored) - set(data)), trees)
    if shared:
        for tree in trees:
            copies.redirect_links(repository, tree)
    for product in shared:
        if source := origins.changed_source(product):
            raise CannotRun(
                f"{product} is git-ignored, and the patch changes {source}, from which it is generated; one copy "
                "cannot serve both trees. Set maremark_build to a command that generates it"
            )
    if doubtful := next(filter(origins.is_of_unknown_origin, shared), None):
        patch.notes.append(
            f"both trees ran your copy of {doubtful}, which is git-ignored and generated. "
            "If the patch changes what it is made from, set maremark_build to a command that generates it"
        )
    return bool(caches) or (bool(command) and _products(parent) != _products(patch))


def _refuse_to_share(compiled: list[str], parent: Checkout, patch: Checkout, before: Sources, after: Sources) -> None:
    """Raises if the patch changes what these files are compiled from."""
    if not compiled:
        return
    for path in parent.differing(patch):
        mode, _ = patch.entries.get(path) or parent.entries[path]
        # A submodule may hold native sources, which only its commit tells apart.
        if mode == git.SUBMODULE or bears_on_compiled_code(path, before, after, compiled):
            raise NeedsABuild(
                f"the native sources differ between the trees, as in {path}, so {compiled[0]} cannot serve both. Set "
                "maremark_build to a command that builds in place, such as `python setup.py build_ext --inplace`"
            )


def _products(tree: Checkout) -> dict[str, object]:
    """What tells one build from another. Compiled files hold their paths, so their sources stand for them."""
    made = (path for path in ignored_files(tree.folder, tree.entries, Sources(tree.folder, [])))
    texts = (path for path in made if not (is_native_product(path) or path.endswith((".o", ".a", ".log"))))
    own_path = os.fsencode(tree.folder)
    contents = {
        path: hash((tree.folder / path).read_bytes().replace(own_path, b""))
        for path in texts
        if (tree.folder / path).is_file()
    }
    return {"": tree.tree.native, **contents}


def _may_be_built(path: str, packages: tuple[str, ...]) -> bool:
    in_build_folder = path.startswith(("build/", "target/", "dist/")) or ".egg-info/" in path
    return (
        in_build_folder
        or path.startswith(packages)
        or path.endswith((".py", ".c", ".cpp", ".o", ".a"))
        or is_native_product(path)
    )


def _build(checkout: Checkout, command: Sequence[str]) -> None:
    argv = [sys.executable if command[0] in ("python", "python3") else command[0], *command[1:]]
    log: Path = checkout.folder.with_suffix(".log")
    environment = git.plain_environment()
    environment |= checkout.pins().environment(environment)
    folder = checkout.folder / checkout.project
    with log.open("wb") as output:
        try:
            with system.started(argv, cwd=folder, env=environment, stdout=output, stderr=output) as process:
                process.wait()
        except OSError as error:
            raise CannotRun(f"maremark_build: {argv[0]} cannot be run: {error.strerror}") from None
    if process.returncode:
        require_room(log.parent, tail(log))
        ending = system.describe_exit(process.returncode)
        raise TreeFailed(f"maremark_build failed on the {checkout.side}, with {ending}:\n{tail(log)}", checkout.side)
