"""The first-parent line from one commit to another, with the files that each commit changed."""

import re
from dataclasses import dataclass
from pathlib import Path

from pytest_maremark.errors import MaremarkError
from pytest_maremark.record.history import Commit
from pytest_maremark.record.text import clip
from pytest_maremark.source.trees import git

MAX_COMMITS = 100_000


@dataclass
class Line:
    commits: list[Commit]
    paths: list[set[str]]
    """Against its first parent."""

    def sha(self, index: int) -> str:
        return self.commits[index].commit


def read_line(root: Path, span: str) -> Line:
    old, dots, new = span.partition("..")
    if not (dots and old) or new.startswith("."):
        raise MaremarkError(f"--maremark-history takes OLD..NEW, such as v1.0..HEAD; got {span[:100]!r}")
    first, last = git.require_commit(root, old), git.require_commit(root, new or "HEAD")
    if first == last:
        raise MaremarkError(f"{old!r} and {new or 'HEAD'!r} are the same commit")
    if first != git.merge_base_of(root, first, last):
        raise MaremarkError(f"{old!r} is not an ancestor of {new or 'HEAD'!r}; the older commit comes first")
    line = Line([], [])
    for revisions in (["--max-count=1", first], [f"--max-count={MAX_COMMITS + 1}", "--reverse", f"{first}..{last}"]):
        shape = ["--first-parent", "-m", "--name-only", "--no-renames", "--no-show-signature", "--decorate=short", "-z"]
        log = git.text(root, "log", *shape, "--format=%x00%x00%H%x00%D %x00%s ", *revisions, "--")
        for entry in re.split(r"\0\0(?=[0-9a-f]{40,64}\0)", log)[1:]:
            sha, names, subject, *paths = entry.split("\0")
            tags = [clip(tag) for tag in re.findall(r"tag: ([^\s,]+)", names)]
            line.commits.append(Commit(commit=sha, subject=clip(subject.strip(), 200), tags=tags))
            line.paths.append({path.removeprefix("\n") for path in paths} - {""})
    if len(line.commits) > MAX_COMMITS + 1:
        raise MaremarkError(f"{span} has more than {MAX_COMMITS:,} commits")
    return line
