"""Reads the first-parent line from one commit to another, with the files that each commit changed."""

import re
from dataclasses import dataclass
from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.history import Commit
from pytest_maremark.record.text import clip
from pytest_maremark.source.trees import git

# The most commits that may follow the oldest one. All of them are kept in memory, and are listed in history.json.
MAX_COMMITS = 100_000
# The most characters of a commit's subject that a history stores and shows.
_MAX_SUBJECT_LENGTH = 200
# The most characters of a malformed range that an error message repeats.
_MAX_QUOTED_LENGTH = 100

_LOG_OPTIONS = ("--first-parent", "-m", "--name-only", "--no-renames", "--no-show-signature", "--decorate=short", "-z")
# An entry of the log begins with two NULs. Single NULs part its SHA, its refs, its subject and each changed path.
_LOG_FORMAT = "--format=%x00%x00%H%x00%D %x00%s "
_START_OF_ENTRY = r"\0\0(?=[0-9a-f]{40,64}\0)"


@dataclass
class CommitRange:
    """The commits of a history, the oldest first."""

    commits: list[Commit]
    paths: list[set[str]]
    """For each commit, the files in which it differs from its first parent."""

    @property
    def last(self) -> int:
        """The index of the newest commit."""
        return len(self.commits) - 1

    def sha(self, index: int) -> str:
        return self.commits[index].commit


def read_commit_range(root: Path, span: str) -> CommitRange:
    """Returns the commits that `span` names as OLD..NEW, with both ends."""
    oldest, newest = _resolve_ends(root, span)
    only_the_oldest = ["--max-count=1", oldest]
    # git is asked for one commit too many, so that a range over the limit can be told from one at the limit.
    all_later_ones = [f"--max-count={MAX_COMMITS + 1}", "--reverse", f"{oldest}..{newest}"]

    commit_range = CommitRange(commits=[], paths=[])
    for revisions in (only_the_oldest, all_later_ones):
        log = git.text(root, "log", *_LOG_OPTIONS, _LOG_FORMAT, *revisions, "--")
        for entry in re.split(_START_OF_ENTRY, log)[1:]:
            commit, changed_paths = _parse_entry(entry)
            commit_range.commits.append(commit)
            commit_range.paths.append(changed_paths)
    if commit_range.last > MAX_COMMITS:
        raise MaremarkError(f"{span} has more than {MAX_COMMITS:,} commits")
    return commit_range


def _resolve_ends(root: Path, span: str) -> tuple[str, str]:
    """Returns the SHAs of the oldest and the newest commit. As in git, NEW may be left out, and is then HEAD."""
    old, dots, new = span.partition("..")
    has_three_dots = new.startswith(".")
    if not dots or not old or has_three_dots:
        raise MaremarkError(f"--maremark-history takes OLD..NEW, such as v1.0..HEAD; got {span[:_MAX_QUOTED_LENGTH]!r}")
    new = new or "HEAD"
    oldest = git.require_commit(root, old)
    newest = git.require_commit(root, new)
    if oldest == newest:
        raise MaremarkError(f"{old!r} and {new!r} are the same commit")
    if oldest != git.merge_base_of(root, oldest, newest):
        raise MaremarkError(f"{old!r} is not an ancestor of {new!r}; the older commit comes first")
    return oldest, newest


def _parse_entry(entry: str) -> tuple[Commit, set[str]]:
    """Returns the commit that one entry of the log describes, and the paths that it changed."""
    sha, refs, subject, *paths = entry.split("\0")
    tags = [clip(tag) for tag in re.findall(r"tag: ([^\s,]+)", refs)]
    commit = Commit(commit=sha, subject=clip(subject.strip(), _MAX_SUBJECT_LENGTH), tags=tags)
    # git puts a line break before the first path, and a NUL after the last.
    changed_paths = {path.removeprefix("\n") for path in paths}
    changed_paths.discard("")
    return commit, changed_paths
