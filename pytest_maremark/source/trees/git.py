"""Questions to git. None of them writes to the user's checkout, index, stash or object store."""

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

from pytest_maremark.errors import CannotRun, MaremarkError
from pytest_maremark.record.decision import TICKET_FOLDER

Entries = dict[str, tuple[str, str]]
"""By path: mode and object id."""

SUBMODULE = "160000"
ANCESTORS_KEPT = 1000
CACHES = {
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
_LOCATION_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
)
# Each of these would run a program, write beside the user's index, hide an edit, or refuse a file.
_SWITCHED_OFF = ("core.splitIndex", "core.fsmonitor", "core.ignoreStat", "core.safecrlf", "index.sparse")

diverted: dict[Path, str] = {}
"""By repository, a folder of ours into which git puts whatever it fetches."""


class GitError(CannotRun):
    pass


class NoGit(MaremarkError):
    pass


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}


def run(where: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    settings = [f"core.hooksPath={os.devnull}", *(f"{name}=false" for name in _SWITCHED_OFF)]
    objects = {"GIT_OBJECT_DIRECTORY": diverted[where]} if where in diverted else {}
    try:
        finished = subprocess.run(
            ["git", *(word for setting in settings for word in ("-c", setting)), *args],
            cwd=where,
            input=stdin,
            capture_output=True,
            env={
                **plain_environment(),
                "GIT_OPTIONAL_LOCKS": "0",
                "LANGUAGE": "C",
                **objects,
                **(env or {}),
            },
            check=False,
        )
    except OSError as error:
        raise NoGit(f"git cannot be run ({error.strerror}); install it") from None
    if finished.returncode:
        raise GitError(f"git {args[0]}: {os.fsdecode(finished.stderr).strip()}")
    return finished.stdout


def text(where: Path, *args: str, env: Mapping[str, str] | None = None) -> str:
    return os.fsdecode(run(where, *args, env=env)).rstrip("\n")


def _list(where: Path, *args: str, env: Mapping[str, str] | None = None) -> list[str]:
    return text(where, args[0], "-z", *args[1:], env=env).split("\0")[:-1]


def top_level(inside: Path) -> Path | None:
    """None outside a repository. One that git refuses to read, as for `safe.directory`, is an error."""
    try:
        return Path(text(inside, "rev-parse", "--show-toplevel")).resolve()
    except NoGit:
        return None
    except GitError as error:
        if re.search("not a git repository|must be run in a work tree", str(error)):
            return None
        raise MaremarkError(str(error)) from None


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
    # In the middle of a merge, the working tree already holds what is being merged.
    heads = ["HEAD", *filter(None, [commit_of(root, "MERGE_HEAD")])]
    try:
        return text(root, "merge-base", commit, *heads)
    except GitError:
        advice = _if_shallow(root) or ". Name the branch that this one started from"
        raise MaremarkError(f"{revision!r} and HEAD have no common ancestor, so there is no parent{advice}") from None


def merge_base_of(root: Path, one: str, other: str) -> str | None:
    with contextlib.suppress(GitError):
        return text(root, "merge-base", one, other)
    return None


def parents(root: Path, commit: str) -> list[str]:
    """Also where a shallow clone lacks them."""
    header = text(root, "cat-file", "commit", commit).partition("\n\n")[0]
    return re.findall(r"^parent (\w+)$", header, re.MULTILINE)


def ancestors(root: Path, commit: str) -> list[str]:
    return [sha[:12] for sha in text(root, "rev-list", f"--max-count={ANCESTORS_KEPT + 1}", commit).split()[1:]]


def checkouts(root: Path) -> list[Path]:
    """This checkout, the main one and every worktree."""
    lines = text(root, "-c", "core.quotePath=false", "worktree", "list", "--porcelain").splitlines()
    listed = [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]
    # For a submodule or a separate git directory, git lists that directory in place of the main checkout.
    with contextlib.suppress(GitError):
        listed.append(listed[0] / text(listed[0], "config", "--local", "core.worktree"))
    return list(dict.fromkeys(path.resolve() for path in (root, *listed) if (path / ".git").exists()))


def files(root: Path) -> list[str]:
    """Tracked and untracked files that exist, without ignored ones."""
    return sorted({path for path in tracked(root) + _untracked(root) if (root / path).is_file()})


def tracked(root: Path) -> list[str]:
    return _list(root, "ls-files")


def ignored(root: Path) -> list[str]:
    """Ignored files and nested repositories; a folder is listed once, with a slash."""
    others = ("ls-files", "--others", "--exclude-standard")
    return _list(root, *others, "--ignored", "--directory") + [one for one in _list(root, *others) if one[-1] == "/"]


def _untracked(root: Path) -> list[str]:
    """Without what is no one's patch: caches, environments, nested repositories, temporary files and our outputs."""
    found = _list(root, "ls-files", "--others", "--exclude-standard")
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in found if path.endswith("/pyvenv.cfg"))
    environments += (f"{Path(os.path.relpath(os.path.realpath(tempfile.gettempdir()), root)).as_posix()}/",)
    return [
        path
        for path in found
        if CACHES.isdisjoint(path.split("/"))
        and not path.endswith("/")
        and not path.startswith(environments)
        and not is_output(root / path)
    ]


def is_output(path: Path) -> bool:
    if path.suffix not in (".jsonl", ".json", ".yaml", ".yml", ".html", ".md", ".xml", ".svg"):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        head = file.read(400)
        return bool(_OUR_FILE.search(head) and not _POLICY.search(head)) or (not head and path.suffix == ".jsonl")
    return False


@contextlib.contextmanager
def _private_index() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="maremark-index-") as folder:
        yield {"GIT_INDEX_FILE": str(Path(folder, "index"))}


