"""Runs that may have effects: how often they are made, under which locks, and what they leave."""

import os
from pathlib import Path

import pytest

from tests.costs.conftest import AMPLE, only
from tests.projects import FAKE_CLOCK, FEWEST_REPEATS

SENDS = """
    import urllib.request
    def send(name):
        for n in range(1): urllib.request.urlopen(f"{url}/{{name}}" + f"?key={{n}}" * bool(n)).close()
"""


@pytest.fixture
def outside(pytester):
    return pytester.mkdir("outside")


def test_a_test_with_effects_runs_once_on_each_tree_and_some_never_again(project, inbox, outside, means):
    project.costs = AMPLE
    tests = f"""
        import pathlib, subprocess, pytest, lib
        def test_server(): lib.send("server")
        @pytest.mark.maremark_once
        def test_once(): lib.send("once")
        def test_writes():
            lib.send("writes")
            pathlib.Path("{outside}/report").write_text("x")
        @pytest.fixture(scope="module")
        def exported(): pathlib.Path("{outside}/export").write_text("x")
        def test_first_user(exported): pass
        def test_second_user(exported): lib.send("fixture")
    """
    project.commit({"lib.py": SENDS.format(url=inbox.url), "test_a.py": tests})
    project.edit("lib.py", "range(1)", "[0]")
    result = project.against("--strict-markers", only("requests", "memory"))
    assert (result.code, sorted(inbox.messages)) == (0, ["/fixture", "/once", *["/server"] * 3, "/writes"])
    assert "1 of 1 changed function was weighed" in result.output


def test_a_property_that_is_marked_once_stops_the_gate_before_it_runs_again(project, inbox):
    tests = "import lib, pytest\n@pytest.mark.maremark_once\ndef test_a(maremark_seed): lib.send('once')"
    project.commit({"lib.py": SENDS.format(url=inbox.url), "test_a.py": tests})
    project.edit("lib.py", "range(1)", "[0]")
    result = project.against()
    assert (result.code, inbox.messages) == (12, ["/once"])
    assert "test_a.py::test_a is marked maremark_once, but a benchmark or a property must run" in result.output
    assert "Remove the marker, or deselect it" in result.output


def test_a_lead_is_followed_although_the_patch_adds_a_test(project, inbox):
    project.costs = AMPLE
    project.commit({"lib.py": SENDS.format(url=inbox.url), "test_a.py": "import lib\ndef test_a(): lib.send('old')\n"})
    project.edit("lib.py", "range(1)", "range(4)")
    project.edit("test_a.py", "def ", "def test_new(): lib.send('new')\ndef ")
    result = project.against(only("requests"))
    assert [(cost["metric"], cost["blocks"]) for cost in result.decision["costs"]] == [("requests", True)]
    assert sum(message.startswith("/new") for message in inbox.messages) == 4  # in the user's run alone


def test_a_test_that_only_asserts_something_else_is_crossed_with_its_server(project, inbox):
    library = SENDS.format(url=inbox.url) + "        return 1\n"
    project.commit({"lib.py": library, "test_a.py": "import lib\ndef test_a(): assert lib.send('a') == 1\n"})
    project.edit("lib.py", "return 1", "return 2")
    project.edit("test_a.py", "== 1", "== 2")
    assert project.against().reasons() == {"test_a": "old_test_fails"}


