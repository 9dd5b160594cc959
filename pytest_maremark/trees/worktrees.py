"""Temporary worktrees, outside the user's checkout, that no way of ending a run leaves for good."""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import system
from ..errors import CannotRun, MaremarkError
from . import git

_PREFIX = "maremark-run-"
_LOCK = "in-use"
_NATIVE_PRODUCTS = (".so", ".pyd", ".dylib", ".dll")


class Scratch:
    """A folder for one run's trees, logs and temporary files."""

    def __init__(self, repository: Path | None, folder: Path) -> None:
        self.repository = repository
        self.folder = folder

    def add_tree(self, letter: str, commit: str, *, as_it_stands: bool) -> Path:
        """One letter for a name: the length of a path moves memory, and with it times.

        With `as_it_stands`, submodules are taken from their working trees, and not from the commit.
        """
        assert self.repository is not None
        tree = self.folder / letter
        git.run(self.repository, "worktree", "add", "--detach", "--quiet", str(tree), commit)
        _fill_submodules(self.repository, commit, tree, as_it_stands)
        return tree


@contextlib.contextmanager
def scratch(repository: Path | None) -> Iterator[Scratch]:
    if repository is not None:
        _clear_abandoned(repository)
    try:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    except OSError as error:
        raise MaremarkError(f"no temporary folder can be made: {error}") from None
    try:
        with (folder / _LOCK).open("wb") as lock:
            system.try_lock(lock)
            yield Scratch(repository, folder)
    finally:
        _remove(repository, folder)


def _remove(repository: Path | None, folder: Path) -> None:
    for tree in git.checkouts(repository) if repository else ():
        if repository and tree.parent == folder:
            with contextlib.suppress(git.GitError):
                git.run(repository, "worktree", "remove", "--force", "--force", str(tree))
    shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(repository: Path) -> None:
    """A killed run's folder is one whose lock nobody holds."""
    for folder in {tree.parent for tree in git.checkouts(repository) if tree.parent.name.startswith(_PREFIX)}:
        try:
            with (folder / _LOCK).open("rb") as lock:
                abandoned = system.try_lock(lock)
        except OSError:
            abandoned = not folder.exists()
        if abandoned:
            _remove(repository, folder)


def _fill_submodules(repository: Path, commit: str, tree: Path, as_it_stands: bool) -> None:
    for path, (mode, pinned) in git.entries(repository, commit).items():
        source = repository / path
        if mode != git.SUBMODULE or not (source / ".git").exists():
            continue  # not checked out here, so the user's own runs do without it
        if as_it_stands:
            pinned = git.snapshot(source)
        elif git.commit_of(source, pinned) is None:
            raise MaremarkError(f"submodule {path} lacks commit {pinned[:12]}; run `git -C {path} fetch`")
        git.export(source, pinned, tree / path)
        _fill_submodules(source, pinned, tree / path, as_it_stands)


def built_files(repository: Path, folders: Sequence[str], loose_in: Sequence[str]) -> list[str]:
    """Ignored files in the project's own folders, such as `_version.py`, which no worktree has.

    In the `loose_in` folders, only compiled modules count.
    """
    inside = tuple(f"{folder.rstrip('/')}/" for folder in folders)
    found = []
    for entry in git.ignored(repository):
        if entry.startswith(inside):
            paths = (repository / entry).rglob("*") if entry.endswith("/") else [repository / entry]
            found += [path.relative_to(repository).as_posix() for path in paths if path.is_file()]
        elif is_native_product(entry) and (entry.rpartition("/")[0] or ".") in loose_in:
            found.append(entry)
    return [
        path
        for path in found
        if not any(part.startswith(".") or part in ("__pycache__", "node_modules") for part in path.split("/"))
    ]


def is_native_product(path: str) -> bool:
    return path.endswith(_NATIVE_PRODUCTS) or ".so." in path


def copy_missing(source: Path, target: Path, paths: Sequence[str]) -> None:
    for path in paths:
        if not (target / path).exists():
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / path, target / path)


def build(command: Sequence[str], folder: Path, side: str, log: Path) -> None:
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise CannotRun(f"maremark_build: {command[0]} cannot be run: {error.strerror}") from None
        try:
            process.wait()
        finally:
            system.kill_group(process.pid)
            process.wait()
    if process.returncode:
        raise CannotRun(
            f"maremark_build failed on the {side}, with {system.describe_exit(process.returncode)}:\n{tail(log)}"
        )


def tail(log: Path, lines: int = 15) -> str:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4000))
        return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-lines:])
    return ""
