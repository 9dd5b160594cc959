"""The patch's tests are the user's own pytest run: in their checkout, with their plugins, and ending as it would."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.projects import BASE_PLUGINS, FEWEST_REPEATS, HYPOTHESIS, XDIST, wait_until
from tests.shortcuts import ask_the_parent_only_once

PASSING = {"lib.py": "def work(): return 1", "test_a.py": "import lib\ndef test_a(): assert lib.work()"}
HARMLESS = {"lib.py": "def work(): return 2"}
NO_COSTS = "--maremark-costs=off"
SWAPS_A_FILE = """
    import pathlib
    FILE = pathlib.Path(__file__).with_name("{0}.env")
    SAVED = FILE.replace(FILE.with_suffix(".saved"))
    FILE.write_text("for tests")
    def pytest_unconfigure(): SAVED.replace(FILE)
"""


@pytest.mark.parametrize(
    "options", [["--maremark-against=main"], ["--maremark-against=x"], ["--maremark-history=v..HEAD"]]
)
def test_what_a_conftest_or_a_plugin_swaps_is_put_back(project, options):
    project.configure("addopts = -p early")
    project.write({".gitignore": "*.env\n__pycache__", "a.env": "the only copy", "b.env": "the only copy"})
    project.git(
        "tag",
        "v",
        project.commit({**PASSING, "conftest.py": SWAPS_A_FILE.format("a"), "early.py": SWAPS_A_FILE.format("b")}),
    )
    project.commit(HARMLESS)
    project.write({"README": "words"})
    assert project.pytest(*options, NO_COSTS).code == (4 if "=x" in options[0] else 0)
    assert [(project.path / name).read_text() for name in ("a.env", "b.env")] == ["the only copy"] * 2


def test_the_tests_see_the_checkout_and_nothing_of_the_gate(project):
    tests = f"""
        import gc, marshal, os, sys, warnings, lib, pytest
        from unittest import mock
        def test_place(): assert os.getcwd() == {str(project.path)!r} and os.path.isdir("empty")
        def test_variables(): assert os.environ["PYTHONHASHSEED"] == "7" and "MAREMARK" not in " ".join(os.environ)
        def test_libraries(): assert not {{"numpy", "msgspec", "yaml", "hypothesis"}} & set(sys.modules)
        def test_tracers(): assert sys.getprofile() is sys.gettrace() is None
        def test_code(): assert lib.work.__code__.co_consts == (None, 2) or sys.version_info >= (3, 14)
        def test_flags(): assert sys.flags.dev_mode
        def test_mocks():
            with mock.patch("os.path.exists", side_effect=[True]), mock.patch("json.dumps"), mock.patch("os.write"):
                assert open(lib.__file__).close() is None and lib.work() and os.path.exists("")
    """
    project.commit({**PASSING, "test_a.py": tests})
    project.write(HARMLESS)
    (project.path / "empty").mkdir()
    result = project.against(env={"PYTHONHASHSEED": "7", "PYTHONDEVMODE": "1"}, plugins=BASE_PLUGINS)
    assert (result.code, set(result.reasons().values())) == (0, {"passed"})
    assert "listing the parent's tests" not in result.output


def test_each_test_that_runs_a_changed_function_is_counted(project):
    tests = """
        import subprocess, sys, threading, lib
        def test_direct(): assert lib.Box().size() and lib.Box.size.__doc__ == "Words."
        def test_thread(): thread = threading.Thread(target=lib.Box().size); thread.start(); thread.join()
        def test_late_import(): import late
        def test_child(): subprocess.run([sys.executable, "-c", "import lib; lib.in_child()"], check=True)
        def test_other(): pass
    """
    library = """
        class Box:
            def size(self):
                'Words.'
                return super().__hash__()
        def in_child(): return 1
        def unused(): return 1
    """
    project.commit({"test_a.py": tests, "lib.py": library, "late.py": "import lib\nSIZE = lib.Box().size()"})
    project.edit("lib.py", "return ", "return 1 + ")
    result = project.against("--maremark-strict")
    counts = {one["id"]: one["tests"] for one in result.decision["changes"]}
    assert counts == {"lib.py::Box.size": 3, "lib.py::in_child": 1, "lib.py::unused": 0}
    assert result.decision["incomplete"] == ["no check runs lib.py::unused, which --maremark-strict does not allow"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("return ['a', 'b']", "return ['a']"), ("def names(a, b)", "def names(a)")],
    ids=["a body that runs at import", "a signature"],
)
def test_a_function_that_decides_which_tests_there_are_is_put_to_the_parent(project, old, new):
    tests = """
        import inspect, lib, pytest
        @pytest.mark.parametrize("name", sorted(set(lib.listed()) & set(inspect.signature(lib.names).parameters)))
        def test_a(name): pass
    """
    project.commit({"test_a.py": tests, "lib.py": "def listed(): return ['a', 'b']\ndef names(a, b): pass"})
    project.edit("lib.py", old, new)
    result = project.against()
    assert (result.code, result.reasons()["test_a[b]"]) == (11, "test_skipped")


NOTICES_THE_WATCHING = """
    import importlib.machinery, lib, sys
    def test_a():
        assert lib.work()
        if sys.version_info >= (3, 12): assert sys.monitoring.get_tool(5) is None
        else: assert importlib.machinery.SourceFileLoader.get_code.__name__ == "get_code"
