"""`--maremark-deadline`, and what the gate says of its progress."""

import os

import pytest

from pytest_maremark import system
from pytest_maremark.measuring.statistics.comparisons import Rules
from pytest_maremark.measuring.statistics.forecasts import share_done, worth_the_time
from pytest_maremark.measuring.statistics.stopping import StoppingRule
from pytest_maremark.record.protocol import PROTOCOLS
from pytest_maremark.runner.console import Progress
from pytest_maremark.system import cores
from tests.projects import FAKE_CLOCK

# The gate's clock jumps when a worker says so, and the timer of the deadline is looked at by that clock too.
JUMPS = """
    import glob, os, threading, time
    from pytest_maremark import system
    real = system.seconds
    def jumped(): return sum(map(os.path.getsize, [{ticks!r}, *glob.glob({scratch!r} + "/*/jumps")]))
    system.seconds = lambda: real() + jumped()
    def run(timer):
        due = system.seconds() + timer.interval
        while not timer.finished.wait(0.02):
            if system.seconds() >= due:
                return timer.function()
    threading.Timer.run = run
"""


@pytest.fixture
def clock(project, in_the_controller):
    ticks = project.fresh()
    ticks.touch()
    in_the_controller(JUMPS.format(ticks=str(ticks), scratch=os.environ["TMPDIR"]))
    jump = f"def jump(seconds):\n    with open({str(ticks)!r}, 'a') as file: file.write('x' * seconds)"
    project.write({project.plugin_folder / "clock.py": jump})
    project.gate_options += ["--maremark-deadline=1000", "--maremark-timeout=10000"]


def test_the_users_run_is_stopped_with_its_teardown_and_the_rest_is_named(project, clock):
    tests = """
        import time, clock, pytest
        @pytest.fixture
        def server():
            yield
            print("torn down")
        def test_first(): pass
        def test_long(server): clock.jump(1000); time.sleep(200)
        def test_last(): pass
    """
    project.commit({"test_a.py": tests})
    project.write({"README.md": "words"})
    result = project.against("-s")
    assert (result.code, result.decision["not_judged"]) == (12, ["test_a.py::test_last", "test_a.py::test_long"])
    assert "--maremark-deadline=1000 was reached at this stage: running the tests" in result.output
    assert "torn down" in result.output
    assert project.leftovers() == []


@pytest.mark.usefixtures("checks_alone", "long_batches")
def test_what_fits_is_settled_and_what_does_not_is_named(project, clock):
    tests = """
        import clock, lib, pytest
        def test_costly(bench): clock.jump(110); bench(lambda: spend(100 + 0 * lib.TIME))
        def test_quick(bench): bench(lambda: spend(100 + 0 * lib.TIME))
    """
    project.commit({"conftest.py": FAKE_CLOCK, "lib.py": "TIME = 1", "test_a.py": tests})
    project.write({"lib.py": "TIME = 2"})
    result = project.against()
    assert (result.code, result.reasons()) == (12, {"test_costly": "undecided", "test_quick": "equivalent"})
    assert "it was not settled within --maremark-deadline" in result.output
    assert project.freeze(result.parent, result).decision["benchmarks"] == result.decision["benchmarks"]


LIBRARY = {"lib.py": "def size(): return 1", "test_a.py": "import lib\ndef test_a(): assert lib.size()"}


def test_costs_for_which_no_time_is_left_are_named_and_the_rest_stands(project, clock):
    project.commit(LIBRARY | {"conftest.py": "import clock\ndef pytest_sessionfinish(): clock.jump(990)"})
    project.edit("lib.py", "1", "2")
    result = project.against("--maremark-costs=10")
    assert result.decision["incomplete"] == [
        "the costs of lib.py::size were not weighed, since --maremark-deadline left no time"
    ]
    assert (result.code, result.reasons()) == (12, {"test_a": "passed"})


def test_a_session_that_is_still_starting_is_told_to_stop_and_not_waited_for(project, clock):
    conftest = """
        import pathlib, time
        def pytest_collection(session):
            if any(type(plugin).__name__ == "Weighing" for plugin in session.config.pluginmanager.get_plugins()):
                # The session is confined, so it can write only in the gate's folder.
                folder = next(one for one in pathlib.Path.cwd().parents if one.name.startswith("maremark-run"))
                (folder / "jumps").write_text("x" * 1000)
                time.sleep(200)
    """
    project.commit(LIBRARY | {"conftest.py": conftest})
    project.edit("lib.py", "1", "2")
    assert (project.against("--maremark-costs=10").code, project.leftovers()) == (12, [])


def tracker(name, *seconds):
    one = StoppingRule(name, 2, Rules(0.02, 0.05), PROTOCOLS["default"])
    one.seconds, one.repetitions = list(seconds), len(seconds)
    return one


def test_time_goes_first_to_those_without_a_visit_and_then_to_those_that_it_can_settle():
    every = [tracker("slow", 9, 9), tracker("middling", 2, 2), tracker("quick", 1, 1), tracker("new")]
    assert [one.item for one in worth_the_time(every, 13)] == ["new", "quick", "middling"]
    assert [one.item for one in worth_the_time(every[:2], 3)] == ["middling"]
    assert worth_the_time(every, 0) == []


def test_the_share_that_is_done_goes_by_time_and_is_unknown_until_each_has_had_a_visit():
    quick, slow = tracker("quick", *[0.1] * 6), tracker("slow", 10, 10)
    quick.stopped = "decided"
    assert share_done([quick, slow]) == (1, 2, pytest.approx(0.15, abs=0.03))
    assert share_done([quick, tracker("new")]) == (1, 2, 0)


def test_a_log_repeats_no_line_and_an_estimate_may_rise(monkeypatch, capsys):
    now, progress = [0], Progress()
    monkeypatch.setattr(system, "seconds", lambda: now[0])
    for _ in range(2):
        progress.stage("timing")
    for now[0] in range(1, 41):
        progress.advance(3, 20, 0.5)
    assert capsys.readouterr().out.splitlines() == [
        "timing",
        "timing: 3 of 20 done after 5 s, about 5 s left",
        "timing: 3 of 20 done after 35 s, about 35 s left",
    ]


@pytest.mark.parametrize(
    ("membership", "files", "allowed"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        (
            "4:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, membership, files, allowed):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "membership")
    monkeypatch.setattr(cores, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(system, "usable_cores", lambda: list(range(8)))
    assert cores.allowed() == allowed
