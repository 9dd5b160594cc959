"""The first stage: check out and build both trees. All that can be refused as wrong use is refused here."""

import dataclasses
from pathlib import Path

from ..errors import MaremarkError
from ..settings import resolve
from ..spec.configuration import read_gate_settings
from ..spec.contract import settings_under, side_under
from ..spec.layout import Layout, SpecRules
from ..trees import builds, git
from ..trees.checkouts import check_out
from ..workers.launcher import Launcher
from .constants import place_pool
from .request import Request
from .trees import Trees, configuration_of


def prepare(old: str, new: str | None, request: Request, folder: Path) -> Trees:
    source, given = request.source, request.invocation.settings
    if new is None and old == git.commit_of(source.repository, "HEAD") and source.is_clean:
        raise MaremarkError(
            "there is no patch: the parent is HEAD itself, and nothing is uncommitted. To judge the last commit, "
            "use --maremark-against=HEAD~1; on a push, name the commit that came before it"
        )
    request.progress.stage(f"checking out the parent, {old[:12]}, and {new[:12] if new else 'the working tree'}")
    parent, patch = check_out(source, old, "parent", folder / "a"), check_out(source, new, "patch", folder / "b")
    settings, patchs_own = (
        resolve(read_gate_settings(configuration_of(one, request.invocation)), given) for one in (parent, patch)
    )
    if contract := request.scorer.contract:
        settings = settings_under(contract, settings, given)
        for checkout in (parent, patch):
            if side_under(contract, source.repository, checkout.tree) != checkout.side:
                raise MaremarkError(f"the {checkout.side} of this run is not the contract's {checkout.side}")
    pool = place_pool(parent, patch, request)
    # The patch that brings the first build command has no parent's to go by.
    settings = dataclasses.replace(settings, build=settings.build or patchs_own.build, constants=pool.named_as)
    if settings.build:
        request.progress.stage("building both trees")
    builds.complete(parent, patch, settings.build, Layout(list(patch.entries), SpecRules()).is_spec)
    return Trees(request, settings, parent, patch, pool, Launcher(folder, settings.timeout, keep_logs=request.debug))
