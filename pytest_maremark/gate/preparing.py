"""The first stage: check out and build both trees. All that can be refused as wrong use is refused here."""

import dataclasses
import os
import re
from pathlib import Path

from pytest_maremark.effects.runs import Runs
from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.events import Side
from pytest_maremark.runner.comparison.constants import place_pool
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.comparison.trees import Trees, configuration_of
from pytest_maremark.runner.workers.launcher import Launcher
from pytest_maremark.settings import Invocation, resolve
from pytest_maremark.source.reach.index import Index
from pytest_maremark.source.reach.spec_changes import SpecChanges
from pytest_maremark.source.spec.configuration import read_gate_settings, read_list
from pytest_maremark.source.spec.contract import settings_under, side_under
from pytest_maremark.source.spec.layout import Layout, rules_of
from pytest_maremark.source.spec.overlay import tolerate_missing_code
from pytest_maremark.source.trees import builds, git
from pytest_maremark.source.trees.checkouts import Checkout, check_out
from pytest_maremark.source.trees.dependencies import compare_pins
from pytest_maremark.source.trees.installing import Installer
from pytest_maremark.source.trees.objects import Fetcher

_CONFIGURATION = re.compile(r"(.*/)?\.?pytest\.(ini|toml)")


def prepare(old: str, new: str | None, request: Request, folder: Path, fetcher: Fetcher) -> Trees:
    source, given = request.source, request.invocation.settings
    needs_a_patch = new is None and "with_" not in given and not request.may_lack_a_patch
    if needs_a_patch and old == git.commit_of(source.repository, "HEAD") and source.is_clean:
        raise MaremarkError(
            "there is no patch: the parent is HEAD itself, and nothing is uncommitted. To judge the last commit, "
            "use --maremark-against=HEAD~1; on a push, name the commit that came before it"
        )
    request.progress.stage(f"copying the parent, {old[:12]}, and {new[:12] if new else 'the working tree'}")
    parent = _check_out(old, "parent", folder / "a", request, fetcher)
    patch = _check_out(new, "patch", folder / "b", request, fetcher)
    settings, patchs_own = (
        resolve(read_gate_settings(configuration_of(one, request.invocation)), given) for one in (parent, patch)
    )
    if contract := request.contract:
        settings = settings_under(contract, settings, given)
        for checkout in (parent, patch):
            if side_under(contract, source.repository, checkout.tree) != checkout.side:
                raise MaremarkError(f"the {checkout.side} of this run is not the contract's {checkout.side}")
    pool = place_pool(parent, patch, request)
    # The patch that brings the first build command has no parent's to go by.
    settings = dataclasses.replace(settings, build=settings.build or patchs_own.build, constants=pool.named_as)
    if settings.build:
        request.progress.stage("building both trees")
    patterns = read_list(configuration_of(parent, request.invocation), "python_files")
    rules = rules_of(parent.folder, parent.folder / parent.project, patterns, settings.spec_paths)
    layout = Layout(list(parent.entries | patch.entries), rules)
    builds_differ = builds.complete(parent, patch, settings.build, layout.is_spec)
    _require_paths(parent, patch, request.invocation)
    dependencies = compare_pins(parent, patch, settings.pins or patchs_own.pins, settings.with_, Installer(folder))
    runs = Runs(folder, source.repository, parent.differing(patch))
    launcher = Launcher(folder, settings.timeout, runs, keep_logs=request.debug)
    for text in (*request.invocation.arguments, *os.environ.values()):
        patch.with_own_paths(text)  # so that it is known what the checkout had before the user's run
    return Trees(request, settings, parent, patch, pool, launcher, dependencies, builds_differ, layout)


def _require_paths(parent: Checkout, patch: Checkout, invocation: Invocation) -> None:
    if "--pyargs" not in (*invocation.arguments, *read_list(configuration_of(patch, invocation), "addopts")):
        for path in (argument.partition("::")[0] for argument in invocation.paths):
            if not any(tree.own(invocation.folder / path).exists() for tree in (parent, patch)):
                raise MaremarkError(f"neither tree has {path}")


def _check_out(commit: str | None, side: Side, folder: Path, request: Request, fetcher: Fetcher) -> Checkout:
    source = request.source
    if not (commit and request.spec_from):
        return check_out(source, commit, side, folder, fetcher)
    (newest, rules), own = request.spec_from, git.entries(source.repository, commit)
    named = {
        os.path.relpath(request.invocation.folder / one.partition("::")[0], source.repository)
        for one in request.invocation.paths
    }
    layout = Layout([*(own | newest)], rules)
    spec = {
        path
        for path in own | newest
        if layout.is_spec(path) or (path in named and "bench" in path) or "asv.conf.json" in path
    }
    # A commit keeps its own configuration, which says where its code lies.
    files = {path: entry for path, entry in newest.items() if path in spec or _CONFIGURATION.fullmatch(path)}
    checkout = check_out(source, commit, side, folder, fetcher, files | {path: own[path] for path in own.keys() - spec})
    checkout.is_in_step = _changes_of_the_spec(checkout, commit, own, layout, fetcher).are_in_step
    for path in spec & newest.keys():
        if path.endswith(".py"):
            tolerate_missing_code(folder / path)
    return checkout


def _changes_of_the_spec(
    checkout: Checkout, commit: str, own: git.Entries, layout: Layout, fetcher: Fetcher
) -> SpecChanges:
    """Returns how the spec that a history has laid over a commit differs from that commit's own."""
    repository, index = checkout.source.repository, Index(checkout.folder)
    paths = {path for path, _ in own.items() ^ checkout.entries.items()}
    modules = [path for path in paths if path in own and path.endswith(".py")]
    fetcher.get_files(repository, commit, {own[path][1] for path in modules})
    own_texts = dict(git.read_files(repository, own, modules))
    versions = {path: (own_texts.get(path, b""), index.source(path)) for path in paths}
    return SpecChanges(versions, index, layout, checkout.project)
