"""Ordinary tests, judged against the parent, where each case needs a run of its own."""

import pytest

from tests.projects import FEWEST_REPEATS, NO_TESTS, XDIST, cli
from tests.shortcuts import ask_the_parent_only_once, seek_no_culprits

LIBRARY = "def one():\n    return 1\n\ndef two():\n    return 2\n"
HEADER = "import os, pathlib, time, unittest\nimport pytest\nimport lib\n"
COUNTER = """
def turn(name=''):
    '''How often this has been called on this side, which is known by its library.'''
    file = pathlib.Path(os.environ["TURNS"] + name + str(os.path.getsize(lib.__file__)))
    with file.open("a") as stream:
        stream.write("x")
    return len(file.read_text())
"""


def suite(project, tests):
    project.commit({"lib.py": LIBRARY, "test_lib.py": HEADER + COUNTER + tests})


def against(project, *args, **options):
    return project.against(*args, env={"TURNS": str(project.fresh())}, **options)


def harmless(project):
    project.edit("lib.py", "return 2", "return 1 + 1")


def test_a_green_suite_runs_once_and_is_accepted(project):
    suite(project, "def test_a():\n    assert lib.two() == 2 and turn() == 1\n")
    harmless(project)
    result = against(project)
    assert (result.code, result.reasons()) == (0, {"test_a": "passed"})
    assert result.decision["changes"][0]["tests"] == 1
    verdict = result.output[result.output.index("ACCEPT") :]
    assert verdict.startswith("ACCEPT  1 test passes\n")
    assert "benchmark" not in verdict
    assert "contract:" not in verdict
    assert against(project, NO_TESTS).code == 12


def test_a_failure_that_the_parent_shares_needs_a_ticket_and_another_one_rejects(project):
    ask_the_parent_only_once(project)
    suite(
        project,
        """
def test_service(): raise ConnectionRefusedError("no database")
def test_worse():
    assert lib.one() == 1
    assert lib.two() == 3
def test_fine(): assert lib.two() == 2
""",
    )
    harmless(project)
    result = against(project)
    assert (result.code, result.reasons()["test_service"]) == (10, "already_failing")
    assert "ConnectionRefusedError at test_lib.py::test_service (no database)" in result.output
    ticket = project.outputs / "ticket.yaml"
    assert cli("sign", result.record.with_name("decision.json"), "--by", "a reviewer", "-o", ticket).code == 0
    assert project.freeze(result.parent, result, "--ticket", ticket).code == 0
    project.edit("lib.py", "return 1\n", "return 0\n")
    result = against(project, f"--maremark-ticket={ticket}")
    assert (result.code, result.reasons()["test_worse"]) == (1, "witness_mismatch")
    assert "test_worse, on the parent:" in result.output
    assert all(f"| E       assert {values}" in result.output for values in ("0 == 1", "2 == 3"))


def test_a_flake_blocks_only_if_it_reaches_a_change_and_a_timeout_error_can_be_one(project):
    seek_no_culprits(project)
    suite(
        project,
        """
def test_fine(): assert lib.one()
def test_flaky(): assert lib.one() and turn("flaky") > 2
def test_timeout():
    if turn("timeout") <= 2: raise TimeoutError
def test_reaches(): assert lib.two() and turn("reaches") > 2
""",
    )
    harmless(project)
    result = against(project, FEWEST_REPEATS)

    findings = {finding["id"].partition("::")[2]: finding for finding in result.decision["tests"]}
    assert result.code == 10
    assert result.reasons() == {
        "test_fine": "passed",
        "test_flaky": "flaky",
        "test_timeout": "flaky",
        "test_reaches": "shared_variant",
    }
    assert [name for name, finding in findings.items() if finding["decision"] not in (None, "accept")] == [
        "test_reaches"
    ]
    for name in ("test_flaky", "test_timeout", "test_reaches"):
        assert sum(findings[name]["parent"].values()) == sum(findings[name]["patch"].values())


def test_a_flake_does_not_hide_a_session_that_fails(project):
    conftest = "import lib\ndef pytest_sessionfinish(session):\n    if lib.two() == 3: session.exitstatus = 1"
    project.write({"conftest.py": conftest})
    suite(project, "def test_flaky(): assert turn() > 2\n")
    project.edit("lib.py", "return 2", "return 1 + 2")
    result = against(project, FEWEST_REPEATS)
    assert (result.code, result.reasons()["session"]) == (1, "session_failed")


@pytest.mark.parametrize("plugin", ["pytest_rerunfailures", "flaky.flaky_pytest_plugin"])
def test_a_pass_on_a_retry_blocks_unless_the_parent_needs_one_too(project, plugin):
    ask_the_parent_only_once(project)
    tests = """
tries = []
@pytest.mark.flaky
def test_always_cold(): tries.append(1); assert len(tries) > 1
@pytest.mark.flaky
def test_newly_cold(): tries.append(2); assert lib.one() or tries.count(2) > 1
"""
    suite(project, tests)
    project.edit("lib.py", "return 1\n", "return 0\n")
    result = against(project, plugins=plugin)
    assert "2 passed" in result.output
    assert (result.code, result.reasons()) == (1, {"test_always_cold": "flaky", "test_newly_cold": "regression"})
    assert "it passed only on a retry" in result.output


