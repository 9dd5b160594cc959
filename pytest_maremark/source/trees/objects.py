"""Fetches the git objects that a partial or shallow clone lacks, all at once and into a folder of ours.

The user's object store must stay as it is. So a repository that may need a fetch is *diverted*: `git.run` points git at
an object store in the scratch folder, which borrows the user's objects and receives the new ones.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pytest_maremark.errors import CannotRun
from pytest_maremark.record.text import without_logins

from . import git

# With these options, a fetch brings objects and does nothing else.
_FETCH_OPTIONS = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no")

# These settings say where the remote is, and how to connect and log in to it.
_CONNECTION_SETTING = re.compile(
    r"(http|credential|url|protocol|ssh)\..*|remote\.origin\.(url|proxy)|core\.(ssh|askpass).*"
)

# An id of this many hexadecimal digits belongs to a SHA-1 repository, and a longer one to a SHA-256 repository.
_SHA1_DIGITS = 40


class Fetcher:
    """Fetches missing objects into a scratch folder. `fetching` makes one, and ends its diversions afterwards."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def divert_if_partial(self, repository: Path) -> None:
        """Diverts a partial clone, in which git fetches a missing tree by itself whenever it is asked about one."""
        if _promisor_of(repository):
            self._divert(repository)

    def get_commit(self, submodule: Path, commit: str, path: str) -> None:
        """Makes a commit available to a submodule. `path` is the submodule's place in the repository, for messages.

        The fetch goes into a repository of ours. In the submodule's own, git would note that the commit's history is
        missing.
        """
        self.divert_if_partial(submodule)
        if git.commit_of(submodule, commit):
            return

        bare_repository = Path(tempfile.mkdtemp(dir=self._scratch))
        fetched_objects = bare_repository / "objects"
        object_format = "sha1" if len(commit) == _SHA1_DIGITS else "sha256"
        git.run(bare_repository, "init", "--quiet", "--bare", f"--object-format={object_format}")

        variables = _connection_variables(submodule)
        variables["GIT_DIR"] = str(bare_repository)
        variables["GIT_OBJECT_DIRECTORY"] = str(fetched_objects)
        short_id = commit[: git.SHORT_ID_DIGITS]
        advice = f"submodule {path} lacks commit {short_id}. Run `git -C {path} fetch origin {commit}` first"
        _fetch(submodule, ["--depth=1", "origin", commit], advice, variables)

        object_store = self._divert(submodule)
        with (object_store / "info/alternates").open("ab") as alternates:
            alternates.write(os.fsencode(fetched_objects) + b"\n")

    def get_files(self, repository: Path, commit: str, wanted: set[str]) -> None:
        """Fetches those of a commit's files that a partial clone lacks. `wanted` holds their object ids.

        Left to itself, git would fetch each file with a request of its own.
        """
        if not wanted:
            return
        remote = _promisor_of(repository)
        if not remote:
            return

        listing = git.text(repository, "rev-list", "--objects", "--no-walk", "--missing=print", commit)
        absent = [line.removeprefix("?") for line in listing.splitlines() if line.startswith("?")]
        missing = wanted.intersection(absent)
        if missing:
            advice = f"this partial clone lacks {len(missing)} of the parent's files. Clone it without a filter"
            self._divert(repository)
            _fetch(repository, ["--filter=blob:none", "--stdin", remote], advice, {}, stdin="\n".join(missing))

    def _divert(self, repository: Path) -> Path:
        """Gives a repository an object store of ours, unless it has one already, and returns that store."""
        if repository not in git.diverted:
            users_objects = repository / git.text(repository, "rev-parse", "--git-path", "objects")
            object_store = Path(tempfile.mkdtemp(dir=self._scratch))
            (object_store / "info").mkdir()
            (object_store / "info/alternates").write_bytes(os.fsencode(users_objects.resolve()) + b"\n")
            git.diverted[repository] = str(object_store)
        return Path(git.diverted[repository])


@contextlib.contextmanager
def fetching(repository: Path, scratch: Path) -> Iterator[Fetcher]:
    """Yields a fetcher that stores objects in `scratch`. On exit, git forgets the stores that the fetcher made."""
    fetcher = Fetcher(scratch)
    earlier_diversions = dict(git.diverted)
    try:
        fetcher.divert_if_partial(repository)
        yield fetcher
    finally:
        git.diverted.clear()
        git.diverted.update(earlier_diversions)


def _connection_variables(repository: Path) -> dict[str, str]:
    """Returns the variables that give another repository this one's settings for reaching its remote."""
    settings = []
    for row in git.text(repository, "config", "--list", "-z").split("\0"):
        key, separator, value = row.partition("\n")
        if _CONNECTION_SETTING.fullmatch(key):
            settings.append((key, value if separator else "true"))  # To git, a key without a value means true.

    # The user's and the system's settings are in that list already, so git must not read them a second time.
    variables = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def _fetch(repository: Path, arguments: list[str], advice: str, variables: dict[str, str], stdin: str = "") -> None:
    """Runs `git fetch` without asking for a password. If it fails, the error begins with `advice`."""
    # Without negotiation, the remote does not assume that we have all that our commits hold.
    settings = ("-c", "fetch.negotiationAlgorithm=noop", "-c", "fetch.writeCommitGraph=false")
    command = (*settings, "fetch", *_FETCH_OPTIONS, *arguments)
    try:
        git.run(repository, *command, stdin=stdin.encode(), env=variables | {"GIT_TERMINAL_PROMPT": "0"})
    except git.GitError as error:
        gits_message = str(error).partition(": ")[2]
        cause = without_logins(gits_message.partition("\n")[0])
        raise CannotRun(f"{advice}, or let git keep its credentials. Our own fetch failed: {cause}") from None


def _promisor_of(repository: Path) -> str | None:
    """Returns the name of the remote that supplies a partial clone's missing objects, or None for any other clone."""
    pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$"
    try:
        settings = git.text(repository, "config", "--get-regexp", pattern).splitlines()
    except git.GitError:
        return None
    key, value = settings[0].split(" ", 1)
    if key.startswith("remote."):
        return key.removeprefix("remote.").removesuffix(".promisor")
    return value
