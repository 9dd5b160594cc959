"""The gate without Linux's means: on two drives, without `fork`, and with audit hooks in place of seccomp."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pytest_maremark.effects import program
from pytest_maremark.effects.permits import CONFINED
from pytest_maremark.effects.runs import Runs
from tests.costs.conftest import AMPLE, FAKE_CLOCK, costs_in, only
from tests.projects import NO_TESTS
from tests.shortcuts import ask_the_parent_only_once

only_on_windows = pytest.mark.skipif(sys.platform != "win32", reason="it is about Windows")
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")

USUAL_TEMPORARY_FOLDER = tempfile.gettempdir()
TWO_DRIVES = """
    import os
    real_relpath = os.path.relpath
    def relpath(path, start="."):
        if (os.environ["TMPDIR"] in str(path)) != (os.environ["TMPDIR"] in str(start)):
            raise ValueError("they are on two drives")
        return real_relpath(path, start)
    os.path.relpath = relpath
"""


def weigh(project, metrics, files, edits, *options):
    project.costs = AMPLE
    project.commit({"conftest.py": FAKE_CLOCK, **files})
    for edit in edits:
        project.edit(*edit)
    return project.against(only(*metrics), *options)


def test_the_checkout_and_the_temporary_folder_may_lie_on_two_drives(project, monkeypatch):
    if project.path.drive == Path(USUAL_TEMPORARY_FOLDER).drive:
        project.add_to_setup(TWO_DRIVES)
    else:
        monkeypatch.setenv("TMPDIR", USUAL_TEMPORARY_FOLDER)
    project.commit({"lib.py": "SIZE = 1", "test_a.py": "import lib\ndef test_a(): assert lib.SIZE"})
    project.edit("lib.py", "1", "2")
    with tempfile.TemporaryDirectory(dir=os.environ["TMPDIR"]) as folder:
        result = project.against(f"--maremark-decision={folder}/decision.json")
    assert (result.code, "1 test passes" in result.output) == (0, True)


def test_an_isolated_implementation_is_timed_in_a_spawned_process(project):
    project.add_to_setup("from pytest_maremark import system\nsystem.CAN_FORK = False")
    tests = """
        from pytest_maremark import isolated
        def test_a(bench): bench.compare({"here": len, "apart": isolated(len)}, "text")
    """
    project.commit({"test_a.py": tests})
    result = project.record(env={"PYTHONHASHSEED": "0"})
    timed = {line["implementation"] for line in result.lines("observation")}
    assert (result.code, timed) == (0, {"here", "apart"})


WITH_EFFECTS = """
    import contextlib, ctypes, os, socket, sqlite3, subprocess, tempfile
    KEPT, OPEN_FILE, DATABASE = [], tempfile.TemporaryFile(), sqlite3.connect(":memory:")
    def remember(item): return item
    def dedupe(items):
        spend(len(items))
        if len(items) > 50:  # which no test has
            for effect in EFFECTS:
                with contextlib.suppress(Exception): effect()
    EFFECTS = [
        lambda: open({folder!r} + "/new", "w"),
        lambda: os.remove({folder!r} + "/old"),
        lambda: sqlite3.connect({folder!r} + "/db").execute("create table t (a)"),
        lambda: DATABASE.execute("attach ? as other", [{folder!r} + "/db"]),
        lambda: sqlite3.connect(":memory:").execute("vacuum into ?", [{folder!r} + "/db"]),
        lambda: socket.create_connection({address!r}),
        lambda: subprocess.run(["touch", {folder!r} + "/new"]),
        lambda: ctypes.CDLL(None).unlink({folder!r}.encode() + b"/old"),
        lambda: os.fork() or os._exit(0),
    ]