"""


@pytest.mark.parametrize("is_new", [False, True])
def test_a_test_that_fails_only_while_it_is_watched_is_run_unwatched(project, is_new):
    project.commit({**PASSING, "test_a.py": NOTICES_THE_WATCHING})
    project.write({**HARMLESS, "test_a.py": NOTICES_THE_WATCHING.replace("test_a", "test_new" if is_new else "test_a")})
    result = project.against(FEWEST_REPEATS)
    assert (result.code, result.reasons()["test_new" if is_new else "test_a"]) == (0, "passed")
    assert "fails only while the gate watches it" in result.output


def test_the_users_run_is_not_made_again_if_it_has_a_test_that_may_run_only_once(project):
    announcements = project.outputs / "announcements"
    marked = f"""
        import pathlib, pytest
        @pytest.mark.maremark_once
        def test_announce():
            with pathlib.Path({str(announcements)!r}).open("a") as file: file.write("x")
    """
    project.commit({"lib.py": PASSING["lib.py"], "test_once.py": marked})
    project.write({**HARMLESS, "test_a.py": NOTICES_THE_WATCHING})
    result = project.against(FEWEST_REPEATS)
    assert (result.code, announcements.read_text()) == (12, "x")
    assert "unwatched, since test_once.py::test_announce is marked maremark_once. Deselect one" in result.output


def test_coverage_keeps_its_floor_and_its_reports(project):
    report, junit = project.outputs / "coverage.json", project.outputs / "junit.xml"
    project.configure(f"addopts = -n2 --cov=lib --cov-fail-under=100 --cov-report=json:{report} --junitxml={junit}")
    project.commit(PASSING)
    project.write({"lib.py": "def work():\n    if work is None:\n        return 0\n    return 1"})
    result = project.against(plugins=f"{XDIST},pytest_cov.plugin")
    assert (result.code, result.reasons()["session"]) == (1, "session_failed")
    assert "coverage is 75.00%, below the floor of 100%" in result.output
    assert json.loads(report.read_text())["totals"]["percent_covered"] == 75
    assert ['name="pytest"' in junit.read_text(), junit.read_text().count("<failure")] == [True, 1]


HOLDS_A_FILE = """
    import os, pathlib, time, lib, pytest
    @pytest.fixture(scope="session")
    def held():
        (file := pathlib.Path(os.environ["HELD"])).touch()
        yield
        time.sleep(float(os.environ.get("TEARDOWN_S", 0)))
        file.unlink()
    def test_a(held): lib.work()
    def test_b(): pass
