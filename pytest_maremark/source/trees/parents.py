"""Finds the parent: the commit that a patch is judged against.

With `--maremark-against=auto`, the CI event names a revision. That is the target of a pull or merge request, or the
commit before a push. Where CI names none, the default branch serves.
"""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_maremark.errors import MaremarkError

from . import git

# The names of the events of GitHub and GitLab that come with a proposed change begin with these.
_EVENTS_WITH_A_CHANGE = ("pull_request", "merge_", "external_pull_request", "issue_comment")


def find_parent(root: Path, revision: str, environment: Mapping[str, str]) -> str:
    """Returns the commit at which the working tree branched off from `revision`, which may be `auto`."""
    if revision == "auto":
        revision = _on_github(root, environment) or _on_gitlab(root, environment) or _default_branch(root)
    return git.merge_base(root, revision)


def is_without_a_change(environment: Mapping[str, str]) -> bool:
    """Returns whether CI may have started for something other than a change, such as a schedule, a button or a tag."""
    event_name = environment.get("GITHUB_EVENT_NAME") or environment.get("CI_PIPELINE_SOURCE")
    if not event_name:
        return False
    return not event_name.startswith(_EVENTS_WITH_A_CHANGE)


def _on_github(root: Path, environment: Mapping[str, str]) -> str | None:
    """Returns the revision that GitHub's event is to be judged against, or None if there is no event or it has none."""
    event_name = environment.get("GITHUB_EVENT_NAME")
    if not event_name:
        return None
    event = _read_github_event(environment)
    default_branch = event.get("repository", {}).get("default_branch")

    if event_name == "merge_group" and "merge_group" in event:
        return str(event["merge_group"]["base_sha"])
    if event_name.startswith("pull_request"):
        return _base_of_pull_request(root, event.get("pull_request", {}), environment)
    if event_name == "push":
        reference = str(event.get("ref") or environment.get("GITHUB_REF", ""))
        return _base_of_push(root, _commit_before(root, event), reference.removeprefix("refs/heads/"), default_branch)
    return _revision_of_branch(root, default_branch)


def _commit_before(root: Path, push: dict[str, Any]) -> str | None:
    """Returns the commit that a push on GitHub has replaced, or else the one that it builds on.

    After a forced push, no branch leads to the former, so a clone lacks it. The event still lists the new commits.
    """
    before: str | None = push.get("before")
    if not (before and push.get("forced") and "commits" in push) or git.commit_of(root, before):
        return before
    pushed = {commit["id"] for commit in push["commits"]}
    newest_first = git.text(root, "rev-list", "--first-parent", f"--max-count={len(pushed) + 1}", "HEAD").split()
    for commit in newest_first:
        if commit not in pushed:
            return commit
    return before


def _read_github_event(environment: Mapping[str, str]) -> dict[str, Any]:
    path = environment.get("GITHUB_EVENT_PATH")
    if not path:
        return {}
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise MaremarkError(f"{path}: GitHub's event cannot be read: {error}") from None


def _base_of_pull_request(root: Path, request: dict[str, Any], environment: Mapping[str, str]) -> str | None:
    parents = git.parents(root, "HEAD")
    base = request.get("base", {})
    head_commit = request.get("head", {}).get("sha")

    # GitHub's own merge is with the base branch as it is now, which may be later than the event says.
    if len(parents) == 2:
        merged_into, merged = parents
        if head_commit:
            is_githubs_merge = merged == head_commit
        else:
            is_githubs_merge = environment.get("GITHUB_REF", "").endswith("/merge")
        if is_githubs_merge:
            return merged_into

    base_branch = base.get("ref") or environment.get("GITHUB_BASE_REF")
    return _revision_of_branch(root, base_branch, base.get("sha"))


def _on_gitlab(root: Path, environment: Mapping[str, str]) -> str | None:
    """Returns the revision that GitLab's pipeline is to be judged against, or None if its variables name none."""
    event_type = environment.get("CI_MERGE_REQUEST_EVENT_TYPE")
    target_commit = environment.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
    if event_type in ("merged_result", "merge_train") or target_commit:
        parents = git.parents(root, "HEAD")
        if len(parents) == 2:
            merged_into, merged = parents
            source_commit = environment.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "")
            if source_commit in ("", merged):
                # In a train, the first parent also holds the requests that are ahead of this one.
                return merged_into
        if target_commit:
            return target_commit

    fork_point = environment.get("CI_MERGE_REQUEST_DIFF_BASE_SHA")
    if fork_point:
        return fork_point

    return _base_of_push(
        root,
        before=environment.get("CI_COMMIT_BEFORE_SHA"),
        branch=environment.get("CI_COMMIT_BRANCH"),
        default_branch=environment.get("CI_DEFAULT_BRANCH"),
    )


def _base_of_push(root: Path, before: str | None, branch: str | None, default_branch: str | None) -> str | None:
    """Returns the commit before a push to the default branch, and the default branch for a push to any other.

    A side branch is judged as a whole, or its second push would hide a break in its first.
    """
    is_side_branch = bool(branch) and default_branch not in (None, branch)
    # Where there is no earlier commit, as for a new branch, CI gives an id of zeros.
    if before and before.strip("0") and not is_side_branch:
        return before
    return _revision_of_branch(root, default_branch)


def _revision_of_branch(root: Path, branch: str | None, commit: str | None = None) -> str | None:
    """Returns the first that git knows of the remote branch, the commit at which CI saw it, and the local branch.

    If git knows none of them, the result is the name that the error should tell the user to fetch.
    """
    if branch and git.commit_of(root, f"refs/remotes/origin/{branch}"):
        return f"refs/remotes/origin/{branch}"
    if commit and git.commit_of(root, commit):
        return commit
    if branch and git.commit_of(root, f"refs/heads/{branch}"):
        return f"refs/heads/{branch}"

    if commit:
        return commit
    return f"origin/{branch}" if branch else None


def _default_branch(root: Path) -> str:
    """Returns the first of the usual default branches that git knows. A remote's comes before a local one."""
    names = ["HEAD", "main", "master", "trunk"]
    with contextlib.suppress(git.GitError):
        names.append(git.text(root, "config", "init.defaultBranch"))
    for namespace in ("remotes/origin", "remotes/upstream", "heads"):
        for name in names:
            reference = f"refs/{namespace}/{name}"
            if git.commit_of(root, reference):
                return reference
    raise MaremarkError("--maremark-against=auto finds no default branch here; fetch it, or name the branch")
