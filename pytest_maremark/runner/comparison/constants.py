"""The one pool of literals that Hypothesis draws from on both trees."""

from pathlib import Path
from typing import NamedTuple

from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.checkouts import Checkout

from .request import Request

# Past this much source, only the modules that the tests import are read, as Hypothesis itself does.
_LARGE_BYTES = 4 * 2**20


class PoolPlace(NamedTuple):
    file: Path
    named_as: tuple[str, ...]
    """For `--maremark-constants`: both commits, or else the file, which is then kept beside the records."""
    is_large: bool
    is_given: bool = False
    """The commits are not this run's own, so that a seed draws alike all through a history."""


def place_pool(parent: Checkout, patch: Checkout, request: Request) -> PoolPlace:
    if given := request.invocation.settings.get("constants"):
        return PoolPlace(patch.folder.with_name("constants.json"), tuple(given.split(",")), False, True)
    committed = git.entries(request.source.repository, patch.tree.revision)
    edited = any(path.endswith(".py") for path, _ in committed.items() ^ patch.entries.items())
    modules = (patch.folder / path for path in patch.entries if path.endswith(".py"))
    size = sum(file.stat().st_size for file in modules if file.is_file())
    is_large = size > _LARGE_BYTES and request.contract is None
    if not (edited or is_large):
        return PoolPlace(
            patch.folder.with_name("constants.json"), (parent.tree.revision[:12], patch.tree.revision[:12]), False
        )
    file, here = request.out.absolute() / "constants.json", request.invocation.folder
    return PoolPlace(file, (str(file.relative_to(here) if file.is_relative_to(here) else file),), is_large)
