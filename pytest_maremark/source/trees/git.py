"""Questions to git. None of them writes to the user's checkout, index, stash or object store.

Every command goes through `run`, which switches off hooks and the settings with side effects. A question that needs
git to write an index gets a temporary one from `private_index`. The files of a commit and those of the working tree
are both described as `Entries`, so that any two versions can be compared without making a commit.
"""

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
from typing import NamedTuple

from pytest_maremark import system
from pytest_maremark.errors import CannotRun, MaremarkError
from pytest_maremark.record.decision import TICKET_FOLDER

from .outputs import CACHES, is_output

Entries = dict[str, tuple[str, str]]
"""Maps each path to its mode and object id. The pairs must stay plain tuples, since `digest_of` hashes their repr."""

SUBMODULE = "160000"
"""The mode of a submodule's entry. If the submodule has uncommitted edits, its id is `commit+digest`."""

# A record lists this many of a commit's ancestors, so that two records can be put in order without the repository.
ANCESTORS_KEPT = 1000

# A commit id is cut to this many hexadecimal digits in a list of ancestors and in a message.
SHORT_ID_DIGITS = 12

# The digest of a tree is cut to this many hexadecimal digits. Records store it, so the length must not change.
_DIGEST_DIGITS = 32

# git sets these inside a hook, where they would point every command at the user's own index.
_LOCATION_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
)

# Each of these settings would run a program, write beside the user's index, hide an edit, or refuse a file.
_SWITCHED_OFF = ("core.splitIndex", "core.fsmonitor", "core.ignoreStat", "core.safecrlf", "index.sparse")

# `git ls-files -v` marks with these letters the files whose edits git has been told to overlook.
_ASSUME_UNCHANGED = "h"
SKIP_WORKTREE = "S"
_SKIP_WORKTREE_AND_ASSUME_UNCHANGED = "s"

diverted: dict[Path, str] = {}
"""Maps a repository to the folder of ours into which git puts whatever it fetches for it. `objects.py` fills it."""


class GitError(CannotRun):
    """A git command failed."""


class NoGit(MaremarkError):
    """The git program could not be started."""


class IndexRow(NamedTuple):
    """One file of an index, as `git ls-files --stage -v` lists it."""

    flag: str
    path: str
    entry: tuple[str, str]
    """The file's mode and object id."""


# Running git


def plain_environment() -> dict[str, str]:
    """Returns this process's environment without the variables that tie git to one repository."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}


def run(where: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Runs git in the folder `where`, with the variables of `env` added, and returns its output."""
    command = ["git", "-c", f"core.hooksPath={os.devnull}"]
    for setting in _SWITCHED_OFF:
        command += ["-c", f"{setting}=false"]
    command += args

    environment = plain_environment()
    environment["GIT_OPTIONAL_LOCKS"] = "0"
    environment["LANGUAGE"] = "C"  # `top_level` reads git's messages.
    if where in diverted:
        environment["GIT_OBJECT_DIRECTORY"] = diverted[where]
    if env:
        environment.update(env)

    # The guard of a confined run recognises our git commands by the file that starts them, so this call stays here.
    try:
        finished = subprocess.run(command, cwd=where, input=stdin, capture_output=True, env=environment, check=False)
    except OSError as error:
        raise NoGit(f"git cannot be run ({error.strerror}); install it") from None
    if finished.returncode:
        raise GitError(f"git {args[0]}: {os.fsdecode(finished.stderr).strip()}")
    return finished.stdout


def text(where: Path, *args: str, env: Mapping[str, str] | None = None) -> str:
    """Runs git, and returns its output as text without the final newline."""
    return os.fsdecode(run(where, *args, env=env)).rstrip("\n")


def _list(where: Path, command: str, *options: str, env: Mapping[str, str] | None = None) -> list[str]:
    """Returns the rows that a command lists. With `-z`, git ends each row with a NUL and quotes no path."""
    return text(where, command, "-z", *options, env=env).split("\0")[:-1]


def nul_separated(paths: list[str]) -> bytes:
    """Returns the paths as the input of a command that is given `-z --stdin`."""
    return b"\0".join(os.fsencode(path) for path in paths)


# Repositories and commits


def top_level(inside: Path) -> Path | None:
    """Returns the root of the repository that holds a folder, or None outside a repository or without git.

    A repository that git refuses to read, as it does under `safe.directory`, is an error.
    """
    try:
        return Path(text(inside, "rev-parse", "--show-toplevel")).resolve()
    except NoGit:
        return None
    except GitError as error:
        if re.search("not a git repository|must be run in a work tree", str(error)):
            return None
        raise MaremarkError(str(error)) from None


def checkouts(root: Path) -> list[Path]:
    """Returns every checkout of the repository: this one, the main one and each worktree."""
    listing = text(root, "-c", "core.quotePath=false", "worktree", "list", "--porcelain")
    worktrees = []
    for line in listing.splitlines():
        if line.startswith("worktree "):
            worktrees.append(Path(line.removeprefix("worktree ")))

    # For a submodule or a separate git directory, git lists that directory in place of the main checkout.
    main = worktrees[0]
    with contextlib.suppress(GitError):
        worktrees.append(main / text(main, "config", "--local", "core.worktree"))

    existing = [folder.resolve() for folder in (root, *worktrees) if (folder / ".git").exists()]
    return list(dict.fromkeys(existing))


