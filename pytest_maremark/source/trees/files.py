"""The root and the files of the tree that pytest runs in, whether or not git knows it."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from . import git

_NOT_WALKED = {"node_modules", "site-packages", "__pycache__", "build", "dist"}


def tree_root(inside: Path) -> Path:
    """The repository, unless it ignores this folder; else the folder itself."""
    inside = inside.resolve()
    top = git.top_level(inside)
    if top is None or top == inside:
        return inside
    try:
        git.run(inside, "check-ignore", "--quiet", ".")
    except git.GitError:
        return top
    return inside


def list_files(root: Path) -> list[str]:
    return git.files(root) if git.top_level(root) == root else sorted(_walk(root))


def _walk(root: Path) -> Iterator[str]:
    for folder, children, names in os.walk(root):
        children[:] = [
            child
            for child in children
            if not child.startswith(".")
            and child not in _NOT_WALKED
            and not os.path.exists(os.path.join(folder, child, "pyvenv.cfg"))
        ]
        relative = PurePosixPath(Path(folder).relative_to(root).as_posix())
        yield from (str(relative / name) for name in names)
