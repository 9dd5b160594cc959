"""A fault of ours never reaches a test, and a test's own state is no fault of ours."""

import functools
import json
import os
import re
import signal
import subprocess
import sys

import pytest

from pytest_maremark.session import faults
from pytest_maremark.session.job import Repeat
from tests.projects import MAREMARK_PLUGIN
from tests.session.conftest import job_for, journal_of

SUITE = {
    "lib.py": """
        import os, sqlite3
        def work():
            database = sqlite3.connect(":memory:")
            for n in range(3): database.execute("select ?", (n,))
            database.close()
            return os.system("exit 0")
    """,
    "test_a.py": """
        import os, lib, pytest
        def test_passes(): assert lib.work() == 0 and os.listdir() and lib.work.__code__
        def test_fails(): assert lib.work() == 1
        def test_skips(): pytest.skip("not today")
        def test_expects_an_error():
            with pytest.raises(Exception): lib.work()
    """,
}
# It imports pytest and the plugins once, and forks for each run. A run's first word names the function that is to fail.
RUN_EACH = """
import gc, importlib, json, os, pdb, pkgutil, sys, pytest, _pytest.config
import pytest_maremark.costs.inside.sends.counting, pytest_maremark.plugin.journaling.session
import pytest_maremark.plugin.entry, pytest_maremark.plugin.modes, pytest_maremark.plugin.startup

for name in _pytest.config.default_plugins:
    importlib.import_module(f"_pytest.{name}")
gc.freeze()
gc.set_threshold(50_000)

def fail(*arguments, **options):
    raise RuntimeError("hunter2")

for point, out, *arguments in json.loads(sys.argv[1]):
    if os.fork():
        os.wait()
        continue
    if point:
        owner, _, name = f"pytest_maremark.{point}".rpartition(".")
        setattr(pkgutil.resolve_name(owner), name, fail)
    for descriptor in (1, 2):
        os.dup2(os.open(f"{out}.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    code = pytest.main(["-q", f"--junitxml={out}.xml", *arguments])
    print("exit code", int(code), flush=True)
    os._exit(0)
"""
POINTS = [
    "session.job.Job.load",
    "session.entries.Writer.write",
    "session.watch.Watch.__init__",
    "session.watch.Watch._on_open",
    "session.watch.Watch._functions_in",
    "session.watch.FunctionWatch._on_read",
    "costs.inside.sends.tally.Tally.counting",
    "session.places.Places.callers",
    "effects.observer.files_used_by",
    "effects.observer.Observer.end_test",
    "costs.inside.sends.queries.call_before",
    "costs.inside.sends.processes.note",
    "properties.inside.first_seed.namespace_of",
    "plugin.journaling.session._is_plainly_a_check",
    "plugin.journaling.session.module_files",
    "runner.items.outcomes.witnesses_in",
    "runner.items.outcomes.Outcome.logged",
]


def run_each(project, runs):
    """Returns what each run printed and its JUnit file, without what differs from run to run."""
    outs = [project.fresh() for _ in runs]
    words = [[point, str(out), *arguments] for (point, *arguments), out in zip(runs, outs, strict=True)]
    environment = {**os.environ, "PYTEST_PLUGINS": MAREMARK_PLUGIN}
    subprocess.run([sys.executable, "-P", "-c", RUN_EACH, json.dumps(words)], env=environment, check=True)
    texts = []
    for out in outs:
        text = "".join(file.read_text() for file in sorted(out.parent.glob(f"{out.name}.*")))
        texts.append(re.sub(r'time(stamp)?="[^"]*"|in [\d.]+s|0x\w+|.*generated xml.*', "", text))
    return texts


def test_pytest_reports_the_same_wherever_our_code_fails(project):
    project.write(SUITE)
    jobs = {point: job_for(project) for point in ["", *POINTS]}
    plain, *texts = run_each(project, [[""], *([point, job.save()] for point, job in jobs.items())])
    assert "2 failed, 1 passed, 1 skipped" in plain
    for (point, job), text in zip(jobs.items(), texts, strict=True):
        journal = journal_of(job, 1)
        assert text == plain, point
        assert bool(journal.fault) == bool(point), point
        assert not journal.crashed_in_a_test, point
        assert "hunter2" not in journal.fault


