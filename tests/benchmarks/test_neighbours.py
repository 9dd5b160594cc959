"""Benchmarks that do not get on with a second process, or with being called twice."""

import socket

import pytest

from tests.projects import FAKE_CLOCK

pytestmark = pytest.mark.usefixtures("checks_alone", "long_batches")


@pytest.fixture
def project(project):
    project.load_few_plugins()
    return project


TESTS = """
    import io, lib, pathlib, pytest, socket, sys
    @pytest.fixture(scope="session")
    def server():
        with socket.create_server(("127.0.0.1", {port})): yield
    @pytest.fixture
    def file():
        path = pathlib.Path({path!r})
        path.write_text("x")
        yield
        path.unlink()
    def test_port(bench, server): bench(lambda: spend(lib.TIME))
    def test_file(benchmark, file): benchmark(lambda: spend(lib.TIME))
    def main():
        with io.TextIOWrapper(sys.stdout.buffer) as out: out.write("x")
        sys.stdout.close()
        spend(lib.TIME)
    def test_closes(bench): bench(main)
"""


def test_a_fixed_port_a_fixed_file_and_a_closed_output_are_no_failures(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        tests = TESTS.format(port=free.getsockname()[1], path=str(project.outputs / "fixed"))
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": tests, "lib.py": "TIME = 100"})
    project.write({"lib.py": "TIME = 300"})
    reasons = project.against("--maremark-all").reasons()
    assert reasons == dict.fromkeys(["test_port", "test_file", "test_closes"], "slower")


def test_a_wrong_result_in_a_later_turn_apart_stands(project):
    tests = """
        import itertools, lib, pytest, socket
        setups = itertools.count()
        @pytest.fixture
        def earlier_setups():
            with socket.create_server(("127.0.0.1", {})): yield next(setups)
        def test_port(bench, earlier_setups):
            bench.compare(dict(right=lib.work, other=lambda: lib.work() or lib.answer(earlier_setups)))
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        tests = tests.format(free.getsockname()[1])
    every_turn = "from pytest_maremark.benchmarks.pairs import repetition as r\nr.APART_S, r.MOST_TURNS_APART = 60, 3\n"
    every_turn += "def pytest_maremark_event(): pass  # so that the controller loads this file\n"
    library = "def work(): spend(300)\ndef answer(setups): pass"
    project.commit({"conftest.py": FAKE_CLOCK + every_turn, "test_a.py": tests, "lib.py": library})
    project.write({"lib.py": "def work(): spend(100)\ndef answer(setups): return 'wrong' if setups == 2 else None"})
    result = project.against("--maremark-explain=off")
    assert result.code == 1
    assert [one["implementation"] for one in result.decision["benchmarks"] if one["reason"] == "invalid"] == ["other"]


def test_a_wrong_result_in_the_first_pass_alone_stands(project):
    tests = "import lib\ndef test_a(bench): bench.compare({'right': lambda: spend(lib.TIME), 'other': lib.work})"
    project.commit({"conftest.py": FAKE_CLOCK, "test_a.py": tests, "lib.py": "TIME = 300\ndef work(): spend(TIME)"})
    library = f"""
        import functools, pathlib
        TIME = 100
        @functools.cache
        def is_first_process():
            mark = pathlib.Path({str(project.outputs / "mark")!r})
            return not mark.exists() and not mark.touch()
        def work(): return spend(TIME) or ("wrong" if is_first_process() else None)
    """
    project.write({"lib.py": library})
    result = project.against()
    assert (result.code, result.reasons()) == (1, {"test_a": "invalid"})
    assert "other" in result.decision["benchmarks"][0]["detail"]


TWO_IDLE_CORES = """
import threading
from pytest_maremark.system import cores
threads = set()
cores.idle = lambda: system.usable_cores()[:1] * 2
def pytest_maremark_measure(trial): print("pairs at once:", threads.add(threading.get_ident()) or len(threads))
"""
WITH_A_FIXTURE = """
    import lib, pathlib, pytest, socket, subprocess
    @pytest.fixture(scope="module")
    def shared(tmp_path_factory): {}
    def test_a(bench, shared): bench(lambda: spend(lib.TIME))
    def test_b(bench, shared): bench(lambda: spend(lib.OTHER))
"""


def on_two_idle_cores(project, setup, patch):
    other = "import lib\ndef test_c(bench): bench(lambda: spend(lib.OTHER))"
    files = {"test_a.py": WITH_A_FIXTURE.format(setup), "test_c.py": other, "lib.py": "TIME = OTHER = 100"}
    project.commit({"conftest.py": FAKE_CLOCK + TWO_IDLE_CORES, **files})
    project.write({"lib.py": patch})
    result = project.against("--maremark-all")
    assert not project.leftovers()
    return result.output, [(one["reason"], one["pairs"]) for one in result.decision["benchmarks"]]


def test_several_pairs_run_at_once_and_none_passes_a_checkpoint(project):
    setup = "(tmp_path_factory.mktemp('own') / 'x').write_text('x')"
    output, found = on_two_idle_cores(project, setup, "TIME, OTHER = 300, 100")
    assert "pairs at once: 2" in output
    assert found == [("slower", 3), ("equivalent", 6), ("equivalent", 6)]


@pytest.mark.parametrize("setup", ["pathlib.Path('x').write_text('x')", "subprocess.run(['git', '--version'])"])
def test_pairs_that_could_clash_run_one_at_a_time(project, setup):
    output, found = on_two_idle_cores(project, setup, "TIME = OTHER = 300")
    assert ("pairs at once: 1" in output, "pairs at once: 2" in output) == (True, False)
    assert found == [("slower", 3)] * 3


def test_a_path_that_neither_tree_has_is_wrong_use(project):
    project.commit({"test_a.py": "def test_a(): pass"})
    project.write({"lib.py": ""})
    result = project.against("test_a.py", "test_b.py::test_b")
    assert (result.code, result.record.exists()) == (4, False)
    assert "neither tree has test_b.py" in result.output


def test_a_malformed_expression_is_wrong_use(project):
    project.commit({"test_a.py": "def test_a(): pass"})
    project.write({"lib.py": ""})
    result = project.against("-k", "a and")
    assert (result.code, result.record.exists()) == (4, False)
    assert "wrong expression passed to -k" in result.output


def test_a_worker_with_a_compiled_librarys_thread_is_not_forked(project):
    # Like Polars' pool, this thread is unknown to `threading`, and a fork would wait for it for ever.
    library = """
        import _thread, queue
        asked, answers = queue.SimpleQueue(), queue.SimpleQueue()
        def serve():
            while True: answers.put(asked.get())
        _thread.start_new_thread(serve, ())
        def double(number): spend(100); asked.put(number * 2); return answers.get(timeout=5)
    """
    test = "import lib\ndef test_{0}(bench): assert bench(lambda: lib.double(0)) == 0\n"
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": library, "test_a.py": test.format("a") + test.format("b")})
    project.edit("lib.py", "spend(100)", "spend(300)")  # so gross a change needs the fewest pairs
    result = project.against()
    assert (result.code, result.reasons()) == (1, {"test_a": "slower", "test_b": "slower"})
