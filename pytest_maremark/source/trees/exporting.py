"""Has git write into a folder of ours: the files of a commit, or a repository that borrows the user's objects.

The *listed* files are given as `git.Entries`, which map each path to its mode and object id.
"""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from . import git


def export(repository: Path, listed: git.Entries, paths: list[str], target: Path) -> None:
    """Writes these of the listed files into `target`. git runs in the user's repository, where its filters work."""
    if not paths:
        return
    with git.private_index() as env:
        git.stage(repository, listed, env)
        options = ("--force", f"--prefix={target}/", "-z", "--stdin")
        git.run(repository, "checkout-index", *options, stdin=git.nul_separated(paths), env=env)


def make_repository(folder: Path, origin: Path, head: str, listed: git.Entries) -> None:
    """Makes `folder` a repository at the commit `head`, for the tests and builds that ask git about their tree.

    The repository has the tags of `origin` and the listed files in its index. It borrows the objects of `origin`, and
    writes new ones to a store of its own.
    """
    questions = ["--show-object-format"]
    for name in ("objects", "shallow", "info/exclude"):
        questions += ["--git-path", name]
    object_format, objects, shallow, exclude = git.text(origin, "rev-parse", *questions).splitlines()

    # The references are written below as plain files, so the repository must keep them in that format.
    options = ("--quiet", "--template=", f"--object-format={object_format}")
    git.run(folder, "init", *options, env={"GIT_DEFAULT_REF_FORMAT": "files"})
    git_folder = folder / ".git"
    (git_folder / "objects/info/alternates").write_bytes(os.fsencode((origin / objects).resolve()) + b"\n")

    (git_folder / "info").mkdir(exist_ok=True)
    _copy_if_present(origin / shallow, git_folder / "shallow")
    _copy_if_present(origin / exclude, git_folder / "info/exclude")

    tags = git.run(origin, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (git_folder / "packed-refs").write_bytes(tags)
    (git_folder / "HEAD").write_text(f"{head}\n", encoding="ascii")
    git.stage(folder, listed)


def left_out_by_sparse_checkout(repository: Path, listed: git.Entries) -> set[str]:
    """Returns the listed paths that a sparse checkout does not have, and that a copy of it should therefore lack.

    The paths may belong to another commit, so git applies the checkout's patterns to them in an empty repository.
    """
    if not git.is_sparse(repository):
        return set()
    with tempfile.TemporaryDirectory(prefix="maremark-index-") as name:
        folder = Path(name)
        make_repository(folder, repository, git.require_commit(repository, "HEAD"), listed)
        patterns = repository / git.text(repository, "rev-parse", "--git-path", "info/sparse-checkout")
        _copy_if_present(patterns, folder / ".git/info/sparse-checkout")
        settings = ("-c", "core.sparseCheckout=true", "-c", "core.sparseCheckoutCone=false")
        git.run(folder, *settings, "sparse-checkout", "reapply")

        skipped = [row.path for row in git.index_rows(folder) if row.flag == git.SKIP_WORKTREE]
        return {path for path in skipped if not os.path.lexists(repository / path)}


def _copy_if_present(source: Path, target: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(source, target)
