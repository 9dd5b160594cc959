"""Gives each tree what no commit holds: its own build, and the ignored files of the user's checkout.

With a build command, the trees first get the ignored files that are plainly data, and then each is built. Any other
ignored file is copied afterwards, where the build has not made it. A file that both trees get from the checkout is
*shared*. If the patch changes what a shared file is made from, both sides would run the same version of it and the
comparison would mean nothing. The run then stops, and asks for a build command.

A *product* is a file that a build or a generator makes, and a *native* file is compiled code or its source. A tree's
*import pins* (`imports.py`) make a process import the project from that tree. The *entries* of a tree map the path of
each of its files to git's mode and object id.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_maremark import system
from pytest_maremark.errors import CannotRun, NeedsABuild, TreeFailed

from . import copies, git
from .checkouts import Checkout
from .compiling import affects_compiled_code
from .generated import Origins
from .ignored import ignored_files, supply
from .roles import is_native_product
from .scratch import require_room, tail
from .source_texts import SourceTexts

_POLL_S = 0.01
"""The seconds between two checks of whether a build has ended."""


def complete(parent: Checkout, patch: Checkout, command: Sequence[str], is_spec: Callable[[str], bool]) -> bool:
    """Builds both trees with `command`, unless it is empty, and copies the checkout's ignored files into them.

    Returns whether the patch changes what a build or a cache holds, so that the checkout's own may be out of date.
    """
    repository = patch.source.repository
    folders = [parent.folder, patch.folder]
    before = SourceTexts(parent.folder, list(parent.entries))
    after = SourceTexts(repository, list(patch.source.working))
    ignored = ignored_files(repository, patch.source.working, after)
    packages = list(patch.import_pins().packages.values())
    changed_code = [path for path in parent.differing(patch) if not is_spec(path)]
    origins = Origins(before, after, changed_code, packages)

    if parent.tree.native != patch.tree.native:
        if command:
            ignored = [path for path in ignored if not is_native_product(path)]
        else:
            compiled = [path for path in ignored if is_native_product(path) and origins.is_used(path)]
            _refuse_to_share_compiled_files(compiled, parent, patch, before, after)

    stale_caches = {path for path in ignored if origins.is_stale_cache(path)}
    ignored = [path for path in ignored if path not in stale_caches]

    # A build may need ignored data. It must not find an earlier build's products, and take them for its own.
    build_inputs = []
    if command:
        package_prefixes = tuple(f"{package}/" for package in packages)
        build_inputs = [path for path in ignored if not _may_be_built(path, package_prefixes)]
    supply(repository, build_inputs, folders)
    for checkout in (parent, patch):
        copies.redirect_links(repository, checkout.folder)
        if command:
            _build(checkout, command)
            checkout.forget_import_pins()

    shared = supply(repository, sorted(set(ignored) - set(build_inputs)), folders)
    if shared:
        for folder in folders:
            copies.redirect_links(repository, folder)
    _refuse_to_share_generated_files(shared, origins)
    _note_a_file_of_unknown_origin(shared, origins, patch)

    if stale_caches:
        return True
    return bool(command) and _builds_differ(parent, patch)


def _refuse_to_share_compiled_files(
    compiled: list[str], parent: Checkout, patch: Checkout, before: SourceTexts, after: SourceTexts
) -> None:
    """Raises if the patch changes what these files are compiled from."""
    if not compiled:
        return
    for path in parent.differing(patch):
        mode, _object_id = patch.entries.get(path) or parent.entries[path]
        # A submodule may hold native sources, which only its commit tells apart.
        if mode == git.SUBMODULE or affects_compiled_code(path, before, after, compiled):
            raise NeedsABuild(
                f"the native sources differ between the trees, as in {path}, so {compiled[0]} cannot serve both. Set "
                "maremark_build to a command that builds in place, such as `python setup.py build_ext --inplace`"
            )


def _refuse_to_share_generated_files(shared: list[str], origins: Origins) -> None:
    """Raises if one of these files is proven to be generated from a file that the patch changes."""
    for product in shared:
        source = origins.changed_source(product)
        if source:
            raise CannotRun(
                f"{product} is git-ignored, and the patch changes {source}, from which it is generated; one copy "
                "cannot serve both trees. Set maremark_build to a command that generates it"
            )


def _note_a_file_of_unknown_origin(shared: list[str], origins: Origins, patch: Checkout) -> None:
    """Has the verdict name the first of these files that is generated from a source which could not be found."""
    for product in shared:
        if origins.is_of_unknown_origin(product):
            patch.notes.append(
                f"both trees ran your copy of {product}, which is git-ignored and generated. "
                "If the patch changes what it is made from, set maremark_build to a command that generates it"
            )
            return


def _may_be_built(path: str, package_prefixes: tuple[str, ...]) -> bool:
    """Returns whether an ignored file may be the product of an earlier build, as far as its path tells."""
    is_in_a_build_folder = path.startswith(("build/", "target/", "dist/")) or ".egg-info/" in path
    is_in_a_package = path.startswith(package_prefixes)
    is_code = path.endswith((".py", ".c", ".cpp", ".o", ".a")) or is_native_product(path)
    return is_in_a_build_folder or is_in_a_package or is_code


def _build(checkout: Checkout, command: Sequence[str]) -> None:
    """Runs the build command in one tree, under its import pins. The output goes to a log beside the tree."""
    program, *arguments = command
    if program in ("python", "python3"):
        program = sys.executable
    log: Path = checkout.folder.with_suffix(".log")
    environment = git.plain_environment()
    environment |= checkout.import_pins().environment(environment)
    folder = checkout.folder / checkout.project

    argv = [program, *arguments]
    with log.open("wb") as output:
        try:
            with system.started(argv, cwd=folder, env=environment, stdout=output, stderr=output) as process:
                while process.poll() is None:  # On Windows, nothing could interrupt `wait`.
                    time.sleep(_POLL_S)
        except OSError as error:
            raise CannotRun(f"maremark_build: {program} cannot be run: {error.strerror}") from None

    if process.returncode:
        require_room(log.parent, tail(log))
        ending = system.describe_exit(process.returncode)
        raise TreeFailed(f"maremark_build failed on the {checkout.side}, with {ending}:\n{tail(log)}", checkout.side)


def _builds_differ(parent: Checkout, patch: Checkout) -> bool:
    """Returns whether the two trees' builds made different files.

    A compiled file holds the path at which it was built, so the native sources are compared in its place.
    """
    products_differ = _hashes_of_products(parent) != _hashes_of_products(patch)
    return products_differ or parent.tree.native != patch.tree.native


def _hashes_of_products(tree: Checkout) -> dict[str, int]:
    """Hashes each ignored file of a tree, with the tree's own path taken out. Compiled files and logs are skipped."""
    no_sources = SourceTexts(tree.folder, [])
    path_of_the_tree = os.fsencode(tree.folder)
    hashes = {}
    for path in ignored_files(tree.folder, tree.entries, no_sources):
        if is_native_product(path) or path.endswith((".o", ".a", ".log")):
            continue
        file = tree.folder / path
        if file.is_file():
            hashes[path] = hash(file.read_bytes().replace(path_of_the_tree, b""))
    return hashes