"""


@pytest.mark.parametrize(
    ("body", "witness", "options"),
    [
        ("os._exit(0)", "Crash#exit code 0", []),
        ("os.abort()", "Crash#a dead worker", ["-n1"]),
        ("__import__('pytest').exit('enough', 0)", "Exit", []),
        ("hanging.hang()", "Timeout", ["--maremark-timeout=10"]),
    ],
)
def test_a_test_that_ends_the_run_rejects(project, hangs, body, witness, options):
    project.commit({**PASSING, "test_a.py": HOLDS_A_FILE})
    project.write({"lib.py": f"import hanging, os\ndef work(): {body}"})
    held = project.fresh()
    result = project.against(
        FEWEST_REPEATS, *options, env={"HELD": str(held)}, plugins=XDIST if "-n1" in options else ""
    )
    assert (result.code, result.decision["tests"][0]["witnesses"]) == (1, [witness])
    assert ("did not get to test_a.py::test_b" in result.output) == ("-n1" not in options)
    assert witness.startswith("Crash") or not held.exists()
    assert not project.leftovers()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_tears_down_once_and_leaves_a_decision(project, send):
    def in_its_own_group():
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    project.commit({**PASSING, "test_a.py": HOLDS_A_FILE})
    project.write({"lib.py": "import time\ndef work(): time.sleep(99)"})
    held, out = project.fresh(), project.fresh()
    options = {"env": {"HELD": str(held), "TEARDOWN_S": "0.3"}, "preexec_fn": in_its_own_group}
    with project.start("--maremark-against=main", f"--maremark-out={out}", **options) as process:
        wait_until(lambda: held.exists() and (out / "patch.jsonl").exists())
        send(process.pid, signal.SIGINT)
        process.communicate(timeout=30)
    assert (process.returncode, held.exists()) == (12, False)
    assert json.loads((out / "decision.json").read_text())["incomplete"] == [
        "the run stopped early: it was interrupted"
    ]
    assert '"item":"test_a.py::test_a"' in (out / "patch.jsonl").read_text()


def test_tests_that_a_stop_left_out_are_not_let_through(project):
    ask_the_parent_only_once(project)
    project.commit({**PASSING, "test_a.py": "def test_a(): assert False\ndef test_b(): pass"})
    project.write(HARMLESS)
    result = project.against("-x")
    assert (result.code, result.decision["signable"]) == (12, False)
    assert "did not get to test_a.py::test_b" in result.decision["incomplete"][0]


def test_an_option_is_wrong_use_only_if_the_parent_refuses_it_too(project):
    project.commit({**PASSING, "conftest.py": "def pytest_addoption(parser): parser.addoption('--colour-of')"})
    project.write(HARMLESS)
    assert project.against("--colour-of", "red").code == 0
    refused = project.against("--unknown")
    assert (refused.code, refused.record.exists()) == (4, False)
    project.write({"conftest.py": ""})
    assert project.against("--colour-of=red").code == 1


def test_an_ide_hears_ordinary_results_and_gets_the_gates_exit_code(project):
    driver = """if True:
        import pytest
        heard = []
        class Ide:
            def pytest_runtest_logreport(self, report): heard.extend([report.outcome] * (report.when == "call"))
        print(pytest.main(["--maremark-against=main", "--maremark-costs=off"], plugins=[Ide()]), heard)
    """
    project.commit({**PASSING, "test_b.py": "import lib, pytest\ndef test_b(): lib.work() == 1 or pytest.skip()"})
    project.write(HARMLESS)
    output = subprocess.run([sys.executable, "-c", driver], capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-1] == "11 ['passed', 'skipped']"


def test_a_stale_installed_copy_does_not_stand_for_the_patch(project):
    ask_the_parent_only_once(project)
    site = project.outputs / "site-packages"
    project.write({"pytest.ini": "[pytest]", site / "app/__init__.py": "def work(): return 1"})
    project.commit(
        {"src/app/__init__.py": "def work(): return 1", "test_a.py": "import app\ndef test_a(): assert app.work()"}
    )
    project.write({"src/app/__init__.py": "def work(): return 0"})
    result = project.against(env={"PYTHONPATH": str(site)})
    assert "1 passed" in result.output
    assert (result.code, result.reasons()) == (1, {"test_a": "regression"})


def test_a_property_runs_there_on_its_first_seed_under_its_own_settings(project):
    ask_the_parent_only_once(project)
    tests = """
        import lib, time
        from hypothesis import Phase, given, settings, strategies as st
        real, spent = time.perf_counter, []
        time.perf_counter = lambda: real() + sum(spent)
        @settings(deadline=30_000, max_examples=1, phases=[Phase.generate])
        @given(st.booleans())
        def test_in_time(flag): spent.append(lib.work())
        def test_seed(maremark_seed): assert maremark_seed == 5
    """
    project.commit({**PASSING, "test_a.py": tests})
    project.write({"lib.py": "def work(): return 60"})
    result = project.against("--maremark-seeds=5", plugins=HYPOTHESIS)
    assert (result.code, [one["id"] for one in result.decision["tests"]]) == (1, ["test_a.py::test_in_time"])
    assert result.decision["tests"][0]["witnesses"][0].startswith("DeadlineExceeded")


def test_each_seed_starts_from_the_state_that_the_suite_gives_it(project):
    tests = """
        import lib
        FILLED, GROWING = [], []
        def test_earlier():
            FILLED.append(0)
            GROWING.append(0)
        def test_changes_memory(maremark_seed):
            lib.work()
            assert lib.IMPORTED
            GROWING.append(1)
            assert len(GROWING) == 2
        def test_makes_a_file(maremark_seed):
            lib.work()
            assert lib.IMPORTED
            open('made', 'x').close()
            assert FILLED
    """
    project.commit({**PASSING, "test_a.py": tests, "test_z.py": "import lib\nlib.IMPORTED = True"})
    project.write(HARMLESS)
    result = project.against("--maremark-seeds=1,2")
    assert result.code == 0
    assert result.reasons()["test_changes_memory"] == "both_pass"
    assert result.reasons()["test_makes_a_file"] == "both_pass"


def test_sessions_in_the_copies_leave_the_users_outputs_alone(project):
    conftest = """
        import logging, pathlib, shutil
        def pytest_addoption(parser): parser.addoption("--shots")
        def pytest_sessionstart(session):
            shutil.rmtree(session.config.option.shots, ignore_errors=True)
            pathlib.Path(session.config.option.shots).mkdir()
        def pytest_runtest_call(item):
            pathlib.Path(item.config.option.shots, item.name).touch()
            logging.warning("ran")
    """
    shots, log = project.fresh(), project.fresh(".log")
    project.configure(f"log_file = {log}")
    project.commit({**PASSING, "conftest.py": conftest})
    project.write({"lib.py": "NEW = 1\ndef work(): return 1"})
    result = project.against(f"--shots={shots}")
    assert (result.code, "listing the parent's tests" in result.output) == (0, True)
    assert (os.listdir(shots), log.read_text().count("ran")) == (["test_a"], 1)


def test_every_way_in_which_a_body_can_silence_a_test_goes_to_review(project):
    tests = """
        import lib, pytest, unittest
        made, spoilt = [], []
        def test_makes(): made.extend([1] * lib.work())
        def test_needs_that(): made or pytest.skip()
        def test_spoils(): lib.work() or spoilt.append(1)
        def test_after_that(): spoilt and pytest.skip()
        def test_marked_late(request): lib.work() or request.applymarker(pytest.mark.xfail)
        @pytest.mark.skipif("not made")
        def test_by_text(): pass
        class TestUnit(unittest.TestCase):
            def test_subtests(self):
                with self.subTest(): lib.work() or self.skipTest("no")
        @pytest.mark.skip
        def test_always(): pass
    """
    project.commit({**PASSING, "test_a.py": tests})
    project.write({"lib.py": "def work(): return 0"})
    found = {
        one["id"].rpartition("test_")[2]
        for one in project.against().decision["tests"]
        if one["decision"] == "spec_review"
    }
    assert found == {"needs_that", "after_that", "marked_late", "by_text", "subtests"}


def test_what_differs_between_the_checkout_and_any_copy_is_not_put_down_to_the_patch(project):
    tests = """
        import os, subprocess, sys, pytest
        @pytest.mark.skipif(os.path.basename(os.getcwd()) == "project", reason="here")
        def test_elsewhere(): pass
        @pytest.mark.parametrize("n", [os.getpid()])
        def test_varying(n): pass
        def test_child(tmp_path): assert subprocess.call([sys.executable, "-m", "pytest"], cwd=tmp_path) == 5
    """
    project.commit({**PASSING, "test_b.py": tests})
    project.write({"lib.py": "NEW = 1\ndef work(): return 1"})
    assert project.pytest(NO_COSTS, env={"PYTEST_ADDOPTS": "--maremark-against main"}).code == 0
