"""A hostile machine: nothing recorded is lost, and nothing ends as a false accept."""

import json
import os
import resource
import shutil
import signal

import pytest

from tests.projects import FAKE_CLOCK, NO_TESTS, QUICK, Project, wait_until

SUITE = {
    "pytest.ini": "[pytest]\npythonpath = .\nmaremark_seeds = 8",
    "conftest.py": FAKE_CLOCK,
    "lib.py": "TIME, BAD = 100, 0",
    "test_a.py": """
        import lib
        def test_speed(bench): bench(lambda: spend(lib.TIME))
        def test_seed(maremark_seed): assert maremark_seed != lib.BAD
    """,
}
BROKEN = {"lib.py": "TIME, BAD = 300, 8"}
REJECTED = {"test_speed": "slower", "test_seed": "regression"}


def test_sigkill_early_and_late_in_a_run(project, long_batches):
    project.commit(SUITE)
    project.write(BROKEN)
    before = project.untouched_state()
    for lines in (1, 24):
        folder = project.fresh()
        patch = folder / "patch.jsonl"
        with project.start("--maremark-against=main", f"--maremark-out={folder}", QUICK) as process:
            wait_until(lambda: patch.exists() and patch.read_bytes().count(b"\n") >= lines)  # noqa: B023
            written = patch.read_bytes()
            process.kill()
        assert patch.read_bytes().startswith(written)
        assert project.freeze(folder / "parent.jsonl", patch).code in (1, 12)
    assert project.against(NO_TESTS).reasons() == REJECTED
    assert project.untouched_state() == before
    assert not project.leftovers()


@pytest.mark.parametrize("mode", ["record", "against"])
def test_a_full_disk(project, mode):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    # Python leaves a cut-off file of bytecode, which breaks whichever worker next imports that module.
    no_bytecode = "import sys\nsys.dont_write_bytecode, sys.pycache_prefix = True, None"
    project.commit({**SUITE, "conftest.py": no_bytecode + FAKE_CLOCK})
    parent = project.record()
    project.write({"README": "harmless"})
    result = getattr(project, mode)(
        *["--maremark-all"] * (mode == "against"), preexec_fn=limit_files, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert result.code == 12
    assert "cannot be written" in result.output or "the run stopped early" in result.output
    assert "Traceback" not in result.output
    assert json.loads(result.record.read_bytes().splitlines()[0])["type"] == "run"
    assert project.freeze(parent, result).code == 12
    assert not project.leftovers()


@pytest.mark.parametrize("flag", ["--maremark", "--maremark-against=main"])
def test_a_folder_that_cannot_be_written(project, flag):
    project.commit(SUITE)
    project.write(BROKEN)
    # Permissions do not stop root, but this does.
    result = project.pytest(flag, "--maremark-out=lib.py/out")
    assert result.code == 4
    assert "cannot be written" in result.output
    assert "Traceback" not in result.output
    assert not project.leftovers()


def test_two_runs_at_once_in_an_odd_place_with_a_detached_head(project, long_batches):
    project.commit(SUITE)
    project.git("checkout", "-q", "--detach")
    project.write(BROKEN)
    moved = Project(project.pytester, project.path.with_name("mön projet 日本 $(x)"), project.outputs)
    moved.plugins, moved.plugin_folder = project.plugins, project.plugin_folder
    shutil.copytree(project.path, moved.path)
    (temporary := project.outputs / "tmp ü").mkdir()
    runs = [
        moved.start("--maremark-against=main", QUICK, *options, env={"TMPDIR": str(temporary)})
        for options in ([], ["--maremark-explain=off", NO_TESTS])
    ]
    for run in runs:
        assert "REJECT  2 of 2 checks" in run.communicate()[0]
        assert run.returncode == 1
    assert len(list(moved.path.glob(".maremark/*/decision.json"))) == 2
    assert len(moved.git("worktree", "list").splitlines()) == 1
    assert not list(temporary.glob("maremark-*"))


def test_without_git(project):
    project.commit(SUITE)
    no_git = {"PATH": os.fspath(project.outputs)}
    parent = project.record(env=no_git)
    project.write(BROKEN)
    assert project.freeze(parent, project.record(env=no_git)).reasons()["test_seed"] == "regression"
    refused = project.against(env=no_git)
    assert refused.code == 4
    assert "git cannot be run" in refused.output


def test_an_ascii_terminal(project):
    project.write({"conftest.py": FAKE_CLOCK, "test_a.py": "def test_日本(bench): bench(spend, 5)"})
    result = project.record(env={"PYTHONIOENCODING": "ascii"})
    assert result.code == 0
    assert result.output.isascii()
    assert result.statuses() == {"test_日本": "pass"}
