"""`--maremark-against=auto`, in repositories as each CI event leaves them."""

import json

import pytest

from pytest_maremark.errors import MaremarkError
from pytest_maremark.source.trees.parents import find_parent


@pytest.fixture
def commits(project):
    """`main` went on after `work` left it. `merge` joins them, as a CI service does."""
    found = {"fork": project.commit(subject="fork")}
    project.git("checkout", "-qb", "work")
    found |= {"first": project.commit(subject="first"), "head": project.commit(subject="head")}
    project.git("checkout", "-q", "main")
    found["main"] = project.commit(subject="main")
    project.git("update-ref", "refs/remotes/origin/main", "main")
    project.git("checkout", "-q", "--detach")
    project.git("merge", "-q", "--no-ff", "work", "-m", "merge")
    return found | {"merge": project.git("rev-parse", "HEAD"), "none": "0" * 40}


REQUEST = '{"pull_request": {"base": {"ref": "main", "sha": "$fork"}, "head": {"sha": "$head"}}}'
PUSH = '{"ref": "refs/heads/%s", "before": "$%s", "repository": {"default_branch": "main"}}'
FORCED = '{"before": "%s", "forced": true, "commits": [{"id": "$first"}, {"id": "$head"}]}'
MERGE_REQUEST = '{"CI_MERGE_REQUEST_DIFF_BASE_SHA": "$fork", "CI_MERGE_REQUEST_EVENT_TYPE": "%s"}'
GITLAB_PUSH = '{"CI_COMMIT_BEFORE_SHA": "$%s", "CI_COMMIT_BRANCH": "%s", "CI_DEFAULT_BRANCH": "main"}'
EVENTS = [
    ("pull_request", REQUEST, "merge", "main"),
    ("pull_request", REQUEST, "head", "fork"),
    ("merge_group", '{"merge_group": {"base_sha": "$main"}}', "merge", "main"),
    ("push", PUSH % ("main", "fork"), "merge", "fork"),
    ("push", PUSH % ("work", "first"), "head", "fork"),
    ("push", PUSH % ("work", "none"), "head", "fork"),
    ("push", FORCED % ("1" * 40), "head", "fork"),
    ("", MERGE_REQUEST % "detached", "head", "fork"),
    ("", MERGE_REQUEST % "merged_result", "merge", "main"),
    ("", MERGE_REQUEST % "merge_train", "merge", "main"),
    ("", GITLAB_PUSH % ("fork", "main"), "merge", "fork"),
    ("", GITLAB_PUSH % ("none", "work"), "head", "fork"),
    ("", "{}", "head", "fork"),
]


@pytest.mark.parametrize(("name", "payload", "head", "parent"), EVENTS)
def test_each_event_has_its_parent(project, commits, name, payload, head, parent):
    for label, sha in commits.items():
        payload = payload.replace(f"${label}", sha)
    (event := project.outputs / "event.json").write_text(payload)
    environment = {"GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(event)} if name else json.loads(payload)
    project.git("checkout", "-q", commits[head])
    assert find_parent(project.path, "auto", environment) == commits[parent]


def test_without_a_default_branch_it_says_so(project):
    project.git("checkout", "-qb", "work")
    project.commit()
    with pytest.raises(MaremarkError, match="no default branch"):
        find_parent(project.path, "auto", {})