def _stage(root: Path, listed: Entries, env: Mapping[str, str] | None = None) -> None:
    """Entries without flags or times, so that git has to look at each file."""
    rows = (f"{mode} {name.partition('+')[0]}\t{path}\0" for path, (mode, name) in listed.items())
    run(root, "update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)), env=env)


def _staged(root: Path, env: Mapping[str, str]) -> Iterator[tuple[str, str, tuple[str, str]]]:
    for row in _list(root, "ls-files", "--stage", "-v", env=env):
        fields, path = row.split("\t", 1)
        flag, mode, name, _ = fields.split()
        yield flag, path, (mode, name)


def _is_sparse(root: Path) -> bool:
    return text(root, "config", "--type=bool", "--default=false", "core.sparseCheckout") == "true"


def left_out(root: Path, listed: Entries) -> set[str]:
    """Those that a sparse checkout does not have, by its own patterns, which git applies in an empty repository."""
    if not _is_sparse(root):
        return set()
    with tempfile.TemporaryDirectory(prefix="maremark-index-") as name:
        make_repository(folder := Path(name), root, require_commit(root, "HEAD"), listed)
        with contextlib.suppress(FileNotFoundError):
            patterns = root / text(root, "rev-parse", "--git-path", "info/sparse-checkout")
            shutil.copyfile(patterns, folder / ".git/info/sparse-checkout")
        run(
            folder,
            "-c",
            "core.sparseCheckout=true",
            "-c",
            "core.sparseCheckoutCone=false",
            "sparse-checkout",
            "reapply",
        )
        return {path for flag, path, _ in _staged(folder, {}) if flag == "S" and not os.path.lexists(root / path)}


def working_entries(root: Path) -> Entries:
    """The working tree as it stands, whatever the index is told to overlook. No object is stored."""
    with _private_index() as env:
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(root / text(root, "rev-parse", "--git-path", "index"), env["GIT_INDEX_FILE"])
        is_sparse = _is_sparse(root)
        overlooked = {
            path: entry
            for flag, path, entry in _staged(root, env)
            # What a sparse checkout leaves out was not deleted.
            if flag in "hSs" and not (is_sparse and flag != "h" and not os.path.lexists(root / path))
        }
        _stage(root, overlooked, env)
        untracked = _untracked(root)
        links = tuple(f"{path}/" for path in untracked if (root / path).is_symlink())
        modified = [path for path in _list(root, "ls-files", "--modified", env=env) if not path.startswith(links)]
        changed = b"\0".join(map(os.fsencode, dict.fromkeys(modified + untracked)))
        run(
            root,
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "--info-only",
            "-z",
            "--stdin",
            stdin=changed,
            env=env,
        )
        listed = {path: entry for _, path, entry in _staged(root, env)}
    for path, (mode, name) in listed.items():
        # A submodule's commit says nothing of its uncommitted edits.
        if mode == SUBMODULE and (root / path / ".git").exists():
            inner = working_entries(root / path)
            if inner != entries(root / path, name):
                listed[path] = mode, f"{name}+{digest_of(inner)}"
    return listed


def entries(root: Path, commit: str) -> Entries:
    rows = (row.split("\t", 1) for row in _list(root, "ls-tree", "-r", "--full-tree", commit))
    return {path: (fields.split()[0], fields.split()[2]) for fields, path in rows}


def digest_of(listed: Entries, keep: Callable[[str], bool] = lambda path: True) -> str:
    """Tickets are left out, so that committing one does not change the patch that it is bound to."""
    kept = sorted(item for item in listed.items() if keep(item[0]) and TICKET_FOLDER not in item[0].split("/")[:-1])
    return hashlib.sha256(ascii(kept).encode()).hexdigest()[:32]


def read_files(root: Path, listed: Entries, paths: list[str]) -> Iterator[tuple[str, bytes]]:
    request = "".join(f"{listed[path][1]}\n" for path in paths).encode()
    output = io.BytesIO(run(root, "cat-file", "--batch", stdin=request))
    for path in paths:
        header = output.readline().split()
        if len(header) != 3:
            raise GitError(f"git lacks the content of {path}; fetch it")
        yield path, output.read(int(header[2]) + 1)[:-1]


def export(repository: Path, listed: Entries, paths: list[str], target: Path) -> None:
    """Write these files into a folder of ours. git runs in the user's repository, where its filters work."""
    if paths:
        with _private_index() as env:
            _stage(repository, listed, env)
            wanted = b"\0".join(map(os.fsencode, paths))
            run(repository, "checkout-index", "--force", f"--prefix={target}/", "-z", "--stdin", stdin=wanted, env=env)


def make_repository(folder: Path, origin: Path, head: str, listed: Entries) -> None:
    """For tests and builds that ask git about their tree. It borrows the origin's objects, and writes to its own."""
    questions = ("objects", "shallow", "info/exclude")
    answers = text(origin, "rev-parse", "--show-object-format", *(w for q in questions for w in ("--git-path", q)))
    object_format, objects, *kept = answers.splitlines()
    run(
        folder,
        "init",
        "--quiet",
        "--template=",
        f"--object-format={object_format}",
        env={"GIT_DEFAULT_REF_FORMAT": "files"},
    )
    home = folder / ".git"
    (home / "objects/info/alternates").write_bytes(os.fsencode((origin / objects).resolve()) + b"\n")
    (home / "info").mkdir(exist_ok=True)
    for name, place in zip(questions[1:], kept, strict=True):
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(origin / place, home / name)
    (home / "packed-refs").write_bytes(run(origin, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"))
    (home / "HEAD").write_text(f"{head}\n", encoding="ascii")
    _stage(folder, listed)
