"""The GitHub Action's steps, and the manual's CI recipes, against local repositories."""

import base64
import json
import os
import re
import shutil
import subprocess

import pytest
import yaml

from tests.test_docs import ROOT, blocks

pytestmark = pytest.mark.usefixtures("lean_project")

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
WORKFLOWS = [text for text in blocks("yaml") if "runs-on" in text]


def test_the_steps_judge_a_pull_request_in_a_shallow_clone(project, tmp_path):
    project.configure("maremark_explain = off\nmaremark_rerun_budget = 0.000000001")
    base = project.commit(
        {"test_a.py": "import lib\ndef test_a(): assert lib.X\ndef test_b(): assert 0", "lib.py": "X = 1"}
    )
    project.git("checkout", "-qb", "work")
    head = project.commit({"lib.py": "X = 0"})
    project.git("checkout", "-qb", "merge", "main")
    project.git("merge", "-q", "--no-ff", "work", "-m", "merge")
    project.git("clone", "-q", "--depth=1", project.path.as_uri(), tmp_path / "clone")
    project.path = tmp_path / "clone"
    event = {"pull_request": {"base": {"ref": "main", "sha": base}, "head": {"sha": head}}}
    (tmp_path / "event").write_text(json.dumps(event))
    values = {f"inputs.{name}": one["default"] for name, one in ACTION["inputs"].items()}
    values |= {"inputs.token": "", "inputs.arguments": "-k 'not test_b'"}
    runner = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_EVENT_NAME": "pull_request",
        "GITHUB_EVENT_PATH": str(tmp_path / "event"),
    }
    runner |= {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "GITHUB_OUTPUT": str(tmp_path / "output")}
    runner |= {"GITHUB_ACTION_PATH": str(ROOT), "RUNNER_TEMP": str(tmp_path)}
    codes = []
    for step in (step for step in ACTION["runs"]["steps"] if "run" in step):
        own = {
            name: re.sub(r"\$\{\{ (\S+) \}\}", lambda m: values[m[1]], text)
            for name, text in step.get("env", {}).items()
        }
        codes.append(project.shell(f"exec >> '{tmp_path}/log'\n{step['run']}", runner | own))
    assert codes == [0, 1, 0]
    assert (tmp_path / "summary").read_text().strip().startswith("## REJECT: 1 of 1 check failed")
    assert (tmp_path / "output").read_text() == "decision=reject\n"
    assert "::error file=test_a.py,line=2," in (tmp_path / "log").read_text()
    assert {"parent.jsonl", "patch.jsonl", "decision.json", "report.html"} < {
        p.name for p in tmp_path.glob("maremark/*")
    }


def test_the_last_job_of_the_shards_always_runs_and_fails_on_a_missing_shard(project):
    jobs = next(yaml.safe_load(text)["jobs"] for text in WORKFLOWS if "shard" in text)
    assert jobs["gate"]["if"] == "always()"
    project.commit({"test_a.py": "def test_a(): pass", "test_b.py": "def test_b(): pass"})
    project.write({"lib.py": "X = 1"})
    assert project.pytest("--maremark-against=auto", "--maremark-shard=1/2", "--maremark-out=shards/shard-1").code == 0
    assert project.shell(jobs["gate"]["steps"][-1]["run"], {}) == 12


def test_the_gitlab_recipe_judges_a_merge_request(project):
    (job,) = next(yaml.safe_load(text) for text in blocks("yaml") if "GIT_DEPTH" in text).values()
    project.configure("maremark_seeds = 1\nmaremark_explain = off")
    base = project.commit({"test_a.py": "import lib\ndef test_a(maremark_seed): assert lib.X", "lib.py": "X = 1"})
    project.commit({"lib.py": "X = 0"})
    assert project.shell("\n".join(job["script"][1:]), {"CI_MERGE_REQUEST_DIFF_BASE_SHA": base}) == 1
    assert {"parent.jsonl", "patch.jsonl", "report.html", "junit.xml"} < {p.name for p in project.path.glob("gate/*")}


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_action_and_the_workflows_pass_actionlint(project):
    # actionlint reads an action's inputs where a workflow uses it, but its steps only as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    texts = [yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})]
    texts += [re.sub(r"uses: \S+/pytest-maremark@\S+", "uses: ./", text) for text in WORKFLOWS]
    texts += [path.read_text(encoding="utf-8") for path in ROOT.glob(".github/workflows/*")]
    project.write({f".github/workflows/{number}.yml": text for number, text in enumerate(texts)})
    shutil.copy(ROOT / "action.yml", project.path)
    assert subprocess.run(["actionlint"], cwd=project.path, check=False).returncode == 0


