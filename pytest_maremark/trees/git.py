"""Questions to git. None of them changes the user's checkout, index or stash."""

import contextlib
import hashlib
import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..errors import MaremarkError
from ..record.decision import TICKET_FOLDER

Entries = dict[str, tuple[str, str]]
"""By path: mode and object id."""

SUBMODULE = "160000"
ANCESTORS_KEPT = 1000
_CACHES = {
    "__pycache__",
    ".hypothesis",
    ".pytest_cache",
    ".benchmarks",
    ".codspeed",
    ".maremark",
    ".coverage",
}
_OUR_FILE = re.compile(rb"mmk[as]_\d|^contract_version:", re.MULTILINE)
_POLICY = re.compile(rb'"kind":\s*"(global|piecewise|lookup|fallback)"')  # ours too, but the code loads it
# Set inside a git hook, where they would point every command at the user's own index.
LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


class GitError(MaremarkError):
    pass


def run(where: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
    try:
        finished = subprocess.run(
            ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.splitIndex=false", *args],
            cwd=where,
            input=stdin,
            capture_output=True,
            env={**inherited, "GIT_OPTIONAL_LOCKS": "0", **(env or {})},
            check=False,
        )
    except OSError as error:
        raise GitError(f"git cannot be run ({error.strerror}); install it") from None
    if finished.returncode:
        raise GitError(f"git {args[0]}: {os.fsdecode(finished.stderr).strip()}")
    return finished.stdout


def text(where: Path, *args: str, env: Mapping[str, str] | None = None) -> str:
    return os.fsdecode(run(where, *args, env=env)).rstrip("\n")


def _list(where: Path, *args: str, env: Mapping[str, str] | None = None) -> list[str]:
    return text(where, args[0], "-z", *args[1:], env=env).split("\0")[:-1]


def top_level(inside: Path) -> Path | None:
    with contextlib.suppress(GitError):
        return Path(text(inside, "rev-parse", "--show-toplevel")).resolve()
    return None


def commit_of(root: Path, revision: str) -> str | None:
    with contextlib.suppress(GitError):
        return text(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return None


def require_commit(root: Path, revision: str) -> str:
    if commit := commit_of(root, revision):
        return commit
    if commit_of(root, f"origin/{revision}"):
        raise MaremarkError(f"git knows no {revision!r} here, but it knows 'origin/{revision}'; use that")
    raise MaremarkError(
        f"git knows no revision {revision!r}. Check the name, or fetch it{_if_shallow(root) or ': git fetch origin'}"
    )


def _if_shallow(root: Path) -> str:
    if text(root, "rev-parse", "--is-shallow-repository") != "true":
        return ""
    return ". This clone is shallow: run `git fetch --unshallow`, or check out with fetch-depth: 0"


def merge_base(root: Path, revision: str) -> str:
    if commit_of(root, "HEAD") is None:
        raise MaremarkError("this repository has no commit yet, so there is no parent; commit first")
    commit = require_commit(root, revision)
    try:
        return text(root, "merge-base", commit, "HEAD")
    except GitError:
        advice = _if_shallow(root) or ". Name the branch that this one started from"
        raise MaremarkError(f"{revision!r} and HEAD have no common ancestor, so there is no parent{advice}") from None


def ancestors(root: Path, commit: str) -> list[str]:
    return [sha[:12] for sha in text(root, "rev-list", f"--max-count={ANCESTORS_KEPT + 1}", commit).split()[1:]]


def checkouts(root: Path) -> list[Path]:
    """The main checkout and every worktree."""
    lines = text(root, "-c", "core.quotePath=false", "worktree", "list", "--porcelain").splitlines()
    return [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]


def files(root: Path) -> list[str]:
    """Tracked and untracked files that exist, without ignored ones."""
    return sorted({path for path in _list(root, "ls-files") + _untracked(root) if (root / path).is_file()})


def ignored(root: Path) -> list[str]:
    """Ignored files; a folder that is ignored as a whole is listed once, with a slash."""
    return _list(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")


def _untracked(root: Path) -> list[str]:
    """Without caches, virtual environments, nested repositories and our own outputs, which are no one's patch."""
    found = _list(root, "ls-files", "--others", "--exclude-standard")
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in found if path.endswith("/pyvenv.cfg"))
    return [
        path
        for path in found
        if _CACHES.isdisjoint(path.split("/"))
        and not path.endswith("/")
        and not path.startswith(environments)
        and not _is_output(root / path)
    ]


def _is_output(path: Path) -> bool:
    if path.suffix not in (".jsonl", ".json", ".yaml", ".yml", ".html", ".md", ".xml", ".svg"):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        head = file.read(400)
        return bool(_OUR_FILE.search(head) and not _POLICY.search(head)) or (not head and path.suffix == ".jsonl")
    return False


@contextlib.contextmanager
def _index_of_working_tree(root: Path, *, store: bool) -> Iterator[dict[str, str]]:
    """A private index that holds the working tree as it stands."""
    with tempfile.TemporaryDirectory(prefix="maremark-index-") as folder:
        index = Path(folder, "index")
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(root / text(root, "rev-parse", "--git-path", "index"), index)
        env = {"GIT_INDEX_FILE": str(index)}
        changed = dict.fromkeys(_list(root, "ls-files", "--modified", env=env) + _untracked(root))
        options = ["--add", "--remove", "--replace", *([] if store else ["--info-only"])]
        run(
            root,
            "update-index",
            *options,
            "-z",
            "--stdin",
            stdin=b"\0".join(map(os.fsencode, changed)),
            env=env,
        )
        yield env


def working_entries(root: Path) -> Entries:
    with _index_of_working_tree(root, store=False) as env:
        rows = (row.split("\t", 1) for row in _list(root, "ls-files", "--stage", env=env))
        return {path: (fields.split()[0], fields.split()[1]) for fields, path in rows}


def entries(root: Path, commit: str) -> Entries:
    rows = (row.split("\t", 1) for row in _list(root, "ls-tree", "-r", "--full-tree", commit))
    return {path: (fields.split()[0], fields.split()[2]) for fields, path in rows}


def digest_of(listed: Entries, keep: Callable[[str], bool] = lambda path: True) -> str:
    """Tickets are left out, so that committing one does not change the patch that it is bound to."""
    kept = sorted(item for item in listed.items() if keep(item[0]) and TICKET_FOLDER not in item[0].split("/")[:-1])
    return hashlib.sha256(ascii(kept).encode()).hexdigest()[:32]


def snapshot(root: Path) -> str:
    """A commit of the working tree as it stands. No branch points to it, so git prunes it in time."""
    with _index_of_working_tree(root, store=True) as env:
        tree = text(root, "write-tree", env=env)
    if tree == text(root, "rev-parse", "HEAD^{tree}"):
        return text(root, "rev-parse", "HEAD")
    author = {f"GIT_{who}_{what}": "maremark" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    return text(root, "commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "working tree", tree, env=author)


def read_files(root: Path, listed: Entries, paths: list[str]) -> Iterator[tuple[str, bytes]]:
    request = "".join(f"{listed[path][1]}\n" for path in paths).encode()
    output = io.BytesIO(run(root, "cat-file", "--batch", stdin=request))
    for path in paths:
        header = output.readline().split()
        if len(header) != 3:
            raise GitError(f"git lacks the content of {path}; fetch it")
        yield path, output.read(int(header[2]) + 1)[:-1]


def export(repository: Path, commit: str, target: Path) -> None:
    """Write a commit's files into a folder that is no checkout."""
    with tempfile.TemporaryDirectory(prefix="maremark-index-") as folder:
        env = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        run(repository, "read-tree", commit, env=env)
        run(repository, "checkout-index", "--all", "--force", f"--prefix={target}/", env=env)