def test_repeats_of_a_failure_take_the_real_lock_and_leave_the_users_outputs(project, inbox, outside):
    conftest = f"""
        import fcntl, os, pathlib, shutil, tempfile, pytest, lib
        def pytest_sessionstart():
            shutil.rmtree("{outside}/artifacts", ignore_errors=True)
            os.mkdir("{outside}/artifacts")
        def pytest_sessionfinish(session):
            pathlib.Path("{outside}/artifacts/summary").write_text(f"{{session.testscollected}} {{os.getcwd()}}")
            pathlib.Path("{project.path}/coverage.txt").write_text(os.getcwd())
            with open(os.environ["GITHUB_OUTPUT"], "a") as file: print("ran=yes", file=file)
        @pytest.fixture(autouse=True)
        def lock():
            with open(os.path.join(tempfile.gettempdir(), "shop.lock"), "w") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                with open("{outside}/locks", "a") as locks: print(file.name, file=locks)
                yield
    """
    tests = f"""
        import pathlib, pytest, lib
        def test_screenshot(tmp_path):
            (tmp_path / "page.png").touch()
            pathlib.Path("{outside}/artifacts/page.png").write_text("png")
        def test_broken(): assert lib.VERSION == 1
        @pytest.mark.maremark_once
        def test_once():
            lib.send("once")
            assert lib.VERSION == 1
    """
    library = SENDS.format(url=inbox.url) + "    VERSION = 1\n"
    project.commit({"conftest.py": conftest, "lib.py": library, "test_a.py": tests})
    project.edit("lib.py", "VERSION = 1", "VERSION = 2")
    (outside / "locks").touch()
    result = project.against(FEWEST_REPEATS, env={"GITHUB_OUTPUT": str(outside / "step")})
    assert result.reasons() == {"test_screenshot": "passed", "test_broken": "regression", "test_once": "regression"}
    assert (inbox.messages, "marked maremark_once" in result.output) == (["/once"], True)
    artifacts = {path.name: path.read_text() for path in (outside / "artifacts").iterdir()}
    assert artifacts == {"summary": f"3 {project.path}", "page.png": "png"}
    assert (project.path / "coverage.txt").read_text() == str(project.path)
    assert (outside / "step").read_text() == "ran=yes\n"
    locks = (outside / "locks").read_text().split()
    assert (set(locks), len(locks) > 3) == ({f"{os.environ['TMPDIR']}/shop.lock"}, True)
    assert len(list(Path(os.environ["PYTEST_DEBUG_TEMPROOT"]).glob("pytest-of-*/pytest-0/*0/page.png"))) == 1


def test_state_that_both_sides_are_handed_goes_to_review(project, inbox, outside, long_batches, one_core):
    library = f"""
        import pathlib, urllib.request
        CACHE = pathlib.Path("{outside}/cache")
        def compute(): return "1"
        def from_a_file():
            spend(1000)
            if not CACHE.exists(): CACHE.write_text(compute())
            return CACHE.read_text()
        def compute_more(): return "1"
        def from_a_server():
            urllib.request.urlopen("{inbox.url}").close()
            if not pathlib.Path("{outside}/filled").exists():  # as a look-up in the server would tell
                pathlib.Path("{outside}/filled").mkdir()
                compute_more()
    """
    tests = """
        import lib
        def test_file(bench): bench(lib.from_a_file)
        def test_server(maremark_seed): lib.from_a_server()
    """
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": library, "test_a.py": tests})
    project.edit("lib.py", 'return "1"', 'return "2"')
    result = project.against("--maremark-seeds=1")
    shared = [finding["id"] for finding in result.decision["suite"] if finding["reason"] == "shared_file"]
    assert (result.code, shared) == (11, [f"{outside}/cache", "the server of test_a.py::test_server"])


def test_code_that_both_sides_read_from_the_checkout_is_not_judged(project):
    library = f"def rate():\n    names = {{}}\n    exec(open('{project.path}/rules.py').read(), names)\n"
    tests = "import lib\ndef test_rate(maremark_seed): lib.rate()"
    project.commit({"rules.py": "RATE = 1", "lib.py": library, "test_a.py": tests})
    project.edit("rules.py", "1", "2")
    result = project.against("--maremark-seeds=1")
    assert (result.code, "rules.py, which is read from your checkout" in result.output) == (12, True)


def test_a_long_test_is_waited_for_unless_the_user_has_set_a_limit(project, in_the_controller):
    in_the_controller("""
        from pytest_maremark import system
        real = system.seconds
        system.seconds = lambda: real() * 100_000  # so 15 minutes pass in 9 ms
    """)
    project.commit({"README.md": "a", "test_a.py": "import time\ndef test_long(): time.sleep(0.2)"})
    project.edit("README.md", "a", "b")
    assert project.against().reasons() == {"test_long": "passed"}