"""


@needs_fork
def test_growth_and_a_leak_are_found_under_audit_hooks_and_leave_no_trace(project, off_linux):
    folder = project.fresh()
    project.write({folder / "old": "as it was"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        library = WITH_EFFECTS.format(folder=str(folder), address=server.getsockname())
        tests = "import lib\ndef test_all(): lib.dedupe([1, 2]), lib.remember(1)"
        edits = [
            ("lib.py", "spend(len(items))", "spend(len(items) ** 2)"),
            ("lib.py", "return item", "KEPT.append(bytes(10_000 * item))"),
        ]
        result = weigh(project, ["growth", "leak"], {"lib.py": library, "test_a.py": tests}, edits)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert costs_in(result) == [("dedupe", "growth", "blocks"), ("remember", "leak", "blocks")]
    assert os.listdir(folder) == ["old"]


@needs_fork
def test_without_seccomp_no_call_is_kept_of_a_run_that_audit_hooks_have_not_confined(project):
    project.add_to_setup("from pytest_maremark.effects import seccomp\nseccomp.why_there_is_none = lambda *level: 'no'")
    tests = "import ctypes, lib\ndef test_f(): ctypes.CDLL(None).getpid(); lib.f([1])"
    files = {"lib.py": "def f(items): spend(len(items))", "test_a.py": tests}
    result = weigh(project, ["growth"], files, [("lib.py", "len(items)", "len(items) ** 2")], "--maremark-strict")
    assert (result.code, costs_in(result)) == (12, [])
    assert "Not weighed, since its tests have effects" in result.output


@only_on_windows
def test_an_async_test_is_weighed_and_what_is_left_out_is_named(project):
    library = "async def total(): spend(2000)"
    tests = "import asyncio, lib\ndef test_total(): asyncio.run(lib.total())"
    result = weigh(project, ["time", "growth"], {"lib.py": library, "test_a.py": tests}, [("lib.py", "2000", "5000")])
    assert costs_in(result) == [("total", "time", "blocks")]
    assert "Not weighed for growth, since Windows cannot fork" in result.output


@only_on_windows
def test_a_strict_gate_blocks_on_what_windows_leaves_out(project):
    files = {"lib.py": "def f(): spend(1)", "test_a.py": "import lib\ndef test_f(): lib.f()"}
    assert weigh(project, ["growth"], files, [("lib.py", "1", "2")], "--maremark-strict").code == 12


@only_on_windows
def test_a_child_with_a_clean_environment_runs_its_own_tree(project):
    tests = f"""
        import os, subprocess, sys, pytest
        CHECK = "import sys; sys.path.append({project.path.as_posix()!r}); import app; assert app.IS_RIGHT"
        CLEAN = {{"SYSTEMROOT": os.environ["SYSTEMROOT"]}}
        def test_clean(): subprocess.run([sys.executable, "-P", "-c", CHECK], env=CLEAN, check=True)
        def test_isolated(): subprocess.run([sys.executable, "-I", "-c", CHECK], check=True)
        def test_shell(): subprocess.run(f'"{{sys.executable}}" -P -c "{{CHECK}}"', shell=True, env=CLEAN, check=True)
    """
    project.commit({"app/__init__.py": "IS_RIGHT = True", "test_a.py": tests})
    project.edit("app/__init__.py", "True", "False")
    ask_the_parent_only_once(project)
    result = project.against()
    assert result.reasons() == dict.fromkeys(["test_clean", "test_isolated", "test_shell"], "regression")


@pytest.mark.skipif(sys.platform == "linux", reason="Linux forks its workers")
def test_the_gate_sees_that_a_spawned_process_may_run_the_patch(project):
    tests = "from pytest_maremark import isolated\nimport lib\n"
    tests += 'def test_a(bench): bench.compare({"apart": isolated(lib.size)}, "text")'
    project.commit({"lib.py": "def size(text): return 4", "test_a.py": tests})
    project.edit("lib.py", "return 4", "raise ValueError")
    result = project.against(NO_TESTS)
    assert list(result.reasons().values()) == ["invalid"]


@only_on_windows
def test_what_a_plugin_of_the_patch_sets_at_import_does_not_reach_the_parent(project):
    project.configure("addopts = -p early")
    project.commit({"early.py": "", "test_a.py": "import os\ndef test_a(): assert 'EARLY' not in os.environ"})
    project.write({"early.py": "import os\nos.environ['EARLY'] = '1'"})
    ask_the_parent_only_once(project)
    assert project.against().reasons() == {"test_a": "regression"}


CONNECTS_WITH_ASYNCIO = """
import asyncio, sys
try:
    asyncio.run(asyncio.open_connection("127.0.0.1", int(sys.argv[1])))
except PermissionError:
    print("refused")
"""


@only_on_windows
def test_a_confined_run_cannot_connect_through_asyncio(tmp_path):
    script = tmp_path / "connect.py"
    script.write_text(CONNECTS_WITH_ASYNCIO)
    with socket.create_server(("127.0.0.1", 0)) as server, Runs(tmp_path, tmp_path).begin(CONFINED, tmp_path) as run:
        run.permit.save_in(tmp_path)
        command = [sys.executable, "-c", program.START, tmp_path, script, str(server.getsockname()[1])]
        output = subprocess.check_output(command, input="", text=True)
    assert (output, [note.effect for note in run.refusals]) == ("refused\n", ["server"])