def commit_of(root: Path, revision: str) -> str | None:
    """Returns the id of the commit that a revision names, or None if git knows no such commit."""
    try:
        return text(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        return None


def require_commit(root: Path, revision: str) -> str:
    """Returns the id of the commit that a revision names, or raises an error that says how to get it."""
    commit = commit_of(root, revision)
    if commit:
        return commit
    if commit_of(root, f"origin/{revision}"):
        raise MaremarkError(f"git knows no {revision!r} here, but it knows 'origin/{revision}'; use that")
    advice = _advice_if_shallow(root) or ": git fetch origin"
    raise MaremarkError(f"git knows no revision {revision!r}. Check the name, or fetch it{advice}")


def _advice_if_shallow(root: Path) -> str:
    """Returns the end of a message about missing history, or an empty text if the clone is not shallow."""
    if text(root, "rev-parse", "--is-shallow-repository") != "true":
        return ""
    return ". This clone is shallow: run `git fetch --unshallow`, or check out with fetch-depth: 0"


def merge_base(root: Path, revision: str) -> str:
    """Returns the parent: the commit at which the working tree branched off from a revision."""
    if commit_of(root, "HEAD") is None:
        raise MaremarkError("this repository has no commit yet, so there is no parent; commit first")
    commit = require_commit(root, revision)

    heads = ["HEAD"]
    # In the middle of a merge, the working tree already holds what is being merged.
    being_merged = commit_of(root, "MERGE_HEAD")
    if being_merged:
        heads.append(being_merged)

    try:
        return text(root, "merge-base", commit, *heads)
    except GitError:
        advice = _advice_if_shallow(root) or ". Name the branch that this one started from"
        raise MaremarkError(f"{revision!r} and HEAD have no common ancestor, so there is no parent{advice}") from None


def merge_base_of(root: Path, first: str, second: str) -> str | None:
    """Returns the best common ancestor of two commits, or None if they have none."""
    try:
        return text(root, "merge-base", first, second)
    except GitError:
        return None


def parents(root: Path, commit: str) -> list[str]:
    """Returns the ids of a commit's parents. They are read from its header, since a shallow clone may lack them."""
    header = text(root, "cat-file", "commit", commit).partition("\n\n")[0]
    return re.findall(r"^parent (\w+)$", header, re.MULTILINE)


def ancestors(root: Path, commit: str) -> list[str]:
    """Returns the short ids of a commit's latest ancestors, without the commit itself."""
    history = text(root, "rev-list", f"--max-count={ANCESTORS_KEPT + 1}", commit).split()
    return [ancestor[:SHORT_ID_DIGITS] for ancestor in history[1:]]


# The paths in a checkout


def files(root: Path) -> list[str]:
    """Returns the tracked and untracked files that exist, without the ignored ones."""
    paths = tracked(root) + _untracked(root)
    return sorted({path for path in paths if (root / path).is_file()})


def tracked(root: Path) -> list[str]:
    """Returns the paths in the index, whether or not their files exist."""
    return _list(root, "ls-files")


def ignored(root: Path) -> list[str]:
    """Returns the ignored files and the nested repositories. A folder is listed once, with a final slash."""
    ignored_paths = _list(root, "ls-files", "--others", "--exclude-standard", "--ignored", "--directory")
    untracked_paths = _list(root, "ls-files", "--others", "--exclude-standard")
    nested_repositories = [path for path in untracked_paths if path.endswith("/")]
    return ignored_paths + nested_repositories


def _untracked(root: Path) -> list[str]:
    """Returns the untracked files that may be part of a patch.

    Caches, virtual environments, nested repositories, temporary files and our own outputs are nobody's patch.
    """
    candidates = _list(root, "ls-files", "--others", "--exclude-standard")
    environments = [path.removesuffix("pyvenv.cfg") for path in candidates if path.endswith("/pyvenv.cfg")]
    temporary_folder = system.relative_path(os.path.realpath(tempfile.gettempdir()), root)
    excluded_folders = (*environments, f"{temporary_folder}/")

    paths = []
    for path in candidates:
        is_in_a_cache = not CACHES.isdisjoint(path.split("/"))
        is_nested_repository = path.endswith("/")
        if is_in_a_cache or is_nested_repository or path.startswith(excluded_folders):
            continue
        if not is_output(root / path):
            paths.append(path)
    return paths


# Indexes


@contextlib.contextmanager
def private_index() -> Iterator[dict[str, str]]:
    """Yields the variables under which git uses a temporary index, which starts out empty, in place of the user's."""
    with tempfile.TemporaryDirectory(prefix="maremark-index-") as folder:
        yield {"GIT_INDEX_FILE": str(Path(folder, "index"))}


def stage(root: Path, listed: Entries, env: Mapping[str, str] | None = None) -> None:
    """Puts entries into an index of ours. They get no flags or times, so git has to look at each file."""
    rows = [f"{mode} {without_edits(object_id)}\t{path}\0" for path, (mode, object_id) in listed.items()]
    run(root, "update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)), env=env)


def index_rows(root: Path, env: Mapping[str, str] | None = None) -> Iterator[IndexRow]:
    """Yields the files of the repository's index, or of the private one that `env` names."""
    for row in _list(root, "ls-files", "--stage", "-v", env=env):
        fields, path = row.split("\t", 1)
        flag, mode, object_id, _merge_stage = fields.split()
        yield IndexRow(flag, path, (mode, object_id))


def is_sparse(root: Path) -> bool:
    return text(root, "config", "--type=bool", "--default=false", "core.sparseCheckout") == "true"


# Entries


def entries(root: Path, commit: str) -> Entries:
    """Returns the entries of a commit's files and submodules."""
    listed: Entries = {}
    for row in _list(root, "ls-tree", "-r", "--full-tree", commit):
        fields, path = row.split("\t", 1)
        mode, _object_type, object_id = fields.split()
        listed[path] = (mode, object_id)
    return listed


def working_entries(root: Path) -> Entries:
    """Returns the entries of the working tree as it stands, whatever the index has been told to overlook.

    The work is done in a copy of the user's index, and no object is stored.
    """
    with private_index() as env:
        with contextlib.suppress(FileNotFoundError):
            users_index = root / text(root, "rev-parse", "--git-path", "index")
            shutil.copy2(users_index, env["GIT_INDEX_FILE"])
        stage(root, _overlooked_entries(root, env), env)
        _stage_changed_files(root, env)
        listed = {row.path: row.entry for row in index_rows(root, env)}

    # A submodule's commit says nothing of its uncommitted edits, so their digest is added to its id.
    for path, (mode, object_id) in listed.items():
        if mode == SUBMODULE and (root / path / ".git").exists():
            submodule_entries = working_entries(root / path)
            if submodule_entries != entries(root / path, object_id):
                listed[path] = (mode, f"{object_id}+{digest_of(submodule_entries)}")
    return listed


def without_edits(object_id: str) -> str:
    """Returns an id that git knows, without the digest that `working_entries` adds for an edited submodule."""
    return object_id.partition("+")[0]


def _overlooked_entries(root: Path, env: Mapping[str, str]) -> Entries:
    """Returns the entries whose flags would keep git from seeing that their files were edited or deleted."""
    checkout_is_sparse = is_sparse(root)
    overlooked: Entries = {}
    for row in index_rows(root, env):
        if row.flag == _ASSUME_UNCHANGED:
            overlooked[row.path] = row.entry
        elif row.flag in (SKIP_WORKTREE, _SKIP_WORKTREE_AND_ASSUME_UNCHANGED):
            # A file that a sparse checkout leaves out was not deleted, so it keeps its flag.
            is_left_out = checkout_is_sparse and not os.path.lexists(root / row.path)
            if not is_left_out:
                overlooked[row.path] = row.entry
    return overlooked


def _stage_changed_files(root: Path, env: Mapping[str, str]) -> None:
    """Updates the private index of `env` with the edited, deleted and untracked files, and stores none of them."""
    untracked = _untracked(root)
    # Where a link has replaced a folder, git refuses the paths that lead through it. `--replace` drops their entries.
    links = tuple(f"{path}/" for path in untracked if (root / path).is_symlink())
    modified = [path for path in _list(root, "ls-files", "--modified", env=env) if not path.startswith(links)]
    changed = list(dict.fromkeys(modified + untracked))

    options = ("--add", "--remove", "--replace", "--info-only", "-z", "--stdin")
    run(root, "update-index", *options, stdin=nul_separated(changed), env=env)


def digest_of(listed: Entries, keep: Callable[[str], bool] = lambda path: True) -> str:
    """Returns a digest of the entries whose paths `keep` accepts.

    A *ticket* is a file in which a person accepts the findings on a patch. Tickets are left out, so that committing one
    does not change the patch that it is bound to.
    """
    kept = []
    for path, entry in listed.items():
        folders = path.split("/")[:-1]
        if keep(path) and TICKET_FOLDER not in folders:
            kept.append((path, entry))
    kept.sort()
    return hashlib.sha256(ascii(kept).encode()).hexdigest()[:_DIGEST_DIGITS]


def read_files(root: Path, listed: Entries, paths: list[str]) -> Iterator[tuple[str, bytes]]:
    """Yields each of the paths with the content that git stores for its entry."""
    request = []
    for path in paths:
        _mode, object_id = listed[path]
        request.append(f"{object_id}\n")
    output = io.BytesIO(run(root, "cat-file", "--batch", stdin="".join(request).encode()))

    # git answers each id with a line `ID TYPE SIZE`, the content and a newline, or with the line `ID missing`.
    for path in paths:
        match output.readline().split():
            case [_, _, size]:
                content_and_newline = output.read(int(size) + 1)
                yield path, content_and_newline[:-1]
            case _:
                raise GitError(f"git lacks the content of {path}; fetch it")
