"""The loop and the lifecycle, on a fake clock."""

import itertools
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_maremark import MemorySink, Workload, system
from pytest_maremark.benchmarks.implementations import as_implementation
from pytest_maremark.benchmarks.study.in_process import schedule_for
from pytest_maremark.benchmarks.study.study import BenchmarkCall, Study
from pytest_maremark.measuring.timing.loop import Batch, RunnerFailed, Trial, measure, williams
from pytest_maremark.measuring.timing.seeds import Seeds
from pytest_maremark.record.events import Observation
from pytest_maremark.record.protocol import PROTOCOLS, RARE_CALLS


class Machine:
    def __init__(self, load=1, setup_s=0, wait_s=1e-6):
        self.now, self.load = 0.0, load
        self.setup_s = setup_s
        """This comes before each call."""
        self.wait_s = wait_s
        """This passes before the runner's process begins a batch."""
        self.calls = Counter()

    def measure(self, seconds, protocol="default", **fields):
        sink = MemorySink()
        runners = [FakeRunner(self, name, time) for name, time in seconds.items()]
        schedule = schedule_for(PROTOCOLS[protocol], 0.05, len(runners))
        measure(
            Trial(
                case="c",
                runners=runners,
                schedule=schedule,
                seeds=Seeds(1),
                emit=sink.emit,
                clock=lambda: self.now,
                **fields,
            )
        )
        return [line for line in sink.events if isinstance(line, Observation)]


class FakeRunner:
    repeatable = True

    def __init__(self, machine, name, seconds):
        self.machine, self.name, self.seconds = machine, name, seconds

    def run(self, iterations):
        with_setup_s = (self.machine.setup_s + self.seconds) * iterations * self.machine.load
        self.machine.now += self.machine.wait_s + with_setup_s
        self.machine.calls[self.name] += iterations
        return Batch(int(self.seconds * iterations * 1e9), with_setup_ns=int(with_setup_s * 1e9))


@given(st.integers(2, 9))
def test_williams_balances_positions_and_predecessors(count):
    rows = williams(count)
    positions = Counter(place for row in rows for place in enumerate(row))
    neighbours = Counter(pair for row in rows for pair in itertools.pairwise(row))
    assert (len(positions), len(set(positions.values()))) == (count * count, 1)
    assert (len(neighbours), len(set(neighbours.values()))) == (count * (count - 1), 1)


def test_blocks_are_balanced_and_batches_fixed():
    lines = Machine().measure({"a": 1e-6, "b": 1e-5, "c": 1e-4})
    assert [phase for phase, _ in itertools.groupby(line.phase for line in lines)] == ["exploratory", "confirmatory"]
    assert len(set(Counter((line.implementation, line.position) for line in lines).values())) == 1
    assert set(Counter(line.block_id for line in lines).values()) == {3}
    sizes = {(line.implementation, line.iterations) for line in lines}
    assert dict(sizes) == pytest.approx({"a": 250, "b": 25, "c": 3}, abs=1)
    assert len(sizes) == 3


@pytest.mark.parametrize(
    ("call_s", "load", "meets_them"), [(1e-4, 1, True), (1e-4, 4, True), (1e-4, 50, False), (1e-3, 1, False)]
)
def test_rare_calls_that_fit_the_time_are_met_on_a_busy_machine_too(call_s, load, meets_them):
    machine = Machine(load)
    machine.measure({"a": call_s, "b": call_s}, decided=lambda: True)
    assert (machine.calls["a"] >= RARE_CALLS, machine.now < 1.2) == (meets_them, True)


@pytest.mark.parametrize(
    ("setup_s", "wait_s", "size"), [(0, 4e-3, 250), (99e-6, 4e-3, 20), (99e-6, 0, 20), (4e-3, 0, 1)]
)
def test_a_setup_limits_the_size_of_a_batch_and_a_wait_for_a_core_does_not(setup_s, wait_s, size):
    lines = Machine(setup_s=setup_s, wait_s=wait_s).measure({"a": 1e-6})
    assert lines[-1].iterations == pytest.approx(size, rel=0.05)


def test_close_rivals_share_a_batch_size():
    assert len({line.iterations for line in Machine().measure({"a": 120e-6, "b": 130e-6})}) == 1


def test_a_decided_comparison_stops_at_its_look():
    early, late = Machine(), Machine()
    early.measure({"a": 1e-5, "b": 1e-5}, decided=lambda: True)
    late.measure({"a": 1e-5, "b": 1e-5}, decided=iter([False, False, False, True]).__next__)
    assert early.now / 2 < 0.09
    assert 0.2 < late.now / 2 < 0.27