def test_a_failure_that_needs_the_tests_before_it_is_reproduced_with_them(project, in_the_controller):
    in_the_controller("""
        from pytest_maremark.ordinary_tests import culprits
        culprits._LEAST_SECONDS = 200
        culprits._MAX_SEARCHED_TESTS = 1
    """)
    suite(
        project,
        """
seen = []
def test_first(): seen.append(lib.one())
def test_broken_by_the_patch(): assert 0 not in seen
def test_needs_the_first(): assert seen == [1]
def test_always_polluted(): assert not seen
""",
    )
    project.edit("lib.py", "return 1\n", "return 0\n")
    result = against(project, FEWEST_REPEATS)
    assert "it passes alone, and fails after test_lib.py::test_first" in result.output
    assert "reproduce: pytest test_lib.py::test_first test_lib.py::test_" in result.output
    assert result.reasons() == {
        "test_first": "passed",
        "test_broken_by_the_patch": "regression",
        "test_needs_the_first": "regression",
        "test_always_polluted": "already_failing",
    }


def test_workers_share_the_suite_and_junit_holds_each_test(project):
    ask_the_parent_only_once(project)
    suite(project, "@pytest.mark.parametrize('n', range(20))\ndef test_a(n, worker_id): assert lib.one() or n\n")
    project.edit("lib.py", "return 1\n", "return 0\n")
    junit = project.fresh(".xml")
    result = against(project, "-n2", f"--junitxml={junit}", plugins=XDIST)
    assert [name for name, reason in result.reasons().items() if reason != "passed"] == ["test_a[0]"]
    assert (junit.read_text().count("<testcase"), junit.read_text().count("<failure")) == (20, 1)
    assert "19 tests pass" in result.output


def test_it_says_why_nothing_is_timed(project):
    project.commit({"lib.py": LIBRARY, "bench/speed.py": "def test_b(benchmark): benchmark(int)\n"})
    project.commit({"test_lib.py": "def test_a(): assert True\ndef test_c(benchmark): benchmark(int)\n"})
    harmless(project)
    result = against(project, "-k", "nothing")
    assert result.code == 12
    assert "2 were deselected by -k nothing" in result.output
    assert "do not match python_files, so name them: bench/speed.py" in result.output


def test_a_module_that_no_longer_loads_is_one_finding(project):
    suite(project, "from lib import two\ndef test_a(): assert two()\n")
    project.edit("lib.py", "def two", "def second")
    result = against(project)
    assert (result.code, result.decision["tests"]) == (1, [])
    assert result.decision["suite"][0]["detail"] == "ImportError: cannot import name 'two' from 'lib' (lib.py)"


SETS_AT_IMPORT = """
    import os
    from resource import RLIMIT_NOFILE as FILES, getrlimit, setrlimit
    def variable(value): os.environ.setdefault("MODE", value)
    def umask(): os.umask(0o77)
    def limit(): setrlimit(FILES, (333, getrlimit(FILES)[1]))
"""


def test_what_the_patch_sets_at_import_does_not_reach_the_parent(project, real_starts):
    ask_the_parent_only_once(project)
    tests = """
        from lib import *
        def test_by_a_plugin(): assert "EARLY" not in os.environ
        def test_variable(): assert os.environ["MODE"] == "safe"
        def test_umask(): assert os.umask(0o22) != 0o77
        def test_limit(): assert getrlimit(FILES)[0] != 333
    """
    project.configure("addopts = -p early")
    start = {"early.py": "", "start.py": "import lib\nlib.variable('safe')", "conftest.py": "import start"}
    project.commit({**start, "lib.py": SETS_AT_IMPORT, "test_a.py": tests})
    project.write({"early.py": "import os\nos.environ['EARLY'] = '1'"})
    project.write({"start.py": "import lib\nlib.variable('fast'), lib.umask(), lib.limit()"})
    result = project.against()
    assert (result.code, list(result.reasons().values())) == (1, ["regression"] * 4)


def test_a_leak_that_only_the_last_collection_finds_fails_the_session(project):
    project.configure("filterwarnings = error")
    project.commit(
        {"lib.py": "def read(): pass", "test_a.py": "import gc, lib\ndef test_a(): gc.disable(); lib.read()"}
    )
    project.write({"lib.py": "def read(): cycle = [open(__file__)]; cycle.append(cycle)"})
    result = project.against()
    assert (result.code, result.reasons()["session"]) == (1, "session_failed")


def test_a_plugin_that_reports_to_xdist_and_a_forgotten_temporary_folder_fail_nothing(project):
    tests = "import tempfile\ndef test_a(): pass\ndef test_b(): tempfile.tempdir = None; tempfile.gettempdir()"
    project.commit({"test_a.py": tests})
    project.write({"lib.py": ""})
    assert project.against("-n2", "--maremark-timeout=20", plugins=f"{XDIST},flaky.flaky_pytest_plugin").code == 0
