"""Finds the root and the files of the tree that pytest runs in, whether or not git knows it."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from . import git

# Without git's list of ignored files, these names have to tell which folders hold no source of the project.
_NOT_WALKED = {"node_modules", "site-packages", "__pycache__", "build", "dist"}


def tree_root(inside: Path) -> Path:
    """Returns the root of the repository around a folder, or the folder itself if there is none or it is ignored."""
    folder = inside.resolve()
    repository = git.top_level(folder)
    if repository is None or repository == folder:
        return folder
    try:
        git.run(folder, "check-ignore", "--quiet", ".")
    except git.GitError:  # The command fails for a path that is not ignored.
        return repository
    return folder


def list_files(root: Path) -> list[str]:
    """Returns the sorted paths of the project's files, relative to the root and with forward slashes."""
    if git.top_level(root) == root:
        return git.files(root)
    return sorted(_walk(root))


def _walk(root: Path) -> Iterator[str]:
    for folder, subfolders, file_names in os.walk(root):
        subfolders[:] = [name for name in subfolders if _may_hold_source(folder, name)]
        relative_folder = PurePosixPath(Path(folder).relative_to(root).as_posix())
        for name in file_names:
            yield str(relative_folder / name)


def _may_hold_source(folder: str, subfolder: str) -> bool:
    if subfolder.startswith(".") or subfolder in _NOT_WALKED:
        return False
    is_virtual_environment = os.path.exists(os.path.join(folder, subfolder, "pyvenv.cfg"))
    return not is_virtual_environment
