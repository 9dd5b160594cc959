"""`--maremark-against=auto`: the commit that a CI event is to be judged against."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_maremark.errors import MaremarkError

from . import git


def find_parent(root: Path, revision: str, environment: Mapping[str, str]) -> str:
    if revision == "auto":
        revision = _on_github(root, environment) or _on_gitlab(root, environment) or _default_branch(root)
    return git.merge_base(root, revision)


def is_without_a_change(environment: Mapping[str, str]) -> bool:
    """Whether CI may have started for something else than a change, such as a schedule, a button or a tag."""
    event = environment.get("GITHUB_EVENT_NAME") or environment.get("CI_PIPELINE_SOURCE")
    return bool(event) and not str(event).startswith(
        ("pull_request", "merge_", "external_pull_request", "issue_comment")
    )


def _on_github(root: Path, environment: Mapping[str, str]) -> str | None:
    if not (name := environment.get("GITHUB_EVENT_NAME")):
        return None
    event: dict[str, Any] = {}
    if path := environment.get("GITHUB_EVENT_PATH"):
        try:
            event = dict(json.loads(Path(path).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise MaremarkError(f"{path}: GitHub's event cannot be read: {error}") from None
    default = event.get("repository", {}).get("default_branch")
    if name == "merge_group" and "merge_group" in event:
        return str(event["merge_group"]["base_sha"])
    if name.startswith("pull_request"):
        request, parents = event.get("pull_request", {}), git.parents(root, "HEAD")
        base, head = request.get("base", {}), request.get("head", {}).get("sha")
        # GitHub's own merge is with the base as it is now, which may be later than the event says.
        if len(parents) == 2 and (
            parents[1] == head or (not head and environment.get("GITHUB_REF", "").endswith("/merge"))
        ):
            return parents[0]
        return _branch(root, base.get("ref") or environment.get("GITHUB_BASE_REF"), base.get("sha"))
    if name == "push":
        branch = str(event.get("ref") or environment.get("GITHUB_REF", "")).removeprefix("refs/heads/")
        return _of_push(root, event.get("before"), branch, default)
    return _branch(root, default) if default else None


def _on_gitlab(root: Path, environment: Mapping[str, str]) -> str | None:
    kind, target = (environment.get(f"CI_MERGE_REQUEST_{name}") for name in ("EVENT_TYPE", "TARGET_BRANCH_SHA"))
    if kind in ("merged_result", "merge_train") or target:
        # In a train, the first parent also holds the requests that are ahead of this one.
        parents = git.parents(root, "HEAD")
        is_merge = len(parents) == 2 and environment.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "") in ("", parents[1])
        if is_merge or target:
            return parents[0] if is_merge else target
    if fork_point := environment.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
        return fork_point
    if "CI_COMMIT_BEFORE_SHA" in environment or "CI_DEFAULT_BRANCH" in environment:
        before, branch, default = map(
            environment.get, ("CI_COMMIT_BEFORE_SHA", "CI_COMMIT_BRANCH", "CI_DEFAULT_BRANCH")
        )
        return _of_push(root, before, branch, default)
    return None


def _of_push(root: Path, before: str | None, branch: str | None, default: str | None) -> str | None:
    """A side branch is judged as a whole, or its second push would hide a break in its first."""
    if before and before.strip("0") and (not branch or default in (None, branch)):
        return before
    return _branch(root, default) if default else None


def _branch(root: Path, name: str | None, otherwise: str | None = None) -> str | None:
    candidates = (f"refs/remotes/origin/{name}", otherwise, f"refs/heads/{name}") if name else (otherwise,)
    known = (one for one in candidates if one and git.commit_of(root, one))
    return next(known, otherwise or (name and f"origin/{name}"))


def _default_branch(root: Path) -> str:
    names = ["HEAD", "main", "master", "trunk"]
    with contextlib.suppress(git.GitError):
        names.append(git.text(root, "config", "init.defaultBranch"))
    for place in ("remotes/origin", "remotes/upstream", "heads"):
        for name in names:
            if git.commit_of(root, f"refs/{place}/{name}"):
                return f"refs/{place}/{name}"
    raise MaremarkError("--maremark-against=auto finds no default branch here; fetch it, or name the branch")
