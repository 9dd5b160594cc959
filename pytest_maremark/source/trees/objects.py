"""Fetching what a partial or shallow clone lacks: at once, and into a folder of ours."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pytest_maremark.errors import CannotRun
from pytest_maremark.record.text import without_logins

from . import git

_QUIETLY = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no")
_FOR_A_FETCH = re.compile(r"(http|credential|url|protocol|ssh)\..*|remote\.origin\.(url|proxy)|core\.(ssh|askpass).*")


class Fetcher:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def watch(self, repository: Path) -> None:
        """git fetches a missing tree by itself, whenever it is asked about one."""
        if _promisor_of(repository):
            self._divert(repository)

    def get_commit(self, submodule: Path, commit: str, path: str) -> None:
        """In a repository of ours, since git would note in the submodule's own that it lacks the commit's history."""
        self.watch(submodule)
        if git.commit_of(submodule, commit):
            return
        own = Path(tempfile.mkdtemp(dir=self._scratch))
        git.run(own, "init", "--quiet", "--bare", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
        listed = (line.partition("\n") for line in git.text(submodule, "config", "--list", "-z").split("\0"))
        kept = [(key, value if has else "true") for key, has, value in listed if _FOR_A_FETCH.fullmatch(key)]
        variables = {
            "GIT_DIR": str(own),
            "GIT_OBJECT_DIRECTORY": str(own / "objects"),
            "GIT_CONFIG_COUNT": str(len(kept)),
        }
        for number, (key, value) in enumerate(kept):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}  # they are among those
        advice = f"submodule {path} lacks commit {commit[:12]}. Run `git -C {path} fetch origin {commit}` first"
        _fetch(submodule, ["--depth=1", "origin", commit], advice, variables)
        with (self._divert(submodule) / "info/alternates").open("ab") as alternates:
            alternates.write(os.fsencode(own / "objects") + b"\n")

    def get_files(self, repository: Path, commit: str, wanted: set[str]) -> None:
        """By their object ids. Left to itself, git would fetch each on its own."""
        if wanted and (remote := _promisor_of(repository)):
            listed = git.text(repository, "rev-list", "--objects", "--no-walk", "--missing=print", commit).splitlines()
            if missing := wanted.intersection(line[1:] for line in listed if line.startswith("?")):
                advice = f"this partial clone lacks {len(missing)} of the parent's files. Clone it without a filter"
                self._divert(repository)
                _fetch(repository, ["--filter=blob:none", "--stdin", remote], advice, {}, "\n".join(missing))

    def _divert(self, repository: Path) -> Path:
        if repository not in git.diverted:
            objects = repository / git.text(repository, "rev-parse", "--git-path", "objects")
            own = Path(tempfile.mkdtemp(dir=self._scratch))
            (own / "info").mkdir()
            (own / "info/alternates").write_bytes(os.fsencode(objects.resolve()) + b"\n")
            git.diverted[repository] = str(own)
        return Path(git.diverted[repository])


def _fetch(repository: Path, arguments: list[str], advice: str, variables: dict[str, str], stdin: str = "") -> None:
    # Without negotiation, the remote does not assume that we have all that our commits hold.
    settings = ("-c", "fetch.negotiationAlgorithm=noop", "-c", "fetch.writeCommitGraph=false")
    command = (*settings, "fetch", *_QUIETLY, *arguments)
    try:
        git.run(repository, *command, stdin=stdin.encode(), env=variables | {"GIT_TERMINAL_PROMPT": "0"})
    except git.GitError as error:
        cause = without_logins(str(error).partition(": ")[2].partition("\n")[0])
        raise CannotRun(f"{advice}, or let git keep its credentials. Our own fetch failed: {cause}") from None


@contextlib.contextmanager
def fetching(repository: Path, scratch: Path) -> Iterator[Fetcher]:
    fetcher, earlier = Fetcher(scratch), dict(git.diverted)
    try:
        fetcher.watch(repository)
        yield fetcher
    finally:
        git.diverted.clear()
        git.diverted.update(earlier)


def _promisor_of(repository: Path) -> str | None:
    with contextlib.suppress(git.GitError):
        pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$"
        key, value = git.text(repository, "config", "--get-regexp", pattern).splitlines()[0].split(" ", 1)
        return key.removeprefix("remote.").removesuffix(".promisor") if key.startswith("remote.") else value
    return None
