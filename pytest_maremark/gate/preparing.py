"""The first stage, which checks out and builds both trees. All that can be refused as wrong use is refused here.

*Wrong use* is a mistake in the user's command or settings, which leaves no record. A *contract* fixes both commits and
the seeds beforehand (`record/decision.py`). *Pins* are the versions of dependencies that a tree asks for.
"""

import dataclasses
import os
from pathlib import Path

from pytest_maremark.effects.runs import Runs
from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.events import Side
from pytest_maremark.runner.comparison.constants import place_pool
from pytest_maremark.runner.comparison.request import Request
from pytest_maremark.runner.comparison.trees import Trees, configuration_of
from pytest_maremark.runner.workers.launcher import Launcher
from pytest_maremark.settings import Invocation, Settings, resolve
from pytest_maremark.source.spec.configuration import read_gate_settings, read_list
from pytest_maremark.source.spec.contract import settings_under, side_under
from pytest_maremark.source.spec.layout import Layout, rules_of
from pytest_maremark.source.trees import builds, git
from pytest_maremark.source.trees.checkouts import Checkout, check_out
from pytest_maremark.source.trees.dependencies import compare_pins
from pytest_maremark.source.trees.installing import Installer
from pytest_maremark.source.trees.objects import Fetcher

from .newest_spec import check_out_with_the_newest_spec

_SHOWN_DIGITS = 12
"""The user is shown this many hexadecimal digits of a commit's hash."""


def prepare(old: str, new: str | None, request: Request, folder: Path, fetcher: Fetcher) -> Trees:
    """Makes both trees in `folder`, and returns them with all that the stages need to run checks there.

    `old` and `new` are commits. For `new`, None means the working tree.
    """
    invocation = request.invocation
    _require_a_patch(old, new, request)
    name_of_the_patch = new[:_SHOWN_DIGITS] if new else "the working tree"
    request.progress.stage(f"copying the parent, {old[:_SHOWN_DIGITS]}, and {name_of_the_patch}")
    parent = _check_out(old, "parent", folder / "a", request, fetcher)
    patch = _check_out(new, "patch", folder / "b", request, fetcher)

    # The parent's settings count, so that a patch cannot loosen the rules by which it is judged.
    settings = _settings_of(parent, invocation)
    patch_settings = _settings_of(patch, invocation)
    if request.contract:
        settings = settings_under(request.contract, settings, invocation.settings)
        for checkout in (parent, patch):
            if side_under(request.contract, request.source.repository, checkout.tree) != checkout.side:
                raise MaremarkError(f"the {checkout.side} of this run is not the contract's {checkout.side}")
    # The pool is a file of literals from which Hypothesis draws, so that both trees get the same inputs.
    pool = place_pool(parent, patch, request)
    # The patch that brings the first build command has no parent's to go by.
    build_command = settings.build or patch_settings.build
    settings = dataclasses.replace(settings, build=build_command, constants=pool.named_as)

    if settings.build:
        request.progress.stage("building both trees")
    layout = _layout_of(parent, patch, invocation, settings)
    builds_differ = builds.complete(parent, patch, settings.build, layout.is_spec)
    _require_named_paths(parent, patch, invocation)

    files_of_pins = settings.pins or patch_settings.pins
    dependencies = compare_pins(parent, patch, files_of_pins, settings.with_, Installer(folder))
    runs = Runs(folder, request.source.repository, parent.differing(patch))
    launcher = Launcher(folder, settings.timeout, runs, keep_logs=request.debug)
    # `with_own_paths` remembers whether each path in a text existed when it was first asked. It is called here only
    # for that, since the user's run may create some of those paths in the checkout.
    for text in (*invocation.arguments, *os.environ.values()):
        patch.with_own_paths(text)
    return Trees(request, settings, parent, patch, pool, launcher, dependencies, builds_differ, layout)


def _require_a_patch(old: str, new: str | None, request: Request) -> None:
    """Refuses to compare a clean working tree with its own commit, unless something else is meant to differ."""
    bumps_a_dependency = "with_" in request.invocation.settings
    if new is not None or bumps_a_dependency or request.may_lack_a_patch:
        return
    source = request.source
    if old == git.commit_of(source.repository, "HEAD") and source.is_clean:
        raise MaremarkError(
            "there is no patch: the parent is HEAD itself, and nothing is uncommitted. To judge the last commit, "
            "use --maremark-against=HEAD~1; on a push, name the commit that came before it"
        )


def _check_out(commit: str | None, side: Side, folder: Path, request: Request, fetcher: Fetcher) -> Checkout:
    if commit and request.spec_from:
        return check_out_with_the_newest_spec(commit, side, folder, request, fetcher)
    return check_out(request.source, commit, side, folder, fetcher)


def _settings_of(checkout: Checkout, invocation: Invocation) -> Settings:
    """Returns the settings in a tree's configuration file, with those of the command line on top."""
    configured = read_gate_settings(configuration_of(checkout, invocation))
    return resolve(configured, invocation.settings)


def _layout_of(parent: Checkout, patch: Checkout, invocation: Invocation, settings: Settings) -> Layout:
    """Divides the files of both trees into spec and code, by the parent's rules."""
    patterns = read_list(configuration_of(parent, invocation), "python_files")
    rules = rules_of(parent.folder, parent.folder / parent.project, patterns, settings.spec_paths)
    return Layout(list(parent.entries | patch.entries), rules)


def _require_named_paths(parent: Checkout, patch: Checkout, invocation: Invocation) -> None:
    """Refuses a command that names a file or a folder which neither tree has."""
    added_options = read_list(configuration_of(patch, invocation), "addopts")
    may_name_modules = "--pyargs" in (*invocation.arguments, *added_options)
    if may_name_modules:
        return
    for argument in invocation.paths:
        path = argument.partition("::")[0]
        if not any(tree.counterpart_of(invocation.folder / path).exists() for tree in (parent, patch)):
            raise MaremarkError(f"neither tree has {path}")
