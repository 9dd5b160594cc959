"""As VS Code and PyCharm drive pytest: `pytest.main` with a plugin of their own, node ids, and a tracer."""

import json
import subprocess
import sys

SUITE = {
    "lib.py": "def work(n):\n    return n + 1\n",
    "test_a.py": """
        import lib
        from hypothesis import given, strategies as st
        def test_bench(bench): assert bench(lib.work, 1) == 2
        class TestGroup:
            @given(st.integers())
            def test_property(self, n): pass
    """,
}
DRIVER = """
import json, sys, pytest
seen = {"collected": [], "passed": [], "stops": 0}

class Ide:
    def pytest_collection_finish(self, session):
        seen["collected"] = [[item.nodeid, item.location[1]] for item in session.items]
    def pytest_runtest_logreport(self, report):
        seen["passed"] += [report.nodeid] * (report.when == "call" and report.passed)

def debugger(frame, event, _):
    seen["stops"] += frame.f_code.co_name == "work"

sys.settrace(debugger)
seen["code"] = pytest.main(sys.argv[1:], plugins=[Ide()])
print("\\n" + json.dumps(seen))
"""


def drive(*args):
    output = subprocess.run([sys.executable, "-c", DRIVER, *args], capture_output=True, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def test_discovery_and_running_chosen_items(project):
    project.write(SUITE)
    seed = "test_a.py::TestGroup::test_property[seed=29]"
    assert [name for name, _ in drive("--collect-only")["collected"]] == ["test_a.py::test_bench", seed[:-9]]
    listed = drive("--collect-only", "--maremark", "--maremark-seeds=11,29")["collected"]
    assert listed[0] == ["test_a.py::test_bench", 2]
    assert listed[2][0] == seed
    assert not (project.path / ".maremark").exists()
    for flags in ([], ["--maremark"]):
        run = drive(*flags, f"--rootdir={project.path}", "test_a.py::test_bench", f"{project.path}/{seed}")
        # The breakpoint is met in the validation call, and never inside the timer.
        assert (run["code"], run["passed"], run["stops"]) == (0, ["test_a.py::test_bench", seed], 1)


def test_a_breakpoint_in_an_implementation(project):
    project.write(SUITE | {"lib.py": "def work(n):\n    breakpoint()\n    return n + 1\n"})
    for flags in ([], ["--maremark"]):
        command = [sys.executable, "-m", "pytest", "-k", "bench", *flags]
        run = subprocess.run(command, input="p n * 4242\nc\n", capture_output=True, text=True, timeout=100)
        assert run.returncode == 0
        assert "4242" in run.stdout