def test_the_gitlab_recipe_passes_on_a_schedule_and_a_request_without_a_patch_does_not(project):
    (job,) = next(yaml.safe_load(text) for text in blocks("yaml") if "GIT_DEPTH" in text).values()
    project.commit({"test_a.py": "def test_a(): pass"})
    variables = {"CI_COMMIT_BRANCH": "main", "CI_DEFAULT_BRANCH": "main", "CI_COMMIT_BEFORE_SHA": "0" * 40}
    script = "\n".join(job["script"][1:])
    assert project.shell(script, variables | {"CI_PIPELINE_SOURCE": "merge_request_event"}) == 4
    assert project.shell(script, variables | {"CI_PIPELINE_SOURCE": "schedule"}) == 0


def test_the_history_is_fetched_with_the_token_where_the_checkout_kept_none(project, tmp_path):
    project.commit()
    project.commit()
    project.git("clone", "-q", "--depth=1", project.path.as_uri(), clone := tmp_path / "clone")
    project.path, script = clone, f"exec > {tmp_path}/log\n{ACTION['runs']['steps'][0]['run']}"
    # It stands for a server that answers only to the right header.
    header = f"AUTHORIZATION: basic {base64.b64encode(b'x-access-token:right').decode()}"
    project.git("config", "remote.origin.uploadpack", f'test "$GIT_CONFIG_VALUE_1" = "{header}" && git upload-pack')
    runner = {"GITHUB_ACTION_PATH": str(ROOT), "RUNNER_TEMP": str(tmp_path)}
    assert project.shell(script, runner | {"MAREMARK_TOKEN": "wrong"}) == 1
    assert "fetch-depth: 0" in (tmp_path / "log").read_text()
    assert project.shell(script, runner | {"MAREMARK_TOKEN": "right"}) == 0
    assert project.git("rev-list", "--count", "HEAD") == "2"
    assert "extraheader" not in (clone / ".git/config").read_text()


STAND_IN = '#!/bin/sh\necho "$0 in $(git rev-parse --is-inside-work-tree)"'


def judge_with_stand_ins(project, tmp_path, programs, variables):
    """Runs the step that judges, with no Python on PATH. Its `pytest` only says where it lies, and if git answers."""
    project.write({programs / "python": "#!/bin/sh", programs / "pytest": STAND_IN, programs / "maremark": STAND_IN})
    for program in [*programs.iterdir(), *tmp_path.glob("tools/*")]:
        program.chmod(0o755)
    path = os.pathsep.join([str(tmp_path / "tools"), os.path.dirname(shutil.which("git")), os.defpath])
    variables = {"PATH": path, "HOME": str(tmp_path), "RUNNER_TEMP": str(tmp_path), **variables}
    (project.path / "member").mkdir()
    command = ["bash", ROOT / "action/steps.sh", "judge"]
    return subprocess.run(command, cwd=project.path / "member", env=variables, capture_output=True, text=True).stdout


@pytest.mark.parametrize("tool", ["uv", "Poetry"])
def test_an_environment_that_is_not_active_is_found(project, real_starts, tmp_path, tool):
    environment = project.path / ".venv"
    if tool == "Poetry":
        environment = tmp_path / "in a cache"
        project.write({tmp_path / "tools/poetry": f"#!/bin/sh\necho '{environment}'"})
    assert judge_with_stand_ins(project, tmp_path, environment / "bin", {}) == f"{environment}/bin/pytest in true\n"


def test_without_an_environment_the_step_says_what_to_do(project, real_starts, tmp_path):
    assert "::error::pytest-maremark is not on PATH" in judge_with_stand_ins(project, tmp_path, tmp_path / "bin", {})


def test_a_checkout_of_another_owner_is_trusted_without_changing_any_settings(project, real_starts, tmp_path):
    output = judge_with_stand_ins(project, tmp_path, tmp_path / "tools", {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})
    assert (output.endswith("pytest in true\n"), (tmp_path / ".gitconfig").exists()) == (True, False)
