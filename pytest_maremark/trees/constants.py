"""The fixed pool of literals that Hypothesis draws from.

Left alone, it harvests them from whichever modules are imported, so that test order, the checkout's
path and any edit change what a seed draws. An empty pool would be repeatable, but blind to `x == 123457`.
"""

import contextlib
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..experiment.hypothesis_private import Constant, constants_in
from . import git
from .layout import Layout

MAX_MODULE_BYTES = 512 * 1024  # as in Hypothesis


def pool(root: Path, layout: Layout, revisions: Sequence[str]) -> list[Constant]:
    """The literals of the code under test: in these revisions together, or else in the tree as it stands."""
    sources: list[bytes] = []
    for revision in revisions:
        listed = git.entries(root, git.require_commit(root, revision))
        paths = [path for path in _code(Layout(list(listed), layout.rules)) if listed[path][0] != git.SUBMODULE]
        sources += (source for _, source in git.read_files(root, listed, paths))
    if not revisions:
        sources += ((root / path).read_bytes() for path in _code(layout))
    found = {}
    with warnings.catch_warnings(action="ignore"):
        for source in set(sources):
            if len(source) <= MAX_MODULE_BYTES:
                with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                    found.update({(type(value), value): value for value in constants_in(source)})
    return list(found.values())


def _code(layout: Layout) -> Iterable[str]:
    return (path for path in layout.files if path.endswith(".py") and not layout.is_spec(path))