def test_protocols_differ_in_time():
    machines = {name: Machine() for name in PROTOCOLS}
    for name, machine in machines.items():
        machine.measure({"a": 1e-4}, name)
    assert machines["quick"].now < machines["default"].now < machines["thorough"].now


def test_a_call_of_minutes_runs_once():
    machine = Machine()
    assert [line.phase for line in machine.measure({"a": 200})] == ["confirmatory"]
    assert machine.calls == {"a": 1}


def test_the_budget_ends_slow_calls():
    machine = Machine()
    machine.measure({"a": 0.5, "b": 0.5})
    assert machine.now < 2 * PROTOCOLS["default"].budget_s + 1.1


def test_a_reading_of_zero_is_discarded():
    lines = Machine().measure({"a": 0}, "quick")
    assert {(line.valid, line.batch_sink) for line in lines} == {(False, "discarded:below_clock_resolution")}


def test_seeds_keep_every_level_apart():
    seeds = [Seeds(*path) for path in [(1, "ab", "c"), (1, "a", "bc"), (2, "ab", "c")]]
    levels = [{}, {"dataset": 1}, {"repetition": 1}, {"block": 1}]
    assert len({one.derive("x", **level) for one in seeds for level in levels}) == 12


def study_of(functions, *args, **options):
    question = BenchmarkCall(
        implementations={name: as_implementation(one) for name, one in functions.items()}, args=args, **options
    )
    study = Study("c", question, Seeds(1), lambda event: None)
    study.validate()
    return study


def logging_workload(log, **options):
    def step(name):
        return lambda value: log.append(name) or value

    return Workload(
        lambda rng: log.append("materialize") or 1,
        **{name: step(name) for name in options.pop("steps").split()},
        **options,
    )


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        (None, "clone prepare a reset clone prepare a reset clone prepare b reset"),
        ("batch", "clone prepare a a reset clone prepare b reset"),
        ("implementation", "clone prepare clone prepare a a b reset reset"),
        ("dataset", "clone prepare a a b reset"),
    ],
)
def test_lifecycle(setup, expected):
    log = []
    workload = logging_workload(log, steps="clone prepare reset", setup=setup)
    study = study_of({name: lambda _, name=name: log.append(name) for name in "ab"}, workload)
    assert " ".join(log) == "materialize clone prepare a reset clone prepare b reset"
    log.clear()
    with study.runners(0) as (a, b):
        a.run(2)
        b.run(1)
    assert " ".join(log) == expected


def test_clones_are_made_ahead_within_a_bound(monkeypatch):
    log = []
    study = study_of({"a": lambda _: log.append("a")}, logging_workload(log, steps="clone"))
    for bound, expected in ((2**20, "clone clone a a"), (1, "clone a clone a")):
        monkeypatch.setattr("pytest_maremark.benchmarks.study.runners.CLONES_AHEAD_BYTES", bound)
        log.clear()
        with study.runners(0) as (runner,):
            runner.run(2)
        assert " ".join(log) == expected


def test_reset_follows_an_error():
    log, answers = [], iter([1])
    study = study_of({"a": lambda _: next(answers)}, logging_workload(log, steps="prepare reset"))
    with study.runners(0) as (runner,), pytest.raises(RunnerFailed):
        runner.run(1)
    assert log[-2:] == ["prepare", "reset"]


@pytest.mark.parametrize(
    ("time_setup", "expected"), [(False, 2 * (1 + 1000 + 10_000)), (True, 2 * (111 + 1000 + 10_000))]
)
def test_what_is_inside_the_timer(monkeypatch, time_setup, expected):
    now = [0]

    def costing(nanoseconds):
        return lambda *value: now.__setitem__(0, now[0] + nanoseconds)

    workload = Workload(costing(10**6), prepare=costing(10), reset=costing(100), time_setup=time_setup)
    study = study_of({"a": costing(1)}, workload, fold=costing(1000), synchronize=costing(10_000))
    monkeypatch.setattr(system.Clocks, "wall_ns", lambda: now[0])
    with study.runners(0) as (runner,):
        assert runner.run(2).elapsed_ns == expected


def test_a_fold_of_two_arguments_reduces():
    totals = []
    study = study_of({"a": lambda: 2}, fold=lambda total, output: totals.append(total) or total + output)
    with study.runners(0) as (runner,):
        runner.run(3)
    assert totals == [2, 4, 6]
