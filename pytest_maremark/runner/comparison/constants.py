"""Where the one pool of literals is kept that Hypothesis draws from on both trees.

A command that reproduces a property's failure must name the same pool. If the pool follows from the two commits, the
command names those, and the file is temporary. Otherwise it names the file, which is then kept beside the records.
Another machine may lack either. So the verdict's command has the failing input instead, where one was found
(`properties/check/remarks.py`), and any other falls back on the working tree (`properties/inside/pool.py`).

Hypothesis mixes a project's own numbers and strings into what it draws, so a seed gives the same inputs only with the
same pool. `properties/check/pool.py` writes the file.
"""

from pathlib import Path
from typing import NamedTuple

from pytest_maremark.source.trees import git
from pytest_maremark.source.trees.checkouts import Checkout

from .request import Request

_FILE_NAME = "constants.json"
_LARGE_PROJECT_BYTES = 4 * 2**20
"""With more source than this, only the modules that the tests import are read, as Hypothesis itself does."""
_SHORT_COMMIT_DIGITS = 12
"""A commit is named by so many digits of its hash, to keep the command short."""


class PoolPlace(NamedTuple):
    """Where the pool is written, and what it is made from."""

    file: Path
    named_as: tuple[str, ...]
    """The value for `--maremark-constants`: both commits, or else the file."""
    is_large: bool
    """The project is so large that only the modules which the tests import are read."""
    is_given: bool = False
    """The caller named the commits, which need not be this run's, so that a seed draws alike all through a history."""


def place_pool(parent: Checkout, patch: Checkout, request: Request) -> PoolPlace:
    """Decides where the pool is written, and how a command names it."""
    temporary_file = patch.folder.with_name(_FILE_NAME)
    given = request.invocation.settings.get("constants")
    if given:
        return PoolPlace(temporary_file, tuple(given.split(",")), is_large=False, is_given=True)

    has_uncommitted_modules = _has_uncommitted_modules(patch, request.source.repository)
    is_large = _bytes_of_source(patch) > _LARGE_PROJECT_BYTES and request.contract is None
    if not (has_uncommitted_modules or is_large):
        commits = (parent.tree.revision[:_SHORT_COMMIT_DIGITS], patch.tree.revision[:_SHORT_COMMIT_DIGITS])
        return PoolPlace(temporary_file, commits, is_large=False)

    kept_file = request.out.absolute() / _FILE_NAME
    users_folder = request.invocation.folder
    shown_path = kept_file.relative_to(users_folder) if kept_file.is_relative_to(users_folder) else kept_file
    return PoolPlace(kept_file, (str(shown_path),), is_large)


def _has_uncommitted_modules(tree: Checkout, repository: Path) -> bool:
    committed = git.entries(repository, tree.tree.revision)
    differing = committed.items() ^ tree.entries.items()
    return any(path.endswith(".py") for path, _ in differing)


def _bytes_of_source(tree: Checkout) -> int:
    modules = [tree.folder / path for path in tree.entries if path.endswith(".py")]
    return sum(module.stat().st_size for module in modules if module.is_file())