def test_a_repeat_runs_no_test_after_a_fault(project):
    project.write(SUITE)
    points = ["plugin.journaling.session.Repeating", "plugin.journaling.repeating.Repeating.in_order"]
    jobs = [job_for(project, repeat=Repeat(sequences=[["test_a.py::test_skips"]])) for _ in points]
    texts = run_each(project, [[point, job.save()] for point, job in zip(points, jobs, strict=True)])
    assert not any("passed" in text for text in texts)
    assert all(journal_of(job, 1).fault for job in jobs)


def test_the_verdict_says_that_the_fault_is_ours(project):
    conftest = "from pytest_maremark.runner.items import outcomes\noutcomes.Outcome.entry = lambda *_: 1 / 0"
    tests = "import lib\ndef test_a(): assert lib.work()"
    project.commit({"conftest.py": conftest, "lib.py": "def work(): return 1", "test_a.py": tests})
    project.edit("lib.py", "1", "2")
    result = project.against()
    assert (result.code, "1 passed" in result.output, "Traceback" in result.output) == (12, True, False)
    (sentence,) = result.decision["incomplete"]
    assert "maremark itself failed" in sentence
    assert "ZeroDivisionError in maremark's Session._end_test (plugin/journaling/session.py:" in sentence
    assert not result.decision["tests"]


def test_a_tests_own_state_changes_no_outcome_and_is_no_fault(project, watched):
    library = """
        import os, sqlite3, subprocess
        def deep(): return 1
        DATABASE = sqlite3.connect(":memory:")
        def query(): DATABASE.execute("select 1")
        def command(words): subprocess.run(words)
        def unused(): pass
    """
    tests = """
        import sqlite3, sys, tempfile, lib, pytest
        from unittest import mock
        def test_at_the_end_of_the_stack():
            def descend():
                try: descend()
                except RecursionError: assert lib.deep() and open(lib.__file__).close() is lib.query()
            descend()
        @pytest.mark.parametrize("name", ["id", "len", "isinstance", "type", "str", "any", "list", "getattr"])
        def test_builtins(name):
            calls = []
            with mock.patch(f"builtins.{name}", lambda *given: calls.append(sys._getframe(1)) or 1 / 0):
                lib.deep(), lib.query(), open(lib.__file__).close()
            assert not [frame for frame in calls if "maremark" in frame.f_code.co_filename]
        def test_standard_library():
            with mock.patch("ast.parse", side_effect=KeyError), mock.patch("importlib.util.find_spec") as find:
                lib.command("true")
                import http.client
            assert http.client.HTTPConnection and not find.called
        def test_calls_that_are_refused():
            for words in ([], [7], [""]):
                with pytest.raises(Exception): lib.command(words)
            with pytest.raises(TypeError): sqlite3.Cursor.execute()
        def test_fails_under_mocks(monkeypatch):
            monkeypatch.setattr("hashlib.sha256", None)
            monkeypatch.setattr(tempfile, "gettempdir", None)
            assert not lib.deep()
    """
    project.write({"lib.py": library, "test_a.py": tests})
    result, journal = watched()
    assert "1 failed, 11 passed" in result.output
    assert journal.fault == ""
    assert "lib.py::deep" in journal.reached_changes_by_test["test_a.py::test_at_the_end_of_the_stack"]
    assert journal.lines[-1].witness.startswith("AssertionError#")
    assert journal.reached_changes_by_test[journal.lines[-1].id] == {"lib.py::deep"}


@pytest.fixture
def reported(tmp_path):
    """A function that returns the faults of this process."""
    end = faults.report_to(str(tmp_path))
    yield lambda: [file.read_text() for file in tmp_path.iterdir()]
    end()


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, pytest.fail.Exception])
def test_an_interruption_goes_through(reported, error):
    barrier = faults.Barrier()
    with pytest.raises(error), barrier:
        raise error
    assert (reported(), barrier.take_missed(), barrier.take_missed()) == ([], True, False)


class Alarm:
    def __call__(self, *_):
        raise TimeoutError


@pytest.mark.parametrize("handler", [Alarm(), Alarm().__call__, functools.partial(Alarm.__call__, None)])
def test_what_a_signals_handler_raises_goes_through(reported, handler):
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError), faults.Barrier(may_miss=False):
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert not reported()


@pytest.mark.parametrize("error", [RecursionError, MemoryError])
@pytest.mark.parametrize("may_miss", [True, False])
def test_a_lack_of_room_is_a_fault_only_where_nothing_may_be_missed(reported, error, may_miss):
    with faults.Barrier(may_miss=may_miss):
        raise error
    assert len(reported()) == (0 if may_miss else 1)
